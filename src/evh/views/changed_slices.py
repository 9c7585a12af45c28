"""Where it changed: the slices, by field, label and input length, in which an arm gained or lost most."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from evh.datasets import Dataset
from evh.datasets.fields import OUTCOME
from evh.project.values import folded_key, is_blank, members
from evh.stats import agreement
from evh.stats.intervals import FEWEST_GROUPS
from evh.stats.paired import moves
from evh.stats.series import Series
from evh.stats.slices import CLEAR, slice_verdict, standing_out
from evh.views.columns import Column
from evh.views.item_values import ItemValues, Part
from evh.views.positions import packed, unpicked
from evh.views.run_table import RunTable
from evh.views.score_figures import item_values, paired_on
from evh.views.sheet_data import ChangedSlice, ChangedSlices, Measure, RunFigures

MOST_VALUES = 200  # A field with more is free text.
LONGEST_VALUE = 200  # characters; so is one with longer values
FIRST_ITEMS = 1000  # by which that is told
MOST_NUMBERS = 10  # More than these are split into ranges.
MOST_UNMARKED = 5
ANSWERS_KAPPA = 0.4  # A field that agrees with the labels this far beyond chance holds some system's answers.


class SliceFinder:
    """Finds the slices of one table of runs. The items are split, and each arm's gains worked out, only once."""

    def __init__(self, run_table: RunTable, values: ItemValues) -> None:
        self._run_table, self._values = run_table, values
        self._gains: dict[tuple[str, str], Series] = {}

    def find(self, measure: Measure, positions: Sequence[int], runs: Sequence[RunFigures]) -> ChangedSlices | None:
        """Look through the slices of these items, whose figures are `runs`. None if no arm can be compared."""
        overall = {run.name: run.scores[measure.name].difference for run in runs if run.scores[measure.name].pairs}
        arms = [column for column in self._run_table.columns[1:] if column.name in overall]
        if not arms:
            return None
        positions = packed(unpicked(self._run_table.dataset, positions))
        slices = self._within(positions)
        tested = len(slices) * len(arms)
        marked, unmarked = list[ChangedSlice](), list[ChangedSlice]()
        for excess, column, number in self._candidates(arms, measure, positions, slices):
            if excess < CLEAR and len(unmarked) >= MOST_UNMARKED:
                break
            field, part = slices[number]
            paired = paired_on(self._run_table, column, measure, packed(part.positions))
            if paired.difference is None:
                continue
            verdict = slice_verdict(paired, tested)
            changed = ChangedSlice(
                arm=column.name,
                field=field,
                value=part.value,
                where=part.where,
                items=len(part.positions),
                difference=paired.difference,
                overall=overall[column.name],
                better=paired.better,
                worse=paired.worse,
                verdict=verdict,
                marked=verdict != "undecided",
            )
            (marked if changed.marked else unmarked).append(changed)
        listed = marked + unmarked[:MOST_UNMARKED]
        listed.sort(key=lambda each: (not each.marked, -abs(each.difference)))
        return ChangedSlices(measure.name, tested, listed)

    def _candidates(
        self, arms: Sequence[Column], measure: Measure, positions: Sequence[int], slices: Sequence[tuple[str, Part]]
    ) -> list[tuple[float, Column, int]]:
        """The slices that are worth an exact test, with their arms. Those that stand out most come first."""
        if not slices:
            return []
        positions_of = [packed(part.positions) for _, part in slices]
        found = [
            (excess, column, number)
            for column in arms
            for number, excess in standing_out(self._gains_of(column, measure), positions, positions_of).items()
        ]
        return sorted(found, key=itemgetter(0), reverse=True)

    def _within(self, positions: Sequence[int]) -> list[tuple[str, Part]]:
        """Each slice of these items that is large enough for a verdict, once. No score has a say in which they are."""
        is_kept = None if len(positions) == self._run_table.dataset.items else set(positions).__contains__
        found: dict[tuple[int, ...], tuple[str, Part]] = {}
        for field, part in self._parts:
            kept = list(filter(is_kept, part.positions)) if is_kept else part.positions
            if FEWEST_GROUPS <= len(kept) < len(positions):
                found.setdefault(tuple(kept), (field, part._replace(positions=kept)))
        return list(found.values())

    @cached_property
    def _parts(self) -> list[tuple[str, Part]]:
        values, every = self._values, range(self._run_table.dataset.items)
        names = [*_fields_to_slice_by(self._run_table), values.length_name]
        columns = dict(zip(names, values.columns(names), strict=True))  # in one pass
        if self._run_table.labels:
            (expected,) = values.columns([values.expected_name])
            names = [values.expected_name, *(name for name in names if not _holds_answers(columns[name], expected))]
        split = {name: values.parts(name, every, most=MOST_VALUES, most_numbers=MOST_NUMBERS) for name in names}
        return [(name, part) for name, parts in split.items() for part in parts or ()]

    def _gains_of(self, column: Column, measure: Measure) -> Series:
        key = (column.name, measure.name)
        if key not in self._gains:
            self._gains[key] = _gains(self._run_table, column, measure)
        return self._gains[key]


def _fields_to_slice_by(run_table: RunTable) -> list[str]:
    """Without free text, and without an arm's own results: where the baseline was right, another arm can only lose."""
    results = {name for column in run_table.columns for name in column.result_fields}
    fields = run_table.dataset.fields
    names = [name for name in fields if name not in results and not name.startswith(OUTCOME)]
    texts = [name for name in names if fields[name].type not in ("number", "boolean")]
    free_text = _free_text(run_table.dataset, texts) if texts else set()
    return [name for name in names if name not in free_text]


def _free_text(dataset: Dataset, names: Sequence[str]) -> set[str]:
    """The fields whose first values are long or many, so that they need not all be read and kept."""
    seen = {name: set[str]() for name in names}
    for fields in islice(chain.from_iterable(dataset.field_batches()), FIRST_ITEMS):
        for name, values in list(seen.items()):
            keys = list(map(folded_key, members(fields.get(name))))
            values.update(keys)
            if len(values) > MOST_VALUES or max(map(len, keys), default=0) > LONGEST_VALUE:
                del seen[name]
    return set(names).difference(seen)


def _holds_answers(field: Sequence[Any], expected: Sequence[Any]) -> bool:
    """Whether a field mostly repeats the label, as a file's other answers do. Its slices would echo the label's."""
    filled = (both for both in zip(field, expected, strict=True) if not any(map(is_blank, both)))
    first = list(islice(filled, FIRST_ITEMS))
    kappa = agreement([folded_key(value) for value, _ in first], [folded_key(label) for _, label in first]).kappa
    return kappa is not None and kappa >= ANSWERS_KAPPA


def _gains(run_table: RunTable, column: Column, measure: Measure) -> Series:
    """Enough to rank the slices by. With no known range the verdict goes by who won each item, and so does this."""
    before, after = (item_values(run_table, each, measure) for each in (run_table.columns[0], column))
    return after.minus(before) if measure.has_range else moves(before, after)
