"""The folder of copies, and which of them a dead process has left for nothing."""

import os
import shutil
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_state_path

from nbsaga._engine import current_run

# In a copy that no undo is owed for, being unfinished or a complete run's. It names the process that may yet need it.
_SPARE = "spare"


def home() -> Path:
    return user_state_path("nbsaga", appauthor=False) / "copies"


def name_for(key: str) -> str:
    """The key alone will not do: the runs of a check share their keys."""
    return str(home() / f"{key}-{os.urandom(4).hex()}")


def begin(copy: str, key: str) -> None:
    """Make its private folder. Until it is marked as owed, it is of no use once this process has died."""
    copies = Path(copy).parent
    copies.mkdir(mode=0o700, parents=True, exist_ok=True)
    _sweep_once(copies)
    for never_recorded in copies.glob(f"{key}-*") if is_durable() else ():
        shutil.rmtree(never_recorded)
    os.mkdir(copy, 0o700)
    mark(copy, is_owed=False)


def is_durable() -> bool:
    run = current_run()
    return run is not None and run.storage is not None


def mark(copy: str, *, is_owed: bool) -> None:
    with suppress(OSError):  # the copy is gone, or the disk is full
        if is_owed:
            Path(copy, _SPARE).unlink()
        else:
            Path(copy, _SPARE).write_text(f"{socket.gethostname()} {os.getpid()}")


@cache
def _sweep_once(copies: Path) -> None:
    """A kernel that is killed lets go of nothing. On Windows, asking whether a process lives would end it."""
    for spare in copies.glob(f"*/{_SPARE}") if os.name == "posix" else ():
        with suppress(OSError, ValueError):
            host, process = spare.read_text().split()
            try:
                os.kill(int(process), 0)
            except ProcessLookupError:
                if host == socket.gethostname():
                    shutil.rmtree(spare.parent)
