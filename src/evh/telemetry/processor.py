"""Masking for every span of an application, whichever library made it."""

import re
from collections.abc import Iterable

from opentelemetry.sdk.trace import Event, ReadableSpan, SpanProcessor
from opentelemetry.trace import Link, Status

from evh.telemetry.redaction import Redactor


class RedactingSpanProcessor(SpanProcessor):
    """Passes a masked copy of each ended span, with the same identity, to another processor.

    It works by patterns, so it misses secrets that have no recognisable form. The live span is never touched, and
    the other processor is never shown it, not even at its start.
    """

    def __init__(self, processor: SpanProcessor, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._processor, self._redactor = processor, Redactor(patterns)

    def on_end(self, span: ReadableSpan) -> None:
        self._processor.on_end(self.masked(span))

    def masked(self, span: ReadableSpan) -> ReadableSpan:
        mask = self._redactor.value
        return ReadableSpan(
            name=mask(span.name),
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=mask(span.attributes),
            events=[Event(mask(each.name), mask(each.attributes), each.timestamp) for each in span.events],
            links=[Link(each.context, mask(each.attributes)) for each in span.links],
            kind=span.kind,
            status=Status(span.status.status_code, mask(span.status.description)),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._processor.shutdown()
