import collections
import dataclasses
import enum
import errno
import json
import subprocess
import sys
import types
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbsaga
from nbsaga.durable._exceptions import decode_error, encode_error
from nbsaga.durable._values import decode, encode

AWKWARD = [
    {"$tuple": [1]},
    {"$error": 1, "a": {"$": None}},
    {1: "a", "1": "b", (2, b"x"): None, None: True},
    ((), [], {}, set(), frozenset({1})),
    "\0 \ud83d\ude00 😀 ' \" :name %s \\",
    [float("nan"), float("-inf"), -0.0, 1.0, 1, True, -(2**200)],
    [Decimal("1.10"), Decimal("NaN"), UUID(int=7), b"\xff\0", date(2024, 2, 29), timedelta(-1, 2, 3)],
    datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    [
        datetime.min,
        datetime(2024, 1, 1, tzinfo=UTC),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-3))),
    ],
    [Path("data/ü\udcff.csv"), PurePosixPath("/a"), PureWindowsPath("C:/a")],
    [np.int8(-1), np.uint64(2**64 - 1), np.float32(0.1), np.float64("nan"), np.True_, np.str_("a")],
    {np.int64(1): pd.Series([1.5]).sum()},
    [
        pd.Timestamp("2024-01-01 00:00:00.000000001"),
        pd.Timestamp("2024-10-27 01:30", tz="UTC").tz_convert("Europe/Berlin"),
        pd.Timestamp("2024-01-01", tz="UTC"),
        pd.Timestamp("2024-01-01 00:00-03:00"),
        pd.Timestamp("9999-01-01"),
        pd.Timedelta(1, "ns"),
        pd.Timedelta(days=-2).as_unit("s"),
        pd.NaT,
    ],
]

hashable = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters(exclude_categories=()))
    | st.sampled_from(["$set", "$dict", "$"])
    | st.binary()
    | st.decimals(allow_nan=False)
    | st.uuids()
    | st.datetimes(timezones=st.sampled_from([None, UTC, ZoneInfo("America/New_York")])),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=4,
)
values = st.recursive(
    hashable | st.sets(hashable, max_size=1),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(hashable, inner),
    max_leaves=10,
)


def through_json(data):
    return json.loads(json.dumps(data, allow_nan=False))


def replayed(error):
    return decode_error(through_json(encode_error(error)))


@given(values)
def test_any_storable_value_comes_back_with_its_types(value):
    assert repr(decode(through_json(encode(value)))) == repr(value)


def test_an_int_too_long_for_decimal_text_comes_back():
    assert decode(through_json(encode(10**5000))) == 10**5000


def test_params_outputs_and_payloads_come_back_from_the_database(db):
    def define(seen):
        @nbsaga.saga
        async def echo(step, values):
            seen.append(values)
            seen.append(await step.do("echo", lambda: AWKWARD, rollback=lambda ctx: seen.append(ctx.output)))
            return values

        return echo

    db.run(define([]), {"values": AWKWARD}, id="a")
    seen = []
    run = db.run(define(seen), id="a")
    seen.append(run.output)
    run.rollback()
    assert list(map(repr, seen)) == [repr(AWKWARD)] * 4


class Colour(enum.IntEnum):
    RED = 1


def holds_itself():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("value", "named"),
    [
        (object(), "object"),
        ({"deep": [print]}, "builtin_function"),
        (Colour.RED, "Colour"),
        (collections.OrderedDict(), "OrderedDict"),
        (collections.namedtuple("Point", "x")(1), "Point"),
        (np.zeros(2), "ndarray"),
        (np.complex64(1), "complex64"),
        (holds_itself(), "contains itself"),
    ],
)
def test_another_param_raises_before_a_run_exists_and_another_output_fails_its_step(db, value, named):
    calls, undone = [], []

    @nbsaga.saga(config={"retries": 3})
    async def make(step, thing=None):
        await step.do(
            "make", lambda: calls.append(1) or value, rollback=lambda ctx: undone.append(ctx.output)
        )

    for method in (db.run, db.submit):
        with pytest.raises(TypeError, match=f"param 'thing'.*{named}"):
            method(make, {"thing": value})
    assert (calls, len(db.history())) == ([], 0)

    run = db.run(make)
    assert (run.status, type(run.error), calls) == ("rolled_back", TypeError, [1])
    assert "'make'" in str(run.error) and named in str(run.error) and "To drop" in str(run.error)
    assert [type(output) for output in undone] == [type(value)]
    assert db.history()[0].status == "rolled_back"


class Declined(Exception):
    made = 0

    def __init__(self, *, code, client=None):
        Declined.made += 1
        super().__init__(f"declined with {code}")
        self.code, self.client = code, client


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    amount: int


class Missing(KeyError, OSError):
    pass


def caught(work):
    try:
        work()
    except BaseException as error:
        return error


@pytest.mark.parametrize(
    "error",
    [
        ValueError("no funds", 3, (1, 2)),
        KeyError("a"),
        OSError(errno.ENOENT, "gone", "a.txt", None, "b.txt"),
        TimeoutError(),
        Missing("x"),
        SystemExit(3),
        Frozen(3),
        subprocess.CalledProcessError(2, ["ls"], b"out"),
        caught(lambda: b"\xff".decode()),
        caught(lambda: json.loads("{")),
        caught(lambda: compile("(", "cell", "exec")),
        ExceptionGroup("two", [ValueError("a"), ExceptionGroup("inner", [KeyError(1)])]),
        BaseExceptionGroup("one", [KeyboardInterrupt()]),
    ],
    ids=repr,
)
def test_an_error_replays_as_its_own_class(error):
    again = replayed(error)
    assert (type(again), str(again), repr(again), vars(again)) == (
        type(error),
        str(error),
        repr(error),
        vars(error),
    )
    for name in ("errno", "filename", "code"):
        assert getattr(again, name, None) == getattr(error, name, None)


def test_an_error_keeps_what_can_be_stored_without_its_constructor_being_called():
    error = Declined(code=402, client=object())
    error.__cause__ = timeout = nbsaga.StepTimeoutError("late", object)
    timeout.injected, timeout.__context__ = True, error
    error.add_note("a note")
    made = Declined.made

    again = replayed(error)

    assert Declined.made == made
    assert (type(again), vars(again)) == (Declined, {"code": 402, "__notes__": ["a note"]})
    assert (again.__cause__.injected, again.__cause__.args) == (True, ("late", "<class 'object'>"))


def test_an_error_class_made_in_a_function_replays():
    class Local(Exception):
        pass

    assert type(replayed(Local("x"))) is Local


@pytest.mark.parametrize(
    ("module", "name"), [("this", "Error"), ("builtins", "print"), ("builtins", "dict"), ("lazy", "Error")]
)
def test_a_record_imports_and_calls_nothing(module, name, monkeypatch, capsys):
    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = print
    monkeypatch.setitem(sys.modules, "lazy", lazy)

    error = decode_error(encode_error(ValueError("no funds")) | {"module": module, "class": name})

    assert (type(error), str(error)) == (nbsaga.RecordedError, f"{name}: no funds")
    assert "this" not in sys.modules
    assert capsys.readouterr().out == ""


def test_a_group_whose_class_is_not_imported_keeps_its_members():
    stored = encode_error(ExceptionGroup("two", [KeyError(1)])) | {"module": "gone"}
    assert repr(decode_error(stored)) == "ExceptionGroup('two', [KeyError(1)])"
