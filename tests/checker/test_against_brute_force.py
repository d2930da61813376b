"""On generated sagas, the checker agrees with trying everything through `saga.run`, with no pruning."""

import asyncio
import logging
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations, product

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import nbsaga
from nbsaga import Fault

KINDS = ("error", "lost-reply", "partial", "timeout", "late", "slow", "interrupt")
BUGS = ("no-undo", "no-op", "blind", "needs-output", "gives-up", "no-key", "undo-no-key", "half", "no-marker")
# Mistakes that a pack, or a set that is left out, could hide.
SUBTLE_BUGS = ("trusts-a-timeout", "counts-attempts", "first-try-only", "toggles", "undo-no-key", "no-key")


@dataclass(frozen=True)
class Spec:
    name: str
    retries: int = 0
    undo_retries: int = 0
    timeout: str | None = None
    two_effects: bool = False
    latency: float = 0
    bug: str | None = None
    # Its undo looks at how its step has ended.
    looks: bool = True


class Service:
    """Each step adds one to its counters. `calls` is every call that it got, in order."""

    def __init__(self):
        self.counters = Counter()
        self.done = set()
        self.cancelled = set()
        self.calls = []
        self.runs = 0

    def act(self, spec, key):
        self.calls.append(("do", key))
        for part in range(1 + spec.two_effects):
            if part:
                nbsaga.fault_point("between")
            if key not in self.cancelled and ((key, part) not in self.done or spec.bug == "no-key"):
                self.done.add((key, part))
                self.counters[key, part] += 1
        return key

    def undo(self, spec, key, ctx):
        self.calls.append(
            ("undo", key, *((ctx.completed, type(ctx.step_error).__name__) if spec.looks else ()))
        )
        if spec.bug == "needs-output":
            ctx.output.count(1)
        if spec.bug == "trusts-a-timeout" and isinstance(ctx.step_error, TimeoutError):
            self.counters[key, "gave up"] += 1
        if spec.bug == "counts-attempts" and ctx.attempt > 1 and ctx.completed:
            self.counters[key, "refunds"] = ctx.attempt
        if spec.bug == "first-try-only" and ctx.rollback_attempt > 1:
            return
        if spec.bug == "toggles" and key in self.cancelled:
            self.counters["switch"] ^= 1
        if spec.bug == "no-op" or (spec.bug == "gives-up" and ctx.output is None):
            return
        if spec.bug != "no-marker":
            self.cancelled.add(key)
        if spec.bug == "half" and (key, int(spec.two_effects)) not in self.done:
            return
        for part in range(1 + spec.two_effects):
            if spec.bug == "blind" or (key, part) in self.done:
                self.counters[key, part] -= 1
            if spec.bug != "undo-no-key":
                self.done.discard((key, part))


def build(shape, specs, options):
    def start(step, service, spec):
        turn = service.runs

        async def act_slowly(ctx):
            await nbsaga.sleep(spec.latency)
            return act(ctx)

        def act(ctx):
            return service.act(spec, (ctx.name, ctx.occurrence, turn))

        def undo(ctx):
            service.undo(spec, (ctx.name, ctx.occurrence, turn), ctx)

        rollback = {"rollback": undo, "rollback_config": {"retries": spec.undo_retries}}
        config = {"retries": spec.retries, "timeout": spec.timeout}
        action = act_slowly if spec.latency else act
        return step.do(spec.name, action, config=config, **({} if spec.bug == "no-undo" else rollback))

    caught = Exception if shape == "fallback" else TimeoutError

    async def workflow(step, service):
        first, *rest = specs
        service.runs += 1
        if shape == "parallel":
            await asyncio.gather(*(start(step, service, spec) for spec in specs[:2]))
            rest = specs[2:]
        elif shape in ("fallback", "on-timeout"):
            try:
                await start(step, service, first)
                rest = rest[1:]
            except caught:
                key, careful = (first.name, 1, service.runs), replace(first, bug=None)
                await step.do("forget", lambda ctx: forget(service, careful, key), config={"retries": 0})
        else:
            rest = specs
        for spec in rest:
            await start(step, service, spec)

    return nbsaga.saga(workflow, **options)


def forget(service, spec, key):
    nothing = type("Context", (), {"completed": False, "step_error": None})
    service.undo(spec, key, nothing)


def state_of(service):
    return frozenset(item for item in service.counters.items() if item[1])


