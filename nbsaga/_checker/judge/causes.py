"""Every way in which a saga is known to go wrong, and its usual fix."""

from typing import Literal, NamedTuple


class Cause(NamedTuple):
    """Causes of one `family` in the same code are one finding, which is told as the first of them listed here.

    In the texts, `{step}` is the step's name, `{other}` that of another that has a part in it, and backticks mark
    code. `{by_key}`, `{skip_a_repeat}` and `{look_first}` stand for the advice below, as far as it suits the step.
    """

    title: str
    fix: str
    # By default it is a family of its own.
    family: str | None = None
    code: Literal["undo", "action", "workflow", "invariant"] = "undo"


# By which of a step's callables have read `ctx.key`.
BY_KEY = {
    "": "Give the action `ctx.key`, and have the undo reverse whatever was done under that key, if anything.",
    "do": "The action has `ctx.key`: have the undo reverse whatever was done under that key, if anything.",
    "undo": "The undo goes by `ctx.key`, but the action never reads it: have it file its work under that key.",
    "do undo": "Both go by `ctx.key` already, so have the undo reverse all that it finds under that key, and "
    "nothing else, and succeed if it finds nothing.",
}
# By whether the code that is repeated has read `ctx.key`.
SKIP_A_REPEAT = {
    False: "Pass `ctx.key` as an idempotency key, so that the service skips a request that it has done. "
    "Or have the code first look for what an earlier attempt did.",
    True: "It reads `ctx.key`, but a second call with the same key still takes effect. Have it note under that key "
    "what it has done, and look there first.",
}
# For a step that does not look first yet.
LOOK_FIRST = (
    " Or use an undo that looks first: `nbsaga.undo.if_new(exists, delete)` for what the step creates, "
    "`undo.value(get, set)` for what it overwrites, `undo.path(path)` for a file."
)

