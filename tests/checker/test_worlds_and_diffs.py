import asyncio
import contextlib
import sqlite3
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from http import HTTPMethod
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from nbsaga._checker.states import diff_states, snapshot
from nbsaga._checker.worlds import fresh_world, observe_state

NAN = float("nan")


def generator(log):
    yield {"a": 1}
    log.append("cleaned")


async def async_generator(log):
    yield {"a": 1}
    await asyncio.sleep(0)
    log.append("cleaned")


@pytest.mark.parametrize(
    "setup",
    [
        generator,
        async_generator,
        contextlib.contextmanager(generator),
        contextlib.asynccontextmanager(async_generator),
    ],
)
def test_a_world_is_cleaned_up_after_an_error(setup):
    log = []

    async def use():
        async with fresh_world(lambda: setup(log)) as world:
            log.append(world)
            raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(use())
    assert log == [{"a": 1}, "cleaned"]


def test_a_state_is_a_deep_copy_even_inside_a_frame():
    world = {"frame": pd.DataFrame({"tags": [["a"]]}), "nested": [{"b": [1]}]}
    before = asyncio.run(observe_state(lambda world: world, world))
    world["frame"].loc[0, "tags"].append("z")
    world["nested"][0]["b"].append(2)
    assert (
        diff_states(before, world).summary()
        == "frame has 1 changed cell (tags is ['a', 'z'] instead of ['a']) and nested[0]['b'] has an extra 2"
    )


def test_cursors_and_rows_become_data_and_a_connection_is_refused():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        assert snapshot(db.execute("select 1 as one")) == [{"one": 1}]
        with pytest.raises(TypeError, match="Connection, which cannot be copied"):
            snapshot({"db": db})


@dataclass
class Reading:
    value: float


class Plain:
    def __init__(self, value):
        self.value = value
        self.itself = self


def balances(bob):
    return pd.DataFrame({"name": ["alice", "bob"], "balance": [5, bob]})


def frame(**columns):
    return pd.DataFrame({"id": [1, 2, 3], "amount": [1.5, NAN, 3.5], **columns})


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"a": [float("nan"), Decimal("nan"), np.float32("nan"), pd.NaT, pd.NA]},
        lambda: {float("nan")},
        lambda: Reading(float("nan")),
        lambda: Plain([1]),
        lambda: [np.array([[1, NAN]]), np.array(["a", None], dtype=object)],
        lambda: {"f": frame(cells=[np.ones(2), None, [1]]), "s": frame().amount},
        lambda: pd.DataFrame(),
        lambda: {"columns": frame().columns, "held": Plain(pd.Index([1, 2])), "array": pd.array([1, None])},
    ],
)
def test_equal_states_have_no_diff(make):
    assert not diff_states(snapshot(make()), snapshot(make()))


@pytest.mark.parametrize(
    ("before", "after", "summary"),
    [
        ({"a": NAN, "b": 1}, {"a": NAN, "b": 2}, "b is 2 instead of 1"),
        (1, np.array([1]), "the state is [1] instead of 1"),
        ({"a": None}, {"a": NAN}, "a is nan instead of None"),
        ({"a": "nan"}, {"a": NAN}, "a is nan instead of 'nan'"),
        ({"a": {}}, {"a": {"k": 1}}, "a has an extra 'k': 1"),
        ({"a": {"k": 1}}, {"a": {}}, "a has lost 'k'"),
        ({"s": HTTPMethod.GET}, {"s": HTTPMethod.PUT}, "s is PUT instead of GET"),
        (deque([1]), deque([1, 2]), "the state has an extra 2"),
        ([1, 1], [1], "the state has lost 1"),
        ({"a": [1, 2]}, {"a": [2, 1]}, "a differs in order alone"),
        (Plain(1), Plain(2), "value is 2 instead of 1"),
        (Reading(1), Reading(2), "value is 2 instead of 1"),
        ({"a": np.array([1, NAN])}, {"a": np.array([2, NAN])}, "a[0] is 2.0 instead of 1.0"),
        ({"f": frame()}, {"f": frame(amount=[1.5, 2, 9])}, "f has 2 changed cells"),
        ({"f": frame()}, {"f": frame()[1:].reset_index(drop=True)}, "f has 1 missing row"),
        (*map(balances, (0, 100)), "the state has 1 changed cell (balance of 'bob' is 100 instead of 0)"),
        (
            *(balances(bob).set_index("name") for bob in (0, 100)),
            "the state has 1 changed cell (balance of 'bob' is 100 instead of 0)",
        ),
        ({"f": frame()[:0]}, {"f": frame()}, "f has 3 extra rows"),
        ({"f": frame()}, {"f": frame()[::-1].reset_index(drop=True)}, "f differs in order alone"),
        ({"f": frame()}, {"f": frame(new=0)}, "f.columns has an extra 'new'"),
        ({"f": frame()}, {"f": frame().set_axis([7, 1, 2])}, "f.index has lost 0 and f.index has an extra 7"),
    ],
)
def test_a_difference_is_named(before, after, summary):
    diff = diff_states(before, after)
    assert diff and diff.summary() == summary
    assert diff.order_only == ("order alone" in summary)
    assert "nbsaga-diff" in diff.html()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Plain(ZoneInfo(["UTC", "Asia/Tokyo"][n])),
        lambda n: np.ma.array([1, 2], mask=[n, 0]),
        lambda n: pd.Series([2**60 + n, 1.5], dtype=object),
    ],
)
def test_zones_masks_and_long_numbers_among_floats_count(make):
    assert diff_states(make(0), make(1)) and not diff_states(make(1), make(1))


