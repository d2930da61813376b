"""The small pieces that every view is made of, so that all of them look the same.

Styles are inline, text inherits its colour, and the rest are mid-tones: an untrusted notebook strips
stylesheets, SVG and theme variables, and the same HTML has to read well on white and on black.
"""

import html
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

GREEN = "#2b9a5c"
RED = "#e5484d"
VIOLET = "#8668f0"
AMBER = "#c77700"
BLUE = "#2b85e0"
GREY = "#848b94"
RULE = "1px solid rgba(128,128,128,0.22)"
MUTED = "opacity:0.68"
MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"

# Every status has a sign beside its colour, for print and for readers who do not see the colour.
_LOOKS = {
    ("complete", "ok"): (GREEN, "✓"),
    ("failed", "error", "timeout"): (RED, "✗"),
    ("rolled_back", "rolling_back", "undone"): (VIOLET, "↺"),
    ("stuck", "owed"): (AMBER, "▲"),
    ("running",): (BLUE, "●"),
    ("open",): (BLUE, "◐"),
    ("committed",): (GREEN, "■"),
    ("paused",): (BLUE, "‖"),
    ("cancelled", "skipped"): (GREY, "○"),
}
COLOURS = {status: colour for statuses, (colour, _) in _LOOKS.items() for status in statuses}
SIGNS = {status: sign for statuses, (_, sign) in _LOOKS.items() for status in statuses}

_LONG_UNITS = (
    (365 * 86_400 * 10**9, "y"),
    (86_400 * 10**9, "d"),
    (3_600 * 10**9, "h"),
    (60 * 10**9, "min"),
    (10**9, "s"),
)
_SHORT_UNITS = ((10**9, "s"), (10**6, "ms"), (10**3, "µs"))
# Spaces and joiners are part of ordinary writing in many scripts, though Python calls them unprintable.
_JOINERS = "\u200c\u200d"
# Control characters stand around the names and the commands in a sentence. Those of users are spelt out first.
_MARKED = re.compile("([\1\2].*?)\3")
# One character for one, so that columns still line up.
_PLAIN = dict(zip("✓✗↺▲●◐■‖○↳→›·×–…’µ", "+x<!*c#=o>>>-x-~'u", strict=True))


def printable(text: str) -> str:
    """`text` on one line, with control characters, direction overrides and lone surrogates spelt out."""
    if text.isprintable():
        return text
    return "".join(
        char
        if char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
        else ascii(char)[1:-1]
        for char in text
    )


def escape(text: str) -> str:
    """`text` as HTML that shows it literally, in an element or in a quoted attribute. Line breaks stay."""
    if not text.isprintable():
        text = "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))
    return html.escape(text)


def clip(text: str, length: int) -> str:
    """At most `length` characters of `text`, ending in an ellipsis if it was cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def clip_name(name: str, length: int) -> str:
    """The same for a name, which keeps both ends: long names often differ only in the last."""
    return name if len(name) <= length else clip(name, length - length // 2) + name[-(length // 2) :]


def for_console(text: str) -> str:
    """`text` in characters that standard output can take."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = {ord(sign): plain for sign, plain in _PLAIN.items() if not sign.encode(encoding, "ignore")}
    return text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)


def count(number: int, noun: str) -> str:
    """A number with its noun: "1 step", "5,000 steps"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration_text(nanoseconds: int) -> str:
    """A duration, rounded for reading: "41.3 µs", "1.25 s", "2 min 30 s", "1 h"."""
    if nanoseconds >= 1_000_000 * _LONG_UNITS[0][0]:
        return ">1,000,000 y"
    for (size, unit), (part, part_unit) in pairwise(_LONG_UNITS):
        whole, parts = divmod((nanoseconds + part // 2) // part, size // part)
        if nanoseconds * 1000 >= size * 999:
            return f"{whole:,} {unit}" + (f" {parts} {part_unit}" if parts else "")
    for size, unit in _SHORT_UNITS:
        if nanoseconds * 10_000 >= size * 9_995:
            return f"{nanoseconds / size:.3g} {unit}"
    return "<1 µs" if nanoseconds > 0 else "0 s"


def tint(colour: str, alpha: float) -> str:
    """A see-through form of a "#rrggbb" colour, which suits any background."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{alpha})"


