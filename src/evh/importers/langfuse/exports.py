"""Reading Langfuse's exports: observations, traces and scores, in any format of table."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from posixpath import basename, dirname, join
from typing import Any

import msgspec

from evh.importers.langfuse.rows import Observation, OldTrace, Score, assemble, latest
from evh.importers.langfuse.selection import TraceQuery
from evh.importers.traces.spool import Row
from evh.importers.traces.tree import Trace, nanoseconds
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
_NESTED = ("tags", "usageDetails", "costDetails", "observations", "scores", "subject")


class _Rows(msgspec.Struct, array_like=True):
    observations: list[Observation] = []
    scores: list[Score] = []
    traces: list[OldTrace] = []


class _File(msgspec.Struct):
    key: str


class _Manifest(msgspec.Struct):
    files: list[_File]


_pack = msgspec.json.Encoder().encode
_unpack = msgspec.json.Decoder(_Rows).decode


def export_rows(path: str, asked: TraceQuery, keeps: Callable[[str], bool]) -> Iterator[Row]:
    with progress("Reading the export", unit="rows") as task:
        for file in _finished_files(path):
            for batch in filter(len, open_table(file).batches()):
                yield from _Columns(batch).spooled(asked, keeps)
                task.done += len(batch)


def exported_trace(site: str | None, trace_id: str, began: int, parts: list[bytes]) -> Trace:
    rows, *others = map(_unpack, parts)
    for more in others:
        rows.observations += more.observations
        rows.scores += more.scores
        rows.traces += more.traces
    trace = assemble(trace_id, rows.observations, rows.scores, next(iter(latest(rows.traces)), None), site)
    trace.start = began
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
        names = list(batch.take([0]).rows()[0])
        self.written = {_plain(name): name for name in names}
        shape = next((shape for column, shape in _SHAPES.items() if column in self.written), None)
        if shape is None or "id" not in self.written:
            problem = "it is not one of Langfuse's observations, traces or scores"
            raise batch.refuse(0, problem, f"Those have id, and start_time or timestamp. It has: {listed(names)}.")
        self.shape, self.snake_case = shape, any("_" in name[1:] for name in names)
        self.fields = dict(zip(shape.__struct_encode_fields__, shape.__struct_fields__, strict=True))

    def spooled(self, asked: TraceQuery, keeps: Callable[[str], bool]) -> Iterator[Row]:
        """One row of the spool for each trace. Only the traces that are sampled are decoded in full."""
        is_trace = self.shape is OldTrace
        keys = ["id" if is_trace else "traceId", "startTime" if self.shape is Observation else "timestamp"]
        keys += ["name" if is_trace else "traceName", "environment", "tags"] if asked.filters else []
        trace_ids, times, *facts = self._read(self.batch, keys)
        if None in times:
            raise self.batch.refuse(times.index(None), f"it has no {self._column(keys[1])}")
        places: dict[str, list[int]] = {}
        for at, trace_id in enumerate(trace_ids):
            if trace_id:
                places.setdefault(str(trace_id), []).append(at)
            elif self.shape is not Score:  # A score may be a session's.
                raise self.batch.refuse(at, f"it has no {self._column(keys[0])}")
        kept = [at for trace_id, each in places.items() if keeps(trace_id) for at in each]
        rows = dict(zip(kept, self._structs(self.batch.take(kept)), strict=True)) if kept else {}
        starts = list(map(nanoseconds, times))
        for trace_id, each in places.items():
            own = [rows[at] for at in each] if each[0] in rows else None
            data = own and _pack([own if shape is self.shape else [] for shape in _SHAPES.values()])
            if self.shape is Score:
                yield trace_id, None, False, data or None
            else:
                wanted = not facts or any(asked.takes(*(column[at] for column in facts)) for at in each)
                yield trace_id, min([starts[at] for at in each]), wanted, data or None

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
