"""The bars of a timeline: attempts, waits and undos, all on one axis."""

from collections.abc import Sequence
from typing import NamedTuple

from nbsaga._views.axis import Axis
from nbsaga._views.markup import AMBER, BLUE, COLOURS, GREY, MUTED, RED, VIOLET, count, escape, span, tint
from nbsaga._views.rows import Row
from nbsaga._views.trace import OWED, Attempt, Step
from nbsaga._views.wording import Wording

# Shape carries the meaning as well as colour: actions are solid, undos hollow, failures crossed.
_BOX = "top:7px;height:14px;border-radius:3px;box-sizing:border-box;font-size:10px"
_SOLID = _BOX + ";line-height:14px;color:#fff;background-color:{0}"
_HOLLOW = _BOX + ";line-height:10px;color:{0};border:2px solid {0};background-color:{1}"
_WAIT = (
    "top:2px;height:11px;line-height:11px;font-size:10px;border-bottom:2px dotted {0};"
    "overflow:hidden;text-overflow:ellipsis"
)
_LIFELINE = "top:13px;height:2px;background-color:{0}"
_CENTRED = "text-align:center"
_CUT = f"top:19px;line-height:18px;font-size:13px;font-weight:600;{_CENTRED}"
_WALK = (
    "top:0;height:100%;box-sizing:border-box;overflow:hidden;white-space:normal;"
    f"border-left:1px solid {tint(VIOLET, 0.4)};background-color:{tint(VIOLET, 0.07)};color:{VIOLET}"
)
_LABEL_WIDTH = 4
_MOST_CUTS = 12
_MOST_ATTEMPTS = 6


class Bar(NamedTuple):
    start: int
    end: int
    style: str
    title: str
    waits: bool = False
    sign: str = ""
    undo: bool = False


def _style(status: str, *, undo: bool) -> str:
    if not undo:
        return _SOLID.format(COLOURS[status])
    colour = VIOLET if status in ("ok", "undone") else COLOURS[status]
    return _HOLLOW.format(colour, tint(colour, 0.15))


def _retry_wait(start: int, end: int, undo: bool) -> Bar:
    return Bar(start, end, _WAIT.format(GREY), "wait to retry", waits=True, undo=undo)


