"""Choosing some of a column's values by position."""

from array import array
from collections.abc import Sequence
from operator import itemgetter
from typing import TypeVar

from evh.datasets import Dataset
from evh.views.columns import Column

T = TypeVar("T")


def at(values: Sequence[T], places: Sequence[int]) -> Sequence[T]:
    """The values at `places`. Those ascend and never repeat, so as many as there are values means all of them."""
    if len(places) == len(values):
        return values
    return itemgetter(*places)(values) if len(places) > 1 else [values[place] for place in places]


def packed(positions: Sequence[int]) -> Sequence[int]:
    """The same positions, in the form by which a large `Series` is quickest to take from."""
    return positions if isinstance(positions, range | array) else array("q", positions)


def unpicked(dataset: Dataset, positions: Sequence[int]) -> Sequence[int]:
    """The items that figures count. Picked ones were chosen for failing."""
    if not dataset.picked:
        return positions
    is_picked = dataset.keys.picked
    return [position for position in positions if not is_picked[position]]


def held_by(column: Column, positions: Sequence[int]) -> Sequence[int]:
    """The items that a run answers for. A partial run drew its own at random; any other should have had them all."""
    if not column.run.partial:
        return positions
    return [position for position in positions if column.index.lines(position)]
