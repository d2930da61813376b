"""A check that could prove nothing says why."""

import itertools

import pytest
from checked_sagas import Bank, balances, bank_world, transfer

import nbsaga
from nbsaga import ConfigError

numbers = itertools.count()
shared = Bank()


@nbsaga.saga
async def fails(step, bank):
    await step.do("debit", lambda: 1 / 0)


@nbsaga.saga
async def stamps(step, bank):
    await step.do("stamp", lambda: bank.post("bob", next(numbers) + 1))


@nbsaga.saga
async def renames(step, bank):
    await step.do(f"job {next(numbers)}", lambda: bank.post("bob", 1))


@nbsaga.saga
async def stepless(step, bank):
    bank.post("bob", 1)


@pytest.mark.parametrize(
    ("saga", "options", "message"),
    [
        (transfer, {"observe": None}, "nothing to judge a run by"),
        (fails, {}, "does not complete, since step 'debit' raised ZeroDivisionError"),
        (transfer, {"observe": lambda world: sum(balances(world).values())}, "unchanged"),
        (stamps, {}, r"two runs without faults differ: bob is \d+ instead of \d+"),
        (renames, {}, "only one has the step 'job"),
        (stepless, {}, "starts no step"),
        (transfer, {"setup": lambda: {"bank": shared}}, "same fresh world each time: alice is 400"),
        (transfer, {"kinds": "partial"}, "no fault of the kinds partial"),
        (transfer, {"kinds": ["lost-replay"]}, "Did you mean 'lost-reply'"),
        (transfer, {"kinds": []}, "kinds is empty"),
        (transfer, {"setup": bank_world()}, "pass the function itself"),
        (transfer, {"observe": lambda: 1}, r"def observe\(world\)"),
        (transfer, {"invariant": lambda world: True}, r"def invariant\(world, run\)"),
        (transfer, {"max_faults": 0}, "max_faults is 0"),
        (transfer, {"max_time": "2 minuts"}, "max_time"),
        (transfer, {"hang_after": 0}, "hang_after is zero"),
        (transfer, {"events": ["approved"]}, "events is a list"),
    ],
)
def test_it_raises_and_names_the_cause(saga, options, message):
    with pytest.raises(ConfigError, match=message):
        nbsaga.check(saga, **{"setup": bank_world, "observe": balances, **options})


def test_wrong_types_are_named():
    with pytest.raises(TypeError, match="no saga"):
        nbsaga.check(transfer.__wrapped__, setup=bank_world, observe=balances)
    with pytest.raises(TypeError, match="setup gave a Bank"):
        nbsaga.check(transfer, setup=Bank, observe=balances)
    with pytest.raises(TypeError, match="Did you mean 'bank'"):
        nbsaga.check(transfer, setup=lambda: {"bnak": Bank()}, observe=lambda world: 1)
