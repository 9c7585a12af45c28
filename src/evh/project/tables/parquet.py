"""Parquet, whose row groups are its shards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
        names = tuple(self.batch.schema.names)
        return [dict(zip(names, row, strict=True)) for row in zip(*self.cells(names), strict=True)]

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        names = self.batch.schema.names
        return [self._values(name) if name in names else [None] * len(self) for name in columns]

    def _values(self, name: str) -> list[Any]:
        """A column as JSON values: times, decimals and UUIDs become text."""
        column = self.batch.column(name)
        try:
            if pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("us"), safe=False)
                return [time and time.replace(" ", "T").removesuffix(".000000") + "Z" for time in _texts(column)]
            if pa.types.is_binary(column.type) or pa.types.is_string(column.type):
                return _texts(column)
            values: list[Any] = msgspec.to_builtins(column.to_pylist(maps_as_pydicts="strict"), str_keys=True)
        except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
            raise Refused(f"{self.shard.table.path}: the column {name!r} cannot be read: {error}.") from None
        return values


def _texts(column: Any) -> list[Any]:
    texts: list[Any] = (column if pa.types.is_string(column.type) else column.cast(pa.string())).to_pylist()
    return texts
