"""Which of a run's lines belong to which item."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from math import fsum
from typing import TypeVar

from evh.datasets import Dataset
from evh.project.files import Identified
from evh.runs.run import Run

T = TypeVar("T")
U = TypeVar("U")


class ItemIndex:
    """A run may repeat items, or lack some. In the usual case, one line an item, nothing has to be looked up."""

    def __init__(self, run: Run, dataset: Dataset) -> None:
        self._run, self._dataset = run, dataset
        self.whole = run.items == dataset.items
        self.one_each = self.whole and run.outputs == run.items

    @classmethod
    def of(cls, run: Run, dataset: Dataset) -> "ItemIndex":
        """A run's index, which is made once for as long as the run is loaded."""
        return run.remember("item index", lambda: cls(run, dataset))

    @cached_property
    def positions(self) -> Sequence[int]:
        """For each line, its item's position in the dataset."""
        if self.one_each:
            return range(self._dataset.items)
        return [self._dataset.positions[line.id] for line in self._run.lines("outputs", Identified)]

    def lines(self, position: int) -> range:
        """The lines of the item at this position in the dataset: one for each try, or none."""
        if self.one_each:
            return range(position, position + 1)
        return range(bisect_left(self.positions, position), bisect_right(self.positions, position))

    def lines_of(self, positions: Sequence[int]) -> Sequence[int]:
        """The lines of these items, in their order."""
        if self.one_each:
            return positions
        return [line for position in positions for line in self.lines(position)]

    def by_item(self, values: Sequence[T], merge: Callable[[Sequence[T]], U], absent: U) -> list[U]:
        """One value for each item of the dataset, from one for each line."""
        merged, line = [absent] * self._dataset.items, 0
        for position, repeats in groupby(self.positions):
            start, line = line, line + len(list(repeats))
            merged[position] = merge(values[start:line])
        return merged

    def means(self, values: list[float | None]) -> list[float | None]:
        """For each item of the dataset, the mean of its lines' values that are known."""
        return values if self.one_each else self.by_item(values, mean_of_known, None)


def mean_of_known(values: Sequence[float | None]) -> float | None:
    """The mean of the values that are not None, or None if there is none."""
    known = [value for value in values if value is not None]
    return fsum(known) / len(known) if known else None
