"""Each classic mistake is found with a smallest set of faults, and its mended form passes."""

import pytest
from checked_sagas import CASES

import nbsaga
from nbsaga import Fault
from nbsaga._checker.states import snapshot

EXPECTED = {
    "reads_output": [("stuck", ["debit"], "debit"), ("stuck", ["credit"], "credit")],
    "always_refunds": [("leftover", ["debit"], "debit")],
    "gives_up": [("leftover", ["credit:lost-reply"], "credit")],
    "charge": [("diverged", ["charge:lost-reply:1"], "charge")],
    "refund": [("leftover", ["ship", "undo:charge:lost-reply:1"], "charge")],
    "cached_row": [("leftover", [str(Fault("write", "partial", point="cache set"))], "write")],
    "booking": [("leftover", ["reserve:late"], "reserve")],
    "swap": [("leftover", ["swap"], "swap")],
    "create_table": [("clobbered", [], "create")],
    "stub": [("stuck", ["dns"], "dns")],
}
WORDS = {
    "reads_output": "'debit' is never undone",
    "always_refunds": "alice is 600 instead of 500",
    "gives_up": "If 'credit' takes effect but its reply is lost, the saga rolls back, but bob is 100 instead of 0.",
    "charge": "the saga completes, but alice is 440 instead of 470",
    "refund": "alice is 530 instead of 500",
    "cached_row": "fails halfway (at 'cache set')",
    "booking": "times out but takes effect later",
    "swap": "current is None instead of 'v1'",
    "create_table": "table sales already exists",
    "stub": "'server' and 'network' are never undone",
}


@pytest.mark.parametrize("name", CASES)
def test_the_mistake_is_found_once_and_told_plainly(name):
    report = CASES[name].check()
    assert [(f.kind, list(map(str, f.faults)), f.step) for f in report.findings] == EXPECTED[name]
    assert WORDS[name] in report.findings[-1].sentence
    assert report.exhaustive and not report.ok and not report
    with pytest.raises(AssertionError) as raised:
        report.raise_if_failed()
    for finding in report.findings:
        for part in (finding.sentence, finding.location, finding.fix, finding.reproduce.split("\n")[-1]):
            assert part in str(raised.value)


@pytest.mark.parametrize("name", CASES)
def test_the_mended_form_passes(name):
    report = CASES[name].check(CASES[name].mended, max_faults=3)
    assert report.ok and report.findings == []
    report.raise_if_failed()
    assert len(nbsaga.history) == 0


@pytest.mark.parametrize("name", CASES)
def test_the_printed_code_reproduces_the_finding(name):
    case = CASES[name]
    worlds = []

    def setup():
        made = case.setup()
        worlds.append((made, made if isinstance(made, dict) else next(made)))
        return worlds[-1][1]

    for finding in nbsaga.check(case.broken, setup=setup, observe=case.observe).findings:
        names = {"nbsaga": nbsaga, "setup": setup, case.broken.name: case.broken}
        exec(finding.reproduce, names)
        assert names["run"].status == finding.run.status
        assert names["run"].unfired == []
        state = snapshot(case.observe(worlds[-1][1]))
        shown = finding.diff._states[1]
        # Keys differ from run to run.
        assert state == shown or (
            name in ("cached_row", "booking", "stub") and len(str(state)) == len(str(shown))
        )


def test_a_finding_points_at_the_handler():
    finding = CASES["gives_up"].check().findings[0]
    file, line = finding.location.split(", line ")
    with open(file) as source:
        assert source.readlines()[int(line) - 1].strip() == "def take_back(ctx):"
