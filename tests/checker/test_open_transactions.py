"""`observe` often reads through the saga's own connection, which also sees what is not committed."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

import nbsaga

sys.path.append(str(Path(__file__).parents[1] / "durable"))
from postgres_server import PostgresServer, find_binaries

TABLE = "create table orders (key text primary key)"


def with_sqlite3():
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(TABLE)
        yield {"db": db}


def with_a_session():
    engine = create_engine("sqlite://")
    with Session(engine) as db:
        execute(db, TABLE)
        db.commit()
        yield {"db": db}
    engine.dispose()


def execute(db, statement):
    return db.execute(text(statement) if isinstance(db, Session) else statement)


def rows(world):
    return [tuple(row) for row in execute(world["db"], "select key from orders order by key")]


def insert(step, db, name, *, action_commits=True, undo_commits=True):
    def action(ctx):
        execute(db, f"insert into orders values ('{ctx.key}') on conflict do nothing")
        if action_commits:
            db.commit()

    def undo(ctx):
        execute(db, f"delete from orders where key = '{ctx.key}'")
        if undo_commits:
            db.commit()
        execute(db, "select 1").fetchall()

    return step.do(name, action, rollback=undo)


@nbsaga.saga
async def forgetful(step, db):
    await step.do("look", lambda: None, rollback=lambda: None)
    await insert(step, db, "order", undo_commits=False)
    await insert(step, db, "line")
    await step.do("pay", lambda: None)


@nbsaga.saga
async def careful(step, db):
    await insert(step, db, "order")
    await insert(step, db, "line")


def assert_told_apart(setup, **options):
    (finding,) = nbsaga.check(forgetful, setup=setup, observe=rows, **options).findings
    assert (finding.kind, finding.title) == ("leftover", "The undo of 'order' does not commit its work")
    assert nbsaga.check(careful, setup=setup, observe=rows, **options).ok


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("setup", [with_sqlite3, with_a_session])
def test_an_undo_that_does_not_commit_is_found(setup, pack):
    assert_told_apart(setup, pack=pack)


@pytest.mark.postgres
@pytest.mark.skipif(find_binaries() is None, reason="Postgres is not installed")
def test_also_on_postgres_where_a_read_opens_a_transaction():
    def with_psycopg():
        with psycopg.connect(url) as db:
            db.execute(f"drop table if exists orders; {TABLE}")
            db.commit()
            yield {"db": db}

    with PostgresServer(fsync=False) as server:
        url = server.new_url().rpartition("/")[0] + "/postgres"
        assert_told_apart(with_psycopg)


def test_also_where_a_param_holds_the_connection():
    def setup():
        for world in with_sqlite3():
            yield {"shop": SimpleNamespace(**world)}

    @nbsaga.saga
    async def order(step, shop):
        await insert(step, shop.db, "order", undo_commits=False)

    (finding,) = nbsaga.check(order, setup=setup, observe=lambda world: rows(vars(world["shop"]))).findings
    assert finding.title == "The undo of 'order' does not commit its work"


@pytest.mark.parametrize("is_seeded", [True, False])
def test_a_saga_that_leaves_all_commits_to_its_caller_passes(is_seeded):
    def setup():
        for world in with_sqlite3():
            if is_seeded:
                world["db"].execute("insert into orders values ('not committed')")
            yield world

    @nbsaga.saga
    async def order(step, db):
        await insert(step, db, "order", action_commits=False, undo_commits=False)

    assert nbsaga.check(order, setup=setup, observe=rows).ok


def test_a_session_inside_a_tests_own_transaction_keeps_what_setup_wrote():
    def setup():
        engine = create_engine("sqlite://")
        with engine.connect() as connection, connection.begin(), Session(connection) as db:
            execute(db, TABLE)
            execute(db, "insert into orders values ('first')")
            db.commit()
            yield {"db": db}
        engine.dispose()

    assert nbsaga.check(careful, setup=setup, observe=rows).ok
