"""Writing CSV files in which text stays text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from evh.project.errors import Refused
from evh.project.files import write_atomic
from evh.project.progress import progress
from evh.project.values import as_text

ROWS_AT_ONCE = 2000
Columns = tuple[str, list[str]]  # a heading, and finished cells

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_RISKY_FIRST = frozenset("=+-@'＝＋－＠ \t\r\n\xa0")


def cell(value: Any) -> str:
    """A value as a cell. One that a spreadsheet would run gets a leading apostrophe."""
    text = value if type(value) is str else as_text(value)
    return f"'{text}" if text[:1] in _RISKY_FIRST and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def uncell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def table_bytes(positions: Sequence[int], columns: Callable[[Sequence[int]], Iterable[Columns]]) -> Iterator[bytes]:
    """A CSV file in pieces, from a function that gives the columns for some of its rows."""

    def rows() -> Iterator[Sequence[str]]:
        with progress("Writing the CSV", len(positions)) as task:
            for start in range(0, len(positions) or 1, ROWS_AT_ONCE):
                headings, cells = zip(*columns(positions[start : start + ROWS_AT_ONCE]), strict=True)
                if not start:
                    yield list(map(cell, headings))
                yield from zip(*cells, strict=True)
                task.done = start

    return csv_bytes(rows())


def csv_bytes(rows: Iterable[Sequence[str]]) -> Iterator[bytes]:
    """Rows of finished cells as a CSV file, in pieces.

    The byte-order mark tells Excel that it is UTF-8. Every cell is quoted, so that a spreadsheet that also splits at
    semicolons cannot start a new cell, and so a formula, in the middle of a text. With one rule for every cell, this
    is several times quicker than the csv module, which looks at each character twice.
    """
    yield "\ufeff".encode()
    remaining = iter(rows)
    while batch := list(islice(remaining, 500)):
        lines = ['","'.join([text.replace('"', '""') for text in row]) for row in batch]
        yield ('"' + '"\r\n"'.join(lines) + '"\r\n').encode()


def write_csv(path: Path, pieces: Iterable[bytes]) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise Refused(f"{path} is a folder." if path.is_dir() else f"There is no folder {path.parent}.")
    write_atomic(path, pieces)
