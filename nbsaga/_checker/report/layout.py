"""The pieces of HTML that a report and its findings share."""

from nbsaga._views.markup import MONO, MUTED, code, div, escape, span


def section(name: str, content: str) -> str:
    label = div(f"width:104px;flex-shrink:0;{MUTED}", escape(name))
    return div(
        "display:flex;margin-top:8px;line-height:20px", label + div("flex-grow:1;min-width:0", content)
    )


def details(summary: str, content: str, *, is_open: bool) -> str:
    opening = f'<details{" open" * is_open} style="margin-top:8px">'
    return f'{opening}<summary style="cursor:pointer">{span(MUTED, summary)}</summary>{content}</details>'


def block(text: str) -> str:
    style = "background-color:rgba(128,128,128,0.12);border-radius:4px;padding:2px 8px;white-space:pre-wrap"
    return div(f"{MONO};{style}", escape(text))


def prose(text: str) -> str:
    """Backticks mark code."""
    return "".join(code(part) if place % 2 else escape(part) for place, part in enumerate(text.split("`")))