def in_stretches(attempts: Sequence[Attempt], most: int) -> list[Sequence[Attempt]]:
    """Each attempt alone. If there are more than about `most`, those in the middle are one stretch."""
    edge = max(1, most // 2)
    if len(attempts) <= 2 * edge + 1:
        return [[attempt] for attempt in attempts]
    return [*zip(attempts[:edge]), attempts[edge:-edge], *zip(attempts[-edge:])]


class Chart:
    """The bars of all rows, and the axis that they share."""

    def __init__(self, wording: Wording, rows: Sequence[Row], most_attempts: int):
        self._wording = wording
        self._most_attempts = min(most_attempts, _MOST_ATTEMPTS)
        trace = wording.trace
        self._bars = {
            row: self._step(*row.steps) if len(row.steps) == 1 else self._group(row.steps) for row in rows
        }
        bars = [bar for each in self._bars.values() for bar in each]
        self._walk = trace.walk_began if trace.status != "failed" or trace.undone else None
        moments = [*(row.steps[0].start for row in rows), *(moment for bar in bars for moment in bar[:2])]
        moments += [wording.present] if trace.live else []
        moments += [self._walk] if self._walk else []
        self._first, self._last = min(moments), max(moments)
        self._axis = Axis(
            moments, [(bar.start, bar.end, bool(bar.sign)) for bar in bars if not bar.waits], wording.time_of
        )

    def track(self, row: Row) -> str:
        """The bars of one row."""
        return self._lifeline(row.steps, self._bars[row]) + "".join(map(self._draw, self._bars[row]))

    def ruler(self) -> str:
        """The axis: its two ends, where the rollback begins, and where time is cut out."""
        between = self._wording.between
        cuts = self._axis.cuts if len(self._axis.cuts) <= _MOST_CUTS else []
        # Where the word does not fit beside the axis's end, it wraps out of sight.
        room = span(f"float:right;height:28px;width:{6 + 7 * len(between(0, None))}px")
        word = room + span("display:inline-block;padding-left:5px", "rollback")
        begun, first, end = map(self._wording.time_of, (0, self._first, None))
        starts_late = first - begun > max(10**6, (end - begun) // 50)
        parts = [
            self.walk_shade(word),
            *(span(f"{self._span(*cut)};{_CUT}", "//", title=f"{between(*cut)}, shortened") for cut in cuts),
            span(
                f"position:absolute;left:0;{MUTED}", escape(between(0, self._first)) if starts_late else "0"
            ),
            span(f"position:absolute;right:3px;{MUTED}", escape(between(0, None))),
        ]
        return "".join(parts)

    def walk_shade(self, text: str = "") -> str:
        """The shade behind the rollback, as high as whatever it is put in."""
        return span(f"{self._span(self._walk, self._last)};{_WALK}", text) if self._walk else ""

    def _lifeline(self, steps: Sequence[Step], bars: Sequence[Bar]) -> str:
        """A line from an action to its undo, or to the right edge if its effect is still there."""
        if not any(map(self._wording.is_in_a_walk, steps)):
            return ""
        undos = [bar for bar in bars if bar.undo]
        if any(step.undo_status in OWED for step in steps):
            colour, stays = AMBER, True
        elif any(step.is_left_in_place or step.undo_status in ("skipped", "committed") for step in steps):
            colour, stays = GREY, True
        elif undos:
            colour, stays = VIOLET, False
        else:
            return ""
        marks = [max(bar.end for bar in bars if not bar.undo)]
        marks += [undos[0].start, undos[-1].end] if undos else []
        marks += [self._last] if stays else []
        style = _LIFELINE.format(tint(colour, 0.5))
        stretches = zip(marks[::2], marks[1::2], strict=False)
        return "".join(span(f"{self._span(start, end)};{style}") for start, end in stretches if start < end)

    def _span(self, start: int, end: int) -> str:
        left = self._axis.place(start)
        return f"position:absolute;left:{left:.2f}%;width:{self._axis.place(end) - left:.2f}%"

    def _draw(self, bar: Bar) -> str:
        took = self._wording.between(bar.start, bar.end)
        width = self._axis.place(bar.end) - self._axis.place(bar.start)
        text = bar.sign or (escape(took) if bar.waits and width >= _LABEL_WIDTH + len(took) else "")
        least = 11 if bar.sign else 0 if bar.waits else 5
        style = f"{self._span(bar.start, bar.end)};min-width:{least}px;{_CENTRED};{bar.style}"
        return span(style, text, class_="nbsaga-bar", title=f"{bar.title}, {took}")

    def _step(self, step: Step) -> list[Bar]:
        end = step.end or self._wording.present
        if step.kind != "do" or not step.attempts:
            status = {"complete": GREY, "running": BLUE}.get(step.status, COLOURS[step.status])
            title = "waiting" if step.attempts else "not started"
            bars = [Bar(step.start, end, _WAIT.format(status), title, waits=True)]
        else:
            bars = self._attempts(step.attempts, end)
        undoing = self._wording.present if step.undo_status == "running" else None
        return bars + self._attempts(step.undos, undoing)

    def _attempts(self, attempts: Sequence[Attempt], waits_until: int | None) -> list[Bar]:
        bars: list[Bar] = []
        waiting_since = None
        for run in in_stretches(attempts, self._most_attempts):
            attempt, undo = run[-1], run[0].phase == "undo"
            if waiting_since is not None:
                bars.append(_retry_wait(waiting_since, run[0].start, undo))
            outcome, end = attempt.outcome or "running", attempt.end or self._wording.present
            what = count(len(run), "attempt") if len(run) > 1 else f"attempt {attempt.number}"
            sign = "…" if len(run) > 1 else "✗" if COLOURS[outcome] == RED else ""
            title = f"{'undo ' if undo else ''}{what}: {outcome}"
            bars.append(Bar(run[0].start, end, _style(outcome, undo=undo), title, len(run) > 1, sign, undo))
            waiting_since = None if attempt.retry_wait is None else end
        if waiting_since is not None and waits_until is not None:
            bars.append(_retry_wait(waiting_since, waits_until, undo))
        return bars

    def _group(self, steps: Sequence[Step]) -> list[Bar]:
        status = _first_of(("running", "complete", "failed"), {step.status for step in steps})
        waits = all(step.kind != "do" for step in steps)
        style = _WAIT.format(GREY) if waits else _style(status, undo=False)
        end, sign = self._wording.end_of(steps), "✗" * (status == "failed")
        bars = [Bar(steps[0].start, end, style, count(len(steps), "step"), waits, sign)]
        if walked := [step for step in steps if step.undos]:
            status = _first_of(("running", "undone", "failed"), {step.undo_status for step in walked})
            start = min(step.undos[0].start for step in walked)
            end, sign = self._wording.end_of([step.undos[-1] for step in walked]), "✗" * (status == "failed")
            bars.append(
                Bar(start, end, _style(status, undo=True), count(len(walked), "undo"), False, sign, True)
            )
        return bars

    def legend(self, *, has_undos: bool) -> str:
        """What the shapes mean."""
        keys = {
            "action": _style("ok", undo=False),
            "failed": _style("error", undo=False),
            "wait": _WAIT.format(GREY),
        }
        if has_undos:
            keys |= {"in effect": _LIFELINE.format(tint(GREY, 0.6)), "undo": _style("ok", undo=True)}
        items = ""
        for name, style in keys.items():
            shape = span(f"position:absolute;width:18px;{_CENTRED};{style}", "✗" * (name == "failed"))
            items += span("position:relative;width:18px", shape) + span(f"margin:0 12px 0 5px;{MUTED}", name)
        items += span(MUTED, "// shortened") if self._axis.cuts else ""
        return span("display:flex;flex-wrap:wrap;line-height:28px;white-space:nowrap", items)


def _first_of(wanted: Sequence[str], statuses: set[str | None]) -> str:
    return next((status for status in wanted if status in statuses), "cancelled")
