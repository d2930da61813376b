"""What `check` gives back."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from nbsaga._checker.report.card import Sheet
from nbsaga._checker.report.finding import Finding, finding_of_group, finding_of_race
from nbsaga._checker.report.reproduce import Writer
from nbsaga._checker.report.scope import describe
from nbsaga._checker.search.search import Search
from nbsaga._views.markup import count, for_console

if TYPE_CHECKING:
    from pandas import DataFrame


class Report:
    """The result of `nbsaga.check`. In a notebook it shows each finding, and what was and was not tried.

    ok          the check was exhaustive, and has no findings; the report's truth value
    exhaustive  it was not cut short by `max_time` or an interrupt
    findings    one `Finding` for each cause
    accepted    the findings that `accept` covers
    scenarios   a DataFrame with one row for each run
    """

    def __init__(self, search: Search) -> None:
        self.findings: list[Finding] = _findings(search, accepted=False)
        self.accepted: list[Finding] = _findings(search, accepted=True)
        self.exhaustive: bool = search.coverage.is_complete
        self._saga = search.options.saga.name
        self._scenarios = search.lab.scenarios
        self._scope = describe(search)

    @property
    def ok(self) -> bool:
        """Whether the check was exhaustive, and found nothing."""
        return self.exhaustive and not self.findings

    @cached_property
    def scenarios(self) -> DataFrame:
        """One row per run: its `purpose`, `faults`, their `size`, `status`, `resumed`, and `finding` (its kind)."""
        return self._scenarios.frame()

    def raise_if_failed(self) -> None:
        """Unless the report is `ok`, raise an `AssertionError` whose message is the whole report."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    @property
    def _headline(self) -> tuple[str, str, str]:
        """A run's status whose colour suits, the verdict, and a sentence."""
        if self.findings:
            problems = count(len(self.findings), "problem")
            return (
                "failed",
                f"✗ {problems}",
                f"Saga {self._saga!r} was made to fail on purpose, and did not always recover.",
            )
        if not self.exhaustive:
            return "stuck", "▲ incomplete", f"No problem in saga {self._saga!r} so far, but this is no pass."
        but = f", apart from {count(len(self.accepted), 'accepted problem')}" if self.accepted else ""
        return (
            "complete",
            "✓ passed",
            f"Saga {self._saga!r} recovered from every failure that was tried{but}.",
        )

    @property
    def _sheet(self) -> Sheet:
        return Sheet(*self._headline, [*self.findings], [*self.accepted], self._scope)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Report of saga {self._saga!r}: {self._headline[1][2:]}>"

    def __str__(self) -> str:
        from nbsaga._checker.report.text import report_text

        return for_console(report_text(self._sheet))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self) if len(printer.stack) > 1 else str(self))

    def _repr_html_(self) -> str:
        from nbsaga._checker.report.pictures import report_view

        return report_view(self._sheet)


def _findings(search: Search, *, accepted: bool) -> list[Finding]:
    options, lab = search.options, search.lab
    findings: list[Finding] = []

    def writer() -> Writer:
        name = f"report.{'accepted' if accepted else 'findings'}[{len(findings)}]"
        return Writer(options, lab.setup_gives_params, name)

    for group in search.groups.in_order(accepted=accepted):
        findings.append(finding_of_group(options, lab, group, writer()))
    for race in search.races.found.values():
        if race.is_accepted == accepted:
            findings.append(finding_of_race(options, lab, race, writer()))
    return findings
