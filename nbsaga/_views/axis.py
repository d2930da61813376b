"""The time axis. It is to scale, except that a long wait is cut short and an instant is given some width."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise

_MILLISECOND = 10**6
# Work is cut only when it dwarfs other work that is long enough to be worth comparing.
_DWARFS = 30
_WORTH_COMPARING = 5 * _MILLISECOND


class Axis:
    """Places moments of the journal between 0 and 100, in their order."""

    def __init__(
        self, moments: Iterable[int], work: Sequence[tuple[int, int, bool]], time_of: Callable[[int], int]
    ):
        """`work` holds the spans of `moments` in which an action or a handler ran, and whether each bears a sign."""
        ordered = sorted(set(moments))
        index = {moment: place for place, moment in enumerate(ordered)}
        spans = [(index[start], index[end], signed) for start, end, signed in work if start < end]
        change = [0] * len(ordered)
        for start, end, _ in spans:
            change[start] += 1
            change[end] -= 1
        busy = [running > 0 for running in accumulate(change[:-1])]
        gaps = [max(0, time_of(end) - time_of(start)) for start, end in pairwise(ordered)]

        widths, cut = _widths(gaps, busy)
        least = min(0.05, 1 / max(1, len(spans)))
        least_signed = max(least, min(0.08, 1 / max(1, sum(signed for _, _, signed in spans))))
        for start, end, signed in sorted(spans, key=lambda span: span[1] - span[0]):
            widths[end - 1] += max(0, (least_signed if signed else least) - sum(widths[start:end]))
        if cuts := {place: gap for place, gap in enumerate(gaps) if cut[place]}:
            _widen_cuts(widths, cuts)
        total = sum(widths) or 1
        self._places = dict(
            zip(ordered, (100 * x / total for x in accumulate(widths, initial=0.0)), strict=True)
        )
        self.cuts = [span for span, is_cut in zip(pairwise(ordered), cut, strict=True) if is_cut]

    def place(self, moment: int) -> float:
        return self._places[moment]


def _widths(gaps: list[int], busy: list[bool]) -> tuple[list[float], list[bool]]:
    """Each gap's width, where 1 is all that is drawn to scale, and whether it is cut."""
    scale, longest_work = _scale([gap for gap, works in zip(gaps, busy, strict=True) if works])
    longest_wait = max(scale // 2, _MILLISECOND)
    cut = [gap > (longest_work if works else longest_wait) for gap, works in zip(gaps, busy, strict=True)]
    # The engine's own moments between instant steps would otherwise be wider than the steps.
    drawn = [
        0 if is_cut or (not works and gap < _MILLISECOND) else gap
        for gap, works, is_cut in zip(gaps, busy, cut, strict=True)
    ]
    # Differences of microseconds are noise, so such work does not stretch to fill the axis.
    kept = max(sum(drawn), _MILLISECOND)
    sliver = min(0.004, 0.2 / max(1, len(gaps)))
    return [max(size / kept, sliver) for size in drawn], cut


def _widen_cuts(widths: list[float], cuts: dict[int, int]) -> None:
    """Give the cut gaps, by place, a share of the axis. A longer one is still a little wider."""
    weights = {place: math.log(gap // 1000) for place, gap in cuts.items()}
    widest = sum(widths) * min(0.3, 1.2 / len(cuts))
    unit = widest / max(weights.values())
    for place, weight in weights.items():
        widths[place] = max(widths[place], unit * weight)


def _scale(work: list[int]) -> tuple[int, int]:
    """The sum of the gaps that are drawn to scale, and the longest of them."""
    total = longest = 0
    for gap in sorted(work):
        if total > _WORTH_COMPARING and gap > _DWARFS * total:
            break
        total, longest = total + gap, gap
    return total, longest
