"""OTLP/JSON as collectors and back ends write it."""

import binascii
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from evh.importers.otlp.jaeger import JaegerSpan, JaegerTrace

Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

_HEX = re.compile(r"[0-9a-fA-F]+")
_EMPTY = msgspec.Raw(b"null")


class Message(msgspec.Struct, rename="camel", gc=False):
    """Keys that we have no use for are skipped."""


class Value(Message):
    """An attribute's value, under the key for its type."""

    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: "ValueList | None" = None
    kvlist_value: "PairList | None" = None

    def plain(self) -> Any:
        """The value as plain JSON."""
        if self.array_value is not None:
            return [each.plain() for each in self.array_value.values or ()]
        if self.kvlist_value is not None:
            return as_dict(self.kvlist_value.values)
        for scalar in (self.int_value, self.string_value, self.double_value, self.bool_value):
            if scalar is not None:
                return scalar
        return self.bytes_value


class Pair(Message):
    """An attribute."""

    key: str = ""
    value: Value | None = None


class ValueList(Message):
    """A list as a value."""

    values: list[Value] | None = None


class PairList(Message):
    """An object as a value."""

    values: list[Pair] | None = None


class Status(Message):
    """How a span ended."""

    code: int | str = 0


class Entry(Message):
    """A span, a span's event or a log record, with its content."""

    span_id: str | int | None = None
    parent_span_id: str | int | None = None
    name: str = ""
    event_name: str = ""
    start_time_unix_nano: Nanoseconds = 0
    end_time_unix_nano: Nanoseconds = 0
    time_unix_nano: Nanoseconds = 0
    observed_time_unix_nano: Nanoseconds = 0
    attributes: list[Pair] | None = None
    dropped_attributes_count: int = 0
    events: "list[Entry] | None" = None
    body: Value | None = None
    status: Status | None = None

    @property
    def time(self) -> int:
        """When an event or a log record happened."""
        return self.time_unix_nano or self.observed_time_unix_nano


class EntryHead(Message):
    """The little of an entry that says which trace it belongs to."""

    trace_id: str | int = ""
    start_time_unix_nano: Nanoseconds = 0


class Scope(Message):
    """What one instrumentation recorded, still undecoded."""

    spans: list[msgspec.Raw] | None = None
    log_records: list[msgspec.Raw] | None = None


class Resource(Message):
    """What one process recorded."""

    scope_spans: list[Scope] | None = None
    instrumentation_library_spans: list[Scope] | None = None
    scope_logs: list[Scope] | None = None


class Export(Message):
    """One document. Tempo calls its list `batches`, and Tempo's and Jaeger's query APIs wrap it."""

    resource_spans: list[Resource] | None = None
    batches: list[Resource] | None = None
    resource_logs: list[Resource] | None = None
    resource_metrics: msgspec.Raw = _EMPTY
    trace: "Export | None" = None
    result: "Export | None" = None
    data: list[JaegerTrace] | None = None  # Jaeger's download
    spans: list[JaegerSpan] | None = None  # one trace of it

    def is_otlp(self) -> bool:
        """Whether it has any key that such a document has."""
        if inner := self.trace or self.result:
            return inner.is_otlp()
        lists = (self.resource_spans, self.batches, self.resource_logs, self.data, self.spans)
        return any(each is not None for each in lists) or self.resource_metrics is not _EMPTY

    def scopes(self) -> Iterator[Scope]:
        """Each list of spans or log records in it."""
        export = self.trace or self.result or self
        for trace in export.data or ([JaegerTrace(export.spans)] if export.spans else ()):
            yield Scope(spans=[span.as_otlp() for span in trace.spans])
        for resource in (*(export.resource_spans or export.batches or ()), *(export.resource_logs or ())):
            yield from resource.scope_spans or resource.instrumentation_library_spans or resource.scope_logs or ()


def as_dict(pairs: list[Pair] | None) -> dict[str, Any]:
    """Attributes as plain JSON."""
    return {pair.key: pair.value.string_value or pair.value.plain() for pair in pairs or () if pair.value}


@lru_cache(maxsize=4096)
def hex_id(written: str | int, digits: int) -> str:
    """An id in lower-case hex, from hex of either case or without its leading zeros, base64 or decimal."""
    if isinstance(written, int):
        return f"{written:0{digits}x}"
    text = written.removeprefix("0x")
    if len(text) <= digits and _HEX.fullmatch(text):
        return text.lower().zfill(digits)
    if text.isdecimal() and len(text) < 2 * digits:
        return f"{int(text):0{digits}x}"
    try:
        decoded = binascii.a2b_base64(written.replace("-", "+").replace("_", "/"), strict_mode=True).hex()
    except ValueError:
        return written
    return decoded if len(decoded) == digits else written
