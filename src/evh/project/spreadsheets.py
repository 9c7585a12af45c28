"""Writing CSV files in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from evh.project.values import as_text

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_RISKY_FIRST = frozenset("=+-@'＝＋－＠ \t\r\n\xa0")


def cell(value: Any) -> str:
    """A value as a cell. One that a spreadsheet would run gets a leading apostrophe."""
    text = value if type(value) is str else as_text(value)
    return f"'{text}" if text[:1] in _RISKY_FIRST and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def uncell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def csv_bytes(rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    """Rows of finished cells as a CSV file, in pieces.

    The byte-order mark tells Excel that it is UTF-8. Every cell is quoted, so that a spreadsheet that also splits at
    semicolons cannot start a new cell, and so a formula, in the middle of a text.
    """
    yield "\ufeff".encode()
    remaining = iter(rows)
    while batch := list(islice(remaining, 500)):
        buffer = io.StringIO()
        csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(batch)
        yield buffer.getvalue().encode()
