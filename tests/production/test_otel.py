import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from production_sagas import SECRET, migrate, order, secretive, trip

import nbsaga


class Traces:
    def __init__(self):
        self.provider, exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.spans, self.span = (
            exporter.get_finished_spans,
            self.provider.get_tracer("test").start_as_current_span,
        )

    def paths(self):
        """Each span's name after those of its ancestors, in order of start. All are of one trace."""
        by_id = {
            span.context.span_id: span for span in sorted(self.spans(), key=lambda span: span.start_time)
        }
        assert len({span.context.trace_id for span in by_id.values()}) == 1

        def path(span):
            return span.name if span.parent is None else f"{path(by_id[span.parent.span_id])} > {span.name}"

        return list(map(path, by_id.values()))

    def failed(self):
        return [span.name for span in self.spans() if not span.status.is_ok]


@pytest.fixture
def traces(caplog):
    traces = Traces()
    stop = nbsaga.otel.instrument(traces.provider)
    yield traces
    stop()
    assert not trace.get_current_span().get_span_context().is_valid
    assert [each.message for each in caplog.get_records("call") if "is stuck" not in each.message] == []


@pytest.fixture
def url():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(self.path[1:]))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("how", ["plain", "thread", "async"])
def test_a_retry_and_a_rollback_give_one_trace_with_each_request_under_its_attempt(traces, url, how):
    @nbsaga.saga(config={"retries": {"limit": 1, "delay": 0}})
    async def shop(step):
        if how == "async":
            client = await step.enter(httpx.AsyncClient(base_url=url, trust_env=False))
        else:
            client = await step.enter(httpx.Client(base_url=url, trust_env=False))
        HTTPXClientInstrumentor.instrument_client(client, tracer_provider=traces.provider)

        def call(status):
            if how != "async":
                return client.get(f"/{status}").raise_for_status()

            async def later():
                return (await client.get(f"/{status}")).raise_for_status()

            return later()

        await step.do("hold", lambda: call(200), rollback=lambda: call(200), thread=how == "thread")
        await step.do("pay", lambda: call(503), thread=how == "thread")

    with traces.span("job"):
        run = shop.run()
    attempts = [f"job > saga shop > {name}" for name in ["do hold", "do pay", "do pay", "undo hold"]]
    assert traces.paths() == ["job", "job > saga shop", *(a + b for a in attempts for b in ["", " > GET"])]
    assert len({span.parent.span_id for span in traces.spans() if span.name == "GET"}) == 4
    assert traces.failed() == ["GET", "do pay", "GET", "do pay", "saga shop"]
    last = {span.name: span.attributes for span in traces.spans()}
    assert last["saga shop"]["nbsaga.status"] == "rolled_back"
    assert (last["do pay"]["nbsaga.attempt"], last["do pay"]["error.type"]) == (2, "HTTPStatusError")
    assert last["undo hold"]["nbsaga.key"] == run.steps.key[0]


def test_parallel_steps_the_workflows_own_spans_and_inner_sagas_lie_where_they_began(traces):
    async def work(name):
        await asyncio.sleep(0)
        with traces.span(name):
            await asyncio.sleep(0)

    @nbsaga.saga
    async def outer(step):
        with traces.span("both"):
            await asyncio.gather(step.do("a", lambda: work("A")), step.do("b", lambda: work("B")))
        await step.do("inner", lambda: order())

    outer.run()
    assert {
        "saga outer > both > do a > A",
        "saga outer > both > do b > B",
        "saga outer > do inner > saga order > do charge",
    } <= set(traces.paths())


def test_a_later_rollback_is_in_the_runs_trace(traces):
    order.run(faults=["charge", "undo:reserve"]).rollback()
    assert traces.paths()[-2:] == [
        "saga order > rollback order",
        "saga order > rollback order > undo reserve",
    ]
    assert traces.failed()[-1] == "saga order"


def test_scopes_and_commits_are_events_of_the_runs_span(traces):
    trip.run(virtual_time=True)
    assert {"saga trip > undo train/seat", "saga trip > sleep nap"} <= set(traces.paths())
    events = [event.name for event in traces.spans()[-1].events]
    assert events == ["scope_failed", "scope_undone", "committed", "workflow_failed", "rollback_started"]


def test_each_cell_of_an_open_run_has_a_span(traces):
    migrate()
    assert [path.removeprefix("saga migration > ") for path in traces.paths()[1:]] == [
        *["cell load", "cell load > do load/copy"],
        *["cell verify", "cell verify > do verify/count", "cell verify > undo verify/count"],
        *["rollback migration", "rollback migration > undo load/copy", "saga migration"],
    ]
    assert traces.failed() == ["do verify/count", "cell verify"]


def test_spans_hold_no_secret_and_no_output(traces):
    secretive.run()
    order.run({"item": "a-private-output"}, faults="charge")
    text = "".join(span.to_json() for span in traces.spans())
    assert "bad token <redacted>" in text
    assert not any(hidden in text for hidden in [SECRET, "a-private-output", "released"])


def test_instrumenting_twice_traces_once_and_stopping_ends_it(traces):
    stop = nbsaga.otel.instrument(traces.provider)
    order.run()
    stop()
    order.run()
    assert traces.paths() == ["saga order", "saga order > do reserve", "saga order > do charge"]
