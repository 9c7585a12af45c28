"""What it would take to decide a comparison that is too close."""

from collections.abc import Sequence
from math import fsum

from evh.runs.item_index import mean_of_known
from evh.scoring import ScorerSpec
from evh.views.columns import Column
from evh.views.positions import held_by
from evh.views.run_table import RunTable
from evh.views.sheet_data import MoreItems


def more_items(
    run_table: RunTable, column: Column, number: int, positions: Sequence[int], pairs: int, needed: int
) -> MoreItems:
    """Count the calls and their cost, for a run and the baseline to share `needed` more items than their `pairs`."""
    calls, costs = 0, list[float | None]()
    for each in (run_table.columns[0], column):
        answered_already = len(held_by(each, positions)) - pairs
        answers = max(0, needed - answered_already) * each.run.repeats
        calls += answers
        for price in (mean_of_known(each.output_columns.costs), _judging_cost(run_table, each, each.scorers[number])):
            if answers:
                costs.append(price and price * answers)
    return MoreItems(needed, calls, None if None in costs else fsum(filter(None, costs)))


def _judging_cost(run_table: RunTable, column: Column, spec: ScorerSpec) -> float | None:
    """For one answer, in US dollars. None is unknown."""
    if not spec.model or column.run.is_rival(spec):
        return 0.0
    stored = column.reader.stored(spec, run_table.labels)
    judged = stored.scoring.judges[stored.name] if stored else None
    if judged is None or judged.spent is None or judged.calls == judged.reused:
        return None
    return judged.spent / (judged.calls - judged.reused) * judged.calls / column.run.outputs
