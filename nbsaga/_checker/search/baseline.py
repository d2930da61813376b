"""The fault-free runs, and the reasons for which a check could prove nothing."""

from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.options import Options
from nbsaga._checker.states import Unreadable, same
from nbsaga._engine import ConfigError, StepTimeoutError

_START = "check could prove nothing:"


def require_completion(options: Options, trial: Trial) -> None:
    execution, error = trial.execution, trial.run.error
    if trial.hang is not None:
        call, step = trial.hang.call, trial.hang.step
        where = "the workflow" if call is None or step is None else step.title(call.phase)
        raise ConfigError(
            f"{_START} the run without faults does not complete, since {where} made no progress for "
            f"{options.hang_after:g} s. If it is only slow, raise hang_after."
        )
    if error is not None:
        failed = next((step for step in execution.failures if step.action.error is error), None)
        fix = "Mend that first, in the saga or in the world that setup builds."
        if failed is not None and failed.kind == "wait" and isinstance(error, StepTimeoutError):
            fix = f"Send it the event: events={{{failed.about!r}: payload}}"
            if failed.about in options.events:
                fix = "Each of the events is sent once, so give each wait an event type of its own."
        who = "the workflow" if failed is None else failed.title()
        raise ConfigError(
            f"{_START} the run without faults does not complete, since {who} raised "
            f"{execution.describer.error(error)}. {fix}"
        ) from (None if execution.has_secrets else error)


def require_an_effect(options: Options, trial: Trial) -> None:
    if not any(step.kind != "sleep" for step in trial.execution.steps):
        raise ConfigError(f"{_START} the saga starts no step that could fail. Do its work in step.do(...).")
    if options.observe is not None and same(trial.before, trial.state):
        raise ConfigError(
            f"{_START} the run without faults leaves what observe returns unchanged, so a missing undo would "
            "not show either. Have observe return the state that the saga changes, read from its `world`."
        )


def require_a_repeat(options: Options, lab: Lab, first: Trial, second: Trial) -> None:
    require_completion(options, second)
    if isinstance(second.state, Unreadable):
        raise second.state.error
    if not same(first.state, second.state):
        lab.baseline = None
        diff = lab.diff(first.state, second.state, ("first run", "second run"), first, second)
        fix = "Sort it in observe." if diff.order_only else "Leave clocks and random ids out of observe."
        raise ConfigError(f"{_START} two runs without faults differ: {diff.summary()}. {fix}")
    labels = [{step.label for step in trial.execution.steps} for trial in (first, second)]
    if odd := labels[0] ^ labels[1]:
        raise ConfigError(
            f"{_START} two runs without faults differ: only one has the step {min(odd)[0]!r}, so a fault could "
            "not be aimed at it. Give steps names that are the same in every run."
        )
