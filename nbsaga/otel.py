"""Runs as OpenTelemetry traces. It needs the `otel` extra."""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from nbsaga._engine import Event, Execution, Listener, key_of
from nbsaga._subscribers import listen
from nbsaga._views.details import detail_text

try:
    from opentelemetry import context, trace
    from opentelemetry.trace import Span, StatusCode, Tracer, TracerProvider
except ImportError as missing:
    raise ImportError("nbsaga.otel needs OpenTelemetry. Run: pip install opentelemetry-api") from missing

__all__ = ["instrument"]

_ATTEMPT_ENDS = ("attempt_ok", "attempt_error", "attempt_timeout", "attempt_cancelled")
# The spans tell these already, and their details may be outputs.
_UNTOLD = ("run_started", "cell_started", "step_", "looked", "workflow_returned", "undo_done", "undo_owed")
_stop_earlier: list[Callable[[], None]] = []


def instrument(tracer_provider: TracerProvider | None = None) -> Callable[[], None]:
    """Trace every run: a span for the run, and one for each attempt, with the callable's own spans under it.

    By default the spans go to the global provider. Gives the function that stops the tracing.
    A second call takes the place of the first.
    """
    tracing = _Tracing(trace.get_tracer("nbsaga", tracer_provider=tracer_provider))

    def stop() -> None:
        stop_listening()
        for spans in list(tracing.runs.values()):
            spans.end()

    while _stop_earlier:
        _stop_earlier.pop()()
    stop_listening = listen(tracing)
    _stop_earlier.append(stop)
    return stop


class _Tracing(Listener):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.runs: WeakKeyDictionary[Execution, _Spans] = WeakKeyDictionary()

    def hear(self, run: Execution, event: Event, number: int) -> None:
        if run not in self.runs:
            self.runs[run] = _Spans(self._tracer)
        self.runs[run].add(run, event)

    def enter(self, run: Execution) -> Callable[[], None] | None:
        spans = self.runs.get(run)
        if spans is None or spans.current is None:
            return None
        spans.is_around_the_workflow = True
        return partial(context.detach, context.attach(trace.set_span_in_context(spans.current)))

    def __repr__(self) -> str:
        return "nbsaga.otel"


class _Spans:
    """One run's spans. A run may lie open or stuck for days, so each time that it goes on has a span of its own."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._first: Span | None = None
        self.current: Span | None = None
        self.is_around_the_workflow = False
        # By start order: the span in which the workflow started each running step, and its running attempt's.
        self._parents: dict[int, Span] = {}
        self._attempts: dict[int, Span] = {}

    def add(self, run: Execution, event: Event) -> None:
        span = self.current = self.current or self._start(run, event)
        name, order = event.name, event.step
        if name == "attempt_started":
            self._start_attempt(run, event, self._parents.get(order, span))
        elif name in _ATTEMPT_ENDS:
            self._end_attempt(event)
        elif name == "step_started" and self.is_around_the_workflow:
            self._parents[order] = run.steps[order - 1].context.run(trace.get_current_span)
        elif name in ("step_complete", "step_failed", "step_cancelled"):
            self._parents.pop(order, None)
        elif run.store_error is not None:  # another process goes on with it
            if name == "run_ended":
                span.set_attribute("nbsaga.status", "running")
                self.end()
        elif name in ("run_ended", "run_left_open"):
            span.set_attribute("nbsaga.status", run.outcome)
            if run.outcome == "stuck":
                span.set_status(StatusCode.ERROR, "the run is stuck")
            self.end()
        elif not name.startswith(_UNTOLD):
            detail = None if name == "late_result" else detail_text(event.detail)
            facts = {"nbsaga.step": run.steps[order - 1].name if order else None, "nbsaga.detail": detail}
            self._attempts.get(order, span).add_event(
                name, {key: fact for key, fact in facts.items() if fact}
            )
            if name == "workflow_failed" or (name == "scope_failed" and run.error is not None):
                span.set_status(StatusCode.ERROR, detail)

    def end(self) -> None:
        for span in [*self._attempts.values(), self.current]:
            if span is not None:
                span.end()
        self.current, self.is_around_the_workflow, self._parents, self._attempts = None, False, {}, {}

    def _start(self, run: Execution, event: Event) -> Span:
        journal, caller = run.journal, trace.get_current_span().get_span_context()
        facts = {"nbsaga.saga": journal.saga, "nbsaga.run_id": journal.run_id}
        if event.name == "cell_started":
            name = f"cell {event.detail}"
        else:
            name = f"{'rollback' if event.name.endswith('rollback_started') else 'saga'} {journal.saga}"
        if self._first is None:
            self._first = self._tracer.start_span(name, attributes=facts)
            return self._first
        links = [trace.Link(caller)] if caller.is_valid else []
        return self._tracer.start_span(
            name, trace.set_span_in_context(self._first), attributes=facts, links=links
        )

    def _start_attempt(self, run: Execution, event: Event, parent: Span) -> None:
        step = run.steps[event.step - 1]
        span = self._attempts[event.step] = self._tracer.start_span(
            f"{'undo' if event.phase == 'undo' else step.kind} {step.name}",
            trace.set_span_in_context(parent),
            attributes={
                "nbsaga.run_id": run.journal.run_id,
                "nbsaga.step": step.name,
                "nbsaga.occurrence": step.occurrence,
                "nbsaga.phase": event.phase or "do",
                "nbsaga.attempt": event.attempt,
                "nbsaga.key": key_of(run.journal.token, step.name, step.occurrence),
            },
        )
        # The attempt is about to run in a copy of these context variables, also in a thread.
        step.context = step.context.copy()
        step.context.run(lambda: context.attach(trace.set_span_in_context(span)))

    def _end_attempt(self, event: Event) -> None:
        if (span := self._attempts.pop(event.step, None)) is not None:
            span.set_attribute("nbsaga.outcome", event.name.removeprefix("attempt_"))
            if event.detail is not None:
                # The journal's text is redacted, as `record_exception` would not be.
                span.set_status(StatusCode.ERROR, event.detail)
                span.set_attribute("error.type", event.detail.partition(":")[0].partition("\n")[0])
            span.end()
