"""Reading Langfuse's exports: observations, traces and scores, in any format of table."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from posixpath import basename, dirname, join
from typing import Any

import msgspec

from evh.importers.langfuse.downloads import download_rows, is_download
from evh.importers.langfuse.rows import Observation, OldTrace, Score, TraceRows, build_trace
from evh.importers.langfuse.selection import TraceQuery
from evh.importers.traces.spans import Trace, nanoseconds
from evh.importers.traces.spool import SpooledRow
from evh.messages import unwrap_json
from evh.project.errors import Refused, listed
from evh.project.files import UNDECODABLE
from evh.project.progress import note, progress
from evh.project.text import stored_size
from evh.tables import SUFFIXES, find_files, open_table, read_text
from evh.tables.table import Batch
from evh.tables.times import parse_time

Shape = type[Observation] | type[Score] | type[OldTrace]

# Each kind of table, by a column that the kinds after it lack.
_SHAPES: dict[str, Shape] = {"starttime": Observation, "datatype": Score, "timestamp": OldTrace}
_TIMES = ("startTime", "endTime", "timestamp", "updatedAt")
_NESTED = ("tags", "usageDetails", "costDetails", "observations", "scores", "subject", "usage")
# Columns of lists that are not scores.
_OTHER_LISTS = ("tracetags", "toolcalls", "toolcallnames", "comments", "tracecomments", "metadata", "userids")


class _File(msgspec.Struct):
    key: str


class _Manifest(msgspec.Struct):
    files: list[_File]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(TraceRows).decode


def export_rows(path: str, query: TraceQuery, keeps: Callable[[str], bool]) -> Iterator[SpooledRow]:
    """The rows of an export's tables and of any downloads, for the spool. `keeps` is the sample rule."""
    with progress("Reading the export", unit="rows") as task:
        for file in _finished_files(path):
            if is_download(file):
                yield from download_rows(file, query, keeps)
                continue
            for batch in filter(len, open_table(file, expect=["id", "observations"]).batches()):
                yield from _Columns(batch).spooled(query, keeps)
                task.done += len(batch)


def exported_trace(site: str | None, trace_id: str, start: int, data: list[bytes]) -> Trace:
    """The trace in what `export_rows` spooled for it."""
    rows, *others = map(_decode, data)
    for more in others:
        rows.observations += more.observations
        rows.scores += more.scores
        rows.traces += more.traces
    trace = build_trace(trace_id, rows, site)
    trace.start = start
    return trace


def _finished_files(path: str) -> list[str]:
    """Where a project's export has manifests, a file that none lists is still being written."""
    found = find_files(path, [suffix for each in SUFFIXES.values() for suffix in each])
    manifests = [each for each in found if basename(dirname(each)) == "manifests"]
    finished = set()
    for manifest in manifests:
        try:
            files = msgspec.json.decode(read_text(manifest), type=_Manifest).files
        except UNDECODABLE as error:
            raise Refused(f"{manifest} is not the manifest of an export: {error}.") from None
        finished |= {join(dirname(dirname(manifest)), *each.key.split("/")[-2:]) for each in files}
    if missing := sorted(finished.difference(found)):
        raise Refused(f"The export's manifests list files that are not there: {listed(missing)}.", "Copy them too.")
    projects = {dirname(dirname(each)) for each in manifests}
    tables = [each for each in found if basename(dirname(each)) != "manifests" and not each.endswith(".txt")]
    unfinished = {each for each in tables if dirname(dirname(each)) in projects} - finished
    if unfinished:
        note(f"Left out, since no manifest lists them yet: {listed(sorted(unfinished))}.")
    return [each for each in tables if each not in unfinished and stored_size(each)]


