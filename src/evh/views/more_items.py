"""What it would take to decide a comparison that is too close."""

from collections.abc import Sequence
from math import fsum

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
        judging_cost = each.judging_cost(each.scorers[number], run_table.labels)
        for price in (_mean_cost(each), judging_cost):
            if answers:
                costs.append(price and price * answers)
    return MoreItems(needed, calls, None if None in costs else fsum(filter(None, costs)))


def _mean_cost(column: Column) -> float | None:
    known = column.costs.by_line.known() if column.costs else None
    return known.total() / len(known) if known else None
