"""Traces from OTLP/JSON files, and from Jaeger's downloads.

Start here. `files` and `wire` decode the files, and `conventions` says what each attribute means.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evh.importers.otlp.conventions import TRACE_FIELDS, OtlpSpan, score_of
from evh.importers.otlp.files import read_exports
from evh.importers.otlp.wire import Entry, EntryHead, Scope, as_dict, hex_id
from evh.importers.query import Query, Window, parse_query
from evh.importers.record import Record
from evh.importers.traces.importer import IN_PROGRESS, Result, TraceImporter
from evh.importers.traces.spans import Score, Trace
from evh.importers.traces.spool import SpooledRow
from evh.project.errors import Refused
from evh.project.values import first
from evh.tables import find_files

__all__ = ["OtlpTraces"]

_LONGEST_PAUSE = 600 * 10**9  # nanoseconds after its last span in which a trace may still get its root
_decode_head = msgspec.json.Decoder(EntryHead, strict=False).decode
_decode_entries = msgspec.json.Decoder(list[Entry], strict=False).decode
_TRACE_FIELD_KEYS = frozenset(key for keys in TRACE_FIELDS.values() for key in keys)


class FileQuery(Query, frozen=True, kw_only=True):
    """The query of the importer `otlp`."""

    path: str


class OtlpTraces(TraceImporter):
    """The importer `otlp`: a record for each trace, however its spans are spread over lines and files.

    It reads OTLP/JSON as a document, an array or lines, gzipped or not, and the JSON that Tempo and Jaeger return. It
    does not read protobuf or zstd. Spans are gathered by trace in a file under `TMPDIR`, which needs about as much room
    as the sampled traces take unpacked.

    Args:
        sample: Which traces to keep. By default, all.
        executor: Where traces are converted. By default, in processes on this machine.

    Example:
        for record in OtlpTraces().records({"path": "traces.json"}):
            print(record.body, record.fields.get("output"))
    """

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """Read the traces that began in the query's window.

        Args:
            query: `path` is a file, a folder or a glob. `since` and `until` are the window.

        Returns:
            The records, oldest first.

        Raises:
            Refused: The query is wrong, or a file is not OTLP/JSON.
        """
        file_query = parse_query(query, FileQuery)
        paths = find_files(file_query.path, (".json", ".jsonl", ".ndjson"))
        results = self._from_rows(self._rows(paths), file_query.window, _build_trace)
        return self._counted(_up_to_one_in_progress(results, file_query.window))

    def _rows(self, paths: list[str]) -> Iterator[SpooledRow]:
        span_count = 0
        for path in paths:
            for place, export in read_exports(path):
                if export is None:
                    self.counts["unfinished_lines"] += 1
                    continue
                for scope in export.scopes():
                    span_count += len(scope.spans or ())
                    for trace_id, (start, entries) in _by_trace(scope, place).items():
                        yield trace_id, start, True, b",".join(entries) if self._keeps(trace_id) else None
        self.details["spans"] = f"{span_count:,}"


def _up_to_one_in_progress(results: Iterator[Result], window: Window) -> Iterator[Result]:
    """Later traces wait with it, since a capture that continues this one starts after the newest that was kept."""
    for result in results:
        if result != IN_PROGRESS:
            yield result
        elif window.until:
            hint = "Give an earlier `until`, or none, or try again in ten minutes."
            raise Refused("A trace that began before `until` is still being written.", hint)
        else:
            yield result
            yield from (later and IN_PROGRESS for later in results)


def _by_trace(scope: Scope, place: str) -> dict[str, tuple[int | None, list[msgspec.Raw]]]:
    """A scope's spans or log records, still undecoded, with the start of each trace's first span."""
    traces: dict[str, tuple[int | None, list[msgspec.Raw]]] = {}
    for entry in scope.spans or scope.log_records or ():
        try:
            head = _decode_head(entry)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Refused(f"{place}: a span is not valid: {error}.") from None
        if scope.spans and not (head.trace_id and head.start_time_unix_nano):
            raise Refused(f"{place}: a span has no {'startTimeUnixNano' if head.trace_id else 'traceId'}.")
        if not head.trace_id:
            continue
        trace_id = hex_id(head.trace_id, 32)
        start = head.start_time_unix_nano or None
        earliest, entries = traces.get(trace_id) or (start, [])
        entries.append(entry)
        traces[trace_id] = min(earliest, start) if earliest and start else None, entries
    return traces


def _build_trace(trace_id: str, start: int, data: list[bytes]) -> Trace:
    try:
        entries = _decode_entries(b"[%b]" % b",".join(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(f"A span of the trace {trace_id} is not valid: {error}.") from None
    spans: dict[str, OtlpSpan] = {}
    events: dict[str, list[Entry]] = {}
    logs: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.start_time_unix_nano:
            span = OtlpSpan.of(entry)
            spans[span.id] = span
            if entry.events:
                events[span.id] = entry.events
        else:
            span_logs = logs.setdefault(hex_id(entry.span_id or "", 16), [])
            if entry not in span_logs:
                span_logs.append(entry)
    trace = Trace(id=trace_id, start=start, spans=list(spans.values()))
    if spans and all(span.parent for span in trace.spans):  # A span is exported when it ends, so the root comes last.
        trace.is_in_progress = time.time_ns() - max(span.end for span in trace.spans) < _LONGEST_PAUSE
    for span_id in events.keys() | logs.keys():
        trace.scores += _take_events(spans.get(span_id), events.get(span_id, []) + logs.get(span_id, []))
    _take_trace_fields(trace, list(spans.values()))
    return trace


def _take_events(span: OtlpSpan | None, events: list[Entry]) -> list[Score]:
    """Give a span the content of its events, and return the scores among them."""
    scores = []
    for event in sorted(events, key=lambda event: event.time):
        attributes = as_dict(event.attributes)
        name = event.event_name or event.name or str(attributes.get("event.name"))
        if name == "gen_ai.evaluation.result":
            judged_step = span.id if span and span.parent else None
            scores.append(score_of(attributes, event.time, judged_step))
        elif span:
            span.add_event(name, attributes, event.body and event.body.plain())
    return scores


def _take_trace_fields(trace: Trace, spans: list[OtlpSpan]) -> None:
    """Give a trace the fields and tags that its spans state. The outermost span has the last word."""
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.id), reverse=True):
        if not _TRACE_FIELD_KEYS.isdisjoint(span.attributes):
            for name, keys in TRACE_FIELDS.items():
                if value := first(span.attributes, *keys):
                    trace.fields[name] = str(value)
        tags = span.attributes.get("tag.tags")
        if isinstance(tags, list):
            trace.tags += map(str, tags)