class _Columns:
    """Some rows of one table, whose columns may be named as in trace_id or as in traceId."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        first_row = batch.take([0]).rows()[0]
        names = list(first_row)
        self.written = {_plain(name): name for name in names}
        shape = next((shape for column, shape in _SHAPES.items() if column in self.written), None)
        if shape is None or "id" not in self.written:
            problem = "it is not one of Langfuse's observations, traces or scores"
            raise batch.refuse(0, problem, f"Those have id, and start_time or timestamp. It has: {listed(names)}.")
        self.shape = shape
        self.snake_case = any("_" in name[1:] for name in names)
        self.fields = dict(zip(shape.__struct_encode_fields__, shape.__struct_fields__, strict=True))
        # A download of a table, unlike an export to storage, has a column for each score's name.
        is_from_a_page = shape is not Score and not {"start_time", "project_id"} & first_row.keys()
        known = {*map(_plain, self.fields), *_OTHER_LISTS}
        self.other_columns = tuple(name for name in names if _plain(name) not in known) if is_from_a_page else ()

    def spooled(self, query: TraceQuery, keeps: Callable[[str], bool]) -> Iterator[SpooledRow]:
        """One row of the spool for each trace. Only the traces that are sampled are decoded in full."""
        id_key = "id" if self.shape is OldTrace else "traceId"
        time_key = "startTime" if self.shape is Observation else "timestamp"
        name_key = "name" if self.shape is OldTrace else "traceName"
        filter_keys = [name_key, "environment", "tags"] if query.has_filters else []
        trace_ids, times, *filtered = self._read(self.batch, [id_key, time_key, *filter_keys])
        if None in times:
            raise self.batch.refuse(times.index(None), f"it has no {self._column(time_key)}")
        places_by_trace = self._places_by_trace(trace_ids, id_key)
        data = self._data({trace_id: places for trace_id, places in places_by_trace.items() if keeps(trace_id)})
        starts = list(map(nanoseconds, times))
        for trace_id, places in places_by_trace.items():
            if self.shape is Score:
                yield trace_id, None, False, data.get(trace_id)
                continue
            is_wanted = not filtered or any(query.matches(*(column[at] for column in filtered)) for at in places)
            yield trace_id, min([starts[at] for at in places]), is_wanted, data.get(trace_id)

    def _places_by_trace(self, trace_ids: list[Any], id_key: str) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, trace_id in enumerate(trace_ids):
            if trace_id:
                places.setdefault(str(trace_id), []).append(place)
            elif self.shape is not Score:  # A score may be a session's.
                raise self.batch.refuse(place, f"it has no {self._column(id_key)}")
        return places

    def _data(self, places_by_trace: dict[str, list[int]]) -> dict[str, bytes]:
        """Each of these traces' rows, encoded."""
        if not places_by_trace:
            return {}
        batch = self.batch.take([place for places in places_by_trace.values() for place in places])
        rows = list(self._structs(batch))
        score_cells = batch.cells(self.other_columns) if self.other_columns else []
        data, start = {}, 0
        for trace_id, places in places_by_trace.items():
            end = start + len(places)
            own = rows[start:end]
            trace_rows = TraceRows(*(own if shape is self.shape else [] for shape in _SHAPES.values()))
            for name, cells in zip(self.other_columns, score_cells, strict=True):
                for row, cell in zip(own, cells[start:end], strict=True):
                    trace_rows.scores += _column_scores(row, name, cell)
            data[trace_id], start = _encode(trace_rows), end
        return data

    def _structs(self, batch: Batch) -> Iterator[Any]:
        keys = list(self.fields)
        for at, values in enumerate(zip(*self._read(batch, keys), strict=True)):
            row = {key: value for key, value in zip(keys, values, strict=True) if value is not None and value != ""}
            try:
                yield msgspec.convert(row, self.shape, strict=False)
            except msgspec.ValidationError as error:
                cause, _, where = str(error).partition(" - at `$.")
                column = self._column(re.split(r"\W", where)[0])
                raise batch.refuse(at, f"{column} cannot be read: {cause}" if column else cause) from None

    def _read(self, batch: Batch, keys: list[str]) -> list[list[Any]]:
        columns = batch.cells(tuple(map(self._column, keys)))
        for at, key in enumerate(keys):
            if key in _TIMES:
                columns[at] = _times(batch, columns[at])
            elif key in _NESTED and any(columns[at]):
                columns[at] = list(map(unwrap_json, columns[at]))
        return columns

    def _column(self, key: str) -> str:
        return self.written.get(_plain(key)) or (self.fields.get(key, key) if self.snake_case else key)


def _column_scores(row: Observation | OldTrace, name: str, cell: Any) -> list[Score]:
    """The scores in a cell, which are a list of numbers or of texts. They have no time, so they take the row's."""
    values = unwrap_json(cell)
    if not isinstance(values, list) or not all(isinstance(value, int | float | str) for value in values):
        return []
    is_step = isinstance(row, Observation)
    return [
        Score(
            id=f"{row.id}/{name}/{number}",
            name=name,
            timestamp=row.start_time if isinstance(row, Observation) else row.timestamp,
            value=value,
            data_type="CATEGORICAL" if isinstance(value, str) else "NUMERIC",
            observation_id=row.id if is_step else None,
        )
        for number, value in enumerate(values)
    ]


def _plain(name: str) -> str:
    return name.replace("_", "").replace(" ", "").lower()


def _times(batch: Batch, column: list[Any]) -> list[datetime | None]:
    try:
        return msgspec.convert(column, list[datetime | None])
    except msgspec.ValidationError:
        times: list[datetime | None] = []
    for at, value in enumerate(column):
        try:
            times.append(parse_time(value) if value else None)
        except ValueError as error:
            raise batch.refuse(at, str(error), "Write times as Langfuse does: 2026-03-04 15:00:00.") from None
    return times
