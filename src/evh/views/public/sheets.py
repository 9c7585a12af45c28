"""The sheet, with hidden text taken out of its rows, figures and CSV."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, cast

import msgspec

from evh.datasets.fields import OUTCOME
from evh.labels import LabelSet
from evh.project import Refused
from evh.project.ids import written_id
from evh.tables.csv_writer import Columns, cell, csv_bytes, uncell
from evh.views.public.allowlist import Json
from evh.views.public.masked_project import PLACE, MaskedDataset, MaskedProject
from evh.views.public.net import WITHHELD
from evh.views.public.truncation import truncate
from evh.views.rows import rows_at
from evh.views.run_table import RunTable
from evh.views.sheet import Inspector
from evh.views.sheet_csv import sheet_columns
from evh.views.sheet_data import Row, Selection

PREVIEW = 2000  # characters of each text in a row
ROWS_KEPT = 1000


class PublicInspector(Inspector):
    """An inspector that gives JSON values, with hidden text taken out."""

    def __init__(self, run_table: RunTable) -> None:
        super().__init__(run_table)
        self.dataset, self._project = cast(MaskedDataset, run_table.dataset), cast(MaskedProject, run_table.project)
        in_force = run_table.labels.sets if run_table.labels else []
        self._hidden_labels = {each.name: self._rows_with_hidden_label(each) for each in (*run_table.sets, *in_force)}
        # A scorer's reason may quote the label.
        self._hidden_reasons = set[int]().union(*(self._hidden_labels[each.name] for each in in_force))
        self._previews: dict[int, Json] = {}
        self._matching = lru_cache(maxsize=8)(self._match)
        self._figures = lru_cache(maxsize=8)(self._work_out)

    def visible(
        self, values: Sequence[Any], positions: Sequence[int] | None = None, *, label_sets: Sequence[LabelSet] = ()
    ) -> Sequence[Any]:
        if not self._project.hides_anything:
            return values
        shown, owners = list(values), range(len(values)) if positions is None else positions
        for hidden in filter(None, [self.dataset.masks, *(self._hidden_labels.get(each.name) for each in label_sets)]):
            shown = [None if at in hidden else value for at, value in zip(owners, shown, strict=True)]
        return shown if self.dataset.hidden else cast(list[Any], self._project.net(shown, None))

    def page(self, selection: Selection) -> Json:
        """Long texts are cut, and the row says so."""
        matched = self.matching(selection)
        rows = self._previews_at(matched[selection.offset : selection.offset + selection.limit])
        figures = self._figures(selection.of_figures())
        runs = [run | {"stale": stale} for run, stale in zip(figures["runs"], self.staleness(), strict=True)]
        return {
            **figures,
            "runs": runs,
            "matched": len(matched),
            "offset": selection.offset,
            "rows": [dict(row) for row in rows],
        }

    def item(self, item_id: str) -> Json:
        """One row, whole."""
        known = self._previews.get(at := self._position(item_id))
        return dict(known) if known and not known["cut"] else next(self._rows([at]))

    def place(self, selection: Selection, item_id: str) -> Json:
        """An item's `number` among a selection's `total` rows, and the `previous` and `next` ids, where it has them."""
        matched, at = self.matching(selection), self._position(item_id)
        place: Json = {"number": None, "total": len(matched), "previous": None, "next": None}
        if at in matched:
            index = matched.index(at)
            place["number"] = index + 1
            for name, neighbour in (("previous", index - 1), ("next", index + 1)):
                if 0 <= neighbour < len(matched):
                    (place[name],) = self.dataset.public_ids([matched[neighbour]])
        return place

    def _work_out(self, selection: Selection) -> Json:
        sheet = self.sheet(selection)
        hidden = bool(self.dataset.masks or self._hidden_reasons) or self._withholds_a_label()
        if hidden and not sheet.classes_left_out:
            sheet.classes_left_out = "Classes are left out, as some labels are hidden."
        return {
            **self._project.public(sheet, hidden=hidden),
            "text": "hidden" if self.dataset.hidden else "open",
            "hidden_items": len(self.dataset.masks),
            "fields": [name for name in self.dataset.fields if not name.startswith(OUTCOME)],
        }

    def _withholds_a_label(self) -> bool:
        """The classes are read from the labels, and those that are withheld could not be told apart."""
        labels = self.run_table.labels
        if labels is None or not self._project.hides_anything:
            return False
        column = list(labels.column)
        return bool(self._project.net(column, None) != column)

    def csv(self, selection: Selection) -> Iterator[bytes]:
        return csv_bytes(map(self._csv_columns, self.run_table.batches(self.matching(selection))))

    def matching(self, selection: Selection) -> Sequence[int]:
        return self._matching(msgspec.structs.replace(selection, by=None, offset=0, limit=0))

    def _match(self, selection: Selection) -> Sequence[int]:
        named = tuple(written_id(self.dataset.keys.ids[self._position(each)]) for each in selection.items)
        matched = super().matching(msgspec.structs.replace(selection, items=named))
        if selection.sort not in ("id", "-id") or not self._project.hides_anything:
            return matched
        # The order of withheld ids would tell something of them, so those come last, as they lie.
        ids = self.dataset.public_ids(matched)
        withheld = {at for at, shown in zip(matched, ids, strict=True) if shown.startswith(PLACE)}
        return [at for at in matched if at not in withheld] + sorted(withheld)

    def _position(self, item_id: str) -> int:
        """A right guess at a withheld id gets the same reply as a wrong one, and no id is suggested."""
        if not self._project.hides_anything:
            return self.dataset.position(item_id)
        place = re.fullmatch(rf"{PLACE}([1-9]\d{{0,9}})", item_id)
        if place and int(place[1]) <= self.dataset.items:
            return int(place[1]) - 1
        with suppress(Refused):
            at = self.dataset.position(item_id)
            if not self.dataset.public_ids([at])[0].startswith(PLACE):
                return at
        raise Refused(f"There is no item {item_id!r} in the dataset {self.dataset.name!r}.")

    def _rows_with_hidden_label(self, label_set: LabelSet) -> set[int]:
        """Those that are not hidden themselves, and take a label from a row that is."""
        hashes = () if self.dataset.hidden else self._project.hidden_labels(label_set)
        rows = enumerate(self.dataset.keys.hashes) if hashes else ()
        return {at for at, digest in rows if digest in hashes and at not in self.dataset.masks}

    def _previews_at(self, positions: Sequence[int]) -> list[Json]:
        if len(self._previews) > ROWS_KEPT:
            self._previews.clear()
        new = [at for at in positions if at not in self._previews]
        for at, row in zip(new, self._rows(new), strict=True):
            short = truncate(row, PREVIEW)
            self._previews[at] = row if short is row else {**short, "id": row["id"], "cut": True}
        return [self._previews[at] for at in positions]

    def _rows(self, positions: Sequence[int]) -> Iterator[Json]:
        for batch in filter(None, self.run_table.batches(positions)):
            rows = rows_at(self.run_table, self.signals, batch)
            others = [row for at, row in zip(batch, rows, strict=True) if at not in self.dataset.masks]
            filtered = iter(self._project.public(others))
            for at, row, item_id in zip(batch, rows, self.dataset.public_ids(batch), strict=True):
                hidden = at in self.dataset.masks
                shown = self._hidden_row(at, row) if hidden else self._open_row(at, row, next(filtered))
                yield shown | {"id": item_id, "hidden": hidden, "cut": False, "position": at, "trace": None}

    def _hidden_row(self, at: int, row: Row) -> Json:
        return {**self._project.public(row, hidden=True), "fields": self.dataset.mask(at, row.fields)}

    def _open_row(self, at: int, row: Row, shown: Json) -> Json:
        """What a scorer read from a hidden or withheld text, or said of it, is a part of it that the net may miss."""
        if not self._project.hides_anything:
            return shown
        hides_reasons = at in self._hidden_reasons
        for label, public in zip(row.labels, shown["labels"], strict=True):
            if at in self._hidden_labels[label.set]:
                public.update(self._project.public(label, hidden=True))
            elif public["accepts"] != label.accepts:
                public["decisions"], hides_reasons = public["accepts"], True
        attempts = [attempt for across in row.cells for attempt in across.attempts]
        shown_attempts = [attempt for across in shown["cells"] for attempt in across["attempts"]]
        for attempt, public in zip(attempts, shown_attempts, strict=True):
            is_withheld = public["output"] != attempt.output
            if is_withheld:
                public["decision"] = public["output"] if attempt.decision == attempt.output else WITHHELD
            if is_withheld or hides_reasons:
                public["scores"] = self._project.public(attempt, hidden=True)["scores"]
        return shown

    def _csv_columns(self, positions: Sequence[int]) -> Iterator[Columns]:
        outputs: list[str] = []
        for heading, cells in sheet_columns(self, positions):
            if self._project.hides_anything and heading not in self._csv_figures:
                cells = self._csv_cells(positions, heading, cells)
            if heading.endswith(": output"):
                outputs = cells
            elif heading.endswith(": decision") and outputs:
                cells = [WITHHELD if output == WITHHELD else text for text, output in zip(cells, outputs, strict=True)]
            yield heading, cells

    def _csv_cells(self, positions: Sequence[int], heading: str, cells: list[str]) -> list[str]:
        if heading == "id":
            return list(map(cell, self.dataset.public_ids(positions)))
        is_field = heading.startswith("field: ") and heading in self._csv_unique
        field, masks = heading.removeprefix("field: ") if is_field else None, self.dataset.masks
        labels = next(
            (rows for name, rows in self._hidden_labels.items() if heading.startswith(f"label: {name} (")), ()
        )
        is_hidden = (at in labels or (at in masks and field not in masks[at]) for at in positions)
        cells = ["" if hidden else text for hidden, text in zip(is_hidden, cells, strict=True)]
        if self.dataset.hidden:
            return cells
        filtered = self._project.net(list(map(uncell, cells)), None)
        return [WITHHELD if kept is None else text for text, kept in zip(cells, filtered, strict=True)]

    @cached_property
    def _csv_figures(self) -> set[str]:
        """The headings that stay on a hidden row."""
        scores = {f"{column.name}: {spec.name}" for column in self.run_table.columns for spec in column.scorers}
        statuses = {f"{column.name}: status" for column in self.run_table.columns}
        return {"signals", "picked", "winners", *scores, *statuses} & self._csv_unique

    @cached_property
    def _csv_unique(self) -> set[str]:
        """A scorer or an arm may be so named that a figure shares its heading with a column of text."""
        counts = Counter(heading for heading, _ in sheet_columns(self, []))
        return {heading for heading, count in counts.items() if count == 1}
