"""Files, folders and links: reading their state, keeping a copy, and putting them back."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from nbsaga._engine import fault_point


class Entry(NamedTuple):
    mode: int
    # A file's digest or a link's target. Size and time would miss a quick rewrite.
    content: str
    owner: tuple[int, int]
    times: tuple[int, int]
    # Its inode, and the number of names that it has.
    identity: tuple[int, int]

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)


# By absolute path, each folder before what it holds.
Tree = dict[str, Entry]


def scan(roots: Iterable[str], copy_into: str | None = None) -> Tree:
    """Follows no link. The copy has each entry under its whole path, so that a person can find it."""
    tree, todo = {}, list(roots)
    while todo:
        name = todo.pop()
        try:
            found = os.lstat(name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if copy_into is not None:
            _keep(name, found.st_mode, place_in(copy_into, name))
        content = ""
        if stat.S_ISDIR(found.st_mode):
            todo += [os.path.join(name, child) for child in os.listdir(name)]
        elif stat.S_ISLNK(found.st_mode):
            content = os.readlink(name)
        elif stat.S_ISREG(found.st_mode):
            content = digest(name if copy_into is None else place_in(copy_into, name))
        owner, times = (found.st_uid, found.st_gid), (found.st_atime_ns, found.st_mtime_ns)
        tree[name] = Entry(found.st_mode, content, owner, times, (found.st_ino, found.st_nlink))
    return tree


def _keep(name: str, mode: int, kept: str) -> None:
    if stat.S_ISDIR(mode):
        os.makedirs(kept, exist_ok=True)
    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        if not os.path.isdir(os.path.dirname(kept)):
            os.makedirs(os.path.dirname(kept))
        shutil.copy2(name, kept, follow_symlinks=False)
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            os.chmod(kept, mode | stat.S_IRUSR)


def place_in(copy: str, name: str) -> str:
    drive, rest = os.path.splitdrive(name)
    return os.path.join(copy, "files", drive.strip("\\/:"), rest.lstrip(os.sep))


def digest(name: str) -> str:
    with open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def states(tree: Tree) -> dict[str, tuple[int, str]]:
    """What it takes a writer to change. Times are restored, but a reader or a backup may touch them."""
    return {name: entry[:2] for name, entry in tree.items()}


def to_write(earlier: Tree, now: Tree) -> list[str]:
    """The earlier entries that are gone, or hold something else."""
    return [name for name, entry in earlier.items() if not holds_the_same(entry, now.get(name))]


def holds_the_same(entry: Entry, other: Entry | None) -> bool:
    return other is not None and (entry.kind, entry.content) == (other.kind, other.content)


def restore(earlier: Tree, now: Tree, copy: str) -> None:
    """Touches only what differs. Cut short, it leaves each entry as it was, gone, begun or done."""
    for name, entry in now.items():
        if entry.kind == stat.S_IFDIR and not os.access(name, os.W_OK | os.X_OK):
            with suppress(PermissionError):  # another user's, in which there may be nothing to do
                os.chmod(name, entry.mode | stat.S_IRWXU)
    for name, entry in reversed(now.items()):
        if not _stays(earlier.get(name), entry):
            (os.rmdir if entry.kind == stat.S_IFDIR else os.unlink)(name)
    for name in to_write(earlier, now):
        fault_point("restoring")
        _write(name, earlier[name], place_in(copy, name))
    for name, entry in reversed(earlier.items()):
        if os.path.lexists(name):
            _set_attributes(name, entry)


def _stays(earlier: Entry | None, now: Entry) -> bool:
    """A file that was changed in place is mended in place, for its hard links and for whoever has it open."""
    if earlier is None or earlier.kind != now.kind:
        return False
    return earlier.content == now.content or (now.kind == stat.S_IFREG and earlier.identity == now.identity)


def _write(name: str, entry: Entry, kept: str) -> None:
    os.makedirs(os.path.dirname(name), exist_ok=True)
    if entry.kind == stat.S_IFDIR:
        os.mkdir(name, stat.S_IRWXU)
    elif entry.kind == stat.S_IFLNK:
        os.symlink(entry.content, name)
    elif entry.kind == stat.S_IFIFO:
        os.mkfifo(name)
    elif entry.kind == stat.S_IFREG:
        if not os.path.exists(name):
            os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o600))  # private until it has its own mode
        elif not os.access(name, os.W_OK):
            os.chmod(name, 0o600)
        shutil.copyfile(kept, name)
        with suppress(PermissionError):
            shutil.copystat(kept, name)  # for its extended attributes


def _set_attributes(name: str, entry: Entry) -> None:
    found, is_link = os.lstat(name), entry.kind == stat.S_IFLNK
    # Only an owner may set these two, and a shared folder holds the files of others.
    with suppress(PermissionError):
        if found.st_mtime_ns != entry.times[1] and (not is_link or os.utime in os.supports_follow_symlinks):
            os.utime(name, ns=entry.times, follow_symlinks=not is_link)
        if (found.st_uid, found.st_gid) != entry.owner:
            os.lchown(name, *entry.owner)
    if not is_link and os.lstat(name).st_mode != entry.mode:
        os.chmod(name, stat.S_IMODE(entry.mode))


def is_begun(name: str, kept: str) -> bool:
    """Whether a file holds the start of its copy, and nothing else."""
    with open(name, "rb") as file, open(kept, "rb") as whole:
        return all(chunk == whole.read(len(chunk)) for chunk in iter(lambda: file.read(1 << 20), b""))


def flush(names: Iterable[str]) -> None:
    """Have these files and folders survive a loss of power."""
    for name in names:
        if not os.path.islink(name) and (os.path.isfile(name) or os.path.isdir(name)):
            with suppress(PermissionError):
                descriptor = os.open(name, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
