"""What items are filtered, grouped and sliced by: their fields, their label and the length of their input."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol, cast

from evh.datasets.dataset import Body
from evh.datasets.filters import Where, number_in
from evh.labels import LabelSet
from evh.project import Refused
from evh.project.values import MISSING, as_key, as_number, as_text, folded_key, is_blank
from evh.scoring import decision_reader
from evh.views.positions import at
from evh.views.run_table import RunTable

EXPECTED, INPUT_LENGTH = "expected", "input_length"
OWN_PREFIX = "item."  # before one of those two, where a field has the same name
RANGES = 4  # that numbers are split into, each with about as many items
SPELLINGS = 10  # of each value, such as in capitals, before a field is taken for free text

_NUMBERS = {bool, int, float}


class Visible(Protocol):
    """`Inspector.visible`: the values, with None in place of any that may not be seen."""

    def __call__(
        self, values: Sequence[Any], positions: Sequence[int] | None = None, *, label_sets: Sequence[LabelSet] = ()
    ) -> Sequence[Any]:
        """`values[i]` belongs to the item at `positions[i]`."""


class Part(NamedTuple):
    """The items that share a value, or a range of numbers."""

    value: str  # in words; empty for the items that have none
    where: str  # the filter that keeps exactly these
    positions: list[int]


class ItemValues:
    """Columns with a value for each item, none of which is hidden. A list stands for each of its members."""

    def __init__(self, run_table: RunTable, visible: Visible) -> None:
        self._run_table, self._visible = run_table, visible
        fields = run_table.dataset.fields
        self.expected_name = OWN_PREFIX + EXPECTED if EXPECTED in fields else EXPECTED
        self.length_name = OWN_PREFIX + INPUT_LENGTH if INPUT_LENGTH in fields else INPUT_LENGTH
        self.names = [*fields, self.expected_name, self.length_name]

    def columns(self, names: Sequence[str]) -> list[Sequence[Any]]:
        """For each name, every item's value. The fields are read in one pass."""
        own = (self.expected_name, self.length_name)
        fields = [name for name in names if name not in own]
        found: dict[str, Sequence[Any]] = dict(zip(fields, self._run_table.fields(fields, also_known=own), strict=True))
        if self.expected_name in names:
            found[self.expected_name] = self._expected
        if self.length_name in names:
            found[self.length_name] = self._input_lengths
        return [found[name] for name in names]

    def passing(self, where: Sequence[str]) -> Sequence[int]:
        """The positions of the items that pass all of these filters."""
        filters = [Where(text, self.names) for text in where]
        kept: Sequence[int] = range(self._run_table.dataset.items)
        for each, values in zip(filters, self.columns([each.field for each in filters]), strict=True):
            if _equal_values_read_alike(values):
                passing = set(filter(each.passes, set(values)))
                kept = [position for position in kept if values[position] in passing]
            else:
                kept = [position for position in kept if each.passes(values[position])]
        return kept

    def parts(self, name: str, positions: Sequence[int], *, most: int, most_numbers: int) -> list[Part] | None:
        """These items by their value, or None if there are more than `most` values.

        Lengths, and numbers of which there are more than `most_numbers`, are split into ranges.
        """
        values = at(self.columns([name])[0], positions)
        numbers = _as_numbers(values)
        if numbers is not None and (name == self.length_name or len(set(numbers) - {None}) > most_numbers):
            return _ranges(name, numbers, positions)
        members = _by_value(values, positions, most * SPELLINGS)
        if members is None:
            return None
        spellings = defaultdict[str, list[Any]](list)
        for value in members:
            spellings[folded_key(value)].append(value)
        if len(spellings) > most:
            return None
        parts = {}
        for alike in spellings.values():
            text = as_key(alike[0])
            parts[text] = Part(text, f"{name}:{text}", _merged([members[value] for value in alike]))
        return [parts[text] for text in in_order(parts)]

    @cached_property
    def _expected(self) -> Sequence[Any]:
        """Each item's accepted answers, as the primary scorer reads them."""
        labels, scorer = self._run_table.labels, self._run_table.scorer
        if labels is None:
            raise Refused("With no labels, no item has an expected answer.", "Choose a label set with --labels.")
        column = self._visible(labels.column, label_sets=labels.sets)
        if scorer and (read := decision_reader(scorer, or_whole=True)):
            column = [accepts and [None if each is None else read(each) for each in accepts] for accepts in column]
        # One text stands alone, as a list of any other value would be taken for its members.
        return [each[0] if each and len(each) == 1 and type(each[0]) is str else each or None for each in column]

    @cached_property
    def _input_lengths(self) -> list[int | None]:
        """In characters, of the JSON if an input is not a text."""
        lengths: list[int | None] = []
        for batch in self._run_table.dataset.batches("bodies", Body):
            positions = range(len(lengths), len(lengths) + len(batch))
            bodies = self._visible([line.body for line in batch], positions)
            lengths += [len(body) if type(body) is str else _json_length(body) for body in bodies]
        return lengths


