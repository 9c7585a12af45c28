"""CSV and TSV, as spreadsheets save them."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from itertools import accumulate, chain, islice, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from evh.project.errors import Refused
from evh.project.progress import note
from evh.project.text import ENCODING_HINT, Text, is_utf8
from evh.project.values import MAX_RECORD_BYTES, TOO_LARGE
from evh.tables.table import Batch, Row, Shard, TextTable, match_column

if TYPE_CHECKING:
    from evh.tables.cells import Places, Scan

SCANNED_BYTES = 16 << 20  # In a larger file, scanning with NumPy is worth its import.
_DELIMITERS = ",;\t|"
_HEAD_ROWS = 50
_BATCH_ROWS = 256
_QUOTE_HINT = 'A cell that holds a separator, a line break or a " goes in quotes, with each " doubled.'

Cells = list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True
    spaced: bool = False  # A space follows each delimiter.

    def reader(self, blocks: Iterable[bytes], *, strict: bool = True) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        lines = chain.from_iterable(map(BytesIO, blocks))
        return csv.reader(
            map(bytes.decode, lines) if strict else (line.decode(errors="replace") for line in lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )

    def whole_rows(self, blocks: Iterable[bytes], *, large: bool) -> Iterator[tuple[bytes, "Scan | None"]]:
        """The same bytes, in blocks of which none ends inside a quoted cell. Those of a large file may be scanned."""
        held = [b""]
        for block in blocks:
            held.append(block)
            if sum(map(len, held)) < 2 * len(held[0]):  # A huge cell is not scanned again for each block of it.
                continue
            text = b"".join(held)
            scan = self._scan(text) if large else None
            end = scan.rows_end(text) if scan else self._rows_end(text)
            if len(text) - end > MAX_RECORD_BYTES:  # The reader will refuse it.
                end = len(text)
            yield text[:end], scan
            held = [text[end:]]
        yield b"".join(held), None

    def _scan(self, text: bytes) -> "Scan | None":
        if not self.quoted or self.spaced or len(text) > MAX_RECORD_BYTES:
            return None
        from evh.tables.cells import Scan

        return Scan.of(text, self.delimiter)

    def _rows_end(self, held: bytes) -> int:
        inside = f"[^\\n{self.delimiter}{' ' * self.spaced}]"  # After this, a quote is an ordinary character.
        quote = f'(?:(?<={inside})"|"[^"]*+(?:""[^"]*+)*+")'
        rows, text = f'(?:[^"\\n]*+(?:{quote}[^"\\n]*+)*+\\n)*+'.encode(), held.removeprefix(BOM_UTF8)
        found = re.match(rows, text) if self.quoted and b'"' in text else None
        return len(held) - (len(text) - found.end() if found else 0)


class Delimited(TextTable):
    typed = False

    def __init__(self, text: Text, delimiter: str, expect: Sequence[str]) -> None:
        super().__init__(text)
        head = list(islice(_without_mark(text.blocks()), 2))
        self.dialect, rows, at = _find_layout(head, delimiter, expect)
        self.skipped = min(at + 1, len(rows))
        self.header = rows[at] if rows else []
        if any(_filled(row) and not row[0].startswith("sep=") for row in rows[:at]):
            note(f"{self.path}: the header is on line {sum(map(_height, rows[:at])) + 1}; what is above is left out.")
        # A column without a name is kept if it holds something, as a data frame's index does.
        used = {place for row in rows[at:] for place, cell in enumerate(row) if cell.strip()}
        self.places = [place for place in range(len(self.header)) if place in used]
        self.columns = [self.header[place].strip() or f"column_{place + 1}" for place in self.places]
        if twice := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise Refused(f"{self.path} has more than one column named {twice[0]!r}.", "Give each its own name.")

    def shards(self, size: int) -> Iterator[Shard]:
        if self.size is not None and self.size <= size:
            return iter([Shard(self, size=self.size)])
        return self.gather(map(itemgetter(0), self.dialect.whole_rows(self.text.blocks(), large=self._large)), size)

    @property
    def _large(self) -> bool:
        return self.text.stored_size > SCANNED_BYTES

    def read(self, shard: Shard) -> Iterator[Batch]:
        return self._parse(shard, self._without_mark(shard), 0, 0 if shard.start else self.skipped)

    def skim(self, shard: Shard) -> Iterator[Batch]:
        if not self._large or len(self.columns) != len(self.header):
            yield from self.read(shard)
            return
        lines, skip = 0, 0 if shard.start else self.skipped
        for text, scan in self.dialect.whole_rows(self._without_mark(shard), large=True):
            if scan and not skip and (batch := self._located(shard, text, scan, lines)):
                yield batch
            else:
                skip = yield from self._parse(shard, [text], lines, skip)
            lines += scan.lines(len(text)) if scan else text.count(b"\n")

    def _without_mark(self, shard: Shard) -> Iterable[bytes]:
        return self.blocks(shard) if shard.start else _without_mark(self.blocks(shard))

    def _located(self, shard: Shard, text: bytes, scan: "Scan", lines: int) -> Batch | None:
        """A block whose cells are only located, if it has nothing to refuse or to tidy."""
        if not (edges := scan.edges(len(text), len(self.header))) or not is_utf8(text):
            return None
        batch = LocatedBatch(shard, self, text, *edges, lines)
        [first] = batch.cells((self.columns[0],))
        return batch if all(map(str.strip, first)) and self.header[0] not in first else None

    def _parse(self, shard: Shard, blocks: Iterable[bytes], lines: int, skip: int) -> Generator[Batch, None, int]:
        """The rows of blocks that follow `lines` lines, less the first `skip`. Returns how many are yet to skip."""
        reader = self.dialect.reader(blocks)
        skip -= len(self._next(shard, reader, lines, skip))
        while True:
            first = lines + reader.line_num + 1
            if not (rows := self._next(shard, reader, lines, _BATCH_ROWS)):
                return skip
            yield self._tidy(DelimitedBatch(shard, self.columns, rows, partial(_line_numbers, rows, first)))

    def _next(self, shard: Shard, reader: Any, lines: int, count: int) -> list[Cells]:
        first = lines + reader.line_num + 1
        rows: list[Cells] = []
        try:
            rows.extend(islice(reader, count))
        except UnicodeDecodeError:
            raise shard.refuse(lines + reader.line_num + 1, "it is not UTF-8 text", ENCODING_HINT) from None
        except csv.Error as error:
            line = first + sum(map(_height, rows))
            if "field limit" in str(error):
                raise shard.refuse(line, f"{TOO_LARGE}, or a quote is never closed") from None
            cause = "a quote is never closed" if "end of data" in str(error) else "a quote or line break is misplaced"
            raise shard.refuse(line, cause, _QUOTE_HINT) from None
        return rows

    def _tidy(self, batch: "DelimitedBatch") -> "DelimitedBatch":
        """Drop blank rows, repeats of the header and empty columns."""
        rows, width = batch.lists, len(self.columns)
        regular = set(map(len, rows)) == {width} == {len(self.header)} and self.header not in rows
        if regular and all(map(str.strip, map(itemgetter(0), rows))):
            return batch
        batch = batch.take([at for at, row in enumerate(rows) if "".join(row).strip() and row != self.header])
        for at, row in enumerate(batch.lists):
            if len(row) != width or width != len(self.header):
                cells = [row[place] for place in self.places if place < len(row)]
                if _filled(cells) < _filled(row):
                    raise batch.refuse(at, f"it has {len(row)} cells, and the header names {width}", _QUOTE_HINT)
                batch.lists[at] = cells
        return batch


@dataclass
class DelimitedBatch(Batch):
    shard: Shard
    columns: list[str]
    lists: list[Cells]
    number: Callable[[], list[int]]  # Counting lines is slow, so it waits until they are asked for.

    def __len__(self) -> int:
        return len(self.lists)

    def numbers(self) -> list[int]:
        return self.number()

    def take(self, places: Sequence[int]) -> "DelimitedBatch":
        def number() -> list[int]:
            return list(map(self.number().__getitem__, places))

        return DelimitedBatch(self.shard, self.columns, [self.lists[at] for at in places], number)

    def rows(self) -> list[Row]:
        return [dict(zip(self.columns, row, strict=False)) for row in self.lists]

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        places = [self.columns.index(name) if name in self.columns else len(self.columns) for name in columns]
        return [[row[at] if at < len(row) else None for row in self.lists] for at in places]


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

    def take(self, places: Sequence[int]) -> DelimitedBatch:
        lines = (line.decode() for line in self._slices(self.starts[places, 0], self.stops[places, -1]))
        rows = list(csv.reader(lines, delimiter=self.table.dialect.delimiter))
        return DelimitedBatch(
            self.shard, self.table.columns, rows, lambda: list(map(self.numbers().__getitem__, places))
        )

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


def _find_layout(head: list[bytes], usual: str, expect: Sequence[str]) -> tuple[Dialect, list[Cells], int]:
    """The dialect under which the first rows look most like a table, those rows, and the header's place."""
    layouts = []
    for delimiter in dict.fromkeys(usual + _DELIMITERS):
        dialect = Dialect(delimiter)
        rows = _head_rows(head, dialect)
        at = _find_header(rows, expect)
        header, below = (rows[at], [row for row in rows[at + 1 :] if _filled(row)]) if rows else ([], [])
        even = sum(len(row) == len(header) for row in below) / len(below) if below else 1
        score = _names(header, expect), len(header) > 1, -at if even > 0.5 else -_HEAD_ROWS, even
        layouts.append((score if len(header) > 1 else score[:2], dialect, header))
    _, dialect, header = max(layouts, key=itemgetter(0))
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]) and not header[0].startswith(" ")
    dialect = Dialect(dialect.delimiter, dialect.delimiter != "\t" or _quotes_pair_up(head), spaced)
    rows = _head_rows(head, dialect)
    return dialect, rows, _find_header(rows, expect)


