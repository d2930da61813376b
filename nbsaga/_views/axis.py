"""The time axis. It is to scale, except that a long wait is cut short and an instant is given some width."""

from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise

_MILLISECOND = 10**6
# Work is cut only when it dwarfs other work that is long enough to be worth comparing.
_DWARFS = 30
_WORTH_COMPARING = 5 * _MILLISECOND


class Axis:
    """Places moments of the journal between 0 and 100, in their order."""

    def __init__(
        self, moments: Iterable[int], work: Iterable[tuple[int, int]], time_of: Callable[[int], int]
    ):
        """`work` holds the spans, among `moments`, in which an action or a handler ran."""
        ordered = sorted(set(moments))
        change = dict.fromkeys(ordered, 0)
        for start, end in work:
            change[start] += 1
            change[end] -= 1
        busy = [running > 0 for running in accumulate(change.values())][:-1]
        gaps = [max(0, time_of(end) - time_of(start)) for start, end in pairwise(ordered)]

        scale, longest_work = _scale([gap for gap, works in zip(gaps, busy, strict=True) if works])
        longest_wait = max(scale // 2, _MILLISECOND)
        cut = [gap > (longest_work if works else longest_wait) for gap, works in zip(gaps, busy, strict=True)]
        kept = sum(gap for gap, is_cut in zip(gaps, cut, strict=True) if not is_cut) or 1
        least = min(0.04, 0.8 / max(1, len(gaps)))
        cut_width = min(0.22, 1.5 / max(1, sum(cut)))
        widths = [
            cut_width if is_cut else max(gap / kept, least if works else least / 4)
            for gap, works, is_cut in zip(gaps, busy, cut, strict=True)
        ]
        total = sum(widths) or 1
        self._places = dict(
            zip(ordered, (100 * x / total for x in accumulate(widths, initial=0.0)), strict=True)
        )
        self.cuts = [span for span, is_cut in zip(pairwise(ordered), cut, strict=True) if is_cut]

    def place(self, moment: int) -> float:
        return self._places[moment]


def _scale(work: list[int]) -> tuple[int, int]:
    """The sum of the gaps that are drawn to scale, and the longest of them."""
    total = longest = 0
    for gap in sorted(work):
        if total > _WORTH_COMPARING and gap > _DWARFS * total:
            break
        total, longest = total + gap, gap
    return total, longest
