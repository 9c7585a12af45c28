"""Parquet, whose row groups are its shards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

import msgspec

from evh.project.errors import Refused, missing_extra
from evh.project.tables.shapes import Batch, Row, Shard, Table
from evh.project.tables.text import open_file

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise missing_extra("parquet", "Reading Parquet") from None

_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 20


class Parquet(Table):
    unit = "row"

    def __init__(self, path: str) -> None:
        self.path = path
        with self._open() as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
        self.size = sum(size for _, size in self._groups)

    def shards(self, size: int) -> Iterator[Shard]:
        return (Shard(self, at, at + 1, weight) for at, (_, weight) in enumerate(self._groups))

    def rows_before(self, shard: Shard) -> int:
        return sum(rows for rows, _ in self._groups[: shard.start])

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = 1
        with self._open() as file:
            groups = range(len(self._groups))[shard.start : shard.end]
            for batch in file.iter_batches(_BATCH_ROWS, row_groups=groups, use_threads=False) if groups else ():
                yield ParquetBatch(shard, batch, range(first, first + len(batch)))
                first += len(batch)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with open_file(self.path) as file:
            try:
                yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise Refused(f"{self.path} cannot be read as Parquet: {error}") from None


@dataclass
class ParquetBatch(Batch):
    shard: Shard
    batch: Any
    _numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.batch)

    def numbers(self) -> Sequence[int]:
        return self._numbers

    def take(self, places: Sequence[int]) -> "ParquetBatch":
        rows = self.batch.take(pa.array(places, pa.int32()))
        return ParquetBatch(self.shard, rows, [self._numbers[at] for at in places])

    def rows(self) -> list[Row]:
        names = self.batch.schema.names
        return _objects(names, self.cells(names))

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        return [self._cells(name) if name in self.batch.schema.names else [None] * len(self) for name in columns]

    def _cells(self, name: str) -> list[Any]:
        try:
            return _values(self.batch.column(name))
        except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
            raise Refused(f"{self.shard.table.path}: the column {name!r} cannot be read: {error}.") from None


def _values(column: Any) -> list[Any]:
    """A column as JSON values: times and decimals become text. Nested ones go a leaf at a time, which is quicker."""
    kind = column.type
    values: list[Any]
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


def _objects(names: list[str], columns: list[list[Any]]) -> list[Row]:
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
