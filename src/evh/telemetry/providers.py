"""Providers of evh's own. This module imports the OpenTelemetry SDK, so it is loaded only when one is asked for."""

import atexit
import copy
import os
import secrets
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from evh.project.errors import Refused

PROTOCOL = "http/protobuf"
TRACES_PATH = "/v1/traces"
EXIT_SECONDS = 2.0
QUEUED_SPANS = 16_384  # The SDK's 2,048 overflows when steps are quick.


class _SystemIds(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return secrets.randbits(64) or 1

    def generate_trace_id(self) -> int:
        return secrets.randbits(128) or 1


def with_system_ids(tracer: Any) -> Any:
    """The SDK draws ids from `random`, so they would repeat in an application that seeds it."""
    if type(tracer.id_generator) is RandomIdGenerator:
        tracer = copy.copy(tracer)
        tracer.id_generator = _SystemIds()
    return tracer


def direct_provider(exporter: SpanExporter) -> TracerProvider:
    """A provider that exports each span as it ends."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def otlp_provider(endpoint: str | None, protocol: str | None) -> TracerProvider:
    """A provider that exports in batches over OTLP/HTTP, and flushes as the process ends."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    configured = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = protocol or configured or PROTOCOL
    if protocol.strip().lower() != PROTOCOL:
        raise Refused(
            f"evh exports OTLP only as {PROTOCOL}, and {protocol!r} was asked for.",
            f"Set OTEL_EXPORTER_OTLP_PROTOCOL to {PROTOCOL}, and use the collector's HTTP port, usually 4318.",
        )
    if endpoint is not None:
        if not endpoint.startswith(("http://", "https://")):
            raise Refused("The endpoint must begin with http:// or https://: evh does not export over gRPC.")
        if urlsplit(endpoint).path in ("", "/"):
            endpoint = endpoint.rstrip("/") + TRACES_PATH
    provider = TracerProvider(shutdown_on_exit=False)
    if os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() != "none":
        queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else QUEUED_SPANS
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint), queue))
        _flush_at_exit(provider)
    return provider


def finishes_within(seconds: float, work: Callable[[], object]) -> bool:
    """The SDK's flush takes no notice of its time-out, and would wait out every retry against a dead collector."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)
    return not thread.is_alive()


def _flush_at_exit(provider: TracerProvider) -> None:
    """Python starts no thread once it is exiting, so the one that will flush is started now, and again after a fork."""

    def stand_by() -> None:
        exiting = threading.Event()
        thread = threading.Thread(target=lambda: exiting.wait() and provider.force_flush(), daemon=True)
        thread.start()
        atexit.register(thread.join, EXIT_SECONDS)
        atexit.register(exiting.set)

    stand_by()
    os.register_at_fork(after_in_child=stand_by)
