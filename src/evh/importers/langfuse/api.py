"""Reading traces from a Langfuse server, in small pages, one request at a time."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec

from evh.importers.http import PageSize, Rejected, Service, secret
from evh.importers.langfuse.rows import Observation, OldTrace, Score, TraceRows, build_trace, latest
from evh.importers.langfuse.selection import TraceQuery
from evh.importers.traces.spans import Trace, nanoseconds
from evh.project.errors import Refused
from evh.project.progress import note, progress
from evh.tables.times import EPOCH, format_time

T = TypeVar("T")

INGESTION_DELAY = timedelta(minutes=10)  # how long Langfuse may take to show what it was sent
MARGIN = timedelta(days=7)  # how far outside the window a trace's observations are looked for
TRACES_A_REQUEST = 100  # the traces that one request names: more would pass the usual limit on an address's length
OLD_PAGE_SIZE = 100

_OBSERVATIONS = "api/public/v2/observations"
_KEYS = "Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to a project's keys."
_HINTS = {
    401: f"{_KEYS} They work only in the project's own region, which base_url names.",
    403: _KEYS,
    404: "Check base_url: it is the address of Langfuse itself, without /api.",
    429: "A shorter window or --sample-rate asks for less.",
}


class _Meta(msgspec.Struct, rename="camel"):
    cursor: str | None = None
    total_pages: int = 0


class _Page(msgspec.Struct, Generic[T]):
    data: list[T]
    meta: _Meta


def connect(url: str) -> Service:
    """The server at an address, with the keys from the environment."""
    public, private = secret("LANGFUSE_PUBLIC_KEY"), secret("LANGFUSE_SECRET_KEY")
    if not (public and private):
        raise Refused("Langfuse's keys are not in the environment.", f"{_KEYS} Or read an export: --query path=FOLDER")
    basic = b64encode(f"{public}:{private}".encode()).decode()
    return Service("Langfuse", url, authorization=f"Basic {basic}", secrets=[basic, private, public], hints=_HINTS)


@dataclass
class Server:
    """The traces that one query finds. None stands for one that the sample left out."""

    service: Service
    query: TraceQuery
    keeps: Callable[[str], bool]
    details: dict[str, str]

    def __post_init__(self) -> None:
        window, now = self.query.window, datetime.now(UTC)
        self.since = max(window.since or EPOCH, EPOCH)
        self.until = min(window.until or now - INGESTION_DELAY, now + MARGIN)
        self.full_page = PageSize(250)
        if window.until is None:
            note("Langfuse may still be taking in the last 10 minutes, so they are left out. To read them, give until.")

    def traces(self) -> Iterator[Trace | None]:
        """The traces in the window, oldest first, from the old API if the server has no other."""
        self.details["api"] = "v2/observations"
        if self.since >= self.until:
            return
        try:
            has_root_by_id = self._list_traces()
        except Rejected as error:
            if error.status != 404:
                raise
            self.details["api"] = "traces"
            yield from self._old_traces()
            return
        batch: list[str] = []
        for trace_id, has_root in reversed(has_root_by_id.items()):
            # A trace whose root is not in the window may have begun before it, which only its other rows can tell.
            if has_root and not self.keeps(trace_id):
                yield None
                continue
            batch.append(trace_id)
            if len(batch) == TRACES_A_REQUEST:
                yield from self._read_traces(batch)
                batch = []
        if batch:
            yield from self._read_traces(batch)

    def _list_traces(self) -> dict[str, bool]:
        """The traces with an observation in the window, newest first, and whether a root is among those."""
        query = self.query
        conditions = [_condition("string", "traceName", "=", query.name)] if query.name else []
        conditions += [_condition("arrayOptions", "tags", "all of", query.tags)] if query.tags else []
        params = {
            "fields": "core,basic",
            "fromStartTime": format_time(self.since),
            "toStartTime": format_time(self.until),
            "environment": query.environment or None,
            "filter": msgspec.json.encode(conditions).decode() if conditions else None,
        }
        has_root_by_id: dict[str, bool] = {}
        with progress("Listing traces", unit="traces") as task:
            for row in self._by_cursor(_OBSERVATIONS, _Page[Observation], params, PageSize(1000)):
                if row.trace_id:
                    has_root_by_id[row.trace_id] = has_root_by_id.pop(row.trace_id, False) or row.is_root
                    task.done = len(has_root_by_id)
        return has_root_by_id

    def _read_traces(self, trace_ids: list[str]) -> Iterator[Trace | None]:
        params = {
            "fields": "core,basic,time,io,model,usage,trace_context",
            "fromStartTime": format_time(max(self.since - MARGIN, EPOCH)),
            "toStartTime": format_time(self.until + MARGIN),
            "filter": msgspec.json.encode([_condition("stringOptions", "traceId", "any of", trace_ids)]).decode(),
        }
        observations = _by_trace(self._by_cursor(_OBSERVATIONS, _Page[Observation], params, self.full_page))
        since, until = nanoseconds(self.since), nanoseconds(self.until)
        began = {each: min(nanoseconds(row.start_time) for row in rows) for each, rows in observations.items()}
        inside = [each for each in trace_ids if each in began and since <= began[each] < until]
        kept = [each for each in inside if self.keeps(each)]
        yield from [None] * (len(inside) - len(kept))
        if not kept:
            return
        # By trace and not by time, since a score may come long after the window.
        params = {"fields": "subject,details", "traceId": ",".join(kept)}
        scores = _by_trace(self._by_cursor("api/public/v3/scores", _Page[Score], params, PageSize(100)))
        for each in kept:
            yield build_trace(each, TraceRows(observations[each], scores[each]), self.service.url)

    def _by_cursor(self, path: str, shape: type[_Page[T]], params: dict[str, Any], size: PageSize) -> Iterator[T]:
        """A page may be short or empty. Only a missing cursor ends the list."""
        cursor = None
        while True:
            page, _ = self.service.get(path, shape, params | {"cursor": cursor}, size)
            yield from page.data
            if not page.meta.cursor:
                return
            if page.meta.cursor == cursor:
                raise Refused(f"The pages of {path} lead in a circle.", "Is a cache in front of the server?")
            cursor = page.meta.cursor

    def _old_traces(self) -> Iterator[Trace | None]:
        params = {
            "fromTimestamp": format_time(self.since),
            "toTimestamp": format_time(self.until),
            "orderBy": "timestamp.asc",
            "name": self.query.name,
            "tags": self.query.tags or None,
            "environment": self.query.environment or None,
        }
        seen: set[str] = set()
        for page in self._by_number("api/public/traces", _Page[OldTrace], params):
            fresh = [trace for trace in latest(page.data) if trace.id not in seen]
            seen.update(trace.id for trace in fresh)
            kept = [trace for trace in fresh if self.keeps(trace.id)]
            yield from [None] * (len(fresh) - len(kept))
            observations, scores = self._old_observations(kept), self._old_scores(kept)
            for trace in kept:
                rows = observations[trace.id]
                listed_ids = {each for each in trace.observations or () if isinstance(each, str)}
                if not listed_ids <= {row.id for row in rows}:
                    trace, _ = self.service.get(f"api/public/traces/{quote(trace.id, safe='')}", OldTrace)
                yield build_trace(trace.id, TraceRows(rows, scores[trace.id], [trace]), self.service.url)

    def _old_observations(self, traces: list[OldTrace]) -> dict[str | None, list[Observation]]:
        """All that started while these traces ran, unless asking for each trace would take fewer requests."""
        rows: list[Observation] = []
        if len(traces) > 1:
            ended = max(trace.timestamp + timedelta(seconds=max(trace.latency or 0, 0) + 1) for trace in traces)
            params = {"fromStartTime": format_time(traces[0].timestamp), "toStartTime": format_time(ended)}
            wanted = {trace.id for trace in traces}
            for page in self._by_number("api/public/observations", _Page[Observation], params):
                if page.meta.total_pages > len(traces):
                    break
                rows += [row for row in page.data if row.trace_id in wanted]
        return _by_trace(rows)

    def _old_scores(self, traces: list[OldTrace]) -> dict[str | None, list[Score]]:
        ids = [each for trace in traces for each in trace.scores or () if isinstance(each, str)]
        rows: list[Score] = []
        for start in range(0, len(ids), TRACES_A_REQUEST):
            params = {"scoreIds": ",".join(ids[start : start + TRACES_A_REQUEST])}
            for page in self._by_number("api/public/v2/scores", _Page[Score], params):
                rows += page.data
        return _by_trace(rows)

    def _by_number(self, path: str, shape: type[_Page[T]], params: dict[str, Any]) -> Iterator[_Page[T]]:
        for number in count(1):
            page, _ = self.service.get(path, shape, params | {"page": number, "limit": OLD_PAGE_SIZE})
            yield page
            if number >= page.meta.total_pages:
                return


def _condition(kind: str, column: str, operator: str, value: object) -> dict[str, object]:
    return {"type": kind, "column": column, "operator": operator, "value": value}


def _by_trace(rows: Iterable[Any]) -> dict[str | None, list[Any]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.trace_id].append(row)
    return grouped
