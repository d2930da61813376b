"""The runs without faults, and the reasons for which a check could prove nothing."""

from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.options import Options
from nbsaga._checker.states import Unreadable, same
from nbsaga._engine import ConfigError, StepTimeoutError

START = "check could prove nothing:"
# A run that starts this many steps more than ten fault-free ones never stops.
_SPARE_STEPS = 10_000


async def run_without_faults(lab: Lab) -> Trial:
    """Make the lab's baseline. Gives the same again, or the second run after that unless it is not wanted."""
    options, first = lab.options, await lab.trial("fault-free", ())
    require_completion(options, first)
    if not any(step.kind != "sleep" for step in first.execution.steps):
        raise ConfigError(f"{START} the saga starts no step that could fail. Do its work in step.do(...).")
    if options.observe is not None and same(first.before, first.state):
        raise ConfigError(
            f"{START} the run without faults leaves what observe returns unchanged, so a missing undo would "
            "not show either. Have observe return the state that the saga changes, read from its `world`."
        )
    lab.baseline = first
    lab.runner.watchdog.most_steps = 10 * len(first.execution.steps) + _SPARE_STEPS

    twice = options.rerun and options.replay is None
    last = await lab.trial("second run" if twice else "fault-free", (), twice=twice)
    again = last.first or last
    require_completion(options, again)
    if isinstance(again.state, Unreadable):
        raise again.state.error
    if not same(first.state, again.state):
        del lab.baseline
        diff = lab.diff(first.state, again.state, ("first run", "second run"), first, again)
        fix = "Sort it in observe." if diff.order_only else "Leave clocks and random ids out of observe."
        raise ConfigError(f"{START} two runs without faults differ: {diff.summary()}. {fix}")
    if odd := {step.label for step in first.execution.steps} ^ {step.label for step in again.execution.steps}:
        raise ConfigError(
            f"{START} two runs without faults differ: only one has the step {min(odd)[0]!r}, so a fault could "
            "not be aimed at it. Give steps names that are the same in every run."
        )
    return last


def require_completion(options: Options, trial: Trial) -> None:
    start, error = f"{START} the run without faults does not complete, since", trial.run.error
    if trial.hang is not None:
        _, call, step = trial.hang
        where = "the workflow" if call is None or step is None else step.title(call.phase)
        raise ConfigError(
            f"{start} {where} made no progress for {options.hang_after:g} s. If it is only slow, raise hang_after."
        )
    if error is not None:
        failed = trial.step_that_raised(error)
        fix = "Mend that first, in the saga or in the world that setup builds."
        if failed is not None and failed.kind == "wait" and isinstance(error, StepTimeoutError):
            fix = f"Send it the event: events={{{failed.about!r}: payload}}"
            if failed.about in options.events:
                fix = "Each of the events is sent once, so give each wait an event type of its own."
        who, what = (
            "the workflow" if failed is None else failed.title(),
            trial.execution.describer.error(error),
        )
        raise ConfigError(f"{start} {who} raised {what}. {fix}") from (
            None if trial.execution.has_secrets else error
        )
