"""A sheet of an Excel or OpenDocument workbook. Its cells read as text, as they would from a CSV file."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from io import BytesIO
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from evh.project.errors import Refused, unknown
from evh.project.progress import note
from evh.project.text import open_file, stored_size
from evh.tables.header import (
    HEAD_ROWS,
    CellBatch,
    Cells,
    Header,
    count_filled,
    find_header,
    has_columns,
    without_totals,
)
from evh.tables.table import Batch, Names, Shard, Table, several

MAX_UNPACKED_BYTES = 1 << 30  # A sheet is held in memory whole.
_BATCH_ROWS = 1024
_XML_BYTES = 1 << 20
# Only a program writes a formula without its result, as pandas does with any text that starts with =.
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>|</c>)')


class Workbook(Table):
    """The sheet that is named, else the only one that is filled, else the only one with the expected columns."""

    unit = "row"
    typed = False
    size: int

    def __init__(self, path: str, sheet: str | None, expect: Sequence[str]) -> None:
        self.path = path
        self.size = stored_size(path)
        with self._open() as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise unknown("sheet", sheet, book.sheet_names, path)
            names = _visible_sheets(book) if sheet is None else [sheet]
            heads = {name: list(islice(_rows(book, name), HEAD_ROWS)) for name in names}
            self.sheet = self._choose(heads, expect)
            self._require_results(book.sheet_names.index(self.sheet) + 1)
        rows = heads[self.sheet]
        at = find_header(rows, expect)
        self.header = Header(path, rows[at:])
        self._skipped = at + 1
        self._has_rows = any(map(count_filled, rows[at + 1 :])) or len(rows) == HEAD_ROWS
        if any(map(count_filled, rows[:at])):
            note(f"{path}: the header is in row {at + 1}; what is above is left out.")

    def _choose(self, heads: dict[str, list[Cells]], expect: Sequence[str]) -> str:
        filled = [name for name, rows in heads.items() if any(map(count_filled, rows))]
        if not filled:
            raise Refused(f"{self.path} is empty: it has no rows.")
        fitting = [name for name in filled if any(has_columns(row, expect) for row in heads[name])]
        chosen, *others = fitting or filled
        if others:
            raise several("sheets", self.path, filled, chosen)
        return chosen

    def _require_results(self, sheet_number: int) -> None:
        """A formula that was never calculated reads as a blank, which would count as a wrong answer."""
        with open_file(self.path, self.size) as file:
            if not zipfile.is_zipfile(file):
                return
            with zipfile.ZipFile(file) as archive:
                cell = _uncalculated_cell(archive, f"xl/worksheets/sheet{sheet_number}.xml")
        if cell:
            raise Refused(
                f"{self.path}, cell {cell}: it is a formula whose result was never saved.",
                "Open the file in a spreadsheet and save it. If the cell is meant as text, write the table as CSV.",
            )

    def shards(self, size: int) -> Iterator[Shard]:
        yield Shard(self, size=self.size)

    def first_columns(self) -> Names | None:
        return dict.fromkeys(self.header.columns) if self._has_rows else None

    def read(self, shard: Shard) -> Iterator[Batch]:
        return without_totals(self._read(shard))

    def _read(self, shard: Shard) -> Iterator[Batch]:
        with self._open() as book:
            rest = islice(_rows(book, self.sheet), self._skipped, None)
            first = self._skipped + 1
            while rows := list(islice(rest, _BATCH_ROWS)):
                numbers = list(range(first, first + len(rows)))
                batch = CellBatch(shard, self.header.columns, rows, numbers.copy)
                yield self.header.tidy(batch, "Give every column that holds something a name.")
                first += len(rows)

    @contextmanager
    def _open(self) -> Iterator[CalamineWorkbook]:
        with open_file(self.path, self.size) as file:
            data = BytesIO(file.read())
        try:
            if _unpacked_size(data) > MAX_UNPACKED_BYTES:
                limit = f"the limit of {MAX_UNPACKED_BYTES >> 30} GB a workbook"
                raise Refused(f"{self.path} unpacks to more than {limit}.", "Save the sheet as CSV.")
            data.seek(0)
            with CalamineWorkbook.from_filelike(data) as book:
                yield book
        except (CalamineError, zipfile.BadZipFile) as error:
            hint = "Save it as .xlsx without a password, or save the sheet as CSV."
            raise Refused(f"{self.path} cannot be read as a workbook: {error}.", hint) from None


def _unpacked_size(data: BytesIO) -> int:
    if not zipfile.is_zipfile(data):
        return 0
    with zipfile.ZipFile(data) as archive:
        return sum(member.file_size for member in archive.infolist())


def _uncalculated_cell(archive: zipfile.ZipFile, member: str) -> str | None:
    if member not in archive.namelist():
        return None
    with archive.open(member) as xml:
        last_cell = b""
        while chunk := xml.read(_XML_BYTES):
            text = last_cell + chunk
            if found := _UNCALCULATED.search(text):
                return found[1].decode()
            last_cell = text[text.rfind(b"<c ") :][-_XML_BYTES:]
    return None


def _visible_sheets(book: CalamineWorkbook) -> list[str]:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]


def _rows(book: CalamineWorkbook, name: str) -> Iterator[Cells]:
    """A sheet's rows, from its first."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.start is None:
        return
    for row in sheet.iter_rows(preserve_errors=True):
        yield [cell if type(cell) is str else _as_text(cell) for cell in row]


def _as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float):  # A spreadsheet shows 15 digits, so 0.1 + 0.2 is 0.3.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.15g}"
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return _as_text(cell.total_seconds())
    return cell.value if isinstance(cell, CellError) else str(cell)
