"""The header of a spreadsheet's table: where it stands, and which columns it names."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from evh.project.errors import Refused
from evh.tables.table import Batch, Row, Shard, match_column

HEAD_ROWS = 50  # The header is looked for among this many rows.

Cells = list[str]

_TOTAL = re.compile(
    r"\s*(?:(?:grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totale|totaal|合计|总计|合計)[\s:]*", re.I
)
_FIGURE = re.compile(r"\W*\d[\d\s.,':]*\W*")


@dataclass
class CellBatch(Batch):
    """Rows that are lists of texts, in the order of `columns`."""

    shard: Shard
    columns: list[str]
    lists: list[Cells]
    count_lines: Callable[[], list[int]]  # Counting is slow, so it waits until the numbers are asked for.

    def __len__(self) -> int:
        return len(self.lists)

    def numbers(self) -> list[int]:
        return self.count_lines()

    def take(self, places: Sequence[int]) -> "CellBatch":
        def count_lines() -> list[int]:
            numbers = self.count_lines()
            return [numbers[at] for at in places]

        return CellBatch(self.shard, self.columns, [self.lists[at] for at in places], count_lines)

    def rows(self) -> list[Row]:
        return [dict(zip(self.columns, row, strict=False)) for row in self.lists]

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        places = [self.columns.index(name) if name in self.columns else len(self.columns) for name in columns]
        return [[row[at] if at < len(row) else None for row in self.lists] for at in places]


class Header:
    """A header row, given with the first rows below it.

    A column without a name is kept if it holds something, as a data frame's index does.
    """

    def __init__(self, path: str, rows: list[Cells]) -> None:
        self.cells = rows[0] if rows else []
        used = {place for row in rows for place, cell in enumerate(row) if cell.strip()}
        self.places = [place for place in range(len(self.cells)) if place in used]
        self.columns = [self.cells[place].strip() or f"column_{place + 1}" for place in self.places]
        for name, count in Counter(self.columns).items():
            if count > 1:
                raise Refused(f"{path} has more than one column named {name!r}.", "Give each its own name.")

    @property
    def has_empty_columns(self) -> bool:
        return len(self.columns) != len(self.cells)

    def tidy(self, batch: CellBatch, hint: str) -> CellBatch:
        """Drop blank rows, repeats of the header and empty columns. A cell outside every column is refused."""
        if self._is_tidy(batch.lists):
            return batch
        width = len(self.columns)
        batch = batch.take([at for at, row in enumerate(batch.lists) if "".join(row).strip() and row != self.cells])
        for at, row in enumerate(batch.lists):
            if len(row) != width or self.has_empty_columns:
                cells = [row[place] for place in self.places if place < len(row)]
                if count_filled(cells) < count_filled(row):
                    raise batch.refuse(at, f"it has {len(row)} cells, and the header names {width}", hint)
                batch.lists[at] = cells
        return batch

    def _is_tidy(self, rows: list[Cells]) -> bool:
        if self.has_empty_columns or set(map(len, rows)) != {len(self.columns)} or self.cells in rows:
            return False
        first_cells = map(itemgetter(0), rows)
        return all(map(str.strip, first_cells))


def without_totals(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same batches, which end a table. Its last row is refused if it is a word such as `Total`, and figures."""
    last = None
    for batch in batches:
        yield batch
        if len(batch):
            last = batch
    if last is not None:
        _refuse_totals(last.take([len(last) - 1]))


def _refuse_totals(last: Batch) -> None:
    word, *figures = [cell for cell in last.rows()[0].values() if cell.strip()] or [""]
    if figures and _TOTAL.fullmatch(word) and all(map(_FIGURE.fullmatch, figures)):
        cause = f"it looks like a row of totals ({word.strip()}), which would count as an item"
        raise last.refuse(0, cause, "Delete it. If it is an item, move it above another row.")


def find_header(rows: list[Cells], expect: Sequence[str]) -> int:
    """The place of the header, which may stand below a title: it is fuller than every row above it."""
    filled = list(map(count_filled, rows))
    candidates = [at for at, count in enumerate(filled) if count > max(filled[:at], default=0)]
    if not candidates:
        return 0
    if named := [at for at in candidates if has_columns(rows[at], expect)]:
        return named[-1]
    widths = Counter(len(row) for row in reversed(rows) if count_filled(row))
    usual_width = widths.most_common(1)[0][0]
    wide = [at for at in candidates if len(rows[at]) >= usual_width > 1]
    return next((at for at in wide if filled[at] > max(filled) / 2 or rows[at][-1].strip()), candidates[0])


def has_columns(names: Sequence[str], expect: Sequence[str]) -> bool:
    """Whether some columns are expected, and all of them are among these names."""
    return bool(expect) and all(match_column(name, names) for name in expect)


def count_filled(row: Cells) -> int:
    """How many cells of a row are not blank."""
    return sum(bool(cell.strip()) for cell in row)
