"""CSV and TSV, as spreadsheets save them. The csv module says what a file means, and names every fault."""

import csv
from codecs import BOM_UTF8
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import accumulate, chain, islice
from typing import Any

from evh.project.progress import note
from evh.project.text import ENCODING_HINT, PEEK_BYTES, Text
from evh.project.values import MAX_RECORD_BYTES, TOO_LARGE
from evh.tables.csv_dialect import find_dialect
from evh.tables.header import CellBatch, Cells, Header, count_filled, find_header, without_totals
from evh.tables.table import Batch, Shard, TextTable

LARGE_BYTES = 16 << 20  # In a larger file, `csv_block` is worth its imports.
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
        return self.gather(self.dialect.whole_rows(self.text.blocks()), size)

    def read(self, shard: Shard) -> Iterator[Batch]:
        batches = self._parse(shard, self.blocks(shard), 0 if shard.start else self.skipped)
        return without_totals(batches) if shard.is_last else batches

    def skim(self, shard: Shard, columns: Sequence[str]) -> Iterator[Batch]:
        if not self._skims:
            return self.read(shard)
        batches = self._skim(shard, columns)
        return without_totals(batches) if shard.is_last else batches

    def prepare_to_skim(self) -> None:
        if self._skims:
            import_module("evh.tables.csv_block")

    @property
    def _skims(self) -> bool:
        return self.text.stored_size > LARGE_BYTES and not self.header.has_empty_columns

    def _skim(self, shard: Shard, columns: Sequence[str]) -> Iterator[Batch]:
        from evh.tables.csv_block import BlockReader

        skip = 0 if shard.start else self.skipped
        texts = self.dialect.whole_rows(self.blocks(shard))
        for block, text, batch in BlockReader(self.dialect, self.header, columns).read(shard, texts):
            if batch and not skip:
                yield batch
            else:
                skip = yield from self._parse(block, [text], skip)

    def _parse(self, shard: Shard, blocks: Iterable[bytes], skip: int) -> Generator[Batch, None, int]:
        """The rows of a shard's blocks, less the first `skip`. Returns how many are yet to skip."""
        if not shard.start:
            blocks = _without_bom(blocks)
        reader = self.dialect.reader(map(_within_limit, blocks))
        skip -= len(self._next_rows(shard, reader, skip))
        while True:
            first_line = reader.line_num + 1
            rows = self._next_rows(shard, reader, _BATCH_ROWS)
            if not rows:
                return skip
            batch = CellBatch(shard, self.columns, rows, partial(_line_numbers, rows, first_line))
            yield self.header.tidy(batch, _QUOTE_HINT)

    def _next_rows(self, shard: Shard, reader: Any, count: int) -> list[Cells]:
        first_line = reader.line_num + 1
        rows: list[Cells] = []
        try:
            rows.extend(islice(reader, count))
        except UnicodeDecodeError:
            raise shard.refuse(reader.line_num + 1, "it is not UTF-8 text", ENCODING_HINT) from None
        except _TooLarge as error:
            raise shard.refuse(reader.line_num + error.line, TOO_LARGE) from None
        except csv.Error as error:
            line = first_line + sum(map(_height, rows))
            unclosed = "end of data" in str(error)
            if "field limit" in str(error) or (unclosed and shard.size > MAX_RECORD_BYTES):
                raise shard.refuse(line, f"{TOO_LARGE}, or a quote is never closed") from None
            cause = "a quote is never closed" if unclosed else "a quote or line break is misplaced"
            raise shard.refuse(line, cause, _QUOTE_HINT) from None
        return rows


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
