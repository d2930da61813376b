import asyncio
import dataclasses
import enum
import itertools
import math
import sqlite3
import threading
from collections import OrderedDict, deque
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from one_step import undo_error, undone

import nbsaga
from nbsaga import undo


def of(store, key="k"):
    return undo.value(lambda: store[key], lambda old: store.update({key: old}))


@pytest.mark.parametrize("faults", [(), "it", "it:lost-reply"])
def test_it_puts_the_earlier_value_back_also_after_retries(faults):
    store = {"k": 1}
    run = undone(lambda: store.update(k=store["k"] + 1), of(store), faults=faults, config={"retries": 2})
    assert (run.status, store) == ("rolled_back", {"k": 1})


@pytest.mark.parametrize("earlier", ["v1", "v2"])
def test_two_steps_on_one_value_pass_the_check(earlier):
    @nbsaga.saga(config={"retries": 1}, rollback_config={"retries": 1})
    async def promote(step, store):
        for version in ("v2", "v3"):
            await step.do(version, lambda: store.update(k=version), rollback=of(store))
        await step.do("last", lambda: None)

    report = nbsaga.check(promote, setup=lambda: {"store": {"k": earlier}}, observe=lambda world: world)
    assert report.ok, report


@pytest.mark.parametrize("faults", [(), "it:lost-reply"])
def test_it_does_not_restore_over_a_later_writer(faults):
    store = {"k": "v1"}

    @nbsaga.saga(rollback_config={"retries": 5})
    async def promote(step):
        try:
            await step.do("it", lambda: store.update(k="v2"), rollback=of(store))
        finally:
            store["k"] = "theirs"
        raise ValueError

    run = promote.run(faults=faults)
    assert (run.status, store, run.steps.rollback_attempts.tolist()) == ("stuck", {"k": "theirs"}, [1])
    assert "someone else has written" in undo_error(run)
    run.rollback(replace={"it": lambda ctx: store.update(k=ctx.before)})
    assert (run.status, store) == ("rolled_back", {"k": "v1"})


class Entity:
    def __init__(self, name):
        self.name, self.itself = name, self

    def __eq__(self, other):
        return True


@dataclasses.dataclass
class Weights:
    values: np.ndarray


