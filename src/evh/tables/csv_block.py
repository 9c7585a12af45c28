"""The blocks of a large CSV file, of which a few columns are read, and then only the rows that are taken.

pyarrow reads those columns. It accepts misplaced quotes, which the csv module refuses, so it is given
only text that is quoted as RFC 4180 says. The two read such text alike.
"""

import csv
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evh.project.text import is_utf8
from evh.project.values import MAX_RECORD_BYTES
from evh.tables.csv_arrow import read_columns
from evh.tables.csv_dialect import Dialect
from evh.tables.header import CellBatch, Header
from evh.tables.table import Batch, Row, Shard

_GROUP_BYTES = 2 << 20  # Each call of pyarrow waits for a thread, so one call reads several blocks.
_QUOTE, _CR, _LF = b'"\r\n'


@dataclass
class BlockBatch(Batch):
    """A block's rows, as its text."""

    shard: Shard
    columns: list[str]
    dialect: Dialect
    text: bytes
    row_ends: NDArray[np.intp]
    known: dict[str, list[Any]] = field(default_factory=dict)  # the columns that have been read

    def __len__(self) -> int:
        return len(self.row_ends)

    def numbers(self) -> list[int]:
        row_starts = [0, *self.row_ends[:-1].tolist()]
        heights = (self.text.count(b"\n", start, end) for start, end in pairwise(row_starts))
        return list(accumulate(heights, initial=1))

    def take(self, places: Sequence[int]) -> CellBatch:
        def count_lines() -> list[int]:
            numbers = self.numbers()
            return [numbers[at] for at in places]

        ends = self.row_ends.item
        texts = (self.text[ends(at - 1) if at else 0 : ends(at)].decode() for at in places)
        rows = list(csv.reader(texts, delimiter=self.dialect.delimiter))
        return CellBatch(self.shard, self.columns, rows, count_lines)

    def rows(self) -> list[Row]:
        return self.take(range(len(self))).rows()

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        if any(name in self.columns and name not in self.known for name in columns):
            return self.take(range(len(self))).cells(columns)
        return [self.known.get(name) or [None] * len(self) for name in columns]


@dataclass(frozen=True)
class BlockReader:
    """Reads the `wanted` columns of a file's blocks, and the first column, which shows the rows to tidy."""

    dialect: Dialect
    header: Header
    wanted: Sequence[str]

    def read(self, shard: Shard, texts: Iterable[bytes]) -> Iterator[tuple[Shard, bytes, Batch | None]]:
        """Each block of whole rows, with its batch unless it may have something to refuse or to tidy.

        Each is a shard of its own, so that the lines before it are counted only for a refusal.
        """
        start = shard.start
        for group in _groups(texts):
            blocks = []
            for text in group:
                block = replace(shard, start=start)
                blocks.append((block, text, self._locate(block, text)))
                start += len(text)
            self._fill([batch for _, _, batch in blocks if batch])
            for block, text, batch in blocks:
                yield block, text, batch if batch and self._is_tidy(batch) else None

    def _locate(self, block: Shard, text: bytes) -> BlockBatch | None:
        if not self.dialect.quoted or self.dialect.spaced or len(text) > MAX_RECORD_BYTES:
            return None
        row_ends = _row_ends(text, self.dialect.delimiter)
        if row_ends is None or not is_utf8(text):
            return None
        return BlockBatch(block, self.header.columns, self.dialect, text, row_ends)

    def _fill(self, batches: list[BlockBatch]) -> None:
        """Give each batch its columns, unless one of its rows does not have the header's width."""
        if not batches:
            return
        names = self.header.columns
        places = tuple(at for at, name in enumerate(names) if at == 0 or name in self.wanted)
        text = b"".join(batch.text for batch in batches)
        columns = read_columns(text, self.dialect.delimiter, len(names), places)
        if columns is not None:
            for batch, (start, end) in zip(batches, pairwise(accumulate(map(len, batches), initial=0)), strict=True):
                batch.known = {names[at]: cells[start:end] for at, cells in zip(places, columns, strict=True)}
        elif len(batches) > 1:
            for batch in batches:
                self._fill([batch])

    def _is_tidy(self, batch: BlockBatch) -> bool:
        """Whether its first column has been read, and shows that no row is blank or repeats the header."""
        first_cells = batch.known.get(self.header.columns[0])
        return first_cells is not None and all(map(str.strip, first_cells)) and self.header.cells[0] not in first_cells


def _groups(texts: Iterable[bytes]) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    size = 0
    for text in texts:
        group.append(text)
        size += len(text)
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    yield group


def _row_ends(text: bytes, delimiter: str) -> NDArray[np.intp] | None:
    """Where each row ends, if each quote opens a cell, closes it or is doubled, and no bare CR ends a row."""
    if not text.endswith(b"\n") or text.startswith(BOM_UTF8):
        return None
    data = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    before_opening = data.take(quotes[0::2] - 1).tobytes()  # Before the first byte, this finds the last line break.
    after_closing = data.take(quotes[1::2] + 1).tobytes()
    neighbours = f'{delimiter}"\n'.encode()
    misplaced = before_opening.translate(None, neighbours) or after_closing.translate(None, neighbours + b"\r")
    if misplaced or len(quotes) % 2:
        return None

    def after_unquoted(byte: int) -> NDArray[np.intp]:
        places = np.flatnonzero(data == byte)
        unquoted: NDArray[np.intp] = places[quotes.searchsorted(places) & 1 == 0]
        return unquoted + 1

    if b"\r" in text and (data.take(after_unquoted(_CR)) != _LF).any():
        return None
    return after_unquoted(_LF)
