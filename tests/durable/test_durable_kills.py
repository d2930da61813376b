"""SIGKILL before and after every journal write and every effect."""

import asyncio
import logging
import signal
from itertools import count

import pytest
from durable_support import Effects, die, sql, wait_until_dead

import nbsaga
from nbsaga import durable
from nbsaga.durable._tables import Tables


def two_branches(effects, retries, fails, tick=lambda: None):
    async def effect(ctx, phase, branch, pause, output=None):
        await asyncio.sleep(pause)
        tick()
        effects.add(phase, ctx.name, ctx.occurrence, branch, ctx.key, output)
        tick()
        return branch, ctx.name

    async def branch(step, branch, pauses):
        for name, pause in zip(("reserve", "charge"), pauses, strict=True):
            output = await step.do(
                name,
                lambda ctx: effect(ctx, "do", branch, pause),
                rollback=lambda ctx: effect(ctx, "undo", branch, 0, ctx.output),
            )
            assert output == (branch, name)

    def ship():
        if fails:
            raise ValueError("no courier")

    config = {"retries": {"limit": retries, "delay": 0}}

    @nbsaga.saga(config=config, rollback_config=config)
    async def order(step):
        # The branch that starts second is the first to charge.
        await asyncio.gather(branch(step, "left", (0.008, 0)), branch(step, "right", (0, 0.012)))
        await step.do("ship", ship)

    return order


def run_until_killed(url, path, retries, fails, moment, run_id, make_saga=two_branches):
    """Without an id, recover."""
    logging.disable()
    moments = count(1)

    def tick():
        if next(moments) == moment:
            die()

    def ticking(write):
        def write_between_ticks(*args, **kwargs):
            tick()
            result = write(*args, **kwargs)
            tick()
            return result

        return write_between_ticks

    for name in ("create", "append", "append_and_mark"):
        setattr(Tables, name, ticking(getattr(Tables, name)))
    saga = make_saga(Effects(path), retries, fails, tick)
    with durable.connect(url) as db:
        db.run(saga, id=run_id) if run_id else db.recover(saga)


def finished_work(db, run_id):
    attempts = db.history()[run_id].attempts
    ok = attempts[attempts["outcome"] == "ok"]
    return set(zip(ok["phase"], ok["step"], ok["occurrence"], strict=True))


def recover_and_judge(url, db, run_id, effects, retries, fails):
    if run_id not in db.history():
        assert effects.all() == []
        return "never stored"
    finished, before = finished_work(db, run_id), len(effects.all())
    had_failed = db.history()[run_id].status in ("rolling_back", "rolled_back", "stuck")
    saga = two_branches(effects, retries, fails)

    recovered = db.recover(saga)

    run = db.history()[run_id]
    status = run.status
    assert [each.status for each in recovered] in ([], [status])
    if status == "stuck":
        done = {effect[1:3] for effect in effects.all() if effect[0] == "do"}
        undone = {effect[1:3] for effect in effects.all() if effect[0] == "undo"}
        assert done - undone <= set(run.owed)
        assert run.owed == recovered[run_id].owed
        assert recovered[run_id].rollback().status == "rolled_back"
    since = effects.all()[before:]
    assert not finished & {effect[:3] for effect in since}, "finished work ran again"
    assert len({effect[:3] for effect in since}) == len(since)
    assert not (had_failed and any(effect[0] == "do" for effect in since)), "it went forward again"

    finished = finished_work(db, run_id)
    last_phase, keys = {}, {}
    for phase, name, occurrence, branch, key, output in effects.all():
        assert keys.setdefault((branch, name), key) == key
        last_phase[branch, name] = phase
        if phase == "undo":
            assert output == ([branch, name] if ("do", name, occurrence) in finished else None)
    assert len(set(keys.values())) == len(keys)
    if status == "complete":
        assert list(last_phase.values()) == ["do"] * 4
    else:
        assert set(last_phase.values()) <= {"undo"}
    assert len(db.recover(saga)) == 0
    # Or each later kill would read this run's record too.
    sql(url, "DELETE FROM nbsaga.nbsaga_runs")
    return status


