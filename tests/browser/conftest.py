import shutil

import pytest


# While Playwright is open, the main thread has a running loop, and `asyncio.run` raises.
@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if shutil.which("chromium") is None:
        pytest.skip("chromium is not on PATH")
    from lab import Lab

    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(params=["jupyterlab", "notebook7"])
def lab(server, request):
    """One server has both front ends."""
    server.host = request.param
    return server
