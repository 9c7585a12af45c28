"""Parquet, whose row groups are its shards."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, repeat
from typing import Any, cast

import msgspec

from evh.project.errors import Refused, missing_extra
from evh.project.tables.shapes import Batch, Names, Row, Shard, Table
from evh.project.tables.text import open_file
from evh.project.urls import is_url

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise missing_extra("parquet", "Reading Parquet") from None

_BATCH_ROWS = 1024
_BATCH_BYTES = 2 << 20
_BUFFER_BYTES = 1 << 20


class Parquet(Table):
    unit = "row"

    def __init__(self, path: str) -> None:
        self.path = path
        with self._open() as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
            self.columns = tuple(file.schema_arrow.names)
        self.size = sum(size for _, size in self._groups)

    def shards(self, size: int) -> Iterator[Shard]:
        return (Shard(self, at, at + 1, weight) for at, (_, weight) in enumerate(self._groups))

    def rows_before(self, shard: Shard) -> int:
        return sum(rows for rows, _ in self._groups[: shard.start])

    def first_columns(self) -> Names | None:
        return dict.fromkeys(self.columns) if any(rows for rows, _ in self._groups) else None

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = 1
        for at in range(len(self._groups))[shard.start : shard.end]:
            rows, weight = self._groups[at]
            step = max(1, min(_BATCH_ROWS, rows * _BATCH_BYTES // (weight + 1)))
            group = _Group(partial(self._decode, at, step))
            for place, start in enumerate(range(0, rows, step)):
                numbers = range(first + start, first + min(start + step, rows))
                yield ParquetBatch(shard, self.columns, partial(group.batch, place), numbers)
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
        return ParquetBatch(self.shard, self.columns, lambda columns: self.decode(columns).take(chosen), numbers)

    def rows(self) -> list[Row]:
        return _objects(self.columns, self.cells(self.columns))

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        known = tuple(name for name in self.columns if name in columns)
        batch = self.decode(known) if known else None
        return [self._cells(batch, name) if name in self.columns else [None] * len(self) for name in columns]

    def _cells(self, batch: Any, name: str) -> list[Any]:
        try:
            return _values(batch.column(name))
        except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
            raise Refused(f"{self.shard.table.path}: the column {name!r} cannot be read: {error}.") from None


def _values(column: Any) -> list[Any]:
    """A column as JSON values: times and decimals become text. Nested ones go a leaf at a time, which is quicker."""
    kind = column.type
    values: list[Any]
    if pa.types.is_string(kind) or pa.types.is_integer(kind):
        return cast(list[Any], column.to_pylist())
    if pa.types.is_timestamp(kind):
        texts = column.cast(pa.timestamp("us"), safe=False).cast(pa.string()).to_pylist()
        return [text and text.replace(" ", "T").removesuffix(".000000") + "Z" for text in texts]
    if pa.types.is_struct(kind):
        values = _objects([field.name for field in kind], [_values(child) for child in column.flatten()])
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        ends = column.offsets.to_pylist()
        inner = _values(column.values[ends[0] : ends[-1]])
        values = [inner[start - ends[0] : end - ends[0]] for start, end in pairwise(ends)]
    else:
        plain = column.to_pylist(maps_as_pydicts="strict") if pa.types.is_map(kind) else _as_text(column).to_pylist()
        values = msgspec.to_builtins(plain, str_keys=True)
    if column.null_count:
        return [value if valid else None for value, valid in zip(values, column.is_valid().to_pylist(), strict=True)]
    return values


def _as_text(column: Any) -> Any:
    """Some writers store text as bytes."""
    return column.cast(pa.string()) if pa.types.is_binary(column.type) else column


def _objects(names: Sequence[str], columns: list[list[Any]]) -> list[Row]:
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
