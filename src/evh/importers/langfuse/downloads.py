"""The file that a trace's page in Langfuse downloads."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from evh.importers.langfuse.rows import Observation, OldTrace, Score, TraceRows
from evh.importers.langfuse.selection import TraceQuery
from evh.importers.traces.spans import nanoseconds
from evh.importers.traces.spool import SpooledRow
from evh.project.errors import Refused
from evh.project.files import UNDECODABLE
from evh.project.text import Text, open_unpacked, suffix_of
from evh.project.values import MAX_RECORD_BYTES, TOO_LARGE

_OPENING = re.compile(rb'\s*\{\s*"(?:trace|observations|scores)"\s*:\s*[\[{]')
_OPENING_BYTES = 4096


class _Download(msgspec.Struct):
    """Before version 4 it has the trace, which holds the scores. Since then it has the scores and no trace."""

    observations: list[Observation]
    trace: OldTrace | None = None
    scores: list[Score] = []


_decode = msgspec.json.Decoder(_Download, strict=False).decode_lines


def is_download(path: str) -> bool:
    """Whether a file is a download, and not a table of an export."""
    if suffix_of(path) not in (".json", ".jsonl", ".ndjson"):
        return False
    with open_unpacked(path) as file:
        head = file.read(_OPENING_BYTES)
    # Without its marks and zeros, the opening is the same in any Unicode encoding.
    return bool(_OPENING.match(head.replace(b"\0", b"").lstrip(BOM_UTF8 + b"\xff\xfe")))


def download_rows(path: str, query: TraceQuery, keeps: Callable[[str], bool]) -> Iterator[SpooledRow]:
    """A row of the spool for each trace in a file of one download, or of several."""
    try:
        downloads = _decode(_read(path))
    except UNDECODABLE as error:
        raise Refused(f"{path} is not a trace as Langfuse downloads it: {error}.", "Download it again.") from None
    for download in downloads:
        trace, observations = download.trace, download.observations
        trace_id = trace.id if trace else next((row.trace_id for row in observations if row.trace_id), None)
        if trace_id is None:
            raise Refused(f"{path} has no trace, and no observation with a traceId.", "Download it again.")
        if trace:
            trace.input, trace.output = _decoded(trace.input), _decoded(trace.output)
            start = trace.timestamp
            is_wanted = query.matches(trace.name, trace.environment, trace.tags)
        else:
            start = min(row.start_time for row in observations)
            is_wanted = any(query.matches(row.trace_name, row.environment, row.tags) for row in observations)
        rows = TraceRows(observations, download.scores, [trace] if trace else [])
        yield trace_id, nanoseconds(start), is_wanted, msgspec.json.encode(rows) if keeps(trace_id) else None


def _read(path: str) -> bytes:
    data = bytearray()
    for chunk in Text.of(path).chunks():
        data += chunk
        if len(data) > MAX_RECORD_BYTES:
            raise Refused(f"{path}: {TOO_LARGE}.", "Keep one download in each file, and give their folder as the path.")
    return bytes(data).removeprefix(BOM_UTF8)


def _decoded(value: Any) -> Any:
    """The page encodes a trace's input and output as JSON once more, even where they are plain text."""
    try:
        return msgspec.json.decode(value, type=str) if isinstance(value, str) else value
    except UNDECODABLE:
        return value
