"""The signals: what makes a row worth a look."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations
from operator import ne
from typing import Any

from evh.datasets import Dataset, versions
from evh.labels import align_labels
from evh.project.progress import note
from evh.project.values import MISSING, folded_key, is_blank, members
from evh.runs.same_decision import Same
from evh.runs.scorecard import DEFAULT_SCORER
from evh.scoring import ScorerSpec
from evh.views.columns import Column
from evh.views.run_table import RunTable
from evh.views.sheet_data import SIGNALS, Signal

FEW_VALUES = 30  # A field with more is free text, in which every value is new.


class Signals:
    """Each signal is a flag for each item."""

    def __init__(self, run_table: RunTable) -> None:
        self._run_table = run_table
        self._none = [False] * run_table.dataset.items

    def all(self) -> dict[Signal, list[bool]]:
        """Every signal's flags, by its name."""
        return {name: getattr(self, name) for name in SIGNALS}

    @cached_property
    def wrong(self) -> list[bool]:
        """The primary scorer finds the baseline wrong. With repeats, any wrong try counts."""
        if not self._run_table.columns:
            return self._none
        column = self._run_table.columns[0]
        scorer = wrong_scorer(column.primary) if self._run_table.subject.wrong_against else column.primary
        rights = column.score_columns(scorer, self._run_table.wrong_labels).rights
        flags = [right is False for right in rights]
        return flags if column.index.one_each else column.index.by_item(flags, any, False)

    @cached_property
    def disagree(self) -> list[bool]:
        """Another run decides otherwise than the baseline."""
        return self._decided_otherwise([(0, other) for other in range(1, len(self._run_table.columns))])

    @cached_property
    def split(self) -> list[bool]:
        """The runs other than the baseline differ among themselves."""
        return self._decided_otherwise(list(combinations(range(1, len(self._run_table.columns)), 2)))

    @cached_property
    def unlabelled(self) -> list[bool]:
        """No set labels the item."""
        columns = [align_labels(each, self._run_table.dataset) for each in self._run_table.sets]
        if any(all(column) for column in columns):
            return self._none
        return [not any(row) for row in zip(self._none, *columns, strict=True)]

    @cached_property
    def new(self) -> list[bool]:
        """A field has a value that the other dataset never had."""
        return list(map(any, zip(self._none, *self.new_fields.values(), strict=True)))

    @cached_property
    def new_fields(self) -> dict[str, list[bool]]:
        """For each field that has few values in the other dataset, whether each item's is one that it never had."""
        if (other := self._run_table.new_vs) is None:
            return {}
        shared = [name for name in self._run_table.dataset.fields if name in other.fields]
        kinds = {name: {other.fields[name].type, self._run_table.dataset.fields[name].type} for name in shared}
        closed = {name for name in shared if not kinds[name].isdisjoint(("choice", "boolean"))}
        seen = _values_in(other, shared, lambda name: name in closed)
        for earlier in versions(self._run_table.project, other)[1:]:
            for name, values in _values_in(earlier, seen, lambda _: True).items():
                seen[name] |= values
        columns = zip(seen.items(), self._run_table.fields(list(seen)), strict=True)
        return {name: _each_distinct(values, known.issuperset) for (name, known), values in columns}

    def _decided_otherwise(self, pairs: list[tuple[int, int]]) -> list[bool]:
        """Two agents also differ when the gate allowed a call for one and denied the same call for the other."""
        flags = list(self._any_differ(pairs))
        for a, b in pairs:
            for position in _gated_otherwise(self._run_table.columns[a], self._run_table.columns[b]):
                flags[position] = True
        return flags

    def _any_differ(self, pairs: Iterable[tuple[int, int]]) -> list[bool]:
        if not (wanted := list(pairs)):
            return self._none
        if self._same is None:  # Equality is transitive, so one set a row stands for all the pairs.
            columns = [self._run_table.columns[at].decisions for at in sorted({at for pair in wanted for at in pair})]
            if all(column.decided_all for column in self._run_table.columns):
                return _not_all_equal(columns)
            needs_baseline = wanted[0][0] == 0
            rows = zip(*columns, strict=True)
            return [len({*row, None}) > 2 and not (needs_baseline and row[0] is None) for row in rows]
        flags, errors = self._none, set[str]()
        for a, b in wanted:
            outputs = zip(flags, self._outputs[a], self._outputs[b], strict=True)
            flags = [flag or (x != y and differ(self._same, x, y, errors)) for flag, x, y in outputs]
        if errors:
            note(f"The adapter's `same` raised {', '.join(sorted(errors))} on some outputs; those count as different.")
        return flags

    @cached_property
    def _same(self) -> Same | None:
        return self._run_table.columns[0].same_function()

    @cached_property
    def _outputs(self) -> list[list[Any]]:
        return [column.whole_outputs() for column in self._run_table.columns]


def _gated_otherwise(first: Column, second: Column) -> Iterator[int]:
    """The items on which the gate's verdicts on one call differ between two agents."""
    first_rulings, second_rulings = first.output_columns.rulings, second.output_columns.rulings
    if not (first_rulings and second_rulings):
        return
    for position, (x, y) in enumerate(zip(first.typical_lines, second.typical_lines, strict=True)):
        if x in first_rulings and y in second_rulings:
            ours, theirs = first_rulings[x], second_rulings[y]
            if any(any(map(ne, ours[call], theirs[call])) for call in ours.keys() & theirs):
                yield position


def _not_all_equal(columns: list[list[Any]]) -> list[bool]:
    differs = list(map(ne, columns[0], columns[1]))
    for column in columns[2:]:
        differs = [flag or first != other for flag, first, other in zip(differs, columns[0], column, strict=True)]
    return differs


def wrong_scorer(primary: ScorerSpec) -> ScorerSpec:
    """For --wrong-against: the primary scorer if it reads labels at no cost, else `match` on the same part."""
    if primary.needs_labels and not primary.model:
        return primary
    return DEFAULT_SCORER.reading_as(primary)


def differ(same: Same, a: Any, b: Any, errors: set[str]) -> bool:
    """Whether an adapter's `same` tells two outputs apart. The type of any error is added to `errors`."""
    if a is MISSING or b is MISSING:
        return False
    if is_blank(a) or is_blank(b):
        return is_blank(a) != is_blank(b)
    try:
        return not same(a, b)
    except Exception as error:
        errors.add(type(error).__name__)
        return True


def _classes(value: Any) -> set[str]:
    return {folded_key(each) for each in members(value)} - {""}


def _distinct(values: Sequence[Any]) -> Iterable[Any]:
    try:
        return set(values)
    except TypeError:  # lists or objects
        return values


def _each_distinct(values: Sequence[Any], known: Callable[[set[str]], bool]) -> list[bool]:
    try:
        new = {value for value in set(values) if not known(_classes(value))}
    except TypeError:
        return [not known(_classes(value)) for value in values]
    return [value in new for value in values]


def _values_in(dataset: Dataset, names: Iterable[str], unlimited: Callable[[str], bool]) -> dict[str, set[str]]:
    seen = {name: set[str]() for name in names}
    for rows in dataset.field_batches():
        for name, values in list(seen.items()):
            values.update(*map(_classes, _distinct([row.get(name) for row in rows])))
            if len(values) > FEW_VALUES and not unlimited(name):
                del seen[name]
        if not seen:
            break
    return seen
