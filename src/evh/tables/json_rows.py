"""Tables of JSON objects: one a line, or all in one array."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from math import isinf
from operator import attrgetter
from typing import Any

import msgspec

from evh.project.errors import Refused
from evh.project.files import UNDECODABLE
from evh.project.text import ENCODING_HINT, Text, is_utf8, open_file
from evh.project.values import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE, too_deep
from evh.tables.table import Batch, Row, Shard, Table, TextTable, narrow_shape

_ARRAY_BATCH = 256


def open_json(text: Text) -> Table:
    """Whatever the file is called, its first character says which of the two it is."""
    head = next(text.blocks(), b"").removeprefix(BOM_UTF8).lstrip()
    return JsonArray(text) if head.startswith(b"[") else JsonLines(text)


class JsonLines(TextTable):
    @property
    def weight(self) -> int | None:
        return self.text.stored_size if self.carried else None

    def shards(self, size: int) -> Iterator[Shard]:
        if self.size is None:
            yield from self.gather(self.text.blocks(), size)
            return
        if self.size <= size:
            yield Shard(self, 0, self.size, self.size)
            return
        with open_file(self.path) as file:
            start = 0
            while start < self.size:
                file.seek(min(start + size, self.size) - 1)
                file.readline(MAX_RECORD_BYTES + 1)
                end = max(file.tell(), start + 1)
                yield Shard(self, start, end, end - start)
                start = end

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = 1
        for block in self.blocks(shard):
            lines = BytesIO(block.removeprefix(BOM_UTF8)).readlines()
            batch = JsonBatch(shard, lines, range(first, first + len(lines)))
            first += len(lines)
            if lines and len(lines[-1]) > MAX_RECORD_BYTES:
                raise batch.refuse(-1, TOO_LARGE)
            if any(map(bytes.isspace, lines)):
                batch = batch.take([at for at, line in enumerate(lines) if not line.isspace()])
            if not is_utf8(block):  # Decoding only some columns would pass over it.
                batch.rows()
            yield batch


class JsonArray(Table):
    unit = "row"
    carried = True

    def __init__(self, text: Text) -> None:
        self.text, self.path, self.size = text, text.path, text.size

    @property
    def weight(self) -> int | None:
        return self.text.stored_size

    def shards(self, size: int) -> Iterator[Shard]:
        rows = self._elements()
        step = max(1, len(rows) * size // (4 * sum(map(len, rows)) + 1))
        for start in range(0, len(rows), step):
            data = list(map(bytes, rows[start : start + step]))
            yield Shard(self, start, start + len(data), sum(map(len, data)), data)

    def read(self, shard: Shard) -> Iterator[Batch]:
        rows = self._elements() if shard.data is None else shard.data
        for at in range(0, len(rows), _ARRAY_BATCH):
            some = rows[at : at + _ARRAY_BATCH]
            batch = JsonBatch(shard, some, range(shard.start + at + 1, shard.start + at + 1 + len(some)))
            if len(longest := max(some, key=len)) > MAX_RECORD_BYTES:
                raise batch.refuse(some.index(longest), TOO_LARGE)
            yield batch

    def _elements(self) -> list[Any]:
        data = self.text.read()
        with suppress(*UNDECODABLE):
            if is_utf8(data):
                return msgspec.json.decode(data, type=list[msgspec.Raw])
        try:
            return [msgspec.json.encode(row) for row in _as_python_writes(data)]
        except (ValueError, RecursionError) as error:
            line = data.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else None
            where = f", line {line}" if (line := getattr(error, "lineno", line)) else ""
            cause, hint = _explain(error)
            raise Refused(f"{self.path}{where}: {cause}.", hint) from None


@dataclass
class JsonBatch(Batch):
    shard: Shard
    lines: Sequence[bytes]
    _numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.lines)

    def numbers(self) -> Sequence[int]:
        return self._numbers

    def take(self, places: Sequence[int]) -> "JsonBatch":
        return JsonBatch(self.shard, [self.lines[at] for at in places], [self._numbers[at] for at in places])

    def shaped(self, shape: type) -> list[Any] | None:
        try:
            return list(map(_decoder(shape), self.lines))
        except UNDECODABLE:
            return None

    def rows(self) -> list[Row]:
        rows = self.shaped(dict) or [self._row(at) for at in range(len(self))]
        if too_deep(rows):
            raise self.refuse(next(at for at, row in enumerate(rows) if too_deep([row])), TOO_DEEP)
        return rows

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        shape = narrow_shape(tuple((column, Any) for column in columns))
        if shape and (narrow := self.shaped(shape)):
            return [list(map(attrgetter(name), narrow)) for name in shape.__struct_fields__]
        rows = self.rows()
        return [[row.get(column) for row in rows] for column in columns]

    def _row(self, place: int) -> Row:
        try:
            row: Row = _decoder(dict)(self.lines[place])
            return row
        except UNDECODABLE:
            pass
        try:
            row = _as_python_writes(bytes(self.lines[place]))
            msgspec.json.encode(row)
        except (ValueError, RecursionError) as error:
            raise self.refuse(place, *_explain(error)) from None
        if not isinstance(row, dict):
            raise self.refuse(place, "it is not a JSON object", 'A row looks like {"id": "a", "text": "…"}.')
        return row


@cache
def _decoder(shape: type) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(shape).decode


def _as_python_writes(data: bytes) -> Any:
    """JSON with NaN, which pandas and Python write for a missing number, or with raw control characters."""
    import json

    return json.loads(data.decode("utf-8-sig"), strict=False, parse_constant=lambda _: None, parse_float=_finite)


def _finite(text: str) -> float:
    if isinf(number := float(text)):
        raise ValueError(f"the number {text} is too large")
    return number


def _explain(error: Exception) -> tuple[str, str | None]:
    if isinstance(error, RecursionError):
        return TOO_DEEP, None
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text", ENCODING_HINT
    if isinstance(error, UnicodeEncodeError):
        return f"it has half of a character, {error.object[error.start]!a}", "Remove it, or write the whole one."
    detail = f"{error.msg.removesuffix(' at')} at column {error.colno}" if hasattr(error, "msg") else error  # type: ignore[attr-defined]
    return f"it is not valid JSON ({detail})", "The file must be one object a line, or one array of objects."
