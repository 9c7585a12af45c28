"""Parquet, whose row groups are its shards."""

import os
from array import array
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, islice, pairwise, repeat, takewhile
from typing import Any, cast
from urllib.parse import unquote

import msgspec

from evh.project.errors import Refused, missing_extra
from evh.project.text import open_file
from evh.project.urls import is_url
from evh.project.values import as_text
from evh.tables.table import Batch, Names, Row, Shard, Table

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise missing_extra("parquet", "Reading Parquet") from None

_BATCH_ROWS = 1024
_BATCH_BYTES = 2 << 20
_BUFFER_BYTES = 1 << 20
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Parquet(Table):
    unit = "row"

    def __init__(self, path: str) -> None:
        self.path = path
        with self._open() as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
            self.columns = tuple(file.schema_arrow.names)
        self.partitions = {key: value for key, value in _partitions(path).items() if key not in self.columns}
        self.size = sum(size for _, size in self._groups)

    def shards(self, size: int) -> Iterator[Shard]:
        return (Shard(self, at, at + 1, weight) for at, (_, weight) in enumerate(self._groups))

    def rows_before(self, shard: Shard) -> int:
        return sum(rows for rows, _ in self._groups[: shard.start])

    def first_columns(self) -> Names | None:
        return dict.fromkeys([*self.columns, *self.partitions]) if any(rows for rows, _ in self._groups) else None

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = 1
        for at in range(len(self._groups))[shard.start : shard.end]:
            rows, weight = self._groups[at]
            step = max(1, min(_BATCH_ROWS, rows * _BATCH_BYTES // (weight + 1)))
            group = _Group(partial(self._decode, at, step))
            for place, start in enumerate(range(0, rows, step)):
                numbers = range(first + start, first + min(start + step, rows))
                yield ParquetBatch(shard, self.columns, self.partitions, partial(group.batch, place), numbers)
            first += rows

    def _decode(self, group: int, step: int, columns: tuple[str, ...]) -> Iterator[Any]:
        pa.default_memory_pool().release_unused()  # Some writers' pages have 100 MB, and Arrow would keep the last.
        with self._open() as file:
            batches = file.iter_batches(step, [group], list(columns), use_threads=False)
            for left in range(self._groups[group][0], 0, -step):
                if len(batch := next(batches, ())) != min(left, step):
                    raise OSError(f"the row group {group + 1} does not have the rows that its footer lists.")
                yield batch

    @contextmanager
    def _open(self) -> Iterator[Any]:
        # Through a Python file, each page would be held twice.
        with open_file(self.path) as file, nullcontext(file) if is_url(self.path) else pa.OSFile(self.path) as source:
            try:
                yield pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise Refused(f"{self.path} cannot be read as Parquet: {error}") from None


class _Group:
    """A row group, whose columns are decoded only once they are asked for, and only that far."""

    def __init__(self, decode: Callable[[tuple[str, ...]], Iterator[Any]]) -> None:
        self._decode = decode
        self._streams: dict[tuple[str, ...], tuple[int, Any, Iterator[Any]]] = {}

    def batch(self, place: int, columns: tuple[str, ...]) -> Any:
        stream = self._streams.get(columns)
        reached, batch, rest = stream if stream and stream[0] <= place else (-1, None, self._decode(columns))
        if reached < place:
            batch = next(islice(rest, place - reached - 1, None))
        self._streams[columns] = place, batch, rest
        return batch


@dataclass
class ParquetBatch(Batch):
    shard: Shard
    columns: tuple[str, ...]
    partitions: dict[str, str | None]
    decode: Callable[[tuple[str, ...]], Any]  # gives these columns as an Arrow batch
    _numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self) -> Sequence[int]:
        return self._numbers

    def take(self, places: Sequence[int]) -> "ParquetBatch":
        # pa.array would import pandas, wherever that is installed.
        chosen = pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(array("q", places))])
        numbers = [self._numbers[at] for at in places]
        return replace(self, decode=lambda columns: self.decode(columns).take(chosen), _numbers=numbers)

    def rows(self) -> list[Row]:
        names = (*self.columns, *self.partitions)
        return _objects(names, self.cells(names))

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        known = tuple(name for name in self.columns if name in columns)
        batch = self.decode(known) if known else None
        return [
            self._cells(batch, name) if name in self.columns else [self.partitions.get(name)] * len(self)
            for name in columns
        ]

    def _cells(self, batch: Any, name: str) -> list[Any]:
        try:
            values = _values(column := batch.column(name))
            return _whole(values) if pa.types.is_floating(column.type) else values
        except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
            raise Refused(f"{self.shard.table.path}: the column {name!r} cannot be read: {error}.") from None


