"""The rows behind the sheet's counts: those that an arm won or lost, that have a fault, or that it confused."""

from collections.abc import Iterable, Sequence
from typing import get_args

from evh.project import Refused
from evh.project.errors import unknown
from evh.scoring.outputs import Fault
from evh.stats.paired import moves
from evh.views.class_figures import confused_items, why_no_classes
from evh.views.columns import Column
from evh.views.item_values import Visible
from evh.views.positions import held_by, unpicked
from evh.views.run_table import RunTable
from evh.views.score_figures import compared_items, faulty_items, item_values, measure_named, scorer_number
from evh.views.sheet_data import Measure, Selection
from evh.views.weighted_figures import design_for

OUTCOMES = ("all", "scored", "unscored", *get_args(Fault), "missing")


class ScoreFilters:
    """The part of one selection that looks at scores. A row passes a filter if any of the chosen arms makes it so."""

    def __init__(self, run_table: RunTable, selection: Selection, visible: Visible) -> None:
        self._run_table, self._selection, self._visible = run_table, selection, visible
        self._columns = run_table.columns
        if selection.arm is not None:
            self._columns = [_column_named(run_table, selection.arm)]

    def passing(self, positions: Sequence[int]) -> Sequence[int]:
        """Those of these positions that pass, in the same order."""
        selection, dataset = self._selection, self._run_table.dataset
        if selection.counted:
            positions = unpicked(dataset, positions)
        if selection.picked:
            positions = [position for position in positions if dataset.keys.picked[position]]
        measure = measure_named(self._run_table, selection.scorer)
        found = []
        if selection.worse:
            found.append(self._moved(measure, positions, -1))
        if selection.better:
            found.append(self._moved(measure, positions, +1))
        if selection.outcome is not None:
            found.append(self._with_outcome(measure, positions, selection.outcome))
        if selection.truth is not None or selection.answer is not None:
            found.append(self._confused(positions))
        return sorted(set.intersection(*found)) if found else positions

    def _moved(self, measure: Measure, positions: Sequence[int], direction: int) -> set[int]:
        """An item with no score on either side has not moved, and one with repeats moves by their mean."""
        run_table, flag = self._run_table, "--better" if direction > 0 else "--worse"
        if len(run_table.columns) < 2:
            raise Refused(f"{flag} compares an arm with the baseline, so it needs two runs.", "List them: evh runs")
        baseline = run_table.columns[0]
        if self._columns == [baseline]:
            others = ", ".join(column.name for column in run_table.columns[1:])
            raise Refused(f"{baseline.name} is the baseline, which {flag} compares with.", f"Choose an arm: {others}.")
        found: set[int] = set()
        for column in self._columns:
            if column is baseline:
                continue
            before, after = (item_values(run_table, each, measure) for each in (baseline, column))
            moved = moves(before, after, lower_is_better=measure.lower_is_better).places_of(direction)
            if self._selection.counted:
                found |= set(moved).intersection(compared_items(run_table, column, measure, positions))
            else:
                found.update(moved)
        return found.intersection(positions)

    def _with_outcome(self, measure: Measure, positions: Sequence[int], outcome: str) -> set[int]:
        if outcome not in OUTCOMES:
            raise unknown("outcome", outcome, OUTCOMES)
        found: set[int] = set()
        for column in self._columns:
            found.update(self._of_one_run(column, measure, held_by(column, positions), outcome))
        return found

    def _of_one_run(self, column: Column, measure: Measure, positions: Sequence[int], outcome: str) -> Iterable[int]:
        if outcome == "all":
            return positions
        number = scorer_number(self._run_table, measure)
        if outcome not in ("scored", "unscored"):
            return faulty_items(self._run_table, column, number or 0, positions).get(outcome, ())
        values = item_values(self._run_table, column, measure).values
        scored = [position for position in positions if values[position] is not None]
        design = None if number is None else design_for(self._run_table, column.scorers[number])
        if design and self._selection.counted:
            scored = list(design.described(scored))
        return scored if outcome == "scored" else set(positions).difference(scored)

    def _confused(self, positions: Sequence[int]) -> set[int]:
        run_table, selection, labels = self._run_table, self._selection, self._run_table.labels
        if labels is None or why_no_classes(run_table):
            raise Refused(why_no_classes(run_table) or "", "Filter by the label instead: --where expected:VALUE")
        if list(self._visible(labels.column, label_sets=labels.sets)) != list(labels.column):
            raise Refused("Classes are left out, as some labels are hidden.")
        found: set[int] = set()
        for column in self._columns:
            cells = confused_items(run_table, column, positions, only_described=selection.counted)
            for (truth, answer), members in cells.items():
                if _is_class(truth, selection.truth, cells) and _is_class(answer, selection.answer, cells):
                    found.update(members)
        return found


def _is_class(name: str, wanted: str | None, cells: Iterable[tuple[str, str]]) -> bool:
    """Case counts only where a class is spelt exactly so."""
    if wanted is None or name == wanted:
        return True
    return name.casefold() == wanted.casefold() and not any(wanted in cell for cell in cells)


def _column_named(run_table: RunTable, name: str) -> Column:
    for column in run_table.columns:
        if name in (column.name, column.run.name):
            return column
    raise unknown("arm", name, [column.name for column in run_table.columns], "this sheet")
