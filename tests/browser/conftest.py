import shutil

import pytest


# While Playwright is open, the main thread has a running loop, and `asyncio.run` raises.
@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if shutil.which("chromium") is None:
        pytest.skip("chromium is not on PATH")
    from lab import Lab

    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
