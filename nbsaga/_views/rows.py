"""Which rows a timeline has: one per step while that is readable, and groups of steps beyond that."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, zip_longest
from os.path import commonprefix

from nbsaga._views.trace import Step, Trace

_ALWAYS_IN_FULL = 30
_MOST_ROWS = 40
_MOST_NESTED = 24
_SMALLEST_GROUP = 4
_PER_CONCERN = 5
_NUMBER = re.compile(r"\d+")


@dataclass(eq=False, slots=True)
class Row:
    """One step, or a group of steps in start order. A `nested` row picks one step out of the group above."""

    steps: Sequence[Step]
    name: str
    nested: bool = False
    # The full name of the scope that all its steps are in, or those of the group above.
    scope: str = ""


def choose_rows(trace: Trace, steps: Sequence[Step]) -> list[Row]:
    """A bounded number of rows that count every step, and single out those that went wrong."""
    rows: list[Row] = []
    if len(steps) <= _ALWAYS_IN_FULL:
        return [Row([step], step.name, scope=step.scope) for step in steps]
    names = [step.name for step in steps]
    groups = _collapse(steps, names) if len(set(names)) <= _MOST_ROWS else []
    if not 0 < len(groups) <= _MOST_ROWS:
        groups = _collapse(steps, [_NUMBER.sub("*", name) for name in names])
    if len(groups) > _MOST_ROWS:
        edge = _MOST_ROWS // 4
        middle = sorted(
            (step for _, group in groups[edge:-edge] for step in group), key=lambda step: step.order
        )
        groups = [*groups[:edge], ("other steps", middle), *groups[-edge:]]
    notable = _notable(trace, steps)
    for name, group in groups:
        scope = commonprefix([f"{scope}/" for scope in {step.scope for step in group}]).rpartition("/")[0]
        same_name = all(step.name == group[0].name for step in group)
        rows.append(Row(group, group[0].name if same_name else name, scope=scope))
        rows += [Row([step], step.name, True, scope) for step in group if step in notable and len(group) > 1]
    return rows


def _collapse(steps: Sequence[Step], keys: Sequence[str]) -> list[tuple[str, list[Step]]]:
    """Group by key within each stretch of repeating keys, so that each step of a loop's body has a row."""
    uses = Counter(keys)
    groups: list[tuple[str, list[Step]]] = []
    for _, stretch in groupby(
        zip(keys, steps, strict=True), key=lambda pair: uses[pair[0]] >= _SMALLEST_GROUP
    ):
        by_key: dict[str, list[Step]] = {}
        for key, step in stretch:
            by_key.setdefault(key, []).append(step)
        for key, group in by_key.items():
            if len(group) >= _SMALLEST_GROUP:
                groups.append((key, group))
            else:
                groups += [(key, [step]) for step in group]
    return sorted(groups, key=lambda group: group[1][0].order)


def _notable(trace: Trace, steps: Sequence[Step]) -> set[Step]:
    unfinished = [step for step in steps if step.status != "complete"]
    walked = [step for step in reversed(steps) if step.undo_status]
    faulted = {order for order, _ in trace.faults}
    concerns = [
        [step for step in steps if step is trace.failed_step],
        [step for step in unfinished if step.status == "failed"],
        [step for step in unfinished if step.status == "running"],
        [step for step in walked if step.undo_status == "failed" or step.blocked],
        [step for step in walked if step.undo_status == "running"],
        [step for step in steps if len(step.attempts) > 1 or len(step.undos) > 1],
        [step for step in steps if step.order in faulted],
    ]
    # Taken in turns, so that every concern is shown before any has a second example.
    in_turns = chain.from_iterable(zip_longest(*map(_examples, concerns)))
    return set(islice(dict.fromkeys(filter(None, in_turns)), _MOST_NESTED))


def _examples(steps: list[Step]) -> Iterator[Step]:
    """One for each kind of error, so that a rare one is not lost among a common one; then the first few."""
    kinds: dict[str, Step] = {}
    for step in steps:
        kinds.setdefault((step.undo_error or step.error or "").partition(":")[0], step)
        if len(kinds) == _PER_CONCERN:
            break
    yield from kinds.values()
    yield from steps[:_PER_CONCERN]
