"""Reading the rows of a labelled table, and finding each row's item."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from evh.datasets import Dataset
from evh.datasets.dataset import matching_ids
from evh.labels import Accepts, sheet_keys
from evh.project import Refused
from evh.project.embedded_json import parse_cell
from evh.project.errors import listed, unknown
from evh.project.ids import written_id
from evh.project.values import as_key, as_text, is_blank, lookup, members
from evh.tables import match_column, read_rows
from evh.tables.csv_writer import uncell
from evh.workflows.verdict_columns import VerdictColumn

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?")
_LOOKS_LIKE_LIST = re.compile(r'\[\s*".*|\[.*,.*\]', re.DOTALL)
_STRAIGHT_QUOTES = str.maketrans("“”„", '"""')  # A spreadsheet curls the quotes that are typed into it.
_KEEP_KEYS = "A spreadsheet changes ids such as 007; a sheet from `evh label-sheet` has keys that survive it."

LabelColumn = VerdictColumn | None  # None is the plain column of labels


class LabelRow(NamedTuple):
    """One row of the table. `labels` has only the columns that are filled in."""

    line: int
    key: str
    id: str
    note: str
    labels: dict[LabelColumn, Accepts]


class _Layout(NamedTuple):
    """Which of a row's columns hold what."""

    key: str | None
    id: str | None
    note: str | None
    labels: dict[LabelColumn, list[str]]


def read_label_rows(path: Path, id: str, label: str, rows: str | None, encoding: str | None) -> Iterator[LabelRow]:
    """Every row, with the labels in the column `label`, in `label 2` and so on, and in the judges' columns."""
    layouts: dict[tuple[str, ...], _Layout] = {}
    for line, row in read_rows(path, encoding=encoding, expect=[label], rows=rows):
        names = tuple(row)
        if names not in layouts:
            layouts[names] = _layout(names, id, label)
        layout = layouts[names]
        if not (layout.key or layout.id):
            raise _no_column(id, names, f"{path}, line {line}", "--id")
        try:
            labels = {column: _accepts(row, headings) for column, headings in layout.labels.items()}
        except ValueError as error:
            hint = 'Write several answers as ["a", "b"], or put each in a column of its own: label, label 2.'
            raise Refused(f"{path}, line {line}: {error}.", hint) from None
        key, item_id, note = (as_text(heading and lookup(row, heading)) for heading in layout[:3])
        filled = {column: accepts for column, accepts in labels.items() if accepts}
        yield LabelRow(line, key.strip(), uncell(item_id).strip(), uncell(note).strip(), filled)
    if layouts and not any(layout.labels for layout in layouts.values()):
        raise _no_column(label, dict.fromkeys(name for names in layouts for name in names), str(path), "--label")


def _layout(names: Sequence[str], id: str, label: str) -> _Layout:
    numbered = re.compile(rf"{re.escape(label.strip())}([ _-]?\d+)?", re.IGNORECASE)
    plain = [name for name in names if numbered.fullmatch(name.strip())]
    if not plain and (path := match_column(label, names)):
        plain = [path]
    labels: dict[LabelColumn, list[str]] = {None: plain} if plain else {}
    for name in names:
        if name not in plain and (column := VerdictColumn.parse(name)):
            labels[column] = [name]
    key, item_id, note = (match_column(wanted, names) for wanted in (sheet_keys.KEY, id, sheet_keys.NOTE))
    return _Layout(key, item_id, note, labels)


def _no_column(name: str, known: Iterable[str], where: str, flag: str) -> Refused:
    error = unknown("column", name, known, where)
    return Refused(error.message, f"Name it with {flag}. {error.hint}")


def _accepts(row: dict[str, Any], headings: Sequence[str]) -> Accepts:
    """The different answers in these columns."""
    answers = [answer for heading in headings for answer in _answers(lookup(row, heading))]
    return list({as_text(answer): answer for answer in answers}.values())


def _answers(value: Any) -> Accepts:
    if type(value) is str:
        value = _list_or_text(uncell(value).strip().replace("\r\n", "\n"))
    return [each for each in members(value) if not is_blank(each)]


def _list_or_text(text: str) -> Any:
    if not text.startswith("["):
        return text
    straightened = text.translate(_STRAIGHT_QUOTES)
    for spelling in (text, straightened):
        if type(found := parse_cell(spelling)) is list:
            return found
    if _LOOKS_LIKE_LIST.fullmatch(straightened):
        raise ValueError(f"the label {text[:60]!r} looks like a list, but is not JSON")
    return text


class ItemFinder:
    """Finds the item that a row is about: by the sheet's key, else by its id."""

    def __init__(self, dataset: Dataset, rows: Sequence[LabelRow]) -> None:
        self.dataset = dataset
        self._written_ids = {row.id for row in rows if not row.key}

    def find(self, row: LabelRow) -> tuple[int, sheet_keys.Origin]:
        """The item's position, and how the row's sheet was made."""
        if not row.key:
            return self._by_id(row.id), sheet_keys.Origin()
        parsed = sheet_keys.parse_key(row.key)
        if parsed is None:
            raise Refused(f"its {sheet_keys.KEY} is damaged", "Copy it from the sheet as it was first written.")
        key, origin = parsed
        position = self._positions_by_key.get(key)
        if position is None:
            hint = "Give the --dataset-id that the sheet was made from."
            raise Refused(f"{self.dataset.name!r} does not hold item {row.id!r} with the body that was shown", hint)
        own = written_id(self.dataset.keys.ids[position])
        is_rewritten = not row.id[:1].isalpha() or row.id.lower() == own.lower()  # as a spreadsheet may do
        named = matching_ids(row.id, self.dataset.positions) if not is_rewritten else []
        if named and self.dataset.keys.ids[position] not in (row.id, *named):
            raise Refused(f"its id is {row.id!r}, but its key is that of {own!r}", "Were only some columns sorted?")
        return position, origin

    @cached_property
    def _positions_by_key(self) -> dict[str, int]:
        keys = self.dataset.keys
        return {key: position for position, key in enumerate(map(sheet_keys.item_key, keys.ids, keys.hashes))}

    def _by_id(self, written: str) -> int:
        """A spreadsheet writes both 007 and 7 as 7. That is safe to undo if just one id has that value."""
        alike = self._ids_by_number.get(Decimal(written), []) if _NUMBER.fullmatch(written) else []
        if written in alike:
            kept_its_spelling = written != as_key(str(Decimal(written))) or self._written_ids.issuperset(alike)
            alike = [written] if kept_its_spelling else alike
        if len(alike) > 1:
            raise Refused(f"the id {written!r} could be any of {listed(alike)}", _KEEP_KEYS)
        found = alike or matching_ids(written, self.dataset.positions)
        if len(found) != 1:
            problem = f"{self.dataset.name!r} has no item {written!r}" if written else "it has a label, but no id"
            raise Refused(problem, _KEEP_KEYS)
        return self.dataset.positions[found[0]]

    @cached_property
    def _ids_by_number(self) -> dict[Decimal, list[str]]:
        found = defaultdict(list)
        for item_id in filter(_NUMBER.fullmatch, self.dataset.keys.ids):
            found[Decimal(item_id)].append(item_id)
        return found
