"""The JSON that Jaeger's pages download, as OTLP spans."""

from typing import Any

import msgspec

_PLAIN_VALUES = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
_ERROR = 2


class Tag(msgspec.Struct):
    """An attribute of a span or of a log."""

    key: str
    value: Any = None


class Log(msgspec.Struct):
    """A span's event. Its time is in Unix microseconds."""

    timestamp: int = 0
    fields: list[Tag] | None = None


class Reference(msgspec.Struct, rename={"kind": "refType", "trace_id": "traceID", "span_id": "spanID"}):
    """A link from a span to its parent, or to a span that it follows."""

    kind: str
    trace_id: str
    span_id: str


class JaegerSpan(msgspec.Struct, rename="camel"):
    """A span. Its times are in microseconds."""

    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start_time: int
    duration: int = 0
    operation_name: str = ""
    references: list[Reference] | None = None
    tags: list[Tag] | None = None
    logs: list[Log] | None = None

    def as_otlp(self) -> msgspec.Raw:
        """The span as OTLP/JSON."""
        tags = {tag.key: tag.value for tag in self.tags or ()}
        own_trace = [each for each in self.references or () if each.trace_id == self.trace_id]
        parents = [each for each in own_trace if each.kind == "CHILD_OF"] or own_trace
        failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
        span = {
            "traceId": self.trace_id,
            "spanId": self.span_id,
            "parentSpanId": parents[0].span_id if parents else None,
            "name": self.operation_name,
            "startTimeUnixNano": self.start_time * 1000,
            "endTimeUnixNano": (self.start_time + self.duration) * 1000,
            "attributes": _attributes(tags),
            "droppedAttributesCount": tags.get("otel.dropped_attributes_count", 0),
            "events": list(map(_event, self.logs or ())),
            "status": {"code": _ERROR} if failed else None,
        }
        return msgspec.Raw(msgspec.json.encode(span))


class JaegerTrace(msgspec.Struct):
    """One trace of a download."""

    spans: list[JaegerSpan]


def _event(log: Log) -> dict[str, Any]:
    fields = {tag.key: tag.value for tag in log.fields or ()}
    name = str(fields.pop("event", ""))
    return {"name": name, "timeUnixNano": log.timestamp * 1000, "attributes": _attributes(fields)}


def _attributes(tags: dict[str, Any]) -> list[dict[str, Any]]:
    plain = {key: value for key, value in tags.items() if type(value) in _PLAIN_VALUES}
    return [{"key": key, "value": {_PLAIN_VALUES[type(value)]: value}} for key, value in plain.items()]
