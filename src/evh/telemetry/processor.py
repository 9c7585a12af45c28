"""Masking for every span of an application, whichever library made it."""

import re
from collections.abc import Iterable

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanProcessor
from opentelemetry.sdk.util import BoundedList
from opentelemetry.trace import Link, Status

from evh.telemetry.redaction import Redactor


class RedactingSpanProcessor(SpanProcessor):
    """Passes a masked copy of each ended span, with the same identity, to another processor.

    It works by patterns, so it misses secrets that have no recognisable form. The live span is never touched, and
    the other processor is never shown it, not even at its start.

    Args:
        processor: What gets the copies.
        patterns: Regular expressions to mask as well as the built-in ones.

    Raises:
        Refused: If a pattern is not a regular expression.

    Example:
        >>> provider.add_span_processor(RedactingSpanProcessor(BatchSpanProcessor(exporter)))
    """

    def __init__(self, processor: SpanProcessor, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._processor = processor
        self._redactor = Redactor(patterns)

    def on_end(self, span: ReadableSpan) -> None:
        """Pass the masked copy on."""
        self._processor.on_end(self.masked(span))

    def masked(self, span: ReadableSpan) -> ReadableSpan:
        """A masked copy of a span. It keeps the counts of what was dropped, by which a reader knows it is partial."""
        mask = self._redactor.value
        events = BoundedList[Event](None)
        events.extend([Event(mask(each.name), self._attributes(each), each.timestamp) for each in span.events])
        events.dropped = span.dropped_events
        links = BoundedList[Link](None)
        links.extend([Link(each.context, self._attributes(each)) for each in span.links])
        links.dropped = span.dropped_links
        return ReadableSpan(
            name=mask(span.name),
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=self._attributes(span),
            events=events,
            links=links,
            kind=span.kind,
            status=Status(span.status.status_code, mask(span.status.description)),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Flush the other processor."""
        return self._processor.force_flush(timeout_millis)

    def shutdown(self) -> None:
        """Shut the other processor down."""
        self._processor.shutdown()

    def _attributes(self, holder: ReadableSpan | Event | Link) -> BoundedAttributes:
        attributes = BoundedAttributes(attributes=self._redactor.value(holder.attributes))
        attributes.dropped = holder.dropped_attributes
        return attributes
