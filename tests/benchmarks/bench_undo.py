"""`undo.path` against a plain copy of the same path."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import nbsaga

ROUNDS = 3


@nbsaga.saga
async def delete(step, path, marks):
    def action():
        marks.append(time.process_time())
        shutil.rmtree(path)
        marks.append(time.process_time())

    marks.append(time.process_time())
    await step.do("delete", action, rollback=nbsaga.undo.path(path))
    raise ValueError


@nbsaga.saga
async def add(step, path, marks):
    marks.append(time.process_time())
    await step.do("add", (path / "new").touch, rollback=nbsaga.undo.path(path))
    marks.append(time.process_time())
    raise ValueError


def one_round(path, scratch):
    began = time.process_time()
    shutil.copytree(path, scratch)
    copied = time.process_time()
    shutil.rmtree(scratch)
    added, deleted = [], []
    assert add.run({"path": path, "marks": added}).status == "rolled_back"
    added.append(time.process_time())
    assert delete.run({"path": path, "marks": deleted}).status == "rolled_back"
    return {
        "shutil.copytree": copied - began,
        "a step that adds a file, with both looks": added[1] - added[0],
        "its undo": added[2] - added[1],
        "the undo of a step that deletes it all": time.process_time() - deleted[2],
    }


def measure() -> dict[str, float]:
    figures = {}
    sizes = {
        "100 MB": (1, 10**8),
        "1 GB": (1, 10**9),
        "1,000 files": (1000, 1000),
        "10,000 files": (10_000, 1000),
    }
    for label, (files, size) in sizes.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_STATE_HOME"] = folder
            path, block = Path(folder, "data"), os.urandom(min(size, 10**6))
            for number in range(files):
                (path / str(number // 100)).mkdir(parents=True, exist_ok=True)
                with (path / str(number // 100) / str(number)).open("wb") as file:
                    file.writelines([block] * (size // len(block)))
            rounds = [one_round(path, Path(folder, "plain")) for _ in range(ROUNDS)]
        figures |= {f"{label}: {what} (s)": min(each[what] for each in rounds) for what in rounds[0]}
    return figures
