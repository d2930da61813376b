import pytest

import nbsaga


@pytest.fixture
def heard():
    events = []
    stop = nbsaga.subscribe(events.append)
    yield events
    stop()
