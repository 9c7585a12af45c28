"""Writing CSV files in which text stays text."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evh.project.errors import Refused
from evh.project.files import write_atomic
from evh.project.values import as_text

Columns = tuple[str, list[str]]  # a heading, and finished cells

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_RISKY_FIRST = frozenset("=+-@'＝＋－＠ \t\r\n\xa0")


def cell(value: Any) -> str:
    """A value as a cell. One that a spreadsheet would run gets a leading apostrophe."""
    if type(value) is int:
        return str(value)
    text = value if type(value) is str else as_text(value)
    looks_like_formula = text[:1] in _RISKY_FIRST and _FORMULA.match(text)
    return f"'{text}" if looks_like_formula and not _NUMBER.fullmatch(text) else text


def uncell(text: str) -> str:
    """A cell's text without the apostrophe that `cell` put before it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def csv_bytes(batches: Iterable[Iterable[Columns]]) -> Iterator[bytes]:
    """A CSV file in pieces, from the columns of each batch of its rows.

    The byte-order mark tells Excel that it is UTF-8. Every cell is quoted, so that a spreadsheet that also splits at
    semicolons cannot start a new cell, and so a formula, in the middle of a text. With one rule for every cell, this
    is several times quicker than the csv module, which looks at each character twice.
    """
    for number, batch in enumerate(batches):
        headings, columns = zip(*batch, strict=True)
        if not number:
            yield "\ufeff".encode() + _lines([cell(each)] for each in headings)
        if columns[0]:
            yield _lines(columns)


def _lines(columns: Iterable[list[str]]) -> bytes:
    escaped = ([text.replace('"', '""') for text in each] if '"' in "".join(each) else each for each in columns)
    return ('"' + '"\r\n"'.join(map('","'.join, zip(*escaped, strict=True))) + '"\r\n').encode()


def write_pieces(path: Path, pieces: Iterable[bytes]) -> None:
    """Write the pieces from `csv_bytes` or `workbook_bytes` to a file, whole or not at all."""
    if path.is_dir() or not path.parent.is_dir():
        raise Refused(f"{path} is a folder." if path.is_dir() else f"There is no folder {path.parent}.")
    write_atomic(path, pieces)
