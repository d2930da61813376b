import gc
import weakref

import pytest
from checked_sagas import Bank, bank_world, transfer

import nbsaga
from nbsaga import Fault

FAULTS = [Fault("*", rate=0.3), Fault("*", phase="undo", rate=0.2)]


def sample(**options):
    return nbsaga.sample(transfer, **{"setup": bank_world, "faults": FAULTS, "runs": 200, **options})


def test_a_seed_fixes_the_runs_and_each_run_can_be_repeated():
    runs = sample(seed=1).runs
    assert runs.run_id.is_unique and len(runs) == 200
    assert 0.38 < (runs.status == "complete").mean() < 0.6
    assert runs.faults.equals(sample(seed=1).runs.faults)
    assert not set(runs.seed) & set(sample(seed=2).runs.seed)
    assert len(nbsaga.history) == 0
    for row in runs[:20].itertuples():
        assert transfer.run(bank_world(), faults=FAULTS, seed=row.seed).status == row.status


def test_no_world_is_kept_not_even_a_stuck_runs():
    banks = weakref.WeakSet()

    def setup():
        banks.add(bank := Bank())
        return {"bank": bank}

    history = sample(setup=setup)
    gc.collect()
    assert "stuck" in set(history.runs.status) and len(banks) <= 1


def test_a_stuck_run_offers_no_rollback_since_its_world_is_gone():
    (run,) = sample(faults=["credit", "undo:debit"], runs=1)
    assert "Still owed" in run._repr_html_() and "rollback()" not in run._repr_html_()


def test_events_are_sent_and_waits_take_no_real_time():
    @nbsaga.saga
    async def approve(step):
        await step.sleep("cool off", "1 week")
        return await step.wait_for_event("approval", type="approved")

    history = nbsaga.sample(approve, setup=lambda: None, faults=(), runs=3, events={"approved": 1})
    assert list(history.runs.status) == ["complete"] * 3


def test_a_fault_that_matches_no_step_is_warned_of_once():
    with pytest.warns(UserWarning, match="Did you mean 'debit'") as warned:
        sample(faults="debet", runs=5)
    assert len(warned) == 1
