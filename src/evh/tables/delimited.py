"""CSV and TSV, as spreadsheets save them."""

import csv
from codecs import BOM_UTF8
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import TYPE_CHECKING, Any

from evh.project.progress import note
from evh.project.text import ENCODING_HINT, PEEK_BYTES, Text, is_utf8
from evh.project.values import MAX_RECORD_BYTES, TOO_LARGE
from evh.tables.csv_dialect import find_dialect
from evh.tables.header import CellBatch, Cells, Header, count_filled, find_header, without_totals
from evh.tables.table import Batch, Row, Shard, TextTable

if TYPE_CHECKING:
    from evh.tables.csv_scan import Places, Scan

SCANNED_BYTES = 16 << 20  # In a larger file, scanning with NumPy is worth its import.
_BATCH_ROWS = 256
_HEAD_BLOCK_BYTES = 4 << 20  # A longer block is not looked at whole, in search of the header.
_QUOTE_HINT = 'A cell that holds a separator, a line break or a " goes in quotes, with each " doubled.'


class Delimited(TextTable):
    """A CSV or TSV file. Its dialect and its header are found when it is opened."""

    typed = False

    def __init__(self, text: Text, delimiter: str, expect: Sequence[str]) -> None:
        super().__init__(text)
        blocks = _without_bom(text.blocks(expected=PEEK_BYTES))
        head = [block[:_HEAD_BLOCK_BYTES] for block in islice(blocks, 2)]
        self.dialect = find_dialect(head, delimiter, expect)
        rows = self.dialect.first_rows(head)
        at = find_header(rows, expect)
        self.header = Header(self.path, rows[at:])
        self.columns = self.header.columns
        self.skipped = min(at + 1, len(rows))
        above = rows[:at]
        if any(count_filled(row) and not row[0].startswith("sep=") for row in above):
            note(f"{self.path}: the header is on line {sum(map(_height, above)) + 1}; what is above is left out.")

    def shards(self, size: int) -> Iterator[Shard]:
        if self.size is not None and self.size <= size:
            return iter([Shard(self, size=self.size)])
        whole_rows = self.dialect.whole_rows(self.text.blocks(), large=self._large)
        return self.gather((text for text, _ in whole_rows), size)

    @property
    def _large(self) -> bool:
        return self.text.stored_size > SCANNED_BYTES

    def read(self, shard: Shard) -> Iterator[Batch]:
        batches = self._parse(shard, self._blocks(shard), 0, 0 if shard.start else self.skipped)
        return without_totals(batches) if shard.is_last else batches

    def skim(self, shard: Shard) -> Iterator[Batch]:
        if not self._large or self.header.has_empty_columns:
            return self.read(shard)
        batches = self._skim(shard)
        return without_totals(batches) if shard.is_last else batches

    def _skim(self, shard: Shard) -> Iterator[Batch]:
        lines = 0
        skip = 0 if shard.start else self.skipped
        for text, scan in self.dialect.whole_rows(self._blocks(shard), large=True):
            located = self._located(shard, text, scan, lines) if scan and not skip else None
            if located:
                yield located
            else:
                skip = yield from self._parse(shard, [text], lines, skip)
            lines += scan.lines(len(text)) if scan else text.count(b"\n")

    def _blocks(self, shard: Shard) -> Iterable[bytes]:
        return self.blocks(shard) if shard.start else _without_bom(self.blocks(shard))

    def _located(self, shard: Shard, text: bytes, scan: "Scan", lines: int) -> Batch | None:
        """A block whose cells are only located, if it has nothing to refuse or to tidy."""
        edges = scan.edges(len(text), len(self.columns))
        if not edges or not is_utf8(text):
            return None
        batch = LocatedBatch(shard, self, text, *edges, lines)
        [first_cells] = batch.cells((self.columns[0],))
        may_be_blank = not all(map(str.strip, first_cells))
        may_repeat_header = self.header.cells[0] in first_cells
        return None if may_be_blank or may_repeat_header else batch

    def _parse(self, shard: Shard, blocks: Iterable[bytes], lines: int, skip: int) -> Generator[Batch, None, int]:
        """The rows of blocks that follow `lines` lines, less the first `skip`. Returns how many are yet to skip."""
        reader = self.dialect.reader(map(_within_limit, blocks))
        skip -= len(self._next_rows(shard, reader, lines, skip))
        while True:
            first_line = lines + reader.line_num + 1
            rows = self._next_rows(shard, reader, lines, _BATCH_ROWS)
            if not rows:
                return skip
            batch = CellBatch(shard, self.columns, rows, partial(_line_numbers, rows, first_line))
            yield self.header.tidy(batch, _QUOTE_HINT)

    def _next_rows(self, shard: Shard, reader: Any, lines: int, count: int) -> list[Cells]:
        first_line = lines + reader.line_num + 1
        rows: list[Cells] = []
        try:
            rows.extend(islice(reader, count))
        except UnicodeDecodeError:
            raise shard.refuse(lines + reader.line_num + 1, "it is not UTF-8 text", ENCODING_HINT) from None
        except _TooLarge as error:
            raise shard.refuse(lines + reader.line_num + error.line, TOO_LARGE) from None
        except csv.Error as error:
            line = first_line + sum(map(_height, rows))
            unclosed = "end of data" in str(error)
            if "field limit" in str(error) or (unclosed and shard.size > MAX_RECORD_BYTES):
                raise shard.refuse(line, f"{TOO_LARGE}, or a quote is never closed") from None
            cause = "a quote is never closed" if unclosed else "a quote or line break is misplaced"
            raise shard.refuse(line, cause, _QUOTE_HINT) from None
        return rows