Colour = enum.Enum("Colour", "RED BLUE")
MAKERS = {
    "nan": lambda n: [math.nan + 0, 1.0, math.inf][n],
    "nested nan": lambda n: {"loss": [float("nan"), n]},
    "bool and int": lambda n: [1, True, 1.0][n],
    "frame": lambda n: pd.DataFrame({"a": [n, None], "b": ["x", None]}),
    "series": lambda n: pd.Series([n, math.nan]),
    "array": lambda n: np.array([[n, math.nan]]),
    "object array": lambda n: np.array([n, "x", None], dtype=object),
    "array in a dataclass": lambda n: Weights(np.arange(3) + n),
    "numpy nan": lambda n: np.float32([math.nan, 1, 2][n]),
    "pandas's missing values": lambda n: [pd.NA, pd.NaT, None][n],
    "entity": Entity,
    "namespace": lambda n: SimpleNamespace(a={n}),
    "deque": lambda n: deque([n, Entity(0)]),
    "ordered": lambda n: OrderedDict(a=n),
    "decimal": lambda n: [Decimal("NaN"), Decimal(1), Decimal(2)][n],
    "date": lambda n: date(2026, 1, n + 1),
    "path": lambda n: Path(str(n)),
    "enum": lambda n: [Colour.RED, Colour.BLUE, None][n],
    "function": lambda n: [undone, undo_error, of][n],
    "class": lambda n: [Entity, Weights, int][n],
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_values_are_compared_by_their_content(make):
    def outcome(action, later=None):
        version, calls = [0], []
        run = undone(
            lambda: version.append(action),
            undo.value(lambda: make(version[-1]), calls.append),
            then=lambda: later and version.append(later),
        )
        return run.status, len(calls)

    assert outcome(0) == ("rolled_back", 0)
    assert outcome(1) == ("rolled_back", 1)
    assert outcome(1, later=2) == ("stuck", 0)


def test_an_object_that_the_action_changes_in_place_is_put_back():
    store = {"k": pd.DataFrame({"a": [1, None]}), "user": Entity("ann")}
    undone(lambda: store["k"].pop("a"), of(store))
    undone(lambda: setattr(store["user"], "name", "bo"), of(store, "user"))
    assert (store["k"].shape, store["user"].name) == ((2, 1), "ann")


def test_a_set_that_spoils_its_argument_gets_a_fresh_one_when_it_is_retried():
    store, tries = {"k": SimpleNamespace(rows=[1])}, itertools.count()

    def set(old):
        if not next(tries):
            old.rows.clear()
            raise ConnectionError
        store["k"] = old

    undone(
        lambda: store["k"].rows.append(2), undo.value(lambda: store["k"], set), rollback_config={"retries": 1}
    )
    assert store["k"].rows == [1]


def test_a_key_that_the_action_removes_is_put_back_unless_someone_has_set_it():
    store = {"k": 1}
    assert (undone(lambda: store.pop("k"), of(store)).status, store) == ("rolled_back", {"k": 1})
    run = undone(lambda: store.pop("k"), of(store), then=lambda: store.update(k=2))
    assert (run.status, store) == ("stuck", {"k": 2})


def test_a_key_that_is_missing_at_first_fails_the_step_and_says_what_to_write():
    store = {}
    run = undone(lambda: store.update(k=1), of(store))
    assert (run.status, store) == ("failed", {}) and "return None" in run.error.__notes__[0]


def test_a_marker_for_a_missing_value_keeps_its_identity():
    store, missing = {}, object()

    def set(old):
        store.pop("k") if old is missing else store.update(k=old)

    undone(lambda: store.update(k=1), undo.value(lambda: store.get("k", missing), set))
    assert store == {}


def test_a_table_that_a_failed_action_has_dropped_is_put_back():
    with closing(sqlite3.connect(":memory:")) as db:

        def write(frame):
            frame.to_sql("sales", db, if_exists="replace", index=False)

        def read():
            return pd.read_sql("SELECT * FROM sales", db)

        write(pd.DataFrame({"a": [1, 2]}))
        run = undone(lambda: db.executescript("DROP TABLE sales; CREATE TALBE"), undo.value(read, write))
        assert (run.status, read().a.tolist()) == ("rolled_back", [1, 2])


def test_an_outage_at_the_time_of_the_undo_writes_nothing():
    store, is_down = {"k": 1}, []

    def get():
        if is_down:
            raise ConnectionError
        return store["k"]

    rollback = undo.value(get, lambda old: store.update(k=old))
    run = undone(lambda: store.update(k=2), rollback, then=lambda: is_down.append(True))
    assert (run.status, store) == ("stuck", {"k": 2})
    is_down.clear()
    assert (run.rollback().status, store) == ("rolled_back", {"k": 1})


def test_a_set_that_is_refused_stays_owed(service):
    store, service.answers["POST"] = {"k": 1}, (503, {})
    run = undone(
        lambda: store.update(k=2), undo.value(lambda: store["k"], lambda old: service.client.post("/k"))
    )
    assert run.status == "stuck" and "503" in undo_error(run)


@pytest.mark.parametrize("thread", [False, True])
def test_its_callables_may_be_async(thread):
    store = {"k": 1}

    async def get():
        await asyncio.sleep(0)
        return store["k"]

    async def set(old):
        await asyncio.sleep(0)
        store["k"] = old

    assert undone(lambda: store.update(k=2), undo.value(get, set), thread=thread).status == "rolled_back"
    assert store == {"k": 1}


def test_what_get_cannot_usefully_give_is_refused_before_the_action(service):
    store, requests = {}, itertools.count()
    for get, fix in [
        (lambda: service.client.get("/k"), ".json()"),
        (store.keys, "list(...)"),
        (lambda: iter([1]), "list(...)"),
        (lambda: {"lock": threading.Lock()}, "cannot be copied"),
        (lambda: {"Value": 1, "RequestId": next(requests)}, "two different values"),
    ]:
        run = undone(lambda: store.update(k=2), undo.value(get, print))
        assert (run.status, store) == ("failed", {}) and fix in str(run.error)


@pytest.mark.parametrize("set", [lambda: None, lambda key, value: None, "v1"])
def test_a_set_that_cannot_take_the_value_is_refused_at_once(set):
    with pytest.raises(nbsaga.ConfigError, match=r"the `set` of undo\.value"):
        undo.value(print, set)


def test_a_sensitive_value_is_restored_and_shown_nowhere():
    store = {"k": "old-password"}
    run = undone(lambda: store.update(k="new-password"), of(store), sensitive=True)
    assert store == {"k": "old-password"}
    assert "password" not in run.journal.to_csv() + run.steps.to_csv() + run._repr_html_()
