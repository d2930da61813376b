"""What a panel has to tell its user, as HTML."""

import linecache
import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from traceback import walk_tb
from typing import Any, Literal

from nbsaga._engine import REDACTED, Describer, Fault, explain_unmatched, list_steps
from nbsaga._notebook.panel.fault_list import magic_options, python_options
from nbsaga._notebook.panel.trial import Trial
from nbsaga._notebook.unfinished import is_held_back, undo_command
from nbsaga._run import Run
from nbsaga._views import markup
from nbsaga._views.markup import AMBER, BLUE, MUTED, code, count, div, escape, span, tint, view

_NOT_THE_USERS = (str(Path(__file__).parents[2]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
# Advice that is meant for a caller in Python, and what to do in a panel instead.
_IN_A_PANEL = {
    r"Send it the event: events=.*": "Click Run and Send event first: Check then sends the same event.",
    r"missing \d+ required .*?arguments?: (.*?)\. Its params .*": r"type a value for \1 above, and click Run.",
    r"(run ('\w+') was not rolled back: .*\. ).*force=True\.": r"\1To undo it all the same, run this in a cell: "
    r"nbsaga.history[\2].rollback(force=True)",
}
_LISTED = 8


def _notice(colour: str, content: str, name: str) -> str:
    style = f"border-left:4px solid {colour};background-color:{tint(colour, 0.1)};border-radius:4px"
    return div(
        f"{style};padding:6px 12px;margin:4px 0;white-space:pre-wrap", content, class_=f"nbsaga-{name}"
    )


def _codes(faults: Sequence[Fault]) -> str:
    more = f" and {len(faults) - _LISTED:,} more" if len(faults) > _LISTED else ""
    return " ".join(code(str(fault)) for fault in faults[:_LISTED]) + more


def error_notice(error: BaseException, describer: Describer) -> str:
    """An error from outside the run, such as one in `setup`, with the last line of the user's that led to it."""
    text = describer.error(error)
    for advice, in_a_panel in _IN_A_PANEL.items():
        text = re.sub(advice, in_a_panel, text)
    content = escape(text)
    places = [(frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
    for function, line in reversed(places):
        source = linecache.getline(function.co_filename, line).strip()
        if source and not function.co_filename.startswith(_NOT_THE_USERS):
            content += f"\n{span(MUTED, escape(f'in {function.co_name}, line {line}:'))} {code(source)}"
            break
    return _notice(markup.RED, f"<b>✗</b> {content}", "error")


def stuck_notice(trials: Sequence[Trial]) -> str:
    """For the stuck runs that are not the one shown."""
    last = trials[-1]
    owed = list_steps(step for step in reversed(last.execution.steps) if step.owed)
    opening = "Another run is stuck:" if len(trials) == 1 else f"{count(len(trials), 'other run')} are stuck:"
    text = f"{last.run.id} still owes {owed}."
    if is_held_back(last.run):
        text += " That could remove a complete run’s work, so show it and choose."
    return _notice(AMBER, f"<b>▲ {opening}</b> {escape(text)}", "stuck")


def orphans_notice(runs: Sequence[Run[Any]]) -> str:
    """For the saga's unfinished runs from before this panel."""
    run = runs[-1]
    command, aim = code(undo_command(run)), "leave all as it is" if is_held_back(run) else "undo it"
    content = f"<b>▲ A run from before this panel is {run.status.replace('_', ' ')}.</b> To {aim}: {command}"
    return _notice(AMBER, content + (f" ({len(runs) - 1:,} more)" if len(runs) > 1 else ""), "orphans")


def paused_notice() -> str:
    return _notice(BLUE, "<b>‖</b> The next run or rollback starts paused.", "starts-paused")


def unfired_note(run: Run[Any]) -> str:
    unfired = run.unfired
    if not unfired:
        return ""
    why = ""
    if run.status == "complete" and any(fault.phase == "undo" for fault in unfired):
        why = " An undo runs only after a failure, so fail a step too."
    return div("margin:4px 0;font-size:12px", f"{span(MUTED, 'Did not happen:')} {_codes(unfired)}{why}")


def line_to_copy(
    faults: Sequence[Fault], virtual_time: bool, setup: str | Literal[False], lacks: list[str]
) -> str:
    """`setup` is that function's name in the notebook. `lacks` is what else the panel's run had."""
    if not faults:
        return span(MUTED, "No faults. Tick a step to make it fail.")
    options = magic_options(faults, virtual_time)
    if setup and options:
        options += f" --setup {setup}"
    elif setup:
        lacks = [f"the params from {setup}()", *lacks]
    text = code(options or python_options(faults, virtual_time))
    content = f"{span(MUTED, 'For %%saga' if options else 'For saga.run')}&ensp;"
    content += span("user-select:all", text, class_="nbsaga-reproduce", title="Click to select")
    return content + (span(MUTED, escape(f" It lacks {', '.join(lacks)}.")) if lacks else "")


def faults_note(without_controls: Sequence[Fault], names: Sequence[str] | None) -> str:
    """`names` are all the steps that there can be, if those are known."""
    if not without_controls:
        return ""
    content = div("", f"{span(MUTED, 'Also injected')}&ensp;{_codes(without_controls)}")
    for fault in without_controls[:_LISTED]:
        if names is not None and not any(map(fault.matches, names)):
            explanation = explain_unmatched(fault, names)
            content += _notice(AMBER, escape(f"▲ {explanation[0].upper()}{explanation[1:]}"), "unmatched")
    return content


def printed_note(text: str | None) -> str:
    """None stands for the text of a saga that has a sensitive step."""
    lines = escape(REDACTED if text is None else re.sub(r"\x1b\[[0-9;]*m", "", text).strip("\n"))
    style = (
        f"{markup.MONO};white-space:pre-wrap;max-height:150px;overflow:auto;padding:4px 8px;border-radius:4px"
    )
    box = div(f"{style};background-color:{tint(markup.GREY, 0.12)}", lines)
    return view(div(f"{MUTED};font-size:12px;margin-top:8px", "printed") + box, "printed")


def earlier_run_note(*, world_is_gone: bool) -> str:
    text = "An earlier run" + ", whose world is gone" * world_is_gone
    return div(f"{MUTED};font-size:12px", f"{text}. The Runs tab leads back to the latest.")


def progress_note(done: int, total: int) -> str:
    bar = div(f"height:4px;width:{done / max(total, 1):.1%};background-color:{BLUE}")
    text = f"Checking: {done:,} of {count(total, 'scenario')} tried." if total else "Checking…"
    content = text + div(f"margin-top:6px;background-color:{tint(BLUE, 0.2)}", bar)
    return view(_notice(BLUE, content, "progress"), "notices")
