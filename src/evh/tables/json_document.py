"""Finding the rows of a JSON file: its lines, its array, or an array somewhere within its object."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from evh.project.errors import Refused, unknown
from evh.project.text import PEEK_BYTES, Text, is_utf8
from evh.tables.header import has_columns
from evh.tables.json_rows import JSON_HINT, JsonBatch, JsonLines, decode_leniently
from evh.tables.json_stream import JsonStream
from evh.tables.table import CARRIED_SHARE, Batch, Shard, Table, several

Keys = tuple[str, ...]

_MOST_DEPTH = 4  # of the objects within which a list of rows is looked for
_INDENTED_OBJECT = re.compile(rb"\{[ \t\r]*\n")


def open_json(text: Text, *, one_a_line: bool, rows: str | None, expect: Sequence[str]) -> Table:
    """The table in a JSON file.

    Args:
        text: The file.
        one_a_line: Whether its name says JSONL. A single line is then one row, whatever lists it holds.
        rows: The dotted path of the list of rows, in a file that is one object.
        expect: Columns that the table should have. An object that has them all, where its lists' rows do not, is
            itself the row.
    """
    head = next(text.chunks(PEEK_BYTES), b"").removeprefix(BOM_UTF8).lstrip()
    is_document = rows is not None or not one_a_line or _INDENTED_OBJECT.match(head)
    if head.startswith(b"{") and is_document:
        return _open_object(text, rows, expect)
    if rows is not None:
        raise Refused(f"{text.path} is not one JSON object, so it has no list named {rows!r}.", "Leave out --rows.")
    return JsonDocument(text, ()) if head.startswith(b"[") else JsonLines(text)


@dataclass
class _Outline:
    """What one pass through an object shows."""

    keys: list[str] = field(default_factory=list)
    lists: dict[Keys, list[str]] = field(default_factory=dict)  # each list of objects, with its first one's keys
    all_nested: bool = True  # whether every value at the top is a list or an object

    def add_object(self, stream: JsonStream, path: Keys = ()) -> None:
        for key in stream.members():
            kind = stream.peek()
            if not path:
                self.keys.append(key)
                self.all_nested &= kind in "[{"
            if kind == "{" and len(path) < _MOST_DEPTH:
                self.add_object(stream, (*path, key))
            elif kind != "[":
                stream.skip()
            else:
                first = _skip_array(stream)
                if first.startswith(b"{"):
                    self.lists[*path, key] = _keys_of(first)


def _skip_array(stream: JsonStream) -> bytes:
    """Pass over an array, and give its first element."""
    first = b""
    for some in stream.elements():
        first = first or bytes(some[0])
    return first


def _keys_of(row: bytes) -> list[str]:
    try:
        return list(decode_leniently(row))
    except (ValueError, RecursionError):  # Reading the rows will say why.
        return []


def _open_object(text: Text, rows: str | None, expect: Sequence[str]) -> Table:
    stream, outline = JsonStream(text), _Outline()
    stream.peek()
    first_line = stream.line
    outline.add_object(stream)
    on_one_line = stream.line == first_line
    if stream.peek():
        if rows is not None:
            raise Refused(f"{text.path} is not one JSON object, but a row after another.", "Leave out --rows.")
        return JsonLines(text) if on_one_line else JsonDocument(text, None)
    lists = {".".join(keys): keys for keys in outline.lists}
    if rows is not None:
        if rows not in lists:
            raise unknown("list of rows", rows, lists, text.path, "It holds no list of objects.")
        return JsonDocument(text, lists[rows])
    a_list_fits = any(has_columns(columns, expect) for columns in outline.lists.values())
    if not lists or (has_columns(outline.keys, expect) and not a_list_fits):
        if outline.all_nested:
            _refuse_columns(text)
        return JsonDocument(text, None)
    if len(lists) > 1:
        raise several("lists of rows", text.path, list(lists), next(iter(lists)))
    return JsonDocument(text, next(iter(outline.lists)))


def _refuse_columns(text: Text) -> None:
    """pandas writes a table as an object of columns, which must not pass for one row."""
    values = JsonStream(text).value().values()
    shapes = {tuple(value) if isinstance(value, dict) else len(value) for value in values}
    if len(values) > 1 and len(shapes) == 1 and all(len(value) > 1 for value in values):
        hint = 'Save it as a list of rows. In pandas: frame.to_json(path, orient="records")'
        raise Refused(f"{text.path} is an object with a key for each column or row, and not a list of rows.", hint)


class JsonDocument(Table):
    """The elements of the array at `keys`. Without keys, the values that follow one another, as jq writes them."""

    unit = "row"
    carried = True

    def __init__(self, text: Text, keys: Keys | None) -> None:
        self.text, self.path, self.size = text, text.path, text.size
        self.keys = keys

    @property
    def size_to_cut(self) -> int | None:
        return self.text.stored_size

    def shards(self, size: int) -> Iterator[Shard]:
        start = total = 0
        data: list[bytes] = []
        for some in self._elements(0):
            for row in some:
                data.append(bytes(row))
                total += len(row)
                if total * CARRIED_SHARE >= size:
                    yield Shard(self, start, start + len(data), total, data)
                    start, total, data = start + len(data), 0, []
        if data:
            yield Shard(self, start, start + len(data), total, data)

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = shard.start + 1
        for rows in self._elements(shard.size) if shard.data is None else _in_batches(shard.data):
            batch = JsonBatch(shard, rows, range(first, first + len(rows)))
            if not is_utf8(b"".join(rows)):  # Decoding only some columns would pass over it.
                batch.rows()
            yield batch
            first += len(rows)

    def _elements(self, expected: int) -> Iterator[list[Any]]:
        stream = JsonStream(self.text, expected)
        if self.keys is None:
            while stream.peek():
                yield [stream.raw()]
            return
        for wanted in self.keys:
            for key in stream.members():
                if key == wanted:
                    break
                _skip_any(stream)
        yield from stream.elements()
        if not self.keys and stream.peek():
            raise stream.refuse("it is not valid JSON (more follows the array)", JSON_HINT)


def _skip_any(stream: JsonStream) -> None:
    """An object beside the rows may hold large lists of its own."""
    if stream.peek() == "{":
        _Outline().add_object(stream)
    else:
        stream.skip()


def _in_batches(rows: list[bytes], size: int = 256) -> Iterator[list[bytes]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
