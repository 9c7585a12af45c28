"""The handle through which evh makes spans and records usage."""

import copy
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import msgspec
from opentelemetry import context, metrics, trace
from opentelemetry.context import Context

from evh.models.interface import Reply
from evh.project.errors import Refused
from evh.telemetry import names

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

    from evh.telemetry.redaction import Redactor

SCOPE = "evh"
FLUSH_SECONDS = 5.0


class Spend(msgspec.Struct):
    """What one tenant's agent has used.

    Args:
        calls: How many model calls were answered.
        input_tokens: Their input, cached or not.
        output_tokens: Their output.
        cost: In US dollars, or None once any call's cost is unknown.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = Decimal(0)


class Telemetry:
    """Where an agent's spans and metrics go. By default to the application's providers, if it has any.

    Args:
        exporter: Send each span here as it ends, as a test wants. For a collector, use `Telemetry.otlp()`.
        tracer_provider: Make spans with this, in place of the application's.
        meter_provider: Record tokens and cost with this, in place of the application's.
        capture_content: Also export prompts, replies, arguments and results, masked by pattern.
        redact: Regular expressions to mask as well as the built-in ones.

    Attributes:
        spend: The usage so far, by tenant and agent.

    Raises:
        Refused: If a pattern is faulty, or both an exporter and a tracer provider are given.

    Example:
        >>> agent = Agent("desk", model=model, telemetry=Telemetry.otlp("http://127.0.0.1:4318"))
    """

    def __init__(
        self,
        *,
        exporter: "SpanExporter | None" = None,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        capture_content: bool = False,
        redact: Iterable[str | re.Pattern[str]] = (),
    ) -> None:
        if exporter is not None:
            if tracer_provider is not None:
                raise Refused("Give Telemetry an exporter or a tracer_provider, not both.")
            from evh.telemetry.providers import direct_provider

            tracer_provider = direct_provider(exporter)
        self.tracer_provider = tracer_provider
        self.capture_content = capture_content
        self.spend: dict[tuple[str | None, str | None], Spend] = {}
        self._meter_provider = meter_provider
        self._patterns = redact
        self._tracer: trace.Tracer | None = None
        self._lock = threading.Lock()
        if redact:
            self.mask("")  # A faulty pattern is refused now, and not after a tool has run.

    @classmethod
    def silent(cls) -> "Telemetry":
        """For simulated runs, which must not reach the application's own traces or metrics."""
        return cls(tracer_provider=trace.NoOpTracerProvider(), meter_provider=metrics.NoOpMeterProvider())

    @classmethod
    def otlp(
        cls,
        endpoint: str | None = None,
        *,
        protocol: str | None = None,
        set_global: bool = False,
        meter_provider: metrics.MeterProvider | None = None,
        capture_content: bool = False,
        redact: Iterable[str | re.Pattern[str]] = (),
    ) -> "Telemetry":
        """Export spans over OTLP/HTTP in the background. What is not given comes from the `OTEL_*` variables.

        Args:
            endpoint: The collector's address.
            protocol: Only `http/protobuf` is taken.
            set_global: Also make this the application's tracer provider, so that its own spans go the same way.
            meter_provider: As for `Telemetry`.
            capture_content: As for `Telemetry`.
            redact: As for `Telemetry`.

        Returns:
            Telemetry whose queued spans are sent by `flush`, or for up to two seconds when the process ends.

        Raises:
            Refused: If the protocol or the endpoint is one for gRPC.
        """
        from evh.telemetry.providers import otlp_provider

        provider = otlp_provider(endpoint, protocol)
        if set_global:
            trace.set_tracer_provider(provider)
        return cls(
            tracer_provider=provider, meter_provider=meter_provider, capture_content=capture_content, redact=redact
        )

    @property
    def is_tracing(self) -> bool:
        """Whether there is a provider for spans to go to."""
        if self._tracer is None:  # The application may set its provider later, so look each time until it has.
            provider = self.tracer_provider or trace.get_tracer_provider()
            if isinstance(provider, (trace.ProxyTracerProvider, trace.NoOpTracerProvider)):
                return False
            tracer = provider.get_tracer(SCOPE)
            if hasattr(tracer, "id_generator"):
                from evh.telemetry.providers import with_system_ids

                tracer = with_system_ids(tracer)
            self._tracer = tracer
        return True

    @contextmanager
    def span(self, name: str, attributes: Mapping[str, Any], **options: Any) -> Iterator[trace.Span]:
        """The current span for a block. Of an exception, it gives the type only."""
        if not self.is_tracing:
            yield trace.INVALID_SPAN
            return
        assert self._tracer is not None
        span = self._tracer.start_span(name, attributes=_present(attributes), **options)
        outer = context.get_current()
        context.attach(trace.set_span_in_context(span))
        try:
            yield span
        except BaseException as error:
            mark_failed(span, error_type(error))
            raise
        finally:
            if trace.get_current_span() is span:  # Not `detach`: a web framework may end the block on another thread.
                context.attach(outer)
            span.end()

    def describe(self, span: trace.Span, facts: Mapping[str, Any], content: Callable[[], Mapping[str, Any]]) -> None:
        """Set attributes. This is the one way by which content reaches a span."""
        span.set_attributes(_present(facts))
        if self.may_export_content():
            for key, value in _present(content()).items():
                masked = self.mask(value)
                span.set_attribute(key, masked if isinstance(masked, str) else msgspec.json.encode(masked).decode())

    def may_export_content(self) -> bool:
        """Whether prompts, replies, arguments and results may reach a span."""
        return self.capture_content

    def mask(self, value: Any) -> Any:
        """A copy of a value, with what looks like a secret masked."""
        return self._redactor.value(value)

    def restore_root(
        self, name: str, identity: trace.SpanContext, attributes: Mapping[str, Any], start: float, end: float
    ) -> None:
        """Send the root span that a killed process never ended, so that its trace has a top. This needs the SDK."""
        if self.is_tracing and hasattr(self._tracer, "id_generator"):
            tracer: Any = copy.copy(self._tracer)
            tracer.id_generator = SimpleNamespace(
                generate_trace_id=lambda: identity.trace_id,
                generate_span_id=lambda: identity.span_id,
                is_trace_id_random=lambda: False,
            )
            span = tracer.start_span(name, Context(), attributes=_present(attributes), start_time=int(start * 1e9))
            mark_failed(span, "interrupted")
            span.end(int(end * 1e9))

    def record_usage(self, tenant: str | None, agent: str | None, provider: str, model: str, reply: Reply) -> None:
        """Add a reply's tokens and cost to `spend` and to the metrics."""
        with self._lock:
            spend = self.spend.get((tenant, agent)) or self.spend.setdefault((tenant, agent), Spend())
            spend.calls += 1
            spend.cost = None if spend.cost is None or reply.cost is None else spend.cost + reply.cost
            if reply.usage:
                spend.input_tokens += reply.usage.input_tokens
                spend.output_tokens += reply.usage.output_tokens
        tokens, cost = _instruments(self._meter_provider)
        labels = {names.OPERATION: names.CHAT, names.PROVIDER: provider, names.REQUEST_MODEL: model}
        if tenant is not None and agent is not None:
            labels |= {names.TENANT: tenant, names.AGENT: agent}
        if reply.usage:
            tokens.record(reply.usage.input_tokens, {**labels, names.TOKEN_TYPE: "input"})
            tokens.record(reply.usage.output_tokens, {**labels, names.TOKEN_TYPE: "output"})
        if reply.cost is not None:
            cost.add(float(reply.cost), labels)

    def flush(self, seconds: float = FLUSH_SECONDS) -> bool:
        """Send the spans that are queued, as before a process is frozen or killed.

        Args:
            seconds: The longest to wait.

        Returns:
            False if that was too short.
        """
        from evh.telemetry.providers import finishes_within

        provider = self.tracer_provider or trace.get_tracer_provider()
        return finishes_within(seconds, getattr(provider, "force_flush", lambda: None))

    @cached_property
    def _redactor(self) -> "Redactor":
        from evh.telemetry.redaction import Redactor

        return Redactor(self._patterns)


def error_type(error: BaseException) -> str:
    """All that a span says of an exception, whose message may hold users' text."""
    return type(error).__name__


def mark_failed(span: trace.Span, code: str) -> None:
    """Give a span the error status, with this as its `error.type`."""
    span.set_attribute(names.ERROR_TYPE, code)
    span.set_status(trace.StatusCode.ERROR)


def _present(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}


@lru_cache(16)  # Until the application sets a provider, the API keeps every meter that it is asked for.
def _instruments(provider: metrics.MeterProvider | None) -> tuple[metrics.Histogram, metrics.Counter]:
    meter = metrics.get_meter(SCOPE, meter_provider=provider)
    return meter.create_histogram(names.TOKEN_METRIC, "{token}"), meter.create_counter(names.COST_METRIC, "USD")