def _partitions(path: str) -> dict[str, str | None]:
    """The columns that a partitioned table keeps in its folders' names, as in model=x/part-0.parquet."""
    folders = (path.partition("?")[0] if is_url(path) else os.path.abspath(path)).split("/")[:-1]
    pairs = [each.split("=", 1) for each in takewhile(lambda name: "=" in name[1:], reversed(folders))]
    return {unquote(key): None if value == _NO_PARTITION else unquote(value) for key, value in reversed(pairs)}


def _values(column: Any) -> list[Any]:
    """A column as JSON values: times and decimals become text. Nested ones go a leaf at a time, which is quicker."""
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_float64(kind):
        return cast(list[Any], column.to_pylist())
    if pa.types.is_dictionary(kind):
        return _values(column.dictionary_decode())
    if pa.types.is_fixed_size_list(kind):
        return _values(column.cast(pa.list_(kind.value_type)))
    if pa.types.is_float32(kind):  # By its shortest spelling, or 0.1 would be 0.10000000149011612.
        return _values(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_timestamp(kind):
        texts = column.cast(pa.timestamp("us"), safe=False).cast(pa.string()).to_pylist()
        return [text and text.replace(" ", "T").removesuffix(".000000") + "Z" for text in texts]
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        try:
            return _values(column.cast(pa.string()))
        except pa.ArrowInvalid:
            return [data if data is None else _as_text(data) for data in column.to_pylist()]
    if getattr(kind, "unit", None) == "ns":  # Python's times and durations end at microseconds.
        column = column.cast(pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us"), safe=False)
    values = _nested(column)
    if column.null_count:
        return [value if valid else None for value, valid in zip(values, column.is_valid().to_pylist(), strict=True)]
    return values


def _nested(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_struct(kind):
        children = column.flatten()
        objects = _objects([field.name for field in kind], list(map(_values, children)))
        for field, child in zip(kind, children, strict=True):
            if child.null_count:  # A struct has the keys of every row, with null for those that this one lacked.
                for each in compress(objects, child.is_null().to_pylist()):
                    del each[field.name]
        return objects
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind)):
        return cast(list[Any], msgspec.to_builtins(column.to_pylist(), str_keys=True))
    ends = column.offsets.to_pylist()
    members = column.values[ends[0] : ends[-1]]
    inner = list(zip(*map(_values, members.flatten()), strict=True)) if pa.types.is_map(kind) else _values(members)
    lists = [inner[start - ends[0] : end - ends[0]] for start, end in pairwise(ends)]
    return list(map(_mapping, lists)) if pa.types.is_map(kind) else lists


def _mapping(pairs: list[tuple[Any, Any]]) -> Row:
    if len(found := {as_text(key): value for key, value in pairs}) < len(pairs):
        raise ValueError("a map has the same key twice")
    return found


def _as_text(data: bytes) -> str:
    """Some writers store text as bytes. Other bytes, such as an image's, become Base64."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return b64encode(data).decode()


def _whole(values: list[Any]) -> list[Any]:
    """A data frame turns 1 into 1.0 when its column has a gap."""
    return [int(each) if each is not None and each.is_integer() and abs(each) < 2**53 else each for each in values]


def _objects(names: Sequence[str], columns: list[list[Any]]) -> list[Row]:
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
