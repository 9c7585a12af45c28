"""Rows that are JSON objects, and the file that has one on each line."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from math import isinf
from operator import attrgetter
from typing import Any

import msgspec

from evh.project.files import UNDECODABLE
from evh.project.text import ENCODING_HINT, is_utf8, open_file
from evh.project.values import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE, too_deep
from evh.tables.table import Batch, Row, Shard, TextTable, narrow_shape

JSON_HINT = "The file must be one object a line, an array of objects, or an object that holds such an array."


class JsonLines(TextTable):
    """A JSONL file."""

    @property
    def size_to_cut(self) -> int | None:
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


@dataclass
class JsonBatch(Batch):
    """Rows as their JSON texts."""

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
            row = decode_leniently(bytes(self.lines[place]))
            msgspec.json.encode(row)
        except (ValueError, RecursionError) as error:
            raise self.refuse(place, *explain_json_error(error)) from None
        if not isinstance(row, dict):
            raise self.refuse(place, "it is not a JSON object", 'A row looks like {"id": "a", "text": "…"}.')
        return row


@cache
def _decoder(shape: type) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(shape).decode


def decode_leniently(data: bytes) -> Any:
    """JSON with NaN, which pandas and Python write for a missing number, or with raw control characters."""
    import json

    return json.loads(data.decode("utf-8-sig"), strict=False, parse_constant=lambda _: None, parse_float=_finite)


def _finite(text: str) -> float:
    if isinf(number := float(text)):
        raise ValueError(f"the number {text} is too large")
    return number


def explain_json_error(error: Exception) -> tuple[str, str | None]:
    """The cause and the hint for an error from decoding JSON."""
    if isinstance(error, RecursionError):
        return TOO_DEEP, None
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text", ENCODING_HINT
    if isinstance(error, UnicodeEncodeError):
        return f"it has half of a character, {error.object[error.start]!a}", "Remove it, or write the whole one."
    detail = f"{error.msg.removesuffix(' at')} at column {error.colno}" if hasattr(error, "msg") else error  # type: ignore[attr-defined]
    return f"it is not valid JSON ({detail})", JSON_HINT
