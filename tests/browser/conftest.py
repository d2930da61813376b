import shutil

import pytest


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    if shutil.which("chromium") is None:
        pytest.skip("chromium is not on PATH")
    from lab import Lab

    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
