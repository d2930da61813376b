"""An event's detail as text: the same in the journal's frame, for a subscriber and in a trace."""

from typing import Any

from nbsaga._views.markup import duration_text


def detail_text(detail: Any) -> str | None:
    if detail is None or isinstance(detail, str):
        return detail
    if isinstance(detail, int):
        return duration_text(detail)
    if len(detail) == 2:
        return str(detail[0])
    kind, waits_for = detail[2], detail[5]
    if waits_for is None:
        return None
    return f"{kind} {duration_text(waits_for) if kind == 'sleep' else waits_for}"
