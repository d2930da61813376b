"""What a report and the progress bar show."""

import html

from checked_sagas import CASES, balances, bank_world, transfer

import nbsaga
from nbsaga._checker import progress


def test_a_pass_says_what_was_tried_and_what_was_not():
    report = nbsaga.check(transfer, setup=bank_world, observe=balances, pack=False)
    sizes = report.scenarios.query("purpose == 'faults'")["size"].value_counts()
    for shown in (str(report), html.unescape(report._repr_html_())):
        assert "✓ passed" in shown
        assert f"All {sizes[1]} single failures" in shown and f"All {sizes[2]} pairs of failures" in shown
        assert "More than 2 failures in one run" in shown
        assert "Failing halfway through 'debit', 'credit'" in shown


def test_a_finding_is_shown_whole_with_styles_that_an_untrusted_notebook_keeps():
    report = CASES["gives_up"].check()
    (finding,) = report.findings
    shown = html.unescape(report._repr_html_())
    parts = (
        finding.sentence,
        finding.location,
        finding.reproduce,
        "def take_back",
        "nbsaga-diff",
        "nbsaga-timeline",
    )
    assert [part for part in parts if part not in shown] == []
    assert not any(stripped in shown for stripped in ("<style", "<svg", "var(--"))


def test_only_a_long_check_shows_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_START", 600)
    nbsaga.check(transfer, setup=bank_world, observe=balances)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_QUIET_START", 0)
    nbsaga.check(transfer, setup=bank_world, observe=balances)
    assert "Checking transfer" in capsys.readouterr().err