class BruteForce:
    def __init__(self, saga, specs, shape):
        self.saga = saga
        self.results = {}
        catches = shape in ("fallback", "on-timeout")
        self.guarded = (specs[0].name, "do") if shape == "on-timeout" else None
        uses = Counter(spec.name for spec in specs)
        labels = [(name, use + 1) for name in uses for use in range(uses[name])]
        self.places = [*product(labels, ("do", "undo")), *[(("forget", 1), "do")] * catches]
        self.retried = {(spec.name, "do") for spec in specs if spec.retries}
        self.retried |= {(spec.name, "undo") for spec in specs if spec.undo_retries}

    def sets(self):
        def faults(place, all_times):
            (name, use), phase = place
            return [
                Fault(name, kind, phase=phase, occurrence=use, times=times)
                for kind in (KINDS if phase == "do" else KINDS[:-1])
                for times in (all_times if (name, phase) in self.retried else [None])
            ] + [
                Fault(name, kind, occurrence=use, error=TimeoutError)
                for kind in KINDS[:2]
                if (name, phase) == self.guarded and None in all_times
            ]

        singles = {place: faults(place, (1, None)) for place in self.places}
        for place in self.places:
            yield from ((fault,) for fault in singles[place])
            if (place[0][0], place[1]) in self.retried:
                yield from product(faults(place, [1]), faults(place, (2, None)))
        for one, other in combinations(self.places, 2):
            yield from product(singles[one], singles[other])

    def sets_that_strike_every_use(self):
        names = {name for (name, use), _ in self.places if use == 2}
        singles = [faults for faults in self.sets() if len(faults) == 1] if names else []
        for name, kind in product(sorted(names), KINDS[:-2]):
            others = [other for other in singles if (other[0].step, other[0].phase) != (name, "do")]
            yield from ((*other, Fault(name, kind)) for other in [(), *others])

    def result(self, faults):
        if faults not in self.results:
            service = Service()
            run = self.saga.run({"service": service}, faults=faults, virtual_time=True)
            if any(isinstance(e, nbsaga.InjectedError | TimeoutError) for e in run.rollback_errors.values()):
                run.rollback(force=True)
            self.results[faults] = run.status, state_of(service), tuple(service.calls)
            nbsaga.history._drop(run._journal)
        return self.results[faults]

    def verdict(self, faults):
        status, state, _ = self.result(faults)
        if status != "complete":
            return "stuck" if status == "stuck" else "leftover" if state else None
        forms = [
            [None, replace(fault, kind="error", point=None)]
            + [replace(fault, kind="timeout", point=None, error=None)]
            * (fault.kind in ("timeout", "late", "slow"))
            for fault in faults
        ]
        references = (self.result(tuple(filter(None, choice))) for choice in product(*forms))
        return None if any(other[:2] == ("complete", state) for other in references) else "diverged"


def smaller_sets(faults):
    *others, last = faults
    yield (*others, replace(last, occurrence=1))
    yield from ((fault,) for fault in faults if others)


def specs(bugs):
    return st.builds(
        Spec,
        name=st.sampled_from(["a", "b", "c:1"]),
        retries=st.sampled_from([0, 0, 1, 2]),
        undo_retries=st.sampled_from([0, 0, 1]),
        timeout=st.sampled_from([None, None, "500 ms", "5 s"]),
        two_effects=st.booleans(),
        latency=st.sampled_from([0, 0, 0.25]),
        bug=bugs,
        looks=st.booleans(),
    )


OPTIONS = st.sampled_from([{}, {}, {"on_rollback_error": "continue"}, {"rollback_mode": "parallel"}])


@pytest.fixture
def no_log():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def check(saga, **options):
    return nbsaga.check(
        saga,
        setup=lambda: {"service": Service()},
        observe=lambda world: world["service"].counters,
        kinds=KINDS,
        **options,
    )


