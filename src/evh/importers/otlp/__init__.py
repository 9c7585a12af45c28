"""Traces from OTLP/JSON files."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evh.importers.otlp.conventions import FACTS, OtlpSpan, score_of
from evh.importers.otlp.files import exports
from evh.importers.otlp.wire import Entry, Head, Scope, as_dict, hex_id
from evh.importers.query import Query, parse_query
from evh.importers.record import Record
from evh.importers.traces.importer import TraceImporter
from evh.importers.traces.spool import Row
from evh.importers.traces.tree import Score, Trace
from evh.project.errors import Refused
from evh.project.values import first
from evh.tables import find_files

__all__ = ["OtlpTraces"]

_head = msgspec.json.Decoder(Head, strict=False).decode
_entries = msgspec.json.Decoder(list[Entry], strict=False).decode
_FACT_KEYS = frozenset(key for keys in FACTS.values() for key in keys)


class FileQuery(Query, frozen=True, kw_only=True):
    path: str


class OtlpTraces(TraceImporter):
    """A record for each trace, however its spans are spread over lines and files."""

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        asked = parse_query(query, FileQuery)
        paths = find_files(asked.path, (".json", ".jsonl", ".ndjson"))
        return self._counted(self._from_rows(self._rows(paths), asked.window, _trace))

    def _rows(self, paths: list[str]) -> Iterator[Row]:
        spans = 0
        for path in paths:
            for place, export in exports(path):
                if export is None:
                    self.counts["unfinished_lines"] += 1
                    continue
                for scope in export.scopes():
                    spans += len(scope.spans or ())
                    for trace_id, (start, entries) in _by_trace(scope, place).items():
                        yield trace_id, start, True, b",".join(entries) if self._keeps(trace_id) else None
        self.details["spans"] = f"{spans:,}"


def _by_trace(scope: Scope, place: str) -> dict[str, tuple[int | None, list[msgspec.Raw]]]:
    """A scope's spans or log records, still undecoded, with the start of each trace's first span."""
    found: dict[str, tuple[int | None, list[msgspec.Raw]]] = {}
    for entry in scope.spans or scope.log_records or ():
        try:
            head = _head(entry)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Refused(f"{place}: a span is not valid: {error}.") from None
        if scope.spans and not (head.trace_id and head.start_time_unix_nano):
            raise Refused(f"{place}: a span has no {'startTimeUnixNano' if head.trace_id else 'traceId'}.")
        if head.trace_id:
            trace_id, start = hex_id(head.trace_id, 32), head.start_time_unix_nano or None
            earliest, entries = found.get(trace_id) or (start, [])
            entries.append(entry)
            found[trace_id] = min(earliest, start) if earliest and start else None, entries
    return found


def _trace(trace_id: str, began: int, parts: list[bytes]) -> Trace:
    try:
        entries = _entries(b"[%b]" % b",".join(parts))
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
        elif entry not in (logged := logs.setdefault(hex_id(entry.span_id or "", 16), [])):
            logged.append(entry)
    trace = Trace(id=trace_id, start=began, spans=list(spans.values()))
    for span_id in events.keys() | logs.keys():
        trace.scores += _take_events(spans.get(span_id), events.get(span_id, []) + logs.get(span_id, []))
    # The outermost span has the last word.
    for span in sorted(spans.values(), key=lambda span: (span.start, -span.end, span.id), reverse=True):
        if not _FACT_KEYS.isdisjoint(span.attributes):
            trace.facts |= {
                name: str(value) for name, keys in FACTS.items() if (value := first(span.attributes, *keys))
            }
        if isinstance(tags := span.attributes.get("tag.tags"), list):
            trace.tags += map(str, tags)
    return trace


def _take_events(span: OtlpSpan | None, events: list[Entry]) -> list[Score]:
    """Gives a span the content of its events, and returns the scores among them."""
    scores = []
    for event in sorted(events, key=lambda event: event.time):
        attributes = as_dict(event.attributes)
        name = event.event_name or event.name or str(attributes.get("event.name"))
        if name == "gen_ai.evaluation.result":
            scores.append(score_of(attributes, event.time, span.id if span and span.parent else None))
        elif span:
            span.add_event(name, attributes, event.body and event.body.plain())
    return scores
