"""Tables that are stored by column, so that reading one parses no row.

A table is a JSONL data file with a line for each `CHUNK_ROWS` rows:

    {"rows": 3, "columns": {"score": {"values": [1.0, 0.0], "codes": "AAEA"}, "fault": {"values": [null]}}}

`codes` is base64, one byte a row: the place of its value in `values`. Without `codes`, `values` has either a value
for each row, or one for them all.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import itemgetter
from types import NoneType
from typing import Any, Generic, TypeVar

import msgspec

from evh.project.errors import Refused
from evh.project.files import REPAIR_HINT, UNDECODABLE, Part, PartWriter
from evh.project.manifests import Manifest

T = TypeVar("T")
ColumnTypes = Mapping[str, Any]  # by name, the type of a column's values

CHUNK_ROWS = 4096
MOST_CODES = 256


class _Column(msgspec.Struct, Generic[T], omit_defaults=True, gc=False):
    values: list[T]
    codes: bytes = b""


class _Chunk(msgspec.Struct, gc=False):
    rows: int
    columns: dict[str, msgspec.Raw]  # left undecoded until a column is asked for


class TableWriter:
    """Writes rows that come in batches of any size. The bytes do not depend on the batches."""

    def __init__(self, part: PartWriter, types: ColumnTypes) -> None:
        self._part, self._types = part, types
        self._waiting: dict[str, list[Any]] = {}

    def add(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add rows. Every call gives the same columns, all of one length."""
        for name, values in columns.items():
            self._waiting.setdefault(name, []).extend(values)
        self._flush(self._waiting_rows() // CHUNK_ROWS * CHUNK_ROWS)

    def finish(self) -> list[Part]:
        """The table's file, as a manifest lists it."""
        self._flush(self._waiting_rows())
        return [self._part.finish()]

    def _waiting_rows(self) -> int:
        return max(map(len, self._waiting.values()), default=0)

    def _flush(self, rows: int) -> None:
        for start in range(0, rows, CHUNK_ROWS):
            end = min(start + CHUNK_ROWS, rows)
            columns = {name: _encode(values[start:end], self._types[name]) for name, values in self._waiting.items()}
            self._part.write([{"rows": end - start, "columns": columns}])
        for values in self._waiting.values():
            del values[:rows]


def read_chunks(owner: Manifest, role: str, types: ColumnTypes) -> Iterator[dict[str, Sequence[Any]]]:
    """Some columns of a table, a chunk at a time."""
    for chunk in owner.lines(role, _Chunk):
        yield _decode(owner, role, chunk, types)


def read_columns(owner: Manifest, role: str, types: ColumnTypes) -> dict[str, list[Any]]:
    """Some columns of a table, whole. Equal values mostly share one object, so a row costs about 8 bytes a column."""
    columns: dict[str, list[Any]] = {name: [] for name in types}
    for chunk in read_chunks(owner, role, types):
        for name, values in chunk.items():
            columns[name] += values
    return columns


def read_rows(owner: Manifest, role: str, types: ColumnTypes, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Chosen rows, by number from 0. Only the chunks that hold them are decoded."""
    numbers = sorted({row // CHUNK_ROWS for row in rows})
    chunks = {
        number: _decode(owner, role, chunk, types)
        for number, chunk in zip(numbers, owner.take(role, numbers, _Chunk), strict=True)
    }
    return [{name: values[row % CHUNK_ROWS] for name, values in chunks[row // CHUNK_ROWS].items()} for row in rows]


def _encode(values: list[Any], kind: Any) -> _Column[Any]:
    # To a dict, 1 and 1.0 and True are one key, and a list is none.
    if kind is Any and not set(map(type, values)) <= {str, NoneType}:
        return _Column(values)
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return _Column(values[:1])
    try:
        if len(set(values[: MOST_CODES + 1])) > MOST_CODES:  # as with ids
            return _Column(values)
        distinct = list(dict.fromkeys(values))
    except TypeError:
        return _Column(values)
    if len(distinct) > MOST_CODES:
        return _Column(values)
    code_of = {value: code for code, value in enumerate(distinct)}
    return _Column(distinct, bytes(itemgetter(*values)(code_of)))


def _decode(owner: Manifest, role: str, chunk: _Chunk, types: ColumnTypes) -> dict[str, Sequence[Any]]:
    try:
        return {name: _values(chunk.columns[name], kind, chunk.rows) for name, kind in types.items()}
    except (LookupError, *UNDECODABLE) as error:
        path = owner.folder / owner.files[role][0].file
        raise Refused(f"{path} is damaged: {error}.", REPAIR_HINT) from None


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[_Column[Any]]:
    return msgspec.json.Decoder(_Column[kind])


def _values(stored: msgspec.Raw, kind: Any, rows: int) -> Sequence[Any]:
    column = _decoder(kind).decode(stored)
    values: Sequence[Any] = column.values
    if len(column.codes) > 1:
        values = itemgetter(*column.codes)(values)
    elif len(values) == 1 and rows <= CHUNK_ROWS:
        values = column.values * rows
    if len(values) != rows:
        raise ValueError(f"a column has {len(values):,} rows and should have {rows:,}")
    return values
