"""Where it changed: the slices, by field, label and input length, in which an arm gained or lost most."""

from collections.abc import Sequence
from operator import sub

from evh.datasets.fields import OUTCOME
from evh.stats.intervals import FEWEST_GROUPS
from evh.stats.paired import moves
from evh.stats.slices import slice_verdict, standing_out
from evh.views.columns import Column
from evh.views.item_values import ItemValues, Part
from evh.views.positions import at, unpicked
from evh.views.run_table import RunTable
from evh.views.score_figures import item_values, paired_on
from evh.views.sheet_data import ChangedSlice, ChangedSlices, Measure, RunFigures

MOST_VALUES = 200  # A field with more is free text.
MOST_NUMBERS = 10  # More than these are split into ranges.


def changed_slices(
    run_table: RunTable, values: ItemValues, measure: Measure, positions: Sequence[int], runs: Sequence[RunFigures]
) -> ChangedSlices | None:
    """Look through the slices of these items, whose figures are `runs`. None if no arm can be compared."""
    candidates = [
        (column, figures.scores[measure.name].difference)
        for column, figures in zip(run_table.columns[1:], runs[1:], strict=True)
        if figures.scores[measure.name].pairs
    ]
    if not candidates:
        return None
    positions = unpicked(run_table.dataset, positions)
    slices = _slices(run_table, values, positions)
    tested = len(slices) * len(candidates)
    found = []
    for column, overall in candidates:
        gains = _gains(run_table, column, measure, positions)
        for number in standing_out(gains, [part.positions for _, part in slices]):
            field, part = slices[number]
            paired = paired_on(run_table, column, measure, part.positions)
            if paired.difference is None:
                continue
            verdict = slice_verdict(paired, tested)
            found.append(
                ChangedSlice(
                    arm=column.name,
                    field=field,
                    value=part.value,
                    where=part.where,
                    items=len(part.positions),
                    difference=paired.difference,
                    overall=overall,
                    better=paired.better,
                    worse=paired.worse,
                    verdict=verdict,
                    marked=verdict != "undecided",
                )
            )
    found.sort(key=lambda each: (not each.marked, -abs(each.difference)))
    return ChangedSlices(measure.name, tested, found)


def _slices(run_table: RunTable, values: ItemValues, positions: Sequence[int]) -> list[tuple[str, Part]]:
    """Every slice that is large enough for a verdict, once. No score has a say in which these are."""
    names = [values.expected_name] if run_table.labels else []
    names += [*_fields_of_the_items(run_table), values.length_name]
    values.columns(names)  # in one pass
    found: dict[tuple[int, ...], tuple[str, Part]] = {}
    for name in names:
        for part in values.parts(name, positions, most=MOST_VALUES, most_numbers=MOST_NUMBERS) or ():
            if FEWEST_GROUPS <= len(part.positions) < len(positions):
                found.setdefault(tuple(part.positions), (name, part))
    return list(found.values())


def _fields_of_the_items(run_table: RunTable) -> list[str]:
    """Without those that hold an arm's own results: where the baseline was right, any other arm can only lose."""
    results = set()
    for column in run_table.columns:
        if recording := column.run.config.recording:
            results |= {recording.field, recording.score_field, recording.cost_field, recording.latency_field}
    fields = run_table.dataset.fields
    return [name for name in fields if name not in results and not name.startswith(OUTCOME)]


def _gains(run_table: RunTable, column: Column, measure: Measure, positions: Sequence[int]) -> Sequence[float | None]:
    """For every item of the dataset, enough to rank the slices by. Outside `positions` it is None."""
    before, after = (item_values(run_table, each, measure) for each in (run_table.columns[0], column))
    gains: Sequence[float | None]
    if not measure.has_range:  # The verdict then goes by who won each item.
        gains = moves(before, after)
    elif None in before or None in after:
        gains = [None if old is None or new is None else new - old for old, new in zip(before, after, strict=True)]
    else:
        gains = list(map(sub, after, before))
    if len(positions) == len(gains):
        return gains
    within: list[float | None] = [None] * len(gains)
    for position, gain in zip(positions, at(gains, positions), strict=True):
        within[position] = gain
    return within
