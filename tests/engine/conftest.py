import pytest
from effects import World


@pytest.fixture
def world():
    return World()
