"""A database written by version 0.1.0, in format 1."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from durable_support import statuses
from format_fixture import CARGO, define

import nbsaga
from nbsaga import durable


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as connection:
        connection.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
    with durable.connect(f"sqlite:///{tmp_path}/runs.sqlite") as database:
        yield database


def test_its_history_reads_without_any_code(db):
    assert statuses(db) == {
        "complete": "complete",
        "rolled-back": "rolled_back",
        "stuck": "stuck",
        "queued": "running",
        "waiting": "running",
        "died-forward": "running",
        "died-in-the-walk": "rolling_back",
    }
    steps = db.history()["stuck"].steps
    assert steps["step"].tolist() == ["weigh", "book", "book", "quote", "settle", "load"]
    assert steps["rollback_status"].dropna().tolist() == ["failed", "skipped"]
    assert steps["output"].dropna().tolist() == ["<redacted>", "'book north'", "'book south'"]


def test_its_unfinished_runs_are_finished(db):
    effects = []
    runs = db.recover(define(effects))
    assert {run.id: run.status for run in runs} == {
        "stuck": "stuck",
        "waiting": "complete",
        "died-forward": "complete",
        "died-in-the-walk": "stuck",
    }
    assert [effect[0] for effect in effects] == ["load", "load"]
    assert repr(runs["waiting"].output) == repr((CARGO, "rates.csv", [("first", 1), ("second", 2)]))
    assert (type(runs["stuck"].error), runs["stuck"].error.injected) == (nbsaga.StepTimeoutError, True)
    for run_id in ("stuck", "died-in-the-walk"):
        effects.clear()
        assert runs[run_id].rollback().status == "rolled_back"
        assert [effect[::2] for effect in effects] == [("undo book north", "book north")]


def test_its_queued_run_is_served(db):
    saga = define([])
    db.work(saga, until_idle=True)
    assert repr(db.run(saga, id="queued").output) == repr((CARGO, "rates.csv", []))


def test_its_complete_run_is_undone_with_the_keys_that_it_had(db):
    effects = []
    db.run(define(effects), id="complete").rollback()
    assert effects == [
        ("undo book south", "933e93ff995f9b8b3af836af66aab6f9", "book south"),
        ("undo book north", "7ddb83f6e155598c7b9751666988c979", "book north"),
    ]
