"""A run's frame as a table of bounded size."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nbsaga._views import markup
from nbsaga._views.markup import MUTED, clip, count, div, duration_text, escape, span

_ROWS_AT_EACH_END = 50


def frame_html(frame: pd.DataFrame, expression: str) -> str:
    """`expression` gives the user the whole frame."""
    shown = frame.drop(columns=["run_id", "saga"])
    is_cut = len(frame) > 2 * _ROWS_AT_EACH_END
    if is_cut:
        shown = pd.concat([shown.head(_ROWS_AT_EACH_END), shown.tail(_ROWS_AT_EACH_END)])
    rows = [list(map(_cell, row)) for row in shown.itertuples(index=False)]
    if is_cut:
        rows.insert(_ROWS_AT_EACH_END, ["…"] * shown.shape[1])
    table = div("overflow:auto;max-height:380px", markup.table(list(shown.columns), rows))
    note = f"{span(MUTED, count(len(frame), 'row') + '. As a DataFrame:')} {markup.code(expression)}"
    return markup.view(table + div("font-size:12px;margin-top:4px", note), "frame")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timedelta):
        value = duration_text(value // pd.Timedelta(1, "us") * 1000)
    elif isinstance(value, pd.Timestamp):
        value = value.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
    return span("white-space:nowrap", escape(clip(str(value), 80)))