def status_text(status: str) -> str:
    """A status with its sign: "↺ rolled back"."""
    return f"{SIGNS[status]} {status.replace('_', ' ')}"


def span(style: str, content: str = "", **attributes: str) -> str:
    """An inline element around the HTML `content`. Attributes are text; write `class_` for `class`."""
    return _element("span", style, content, attributes)


def div(style: str, content: str = "", **attributes: str) -> str:
    """The same as a block."""
    return _element("div", style, content, attributes)


def _element(tag: str, style: str, content: str, attributes: dict[str, str]) -> str:
    written = "".join(f' {name.rstrip("_")}="{escape(value)}"' for name, value in attributes.items() if value)
    return f'<{tag}{written} style="{style}">{content}</{tag}>'


def badge(status: str, text: str | None = None) -> str:
    """A pill in the colour of `status`, which says `text` or else the status."""
    return (
        f'<span class="nbsaga-status" style="background-color:{COLOURS[status]};color:#fff;font-weight:600;'
        f'padding:2px 9px;border-radius:10px;white-space:nowrap">{escape(text or status_text(status))}</span>'
    )


def code(text: str) -> str:
    """`text` as something to type."""
    return (
        f'<code style="{MONO};background-color:rgba(128,128,128,0.16);color:inherit;padding:1px 5px;'
        f'border-radius:4px;white-space:pre-wrap">{escape(text)}</code>'
    )


def bold(text: str) -> str:
    """`text` marked as a name, within a sentence that is for both `marked_html` and `unmarked`."""
    return f"\1{printable(text)}\3"


def typed(text: str) -> str:
    """The same for something to type."""
    return f"\2{printable(text)}\3"


def marked_html(sentence: str) -> str:
    return "".join(
        escape(part)
        if place % 2 == 0
        else f"<b>{escape(part[1:])}</b>"
        if part[0] == "\1"
        else code(part[1:])
        for place, part in enumerate(_MARKED.split(sentence))
    )


def unmarked(sentence: str) -> str:
    return _MARKED.sub(lambda match: match[1][1:], sentence)


def banner(status: str, content: str, name: str = "verdict") -> str:
    """A box of class `nbsaga-<name>` in the colour of `status`, around the HTML `content`."""
    colour = COLOURS[status]
    style = f"border-left:4px solid {colour};background-color:{tint(colour, 0.1)};border-radius:4px"
    style += ";padding:8px 12px;line-height:22px;word-wrap:break-word"
    return div(style, content, class_=f"nbsaga-{name}")


def view(content: str, name: str) -> str:
    """The outermost element of a view, of class `nbsaga-<name>`, around the HTML `content`."""
    # Without the two ignore classes, MathJax typesets whatever stands between "$5" and "$10".
    return (
        f'<div class="nbsaga-{name} mathjax_ignore tex2jax_ignore" style="font-size:13px;line-height:18px;'
        f'text-align:left;width:100%;max-width:1100px;margin:4px 0">{content}</div>'
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A plain table. The header is text; the cells are HTML, so `escape` what goes into them."""
    cell = f"text-align:left;vertical-align:top;padding:3px 16px 3px 0;border-bottom:{RULE}"
    head = "".join(f'<th style="{cell};font-weight:400;{MUTED}">{escape(title)}</th>' for title in header)
    body = "".join(
        '<tr style="background-color:transparent">'
        + "".join(f'<td style="{cell}">{item}</td>' for item in row)
        + "</tr>"
        for row in rows
    )
    return (
        '<table style="border-collapse:collapse;table-layout:auto;margin:6px 0;font-size:12px;color:inherit">'
        f'<tr style="background-color:transparent">{head}</tr>{body}</table>'
    )


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The same for a terminal: cells are text, and columns line up."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char)
    )