@dataclass
class LocatedBatch(Batch):
    """Rows of which only the cells that are asked for, and the rows that are taken, are ever read."""

    shard: Shard
    table: Delimited
    text: bytes
    starts: "Places"  # of each cell, by row and column
    stops: "Places"
    lines_before: int
    _columns: dict[str, list[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.starts)

    def numbers(self) -> list[int]:
        heights = (self.text.count(b"\n", *ends) for ends in pairwise(self.starts[:, 0].tolist()))
        return list(accumulate(heights, initial=self.lines_before + 1))

    def take(self, places: Sequence[int]) -> CellBatch:
        lines = (line.decode() for line in self._slices(self.starts[places, 0], self.stops[places, -1]))
        rows = list(csv.reader(lines, delimiter=self.table.dialect.delimiter))
        return CellBatch(self.shard, self.table.columns, rows, lambda: list(map(self.numbers().__getitem__, places)))

    def rows(self) -> list[Row]:
        return self.take(list(range(len(self)))).rows()

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        for name in set(columns).intersection(self.table.columns).difference(self._columns):
            at = self.table.columns.index(name)
            texts = list(map(bytes.decode, self._slices(self.starts[:, at], self.stops[:, at])))
            if '"' in "".join(texts):
                texts = [text[1:-1].replace('""', '"') if text.startswith('"') else text for text in texts]
            self._columns[name] = texts
        return [self._columns.get(name) or [None] * len(self) for name in columns]

    def _slices(self, starts: "Places", stops: "Places") -> list[bytes]:
        text = self.text
        return [text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


class _TooLarge(Exception):
    def __init__(self, line: int) -> None:
        self.line = line  # within its block


def _within_limit(block: bytes) -> bytes:
    """The csv module would hold a line past the limit at four bytes a character before it refused it."""
    if len(block) > MAX_RECORD_BYTES:
        start = block.rfind(b"\n", 0, -1) + 1
        if len(block) - start > MAX_RECORD_BYTES:
            raise _TooLarge(block.count(b"\n", 0, start) + 1)
    return block


def _line_numbers(rows: list[Cells], first_line: int) -> list[int]:
    return list(accumulate(map(_height, rows[:-1]), initial=first_line))


def _height(row: Cells) -> int:
    return 1 + "".join(row).count("\n")


def _without_bom(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = iter(blocks)
    return chain([next(rest, b"").removeprefix(BOM_UTF8)], rest)
