"""The sheet, with hidden text taken out of its rows, figures and CSV."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, cast

import msgspec

from evh.datasets.fields import OUTCOME
from evh.labels import LabelSet
from evh.project import Refused
from evh.project.errors import unknown
from evh.tables.csv_writer import Columns, cell, csv_bytes
from evh.views.public.allowlist import Json, plain
from evh.views.public.truncation import truncate
from evh.views.public.what_is_hidden import PLACE, MaskedDataset, MaskedProject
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
        self.dataset, project = cast(MaskedDataset, run_table.dataset), cast(MaskedProject, run_table.project)
        self._hidden_sets = {each.name for each in run_table.sets if project.hides(each.dataset.name)}
        # A scorer's reason may quote the label.
        self._hidden_reasons = bool(
            run_table.labels and self._hidden_sets & {each.name for each in run_table.labels.sets}
        )
        self._previews: dict[int, Json] = {}
        self._matching = lru_cache(maxsize=8)(self._match)
        self._figures = lru_cache(maxsize=8)(self._work_out)
        if (field := run_table.subject.cluster_by) and any(field not in each for each in self.dataset.masks.values()):
            raise Refused(f"The field {field!r} is hidden on some items, so they cannot be clustered by it.")

    def visible(
        self, values: Sequence[Any], positions: Sequence[int] | None = None, *, label_sets: Sequence[LabelSet] = ()
    ) -> Sequence[Any]:
        if any(each.name in self._hidden_sets for each in label_sets):
            return [None] * len(values)
        if not (masks := self.dataset.masks):
            return values
        owners = range(len(values)) if positions is None else positions
        return [None if at in masks else value for at, value in zip(owners, values, strict=True)]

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

    def _work_out(self, selection: Selection) -> Json:
        sheet = self.sheet(selection)
        return {
            **plain(sheet, hidden=bool(self.dataset.masks) or self._hidden_reasons),
            "text": "hidden" if self.dataset.hidden else "open",
            "hidden_items": len(self.dataset.masks),
            "fields": [name for name in self.dataset.fields if not name.startswith(OUTCOME)],
        }

    def csv(self, selection: Selection) -> Iterator[bytes]:
        return csv_bytes(map(self._csv_columns, self.run_table.batches(self.matching(selection))))

    def matching(self, selection: Selection) -> Sequence[int]:
        return self._matching(msgspec.structs.replace(selection, by=None, offset=0, limit=0))

    def _match(self, selection: Selection) -> Sequence[int]:
        named = tuple(self.dataset.keys.ids[self._position(each)] for each in selection.items)
        matched = super().matching(msgspec.structs.replace(selection, items=named))
        if selection.sort not in ("id", "-id") or not self.dataset.masks:
            return matched
        # The order of withheld ids would tell something of them, so those come last, as they lie.
        withheld = {at for at in matched if self.dataset.public_id(at).startswith(PLACE)}
        return [at for at in matched if at not in withheld] + sorted(withheld)

    def _position(self, item_id: str) -> int:
        if not self.dataset.masks:
            return self.dataset.position(item_id)
        if item_id not in self._positions:
            raise unknown("item", item_id, list(self._positions)[:2000], f"the dataset {self.dataset.name!r}")
        return self._positions[item_id]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {self.dataset.public_id(at): at for at in range(self.dataset.items)}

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
            yield from map(self._row, batch, rows_at(self.run_table, self.signals, batch))

    def _row(self, at: int, row: Row) -> Json:
        hidden = at in self.dataset.masks
        shown: Json = plain(row, hidden=hidden)
        if hidden:
            shown |= {"id": self.dataset.public_id(at), "fields": self.dataset.mask(at, row.fields)}
        elif self._hidden_sets:
            shown["labels"] = [plain(each, hidden=each.set in self._hidden_sets) for each in row.labels]
            for across, each in zip(shown["cells"], row.cells, strict=True):
                for attempt, tried in zip(across["attempts"], each.attempts, strict=True):
                    attempt["scores"] = plain(tried.scores, hidden=self._hidden_reasons)
        return shown | {"hidden": hidden, "cut": False, "position": at, "trace": None}

    def _csv_columns(self, positions: Sequence[int]) -> Iterator[Columns]:
        for heading, cells in sheet_columns(self, positions):
            yield heading, self._csv_cells(positions, heading, cells)

    def _csv_cells(self, positions: Sequence[int], heading: str, cells: list[str]) -> list[str]:
        masks = self.dataset.masks
        if any(heading.startswith(f"label: {name} (") for name in self._hidden_sets):
            return [""] * len(cells)
        if not masks or heading in self._csv_figures:
            return cells
        if heading == "id":
            return [cell(self.dataset.public_id(at)) for at in positions]
        field = (
            heading.removeprefix("field: ") if heading.startswith("field: ") and heading in self._csv_unique else None
        )
        return [
            text if at not in masks or field in masks[at] else "" for at, text in zip(positions, cells, strict=True)
        ]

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
