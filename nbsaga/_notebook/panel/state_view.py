"""The observed state before and after a run, with what differs marked."""

from collections.abc import Iterator, Mapping
from typing import Any

from nbsaga._checker.states import IsSecret, diff_states, same
from nbsaga._engine import Describer
from nbsaga._views import markup
from nbsaga._views.markup import AMBER, BLUE, GREEN, MONO, MUTED, clip, div, escape, span, tint

_ROWS = 12
_WIDTH = 60
_ABSENT: Any = object()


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
    if is_secret is not None:
        return markup.view(content + (difference.html() if difference else ""), "state")
    parts = list(_parts("", before, after, 3))
    changed = [part for part in parts if _differ(*part[1:])] if difference else []
    paths = {path for path, _, _ in changed[:_ROWS]}
    paths.update([path for path, _, _ in parts if path not in paths][: _ROWS - len(paths)])
    differing = {path for path, _, _ in changed}
    rows = [_row(*part, colour if part[0] in differing else None) for part in parts if part[0] in paths]
    content += markup.table(("state", "before", "", "after"), rows[:_ROWS])
    if len(parts) > _ROWS:
        content += div(
            MUTED, f"and {len(parts) - _ROWS:,} more, {max(len(changed) - _ROWS, 0):,} of them changed"
        )
    if difference and not (changed and all(_fits(old) and _fits(new) for _, old, new in changed)):
        content += difference.html()
    return markup.view(content, "state")


def _parts(path: str, before: Any, after: Any, depth: int) -> Iterator[tuple[str, Any, Any]]:
    if depth and isinstance(before, Mapping) and isinstance(after, Mapping) and (before or after):
        for key in {**before, **after}:
            inner = f"{path} › {key}" if path else str(key)
            yield from _parts(inner, before.get(key, _ABSENT), after.get(key, _ABSENT), depth - 1)
    else:
        yield path, before, after


def _differ(before: Any, after: Any) -> bool:
    return before is _ABSENT or after is _ABSENT or not same(before, after)


def _text(value: Any) -> str:
    return "" if value is _ABSENT else Describer().output(value) or "None"


def _fits(value: Any) -> bool:
    text = _text(value)
    return len(text) <= _WIDTH and "<" not in text[:1] and "…" not in text and " × " not in text


def _row(path: str, before: Any, after: Any, colour: str | None) -> list[str]:
    old, new = (escape(clip(_text(value), _WIDTH)) or "<i>absent</i>" for value in (before, after))
    name = escape(clip(path or "all", _WIDTH))
    if colour is None:
        return [name, span(MONO, old), "", span(MONO, new)]
    mark = f"{MONO};background-color:{tint(colour, 0.2)};font-weight:600;border-radius:3px;padding:1px 4px"
    return [
        f"<b>{name}</b>",
        span(MONO, old),
        span(f"color:{colour};font-weight:600", "→", title="changed"),
        span(f"{mark};margin-left:-4px", new, class_="nbsaga-changed"),
    ]