@pytest.mark.parametrize(
    ("url", "retries", "fails", "ends"),
    [
        ("sqlite", 0, True, {"rolled_back", "stuck"}),
        ("sqlite", 1, True, {"rolled_back"}),
        ("sqlite", 1, False, {"complete"}),
        # Retries change what the engine writes, not how a server keeps it.
        pytest.param("postgres", 0, True, {"rolled_back", "stuck"}, marks=pytest.mark.postgres),
    ],
    indirect=["url"],
)
def test_a_kill_at_any_moment_loses_no_undo_and_repeats_nothing(
    url, db, processes, tmp_path, retries, fails, ends
):
    seen = set()
    for moment in count(1):
        effects, run_id = Effects(tmp_path / f"effects-{moment}"), f"run-{moment}"
        code = processes.call(run_until_killed, url, effects.path, retries, fails, moment, run_id)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        wait_until_dead(url, but=1)
        seen.add(recover_and_judge(url, db, run_id, effects, retries, fails))
    assert moment > (50 if fails else 30)
    assert seen == ends | {"never stored"}


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_kill_at_any_moment_of_a_recovery_is_survived_too(url, db, processes, tmp_path):
    for moment in count(1):
        effects, run_id = Effects(tmp_path / f"effects-{moment}"), f"run-{moment}"
        processes.crash(run_until_killed, url, effects.path, 2, True, 15, run_id)
        code = processes.call(run_until_killed, url, effects.path, 2, True, moment, None)
        assert recover_and_judge(url, db, run_id, effects, 2, True) == "rolled_back"
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert moment > 30


def with_a_fallback(effects, retries, fails, tick=lambda: None):
    def effect(*what):
        tick()
        effects.add(*what)
        tick()

    def book(step, name):
        return step.do(
            name, lambda ctx: effect("do", ctx.name), rollback=lambda ctx: effect("undo", ctx.name)
        )

    config = {"retries": {"limit": retries, "delay": 0}}

    @nbsaga.saga(config=config, rollback_config=config)
    async def by_train(step):
        await book(step, "seat")
        await book(step, "bed")
        raise LookupError("sold out")

    @nbsaga.saga(config=config, rollback_config=config)
    async def trip(step):
        try:
            await by_train()
        except (LookupError, nbsaga.UnknownOutcomeError):
            await book(step, "bus")
        await step.commit()
        await book(step, "hotel")
        if fails:
            raise ValueError("no visa")

    return trip


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("retries", "ends"), [(1, {"failed"}), (0, {"failed", "rolled_back", "stuck"})])
def test_a_kill_at_any_moment_of_a_scopes_walk_or_a_commit_is_survived(
    url, db, processes, tmp_path, retries, ends
):
    seen = set()
    for moment in count(1):
        effects, run_id = Effects(tmp_path / f"effects-{moment}"), f"run-{moment}"
        code = processes.call(
            run_until_killed, url, effects.path, retries, True, moment, run_id, with_a_fallback
        )
        if code == 0:
            break
        assert code == -signal.SIGKILL
        if run_id not in db.history():
            continue
        finished, before = finished_work(db, run_id), len(effects.all())
        saga = with_a_fallback(effects, retries, True)
        db.recover(saga)
        run = db.get(saga, run_id)
        seen.add(run.status)
        if run.status == "stuck":
            run.rollback()
        assert not finished & {(*effect, 1) for effect in effects.all()[before:]}, "finished work ran again"
        last_phase = {name: phase for phase, name in effects.all()}
        left = [name for name, phase in last_phase.items() if phase == "do"]
        assert (run.status, left) in [("failed", ["bus"]), ("rolled_back", [])]
        assert "hotel" not in last_phase or left == ["bus"]
        sql(url, "DELETE FROM nbsaga.nbsaga_runs")
    assert moment > 40 and seen == ends