def in_order(texts: Collection[str]) -> list[str]:
    """By value if all are numbers, else alphabetically. A blank comes last."""
    filled = sorted(filter(None, texts))
    with suppress(ValueError):
        filled = sorted(filled, key=as_number)
    return [*filled, ""] if "" in texts else filled


def _json_length(body: Any) -> int | None:
    return None if body is None else len(as_text(body, sort_keys=False))


def _equal_values_read_alike(values: Sequence[Any]) -> bool:
    """Whether each different value can be looked at once. True equals 1, and a list cannot be looked up."""
    types = set(map(type, values)) - {str, type(None), type(MISSING)}
    return len(types) <= 1 and types <= _NUMBERS


def _grouped(keys: Iterable[Hashable], positions: Sequence[int]) -> dict[Any, list[int]]:
    members = defaultdict[Any, list[int]](list)
    for position, key in zip(positions, keys, strict=True):
        members[key].append(position)
    return members


def _by_value(values: Sequence[Any], positions: Sequence[int], most: int) -> dict[Any, list[int]] | None:
    """The positions that have each value, or None if there are more than `most`."""
    if _equal_values_read_alike(values):
        return _grouped(values, positions) if len(set(values)) <= most else None
    members = defaultdict[str, list[int]](list)
    for position, value in zip(positions, values, strict=True):
        keys = dict.fromkeys(map(as_key, value or [None])) if type(value) is list else [as_key(value)]
        for key in keys:
            members[key].append(position)
        if len(members) > most:
            return None
    return members


def _merged(lists: Sequence[list[int]]) -> list[int]:
    return lists[0] if len(lists) == 1 else sorted(set(chain.from_iterable(lists)))


def _as_numbers(values: Sequence[Any]) -> Sequence[float | None] | None:
    """With None for a blank. The whole is None unless every other value is a number."""
    if set(map(type, values)) <= {int, float, type(None)}:
        return values
    numbers = []
    for value in values:
        number = number_in(value)
        if number is None and not is_blank(value):
            return None
        numbers.append(number)
    return numbers


def _ranges(name: str, numbers: Sequence[float | None], positions: Sequence[int]) -> list[Part]:
    """Ranges with about as many items each, and then the blanks. Equal numbers stay together."""
    counts = Counter(numbers)
    counts.pop(None, None)
    total, below = counts.total(), 0
    range_of: dict[float | None, int] = {None: RANGES}
    within = defaultdict[int, list[float]](list)
    for number in sorted(cast(Iterable[float], counts)):
        place = int((below + counts[number] / 2) * RANGES / total)
        range_of[number] = place
        within[place].append(number)
        below += counts[number]
    members = _grouped(map(range_of.__getitem__, numbers), positions)
    parts = [_range_part(name, each[0], each[-1], members[place]) for place, each in within.items()]
    return [*parts, Part("", f"{name}:", members[RANGES])] if RANGES in members else parts


def _range_part(name: str, low: float, high: float, positions: list[int]) -> Part:
    start, end = as_key(low), as_key(high)
    return Part(start if low == high else f"{start} to {end}", f"{name}:{start}..{end}", positions)
