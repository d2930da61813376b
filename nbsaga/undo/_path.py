"""`undo.path`: a file or a folder as it was.

A step's copy is a private folder with `files/`, and with `before.json` and `after.json`, which list what the
two looks saw. The journal has only that folder's name and a digest of each list.
"""

import hashlib
import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from nbsaga._engine import (
    NOTHING_TO_UNDO,
    ConfigError,
    NonRetryableError,
    ReadyUndo,
    RollbackContext,
    StepContext,
    call_to_go_on,
)
from nbsaga.undo import _copies as copies
from nbsaga.undo import _trees as trees
from nbsaga.undo._databases import first_open_database
from nbsaga.undo._trees import Entry, Tree

_MOST_LINKS = 40


def path(path: str | os.PathLike[str]) -> ReadyUndo:
    """An undo that puts a file or a folder back as it was before the action, or removes it if it was not there.

        await step.do("write", lambda: df.to_parquet(p), rollback=undo.path(p))

    It keeps a copy for as long as the undo may be needed. If someone else has written there since the action,
    the undo fails and touches nothing.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise ConfigError(
            f"undo.path was given a {type(path).__name__}, which is no path. Write: undo.path('out/sales.parquet')"
        )
    written = os.fsdecode(path)
    if not written or "://" in written or "\0" in written:
        raise ConfigError(
            f"undo.path was given {written!r:.200}, which is no path on this machine. "
            "For an object in a store, use undo.if_new or undo.value."
        )
    if "*" in written and not os.path.lexists(os.path.expanduser(written)):
        raise ConfigError(
            f"undo.path was given {written!r:.200}, but takes no pattern. Name the folder of those files."
        )
    _roots(written)
    return PathUndo(written)


class Before(TypedDict):
    # The path and, if it is a link, what it leads to: the action may replace the link, or write through it.
    paths: list[str]
    copy: str
    # The folders above it that were not there, innermost first.
    missing: list[str]
    digest: str


class PathUndo(ReadyUndo):
    looks_again = True
    target: str

    def __init__(self, written: str) -> None:
        self.target = written

    def look(self, ctx: StepContext) -> Before:
        roots = _roots(self.target)
        if database := first_open_database(roots):
            raise ConfigError(
                f"step {ctx.name!r} did not run: the SQLite database {database} is open, so putting its file back "
                "would corrupt it. Close its connections first (for SQLAlchemy, engine.dispose()), or undo by SQL, "
                "as with undo.value."
            )
        missing = [str(above) for root in roots for above in Path(root).parents if not above.exists()]
        copy = copies.name_for(ctx.key)
        try:
            copies.begin(copy, ctx.key)
            tree = trees.scan(roots, copy)
            copies.mark(copy, is_owed=True)
            return Before(paths=roots, copy=copy, missing=missing, digest=_save(tree, copy, "before"))
        except BaseException as error:
            shutil.rmtree(copy, ignore_errors=True)
            if isinstance(error, OSError):
                error.add_note(
                    f"Step {ctx.name!r} did not run, since undo.path could not copy {roots[0]} into {copies.home()}. "
                    "The variable XDG_STATE_HOME chooses another place for copies."
                )
            raise

    def look_again(self, ctx: StepContext) -> str:
        if database := first_open_database(ctx.before["paths"]):
            raise RuntimeError(f"{database} is open, and may change as it is closed")
        return _save(trees.scan(ctx.before["paths"]), ctx.before["copy"], "after")

    def undo(self, ctx: RollbackContext[Any]) -> str | None:
        before: Before = ctx.before
        roots, copy = before["paths"], before["copy"]
        again, skip = call_to_go_on(), call_to_go_on(f"skip={ctx.name!r}")
        if database := first_open_database(roots):
            raise NonRetryableError(
                f"{roots[0]} was not touched: the SQLite database {database} is open, and would not notice. Close "
                f"its connections (for SQLAlchemy, engine.dispose()), and call run.{again}."
            )
        now = trees.scan(roots)
        # Without its copy, there may still be nothing to put back.
        guesses = [tree for tree in (_load(copy, "before"), {}, now) if _digest(tree) == before["digest"]]
        earlier = guesses[0] if guesses else None
        if earlier is None or not all(_is_kept(earlier, name, copy) for name in trees.to_write(earlier, now)):
            raise NonRetryableError(
                f"{roots[0]} was not touched: its copy in {copy} is gone or damaged. A copy is on the machine that "
                f"ran the step, and goes when a complete run is let go. To go on: run.{skip}"
            )
        if foreign := _written_by_others(ctx, earlier, now):
            raise NonRetryableError(
                f"{foreign[0]}{f' (and {len(foreign) - 1:,} more)' if foreign[1:] else ''} is neither as step "
                f"{ctx.name!r} found it nor as it left it, so nothing was touched: someone else, or a step with no "
                f"undo, has written since. Take that change back and call run.{again}, or leave it all with "
                f"run.{skip}. Until then, what was there before is in {copy}"
            )
        with suppress(OSError):  # on a full disk, which the undo may be about to free
            Path(copy, "restoring").touch()
        trees.restore(earlier, now, copy)
        for folder in before["missing"]:
            with suppress(OSError):  # it holds something else by now
                os.rmdir(folder)
        if copies.is_durable():
            changed = [*trees.to_write(earlier, now), *now.keys() - earlier.keys()]
            trees.flush({*changed, *map(os.path.dirname, changed)})
        return NOTHING_TO_UNDO if _digest(now) == before["digest"] else None

    @staticmethod
    def mark(before: Before, *, is_owed: bool) -> None:
        copies.mark(before["copy"], is_owed=is_owed)

    @staticmethod
    def release(before: Before) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(before["copy"])


def _roots(written: str) -> list[str]:
    chain = [_locate(os.path.expanduser(written))]
    while os.path.islink(chain[-1]) and len(chain) < _MOST_LINKS:
        chain.append(_locate(os.path.join(os.path.dirname(chain[-1]), os.readlink(chain[-1]))))
    for root in chain:
        if any(
            Path(os.path.realpath(held)).is_relative_to(root)
            for held in (os.path.expanduser("~"), copies.home())
        ):
            raise ConfigError(
                f"undo.path was given {written!r}, but {root} holds your home folder or nbsaga's own copies. "
                "Name the file or the folder that the step changes."
            )
    return [
        root for root in dict.fromkeys(chain) if not any(str(above) in chain for above in Path(root).parents)
    ]


def _locate(name: str) -> str:
    """An absolute path in which only the last part may be a link."""
    found = Path(name)
    return os.path.realpath(found) if found.name in ("", "..") else str(found.parent.resolve() / found.name)


def _save(tree: Tree, copy: str, look: str) -> str:
    listing = Path(copy, f"{look}.json")
    listing.write_text(json.dumps(tree))
    if copies.is_durable():
        files = Path(copy).rglob("*") if look == "before" else [listing]
        trees.flush([*map(str, files), copy, os.path.dirname(copy)])
    return _digest(tree)


def _load(copy: str, look: str) -> Tree:
    """Empty if the list is lost, which its digest will show."""
    try:
        rows = json.loads(Path(copy, f"{look}.json").read_text())
    except (FileNotFoundError, ValueError):
        return {}
    return {name: Entry(mode, content, *map(tuple, pairs)) for name, (mode, content, *pairs) in rows.items()}


def _digest(tree: Tree) -> str:
    return hashlib.blake2b(
        json.dumps(trees.states(tree), sort_keys=True).encode(), digest_size=16
    ).hexdigest()


def _is_kept(earlier: Tree, name: str, copy: str) -> bool:
    kept, entry = trees.place_in(copy, name), earlier[name]
    return entry.kind != stat.S_IFREG or (os.path.isfile(kept) and trees.digest(kept) == entry.content)


def _written_by_others(ctx: RollbackContext[Any], earlier: Tree, now: Tree) -> list[str]:
    copy, roots = ctx.before["copy"], ctx.before["paths"]
    # A folder above has become a link, through which the undo would write somewhere else.
    if moved := [os.path.dirname(root) for root in roots if _locate(root) != root]:
        return moved
    if not ctx._after or _digest(now) in (ctx.before["digest"], ctx._after[0]):
        return []
    left = _load(copy, "after")
    if not Path(copy, "restoring").exists():
        differences = trees.states(now).items() ^ trees.states(left).items()
        return sorted({name for name, _ in differences}) or roots

    def is_of_the_restore(name: str, entry: Entry) -> bool:
        if trees.holds_the_same(entry, left.get(name)) or trees.holds_the_same(entry, earlier.get(name)):
            return True
        was_a_file = name in earlier and earlier[name].kind == entry.kind == stat.S_IFREG
        return was_a_file and trees.is_begun(name, trees.place_in(copy, name))

    return sorted(name for name, entry in now.items() if not is_of_the_restore(name, entry))
