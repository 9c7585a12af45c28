"""Parquet, whose row groups are its shards."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from itertools import islice, takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from evh.project.errors import Refused
from evh.project.text import open_file
from evh.project.urls import is_url
from evh.tables.arrow_values import ArrowBatch, batch_rows
from evh.tables.hugging_face import class_features, class_names
from evh.tables.table import Batch, Names, Shard, Table

_BUFFER_BYTES = 1 << 20
_URL_BUFFER_BYTES = 4 << 20  # Each filling is a request.
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Parquet(Table):
    """A Parquet file, with the columns that its folders' names add."""

    unit = "row"

    def __init__(self, path: str) -> None:
        self.path = path
        with self._open() as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            self._groups = [(group.num_rows, group.total_byte_size) for group in groups]
            self.columns = tuple(file.schema_arrow.names)
            self._features = class_features(file.schema_arrow.metadata)
        self.class_names = class_names(self._features)
        self.partitions = {key: value for key, value in _partitions(path).items() if key not in self.columns}
        self.size = sum(size for _, size in self._groups)

    def shards(self, size: int) -> Iterator[Shard]:
        return (Shard(self, at, at + 1, group_size) for at, (_, group_size) in enumerate(self._groups))

    def rows_before(self, shard: Shard) -> int:
        return sum(rows for rows, _ in self._groups[: shard.start])

    def first_columns(self) -> Names | None:
        return dict.fromkeys([*self.columns, *self.partitions]) if any(rows for rows, _ in self._groups) else None

    def prepare_to_skim(self) -> None:
        import_module("pyarrow.compute")

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = 1
        for at in range(len(self._groups))[shard.start : shard.end]:
            rows, size = self._groups[at]
            step = batch_rows(rows, size)
            group = _RowGroup(partial(self._decode, at, step))
            for place, start in enumerate(range(0, rows, step)):
                numbers = range(first + start, first + min(start + step, rows))
                decode = partial(group.batch, place)
                yield ArrowBatch(shard, self.columns, self.partitions, self._features, decode, numbers)
            first += rows

    def _decode(self, group: int, step: int, columns: tuple[str, ...]) -> Iterator[Any]:
        with self._open() as file:
            batches = file.iter_batches(step, [group], list(columns), use_threads=False)
            for left in range(self._groups[group][0], 0, -step):
                batch = next(batches, ())
                if len(batch) != min(left, step):
                    raise OSError(f"the row group {group + 1} does not have the rows that its footer lists.")
                yield batch

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        remote = is_url(self.path)
        buffer_bytes = _URL_BUFFER_BYTES if remote else _BUFFER_BYTES
        # Through a Python file, each page would be held twice.
        with open_file(self.path) as file, nullcontext(file) if remote else pa.OSFile(self.path) as source:
            try:
                yield pq.ParquetFile(source, buffer_size=buffer_bytes, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise Refused(f"{self.path} cannot be read as Parquet: {error}") from None


class _RowGroup:
    """A row group, whose columns are decoded only once they are asked for, and only that far."""

    def __init__(self, decode: Callable[[tuple[str, ...]], Iterator[Any]]) -> None:
        self._decode = decode
        self._streams: dict[tuple[str, ...], tuple[int, Any, Iterator[Any]]] = {}

    def batch(self, place: int, columns: tuple[str, ...]) -> Any:
        """These columns of the group's batch at this place."""
        stream = self._streams.get(columns)
        reached, batch, rest = stream if stream and stream[0] <= place else (-1, None, self._decode(columns))
        if reached < place:
            batch = next(islice(rest, place - reached - 1, None))
        self._streams[columns] = place, batch, rest
        return batch


def _partitions(path: str) -> dict[str, str | None]:
    """The columns that a partitioned table keeps in its folders' names, as in model=x/part-0.parquet."""
    folders = (path.partition("?")[0] if is_url(path) else os.path.abspath(path)).split("/")[:-1]
    pairs = [each.split("=", 1) for each in takewhile(lambda name: "=" in name[1:], reversed(folders))]
    return {unquote(key): None if value == _NO_PARTITION else unquote(value) for key, value in reversed(pairs)}
