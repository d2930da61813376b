"""A SQLite database that is open is more than its file: each connection caches pages, and may hold back writes."""

import gc
import os
from collections.abc import Iterable
from contextlib import suppress

_HEADER = b"SQLite format 3\0"


def first_open_database(roots: list[str]) -> str | None:
    """One at or under these paths that this process has open, or for which any has a write-ahead log open."""
    if _find(roots) is None:
        return None
    gc.collect()  # a connection that nothing holds is closed only then
    return _find(roots)


def _find(roots: list[str]) -> str | None:
    held = _open_here()
    for name in _files(roots):
        with suppress(OSError):
            found = os.lstat(name)
            has_a_log = os.path.exists(f"{name}-shm") and os.path.exists(f"{name}-wal")
            if (found.st_dev, found.st_ino) in held or has_a_log:
                return name
    return None


def _open_here() -> set[tuple[int, int]]:
    """This reads through the descriptors that are there: to close another would drop the process's locks."""
    held = set()
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with suppress(OSError):
            found = os.fstat(descriptor)
            if found.st_size and os.pread(descriptor, len(_HEADER), 0) == _HEADER:
                held.add((found.st_dev, found.st_ino))
    return held


def _files(roots: list[str]) -> Iterable[str]:
    for root in roots:
        yield root
        for folder, _, names in () if os.path.islink(root) else os.walk(root):
            yield from (os.path.join(folder, name) for name in names)