@pytest.mark.usefixtures("no_log")
@settings(phases=[Phase.explicit, Phase.generate], max_examples=5)
@given(
    st.sampled_from(["parallel", "fallback", "on-timeout", "sequence"]),
    st.lists(specs(st.none() | st.sampled_from(BUGS)), min_size=2, max_size=3),
    OPTIONS,
)
@example("parallel", [Spec("a", retries=1), Spec("b", retries=1, latency=0.25)], {})
@example("parallel", [Spec("a"), Spec("b", undo_retries=1)], {"rollback_mode": "parallel"})
@example("on-timeout", [Spec("a", retries=1), Spec("b", bug="gives-up")], {})
def test_pruning_loses_no_behaviour_and_changes_no_verdict(shape, steps, options):
    if shape in ("fallback", "on-timeout"):  # or one name and number would be another step on the other path
        steps = [replace(spec, name=f"{spec.name}{n}") for n, spec in enumerate(steps)]
    saga = build(shape, steps, options)
    seen = set()
    report = check(
        saga,
        pack=False,
        rerun=False,
        invariant=lambda world, run: seen.add(
            (run.status, state_of(world["service"]), tuple(world["service"].calls))
        ),
    )
    brute = BruteForce(saga, steps, shape)
    smallest = {}
    with warnings.catch_warnings(action="ignore"):
        for faults in brute.sets():
            if len(faults) == 1 or not any(brute.verdict((fault,)) for fault in faults):
                assert brute.result(faults) in seen, faults
                if kind := brute.verdict(faults):
                    smallest[kind] = min(len(faults), smallest.get(kind, 2))
        for faults in brute.sets_that_strike_every_use():
            if not any(brute.verdict(smaller) for smaller in smaller_sets(faults)) and (
                kind := brute.verdict(faults)
            ):
                smallest[kind] = min(len(faults), smallest.get(kind, 2))
        for finding in report.findings:
            if finding.faults:
                assert brute.verdict(finding.faults) == finding.kind
                assert len(finding.faults) == 1 or not any(brute.verdict((f,)) for f in finding.faults)
    tried = report.scenarios.query("purpose == 'faults' and finding.notna()")
    assert report.exhaustive
    assert tried.groupby("finding")["size"].min().to_dict() == smallest
    assert any(finding.faults for finding in report.findings) == bool(smallest)


@settings(phases=[Phase.generate], max_examples=25)
@given(st.sampled_from(["parallel", "sequence"]), st.lists(specs(st.none()), min_size=1, max_size=3), OPTIONS)
def test_a_correct_saga_never_gets_a_finding(shape, steps, options):
    report = check(build(shape, steps, options))
    assert report.ok, str(report)


@settings(phases=[Phase.generate], max_examples=15)
@given(
    st.sampled_from(["parallel", "sequence"]),
    st.lists(specs(st.none()), min_size=3, max_size=3),
    st.integers(0, 2),
    st.sampled_from(["no-undo", "no-op", "blind", "needs-output", "gives-up", "undo-no-key"]),
)
@example("parallel", [Spec("", timeout="90 s"), Spec("", latency=60), Spec("")], 1, "no-undo")
def test_the_step_with_the_mistake_gets_the_blame(shape, steps, culprit, bug):
    steps = [replace(spec, name=f"s{n}", bug=bug if n == culprit else None) for n, spec in enumerate(steps)]
    report = check(build(shape, steps, {}))
    assert {step for finding in report.findings for step in (finding.step, *finding._other_steps)} == {
        f"s{culprit}"
    }


def told(report):
    return [(f.kind, f.title, f.faults, f.step, f._other_steps, f.sentence) for f in report.findings]


@settings(phases=[Phase.explicit, Phase.generate], max_examples=20)
@given(
    st.sampled_from(["parallel", "fallback", "on-timeout", "sequence", "sequence"]),
    st.lists(specs(st.sampled_from([None] * 12 + [*BUGS, *SUBTLE_BUGS * 2])), min_size=2, max_size=4),
    OPTIONS,
)
@example(
    "sequence", [Spec("a", bug="toggles", looks=False), Spec("b", bug="toggles", looks=False), Spec("c")], {}
)
@example("sequence", [Spec("a", retries=1, bug="counts-attempts", looks=False), Spec("b", looks=False)], {})
@example("sequence", [Spec("a", bug="first-try-only", looks=False), Spec("b", looks=False)], {})
@example("sequence", [Spec("a", looks=False), Spec("b", bug="trusts-a-timeout", looks=False)], {})
def test_packed_and_unpacked_checks_give_the_same_findings(shape, steps, options):
    saga = build(shape, steps, options)
    packed, unpacked = check(saga), check(saga, pack=False)
    assert told(packed) == told(unpacked)
    assert packed.exhaustive and unpacked.exhaustive
