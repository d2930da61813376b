import pytest
from kernels import Kernel

PRELUDE = """
%reload_ext nbsaga
import asyncio, gc, pathlib, time, weakref
import nbsaga

for earlier in list(nbsaga.history._runs):
    nbsaga.history._drop(earlier)
log = []

def does(name):
    return lambda: log.append(name)

def boom():
    raise ValueError("no funds")
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def kernel(started):
    """One kernel for a module, with an empty namespace for each test."""
    started.ok("get_ipython().reset(new_session=False)")
    started.ok(PRELUDE)
    return started
