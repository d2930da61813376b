"""What a person is told of a look, of a skipped undo and of a walk that is held back."""

import sys
from pathlib import Path

import pytest
from effects import boom
from IPython.lib.pretty import pretty
from one_step import undone

import nbsaga
from nbsaga import undo

sys.path.append(str(Path(__file__).parents[1] / "panel"))
from panel_driver import click, labelled, text_of


def test_a_skipped_undo_has_its_reason_and_is_no_error(tmp_path):
    run = undone(tmp_path.mkdir, tmp_path.rmdir)
    text, html = pretty(run), run._repr_html_()
    assert "There already, so left alone: it." in text and "skipped, it was there already" in text
    assert "so that is not its own" in html and "undo error" not in text + html


def test_a_ready_undo_that_did_nothing_says_so(tmp_path):
    run = undone(tmp_path.mkdir, undo.if_new(tmp_path.exists, tmp_path.rmdir))
    assert "↺ nothing to undo\n" in pretty(run) and "ctx.output" not in run._repr_html_()


def test_a_row_shows_what_the_look_saw_or_that_it_failed():
    assert "the old state" in undone(list, list, before=lambda: "the old state")._repr_html_()
    assert "failed, while looking first" in pretty(undone(list, list, before=boom))


@pytest.fixture
def twice(monkeypatch, tmp_path):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)
    things = set()

    @nbsaga.saga
    async def provision(step):
        await step.do("add", lambda: things.add("a"), rollback=things.clear)
        await step.do("mkdir", (tmp_path / "out").mkdir, rollback=(tmp_path / "out").rmdir)

    provision.run().result()
    return provision, things


def test_a_walk_that_is_held_back_gives_both_ways_on(twice):
    run = twice[0].run()
    handle = f'nbsaga.history["{run.id}"]'
    assert (
        f'To leave all as it is: {handle}.rollback(skip="*") To undo anyway: {handle}.rollback()'
        in pretty(run)
    )
    assert "To undo anyway" not in pretty(run.rollback(skip="*"))


def test_a_panel_undoes_it_only_when_it_is_shown(twice):
    provision, things = twice
    panel = nbsaga.Panel(provision)
    click(panel, "Run")
    assert 'rollback(skip="*") To undo anyway: click Roll back' in text_of(panel)
    click(panel, "Run")
    assert "show it and choose" in text_of(panel) and not labelled(panel, "Finish all")
    assert "To leave all as it is" in text_of(nbsaga.Panel(provision))
    assert things == {"a"}
    click(panel, "Roll back")
    assert things == set()


def test_closing_a_panel_does_not_undo_it(twice):
    provision, things = twice
    panel = nbsaga.Panel(provision, setup=dict)
    assert "To undo anyway" in text_of(panel)
    panel.close()
    assert things == {"a"}