CAUSES = {
    "stub": Cause(
        "The undo of {step} is not implemented",
        "Write the undo. If the step cannot be undone, give it no `rollback`, and put `await step.commit()` "
        "before it.",
        family="raises",
    ),
    "raises": Cause(
        "The undo of {step} raises an error",
        "Mend the error. If it is one that passes, give the undo retries with `rollback_config`.",
    ),
    "raises-without-output": Cause(
        "The undo of {step} raises an error when its own step has failed",
        "An undo also runs when its action failed. Then `ctx.output` is None, and there may be nothing to undo. "
        "{by_key}",
        family="raises",
    ),
    "raises-again": Cause(
        "The undo of {step} raises an error when it runs a second time",
        'An undo is repeated when it is unknown whether it worked. Treat "already undone" and "not found" as success.',
        family="repeats",
    ),
    "still-running": Cause(
        "{step} is still running when it should be undone",
        "A thread cannot be stopped. Give the call inside it a timeout of its own, or give the saga more `grace`.",
        code="action",
    ),
    "no-undo": Cause(
        "{step} has no undo",
        "Give the step a `rollback`. If it cannot be undone, do it after all that may have to be, and put "
        "`await step.commit()` before it.",
        family="undo",
        code="action",
    ),
    "half-after-commit": Cause(
        "{step} can leave its work half done, and has no undo",
        "After a commit, a step without an undo has to do all or nothing. Give each of its effects a step of its "
        "own, or give it a `rollback`.",
        family="undo",
        code="action",
    ),
    "alias": Cause(
        "The undo of {step} restores from a snapshot that has changed with the original",
        "{other} returns the object itself, not a copy, so it no longer holds the old value when the undo needs "
        "it. Return `copy.deepcopy(...)` of it.{look_first}",
        family="undo",
    ),
    "removes-others": Cause(
        "The undo of {step} destroys data that its action never touched",
        "The undo reaches further than the action. {by_key}{look_first}",
        family="undo",
    ),
    "incomplete": Cause(
        "The undo of {step} does not restore what the step changed",
        "Make the undo reverse everything that the action does, and nothing else.",
        family="undo",
    ),
    "uncommitted": Cause(
        "The undo of {step} does not commit its work",
        "It leaves a transaction open, so only its own connection sees the change, and closing that drops it. "
        "End the undo with a commit.",
    ),
    "never-happened": Cause(
        "The undo of {step} reverses something that never happened",
        "An undo also runs when its action failed, and `ctx.output` is then None. {by_key}{look_first}",
        family="undo",
    ),
    "no-output": Cause(
        "The undo of {step} misses work whose reply was lost",
        "A step that failed may still have taken effect, so a missing `ctx.output` proves nothing. "
        "{by_key}{look_first}",
        family="undo",
    ),
    "halfway": Cause(
        "The undo of {step} misses work that was half done",
        "Undo each of the step's effects by itself, whether or not the others happened. Or give each its own step.",
        family="undo",
    ),
    "depends": Cause(
        "What the undo of {step} leaves depends on how far the step got",
        "It has to leave the same state whether its action did nothing, a part or all. {by_key}{look_first}",
        family="undo",
    ),
    "late": Cause(
        "{step} can take effect after its own undo",
        "A request that timed out may still be on its way. Have the undo leave a marker under `ctx.key`, even "
        "when it finds nothing to undo, and have the service refuse a marked key.",
    ),
    "undo-repeats": Cause(
        "The undo of {step} is not safe to repeat",
        "An undo is repeated when it is unknown whether it worked. {skip_a_repeat}",
        family="repeats",
    ),
    "undo-halfway": Cause(
        "The undo of {step} cannot pick up where it broke off",
        "An undo that fails halfway starts again from the top. Make each part safe to repeat, and let none "
        "depend on what an earlier part removes.",
        family="repeats",
    ),
    "undo-order": Cause(
        "The undo of {step} is wrong when it runs later than planned",
        'Undos that depend on each other need the defaults, `on_rollback_error="stop"` and '
        '`rollback_mode="sequential"`. Or have each undo touch only what its own step changed.',
    ),
    "retry": Cause("A retry of {step} does its work twice", "{skip_a_repeat}", code="action"),
    "retry-leftover": Cause(
        "A retry of {step} does its work twice",
        "{skip_a_repeat} If the undo puts back an old value from `ctx.output`, a retry has returned the new one: "
        "use `nbsaga.undo.value(get, set)`.",
        family="retry",
        code="action",
    ),
    "late-retry": Cause(
        "An attempt of {step} that timed out can land after its retry",
        "{skip_a_repeat}",
        family="retry",
        code="action",
    ),
    "caught": Cause(
        "The workflow goes on as if a failed {step} had done nothing",
        "A step that failed may still have taken effect, and a run that completes undoes nothing. Put the step "
        "in `async with step.scope():` inside the `try`, so that it is undone before the error is caught.",
        code="action",
    ),
    "race": Cause(
        "The result depends on how fast {step} is",
        "Await steps that touch the same data one after the other.",
        code="action",
    ),
    "clobbers": Cause(
        "On a second run, the undo of {step} destroys the first run's work",
        "Undo only what this run made. {by_key}{look_first} If the params of a run never come again, pass "
        "`rerun=False`.",
    ),
    "second-leftover": Cause(
        "On a second run, the undo of {step} does not put back the first run's work",
        "The undo is right only where the step starts from nothing. Have it put back what was there.{look_first} "
        "If the params of a run never come again, pass `rerun=False`.",
        family="clobbers",
    ),
    "broken": Cause(
        "The workflow has a mistake on a path that only a failure opens",
        "Mend that line. What lies beyond it has not been checked, so check again.",
        code="workflow",
    ),
    "undo-over": Cause(
        "The undo of {step} destroys the work of another run",
        "An undo cannot assume that nothing has changed since its action. Reverse the change itself, filed under "
        "`ctx.key`, rather than put back an old value. Or keep other runs out with a lock, taken in a first step.",
    ),
    "undo-seen": Cause(
        "Another run acts on work that the undo of {step} takes back",
        "A run can see work that another has yet to finish. Keep other runs out with a lock, taken in a first "
        "step. Or give each run things of its own, filed under `ctx.key`.",
    ),
    "interleaves": Cause(
        "Two runs at once get in each other's way",
        "What a run has read may have changed by the time that it acts. Test and change in one call, as "
        "`UPDATE ... WHERE` does. Or keep other runs out with a lock, taken in a first step.",
        code="workflow",
    ),
    "deadlock": Cause(
        "Two runs at once never end",
        "Take locks in one order, give each wait a `timeout`, and release a lock in its step's undo too.",
        code="workflow",
    ),
    "outside-steps": Cause(
        "The workflow changes the state outside any step",
        "Only steps are undone. Move the change into a `step.do` with a `rollback`.",
        code="workflow",
    ),
    "unknown": Cause(
        "The rollback leaves something behind",
        "Find the step that changes what is shown here, and make its undo reverse that, whether or not the "
        "action took effect.",
        code="workflow",
    ),
    "invariant": Cause(
        "The invariant does not hold",
        "Follow the timeline to the step that breaks it. With `observe`, `check` also shows what was left "
        "behind, and by which step.",
        code="invariant",
    ),
    "do-hangs": Cause(
        "{step} never ends",
        "Give the step a `timeout`, and `thread=True` if it blocks. If it is only slow, raise `hang_after`.",
        family="hangs",
        code="action",
    ),
    "undo-hangs": Cause(
        "The undo of {step} never ends",
        "It may be waiting for something that a failed action never made. Let it return when there is nothing to "
        "undo, and give it a `timeout` in `rollback_config`. If it is only slow, raise `hang_after`.",
        family="hangs",
    ),
    "workflow-hangs": Cause(
        "The workflow hangs between steps",
        "It may be waiting for something that a failed step was to provide. Let the step's error end the wait.",
        family="hangs",
        code="workflow",
    ),
    "endless": Cause(
        "The workflow never stops starting steps",
        "Give the loop a limit, or use the step's own `retries`.",
        code="workflow",
    ),
}
