"""How a CSV or TSV file separates and quotes its cells, found from its first rows."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import chain, islice
from typing import Any

from evh.project.values import MAX_RECORD_BYTES
from evh.tables.header import HEAD_ROWS, Cells, count_filled, find_header, has_columns

_DELIMITERS = ",;\t|"
_TAIL_BYTES = (1 << 11, 1 << 15)  # how far back to look for the end of a row, before looking at a whole block


@dataclass(frozen=True)
class Dialect:
    """One way of writing cells."""

    delimiter: str
    quoted: bool = True
    spaced: bool = False  # A space follows each delimiter.

    def reader(self, blocks: Iterable[bytes], *, strict: bool = True) -> Any:
        """A `csv.reader` over blocks of whole lines."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        lines = chain.from_iterable(map(BytesIO, blocks))
        return csv.reader(
            map(bytes.decode, lines) if strict else (line.decode(errors="replace") for line in lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )

    def first_rows(self, head: list[bytes]) -> list[Cells]:
        """The rows among which the header is looked for."""
        rows: list[Cells] = []
        with suppress(csv.Error):  # Reading the rows will name the line.
            rows.extend(islice(self.reader(head, strict=False), HEAD_ROWS))
        return rows

    def whole_rows(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The same bytes, in blocks of which none ends inside a quoted cell.

        A row past the size limit ends them: the last block is then its start, which is longer than the limit.
        """
        pending = [b""]
        for block in blocks:
            pending.append(block)
            size = sum(map(len, pending))
            if size < 2 * len(pending[0]) and size <= MAX_RECORD_BYTES:  # Not scanned again for each block of a cell.
                continue
            text = b"".join(pending)
            pending.clear()
            end = self._rows_end(text)
            yield text[:end]
            pending.append(text[end:])
            if len(pending[0]) > MAX_RECORD_BYTES:
                break
        yield b"".join(pending)

    def _rows_end(self, text: bytes) -> int:
        """Where the last whole row ends, in text that starts where a row does."""
        if not self.quoted or b'"' not in text:
            return text.rfind(b"\n") + 1
        leaves_quotes, rows = _patterns(self.delimiter, self.spaced)
        unmarked = text.removeprefix(BOM_UTF8)
        mark_bytes = len(text) - len(unmarked)
        for tail_bytes in _TAIL_BYTES:
            outside = leaves_quotes.search(unmarked, max(0, len(unmarked) - tail_bytes))
            last_rows = outside and rows.match(unmarked, outside.end())
            if last_rows and last_rows[0]:
                return mark_bytes + last_rows.end()
        every_row = rows.match(unmarked)
        assert every_row is not None  # It matches the empty text too.
        return mark_bytes + every_row.end()


@cache
def _patterns(delimiter: str, spaced: bool) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """What is never followed by quoted text, whatever precedes it; and any number of whole rows.

    The first is an odd number of quotes that do not start a cell: they close a quoted one, or are ordinary characters.
    """
    before_cell = f"\\n{delimiter} " if spaced else f"\\n{delimiter}"
    leaves_quotes = f'"(?<=[^"{before_cell}]")(?:"")*+(?!")'
    quote = f'(?:(?<=[^{before_cell}])"|"[^"]*+(?:""[^"]*+)*+")'
    rows = f'(?:[^"\\n]*+(?:{quote}[^"\\n]*+)*+\\n)*+'
    return re.compile(leaves_quotes.encode()), re.compile(rows.encode())


def find_dialect(head: list[bytes], usual: str, expect: Sequence[str]) -> Dialect:
    """The dialect under which a file's first blocks look most like a table. The `usual` delimiter wins a tie."""
    rows_by_delimiter = {each: Dialect(each).first_rows(head) for each in dict.fromkeys(usual + _DELIMITERS)}
    delimiter = max(rows_by_delimiter, key=lambda each: _likeness(rows_by_delimiter[each], expect))
    rows = rows_by_delimiter[delimiter]
    header = rows[find_header(rows, expect)] if rows else []
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]) and not header[0].startswith(" ")
    quoted = delimiter != "\t" or _quotes_pair_up(head)
    return Dialect(delimiter, quoted, spaced)


def _likeness(rows: list[Cells], expect: Sequence[str]) -> tuple[float, ...]:
    """How much rows look like a table: it has the expected columns, several columns, an early header and even rows."""
    at = find_header(rows, expect)
    header = rows[at] if rows else []
    as_expected = has_columns(header, expect)
    if len(header) <= 1:
        return as_expected, False
    below = [row for row in rows[at + 1 :] if count_filled(row)]
    even_share = sum(len(row) == len(header) for row in below) / len(below) if below else 1
    earliness = -at if even_share > 0.5 else -HEAD_ROWS
    return as_expected, True, earliness, even_share


def _quotes_pair_up(head: list[bytes]) -> bool:
    """Spreadsheets quote the cells of a TSV file, and databases leave a quote as it is."""
    try:
        list(Dialect("\t").reader(head))
    except (csv.Error, UnicodeDecodeError) as error:
        return "expected after" not in str(error)
    return True
