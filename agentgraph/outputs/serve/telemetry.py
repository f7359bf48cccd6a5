"""Prometheus metrics, and OpenTelemetry spans by the GenAI conventions. Neither holds any text of a chat.

Only OpenTelemetry's API is used, so spans go nowhere until the user sets up an SDK and an exporter.
"""

from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter

from aiohttp import web
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from agentgraph.llm.ledger import priced
from agentgraph.llm.request import Reply, Request
from agentgraph.outputs.serve.health import Health
from agentgraph.runs.setup import Setup

SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class Telemetry:
    def __init__(self, setup: Setup, name: str) -> None:
        self._setup, self._name = setup, name
        self._tracer, self._propagator = trace.get_tracer("agentgraph"), TraceContextTextMapPropagator()
        registry = self._registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="agentgraph", registry=registry)

        def timer(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, "agentgraph", registry=registry, buckets=SECONDS)

        self._requests = counter("requests", "Chat requests by outcome.", "outcome")
        self._calls = counter("calls", "Attempts at model calls by outcome.", "model", "outcome")
        self._tokens = counter("tokens", "Tokens that providers reported.", "model", "type")
        self._usd = counter("cost_usd", "Dollars spent on models that have a price.", "model")
        self.alarms = counter("alarms", "Alarms that the defence raised.")
        self._request_seconds = timer("request_seconds", "Time to answer a chat request.")
        self._call_seconds = timer("call_seconds", "Time of one attempt at a model call.", "model")
        self._open = Gauge("agentgraph_open_requests", "Chat requests under way.", registry=registry)
        self._up = Gauge("agentgraph_model_up", "0 while a model is down.", ["model"], registry=registry)

    def exposition(self, health: Mapping[str, Health]) -> web.Response:
        for name, model in health.items():
            self._up.labels(name).set(not model.down)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=generate_latest(self._registry), headers=headers)

    @contextmanager
    def request(self, headers: Mapping[str, str]) -> Iterator[Span]:
        """Spans a chat request, as a child of its `traceparent`."""
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": self._name}
        with (
            self._span(f"invoke_agent {self._name}", SpanKind.SERVER, attributes, headers) as span,
            self._request_seconds.time(),
            self._open.track_inprogress(),
        ):
            try:
                yield span
            except BaseException as error:
                self.ended(span, "error" if isinstance(error, Exception) else "cancelled")
                raise

    def ended(self, span: Span, outcome: str) -> None:
        self._requests.labels(outcome).inc()
        span.set_attribute("agentgraph.outcome", outcome)
        if outcome == "error":
            span.set_status(StatusCode.ERROR)

    async def call(self, request: Request, attempt: Awaitable[Reply]) -> Reply:
        name, settings = request.model, self._setup.config.models.get(request.model)
        model, start, outcome = settings.name if settings else name, perf_counter(), "error"
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": settings.provider if settings else "function",
            "gen_ai.request.model": model,
            "gen_ai.agent.name": request.member or "probe",
        }
        with self._span(f"chat {model}", SpanKind.CLIENT, attributes) as span:
            try:
                reply = await attempt
                outcome = reply.failure or "ok"
            finally:
                self._calls.labels(name, outcome).inc()
                self._call_seconds.labels(name).observe(perf_counter() - start)
                if outcome != "ok":
                    span.set_status(StatusCode.ERROR)
                    span.set_attribute("error.type", outcome)
            if not settings:  # a function's own calls have their spans and counts
                return reply
            usd = priced(reply, self._setup.models, request).usd
            self._tokens.labels(name, "input").inc(reply.input_tokens or 0)
            self._tokens.labels(name, "output").inc(reply.output_tokens or 0)
            if usd is not None:
                self._usd.labels(name).inc(usd)
            bill(span, reply.input_tokens, reply.output_tokens, usd)
            return reply

    @contextmanager
    def _span(
        self, name: str, kind: SpanKind, attributes: dict[str, str], headers: Mapping[str, str] | None = None
    ) -> Iterator[Span]:
        parent = None if headers is None else self._propagator.extract(headers)
        span = self._tracer.start_span(name, parent, kind, attributes)
        # An exception's message may quote a prompt.
        with trace.use_span(span, True, record_exception=False, set_status_on_exception=False):
            yield span


def bill(span: Span, read: int | None, written: int | None, usd: float | None) -> None:
    known = {"gen_ai.usage.input_tokens": read, "gen_ai.usage.output_tokens": written, "agentgraph.usd": usd}
    span.set_attributes({name: value for name, value in known.items() if value is not None})
