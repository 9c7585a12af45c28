"""Writing a workbook in which every cell is text, so that a typed `007` or `1/2` stays as it was typed."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from io import BytesIO

from evh.project.errors import Refused
from evh.tables.csv_writer import Columns, uncell

MOST_ROWS = 1_048_576
LONGEST_CELL = 32_767  # characters
_COLUMN_WIDTH = 30
_USE_CSV = "Write the table as .csv."


def workbook_bytes(batches: Iterable[Iterable[Columns]]) -> Iterator[bytes]:
    """An .xlsx file, from what `csv_bytes` takes. A table that Excel would cut short is refused."""
    from xlsxwriter import Workbook

    file = BytesIO()
    with Workbook(file, {"constant_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # The same table gives the same bytes.
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        text_format = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        for number, row in enumerate(_rows(batches)):
            _check_size(number, row)
            if not number:
                sheet.set_column(0, len(row) - 1, _COLUMN_WIDTH, text_format)
            for place, text in enumerate(map(uncell, row)):
                if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for its own XML.
                    sheet.write_rich_string(number, place, text[0], text[1], text[2:], text_format)
                elif text:
                    sheet.write_string(number, place, text, text_format)
    yield file.getvalue()


def _rows(batches: Iterable[Iterable[Columns]]) -> Iterator[Sequence[str]]:
    for number, batch in enumerate(batches):
        headings, columns = zip(*batch, strict=True)
        if not number:
            yield headings
        yield from zip(*columns, strict=True)


def _check_size(number: int, row: Sequence[str]) -> None:
    if number >= MOST_ROWS:
        raise Refused(f"A workbook holds at most {MOST_ROWS:,} rows.", _USE_CSV)
    if max(map(len, row)) > LONGEST_CELL:
        raise Refused(f"Row {number + 1} has a text past a workbook's {LONGEST_CELL:,} characters a cell.", _USE_CSV)
