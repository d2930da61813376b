"""The observed state before and after a run, with what differs marked."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nbsaga._checker.states import ABSENT, IsSecret, diff_states, same
from nbsaga._engine import Describer
from nbsaga._views import markup
from nbsaga._views.markup import AMBER, BLUE, GREEN, MONO, MUTED, clip, div, escape, span, tint

_ROWS, _WIDTH, _DEPTH = 12, 60, 3
# The text of a value that is too long for its cell, is shortened, or only gives its class or its shape.
_IS_CUT = re.compile(f".{{{_WIDTH + 1}}}|…|^<| × ")


def state_html(before: Any, after: Any, status: str, is_secret: IsSecret | None) -> str:
    """`is_secret` is given for a saga with a sensitive step. Then only what changed is shown."""
    difference = diff_states(before, after, is_secret=is_secret)
    if status == "complete":
        colour, verdict = BLUE, "The run changed the state." if difference else "The run changed nothing."
    elif difference:
        colour, verdict = AMBER, "▲ The state is not what it was before the run."
    else:
        colour, verdict = GREEN, "✓ The state is what it was before the run."
    content = div(f"color:{colour};font-weight:600;margin-top:10px", verdict)
    parts = list(_parts((), before, after))
    # The checker's table finds a change however deep it lies, so it takes over where these rows would hide one.
    rows, hides_a_change = [], len(parts) > _ROWS and bool(difference)
    for name, old, new in parts[:_ROWS] if is_secret is None and not hides_a_change else ():
        texts = ["absent" if value is ABSENT else Describer().output(value) or "None" for value in (old, new)]
        cells = [escape(clip(name, _WIDTH)), *(span(MONO, escape(clip(text, _WIDTH))) for text in texts)]
        differs = (old is ABSENT or new is ABSENT or not same(old, new)) and bool(difference)
        if differs:
            hides_a_change |= texts[0] == texts[1] or any(map(_IS_CUT.search, texts))
            style = f"background-color:{tint(colour, 0.2)};font-weight:600;border-radius:3px;padding:1px 4px"
            cells[2] = span(f"{style};margin-left:-4px", cells[2], class_="nbsaga-changed")
        rows.append([*cells[:2], span(f"color:{colour};font-weight:600", "→" * differs), cells[2]])
    if rows:
        content += markup.table(("state", "before", "", "after"), rows)
        content += div(MUTED, f"and {len(parts) - _ROWS:,} more") * (len(parts) > _ROWS)
    if difference and (hides_a_change or "nbsaga-changed" not in content):
        content += difference.html()
    return markup.view(content, "state")


def _parts(path: tuple[str, ...], before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    are_mappings = isinstance(before, Mapping) and isinstance(after, Mapping)
    if are_mappings and (before or after) and len(path) < _DEPTH:
        for key in {**before, **after}:
            yield from _parts((*path, str(key)), before.get(key, ABSENT), after.get(key, ABSENT))
    else:
        yield " › ".join(path) or "all", before, after
