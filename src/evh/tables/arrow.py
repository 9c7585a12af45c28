"""Arrow's IPC files and streams, as Feather and Hugging Face's `save_to_disk` write them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from evh.project.errors import Refused
from evh.project.text import open_file, stored_size
from evh.tables.arrow_values import ArrowBatch, batch_rows
from evh.tables.hugging_face import class_features, class_names
from evh.tables.table import Batch, Shard, Table

_FILE_MARK = b"ARROW1"  # A stream has none.


class Arrow(Table):
    """An Arrow file. It is one shard, since a stream can only be read from its start."""

    unit = "row"
    size: int

    def __init__(self, path: str) -> None:
        self.path = path
        self.size = stored_size(path)
        with self._open(0) as (schema, _):
            self.columns = tuple(schema.names)
            self._features = class_features(schema.metadata)
        self.class_names = class_names(self._features)

    def shards(self, size: int) -> Iterator[Shard]:
        yield Shard(self, size=self.size)

    def read(self, shard: Shard) -> Iterator[Batch]:
        first = 1
        with self._open(shard.size or self.size) as (_, stored_batches):
            for stored in stored_batches:
                stored.validate(full=True)  # Arrow trusts a file's offsets, and a damaged one would crash it.
                step = batch_rows(len(stored), stored.nbytes)
                for start in range(0, len(stored), step):
                    rows = stored.slice(start, step)
                    numbers = range(first, first + len(rows))
                    yield ArrowBatch(shard, self.columns, {}, self._features, rows.select, numbers)
                    first += len(rows)

    @contextmanager
    def _open(self, expected: int) -> Iterator[tuple[Any, Iterator[Any]]]:
        """Its schema and its batches."""
        with open_file(self.path, expected) as file:
            is_file = file.read(len(_FILE_MARK)) == _FILE_MARK
            file.seek(0)
            try:
                reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
                batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)
                yield reader.schema, batches
            except (pa.ArrowException, OSError) as error:
                raise Refused(f"{self.path} cannot be read as Arrow: {error}") from None