def test_a_frame_shows_its_changed_cells():
    assert str(diff_states(frame(), frame(amount=[1.5, NAN, 9]))).split("\n")[-1].split() == [
        *("changed", "2", "3", "3.5", "→", "9.0")
    ]


def test_a_large_difference_is_shown_small_and_escaped():
    before = {"f": pd.DataFrame({f"<c{n}>": range(2000) for n in range(30)})}
    after = {"f": before["f"] + 0.5, **{f"key {n}": "<script>" * 500 for n in range(300)}}
    html = diff_states(before, after).html()
    assert len(html) < 100_000 and "<script>" not in html and "<c1>" not in html


def test_a_passing_check_imports_no_heavy_library():
    code = """
import sys, nbsaga
from checked_sagas import *
assert nbsaga.check(transfer, setup=bank_world, observe=balances, max_faults=1).ok
assert not {"pandas", "numpy", "tqdm", "IPython"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


class Member:
    """Equal by name, with a cache, and known to all the others."""

    def __init__(self, name):
        self.name, self.paid, self.friends = name, 0, []

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return hash(self.name)

    @cached_property
    def initial(self):
        return self.name[0]


def test_entities_that_all_refer_to_each_other_are_compared_by_field_but_not_by_cache():
    club = [Member(f"m{number}") for number in range(12)]
    for member in club:
        member.friends += club
    before = snapshot(club)
    assert club[3].initial == "m" and not diff_states(before, snapshot(club))
    club[0].paid = 5
    assert diff_states(before[0], snapshot(club)[0]).summary() == "paid is 5 instead of 0"


def test_containers_that_hold_themselves_are_compared():
    def ring(last):
        nodes = [{"value": value} for value in [*range(30), last]]
        for node in nodes:
            node["all"] = nodes
        return nodes

    assert not diff_states(ring(1), ring(1))
    assert "[30]['value'] is 2 instead of 1" in diff_states(ring(1), ring(2)).summary()


@pytest.mark.parametrize("hold", [set, dict.fromkeys])
def test_two_objects_with_equal_fields_are_still_two(hold):
    one, two, three = (hold(Plain(1) for _ in range(number)) for number in (1, 2, 3))
    assert diff_states(one, two) and diff_states(two, three)
    assert not diff_states(two, hold([Plain(1), Plain(1)]))


def test_what_a_dataclass_holds_beside_its_fields_counts():
    one, other = Reading(1), Reading(1)
    one.notes, other.notes = [], ["left"]
    assert diff_states(one, other).summary() == "notes has an extra 'left'"


def test_a_value_of_the_standard_library_keeps_its_own_equality():
    used = Path("a/b")
    str(used), hash(used), used.parts
    assert not diff_states([used, Decimal("1.0")], [Path("a/b"), Decimal("1.00")])