def _head_rows(head: list[bytes], dialect: Dialect) -> list[Cells]:
    rows: list[Cells] = []
    with suppress(csv.Error):  # Reading the rows will name the line.
        rows.extend(islice(dialect.reader(head, strict=False), _HEAD_ROWS))
    return rows


def _quotes_pair_up(head: list[bytes]) -> bool:
    """Spreadsheets quote the cells of a TSV file, and databases leave a quote as it is."""
    try:
        list(Dialect("\t").reader(head))
    except (csv.Error, UnicodeDecodeError) as error:
        return "expected after" not in str(error)
    return True


def _find_header(rows: list[Cells], expect: Sequence[str]) -> int:
    """The header may stand below a title: it is fuller than every row above it."""
    filled = list(map(_filled, rows))
    candidates = [at for at, count in enumerate(filled) if count > max(filled[:at], default=0)]
    if not candidates:
        return 0
    if named := [at for at in candidates if _names(rows[at], expect)]:
        return named[-1]
    width = Counter(len(row) for row in reversed(rows) if _filled(row)).most_common(1)[0][0]
    wide = [at for at in candidates if len(rows[at]) >= width > 1]
    return next((at for at in wide if filled[at] > max(filled) / 2 or rows[at][-1].strip()), candidates[0])


def _names(row: Cells, expect: Sequence[str]) -> bool:
    return bool(expect) and all(match_column(name, row) for name in expect)


def _filled(row: Cells) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _line_numbers(rows: list[Cells], first: int) -> list[int]:
    return list(accumulate(map(_height, rows[:-1]), initial=first))


def _height(row: Cells) -> int:
    return 1 + "".join(row).count("\n")


def _without_mark(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = iter(blocks)
    return chain([next(rest, b"").removeprefix(BOM_UTF8)], rest)
