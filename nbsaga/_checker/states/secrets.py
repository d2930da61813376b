"""Which parts of a state may be a sensitive step's output."""

from collections.abc import Iterable
from typing import Any

from nbsaga._checker.states.diff import IsSecret
from nbsaga._checker.states.values import leaves
from nbsaga._run import Run

_SHORTEST_SECRET = 4


def secrets_in(runs: Iterable[Run[Any]], public: Iterable[Any]) -> IsSecret | None:
    """For `diff_states`. None if no run has a sensitive step.

    An action whose reply was lost has made a secret that no run has seen. So whatever is long enough to be one
    is hidden, unless it is in one of the `public` states and holds no output that is known to be sensitive.
    """
    steps = [step for run in runs if run._execution for step in run._execution.steps if step.sensitive]
    if not steps:
        return None
    outputs = [step.output for step in steps if step.action.returned]
    values = [list(output.values()) if isinstance(output, dict) else output for output in outputs]
    known = {_text(leaf) for leaf in leaves(values) if leaf is not None and not isinstance(leaf, bool)}
    long = [secret for secret in known if len(secret) >= _SHORTEST_SECRET]
    harmless = set(map(_text, leaves(list(public))))

    def is_secret(value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return False
        text = _text(value)
        if text in known or any(secret in text for secret in long):
            return True
        return len(text) >= _SHORTEST_SECRET and text not in harmless

    return is_secret


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
