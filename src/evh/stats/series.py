"""A column of numbers with gaps, and the few sums over it that the statistics rest on."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from operator import gt, lt, sub
from typing import Self, cast

from evh.stats.intervals import Bounds, moments, score_range

Scores = Sequence[float | None]


class Series:
    """A number for each item, or None where it has none. The methods that sum up need a series without gaps."""

    def __init__(self, values: Scores) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    @property
    def values(self) -> Scores:
        """Each number, or None."""
        return self._values

    @property
    def numbers(self) -> Sequence[float]:
        """The values of a series without gaps."""
        return cast(Sequence[float], self.values)

    @cached_property
    def _distinct(self) -> set[float | None]:
        return set(self._values)

    def has_gaps(self) -> bool:
        """Whether any item has no number."""
        return None in self._distinct

    def is_binary(self) -> bool:
        """Whether every number is 0 or 1."""
        return self._distinct <= {0, 1, None}

    def extremes(self) -> Bounds:
        """The least and the greatest number, of which there must be one. One that is not finite is refused."""
        return score_range([value for value in self._distinct if value is not None], None)

    def take(self, places: Sequence[int]) -> Self:
        """The values at `places`. Those ascend and never repeat, so as many as there are values means all of them."""
        return self if len(places) == len(self) else type(self)([self._values[place] for place in places])

    def known(self, also_in: Self | None = None) -> Self:
        """Without its gaps, and without the items that have a gap in `also_in`."""
        other = self if also_in is None else also_in
        if not self.has_gaps() and not other.has_gaps():
            return self
        both = zip(self._values, other.values, strict=True)
        return type(self)([ours for ours, theirs in both if ours is not None and theirs is not None])

    def filled(self, missing: float) -> Self:
        """With this number in each gap."""
        return type(self)([missing if value is None else value for value in self._values])

    def minus(self, other: Self) -> Self:
        """Item by item, with a gap where either has one."""
        if not self.has_gaps() and not other.has_gaps():
            return type(self)(list(map(sub, self.numbers, other.numbers)))
        both = zip(self._values, other.values, strict=True)
        return type(self)([None if ours is None or theirs is None else ours - theirs for ours, theirs in both])

    def signs(self, noise: float) -> Self:
        """1 for a number above `noise`, -1 for one below its negative, and 0 between them."""
        return type(self)([None if each is None else float((each > noise) - (each < -noise)) for each in self._values])

    def without_noise(self, noise: float) -> Self:
        """With 0 for each number that is no further from it than `noise`."""
        return type(self)([number if abs(number) > noise else 0.0 for number in self.numbers])

    def count_signs(self, noise: float) -> tuple[int, int]:
        """How many of `signs` are 1, and how many -1."""
        moved = list(filter(None, self._values))
        return sum(map(gt, moved, repeat(noise))), sum(map(lt, moved, repeat(-noise)))

    def places_of(self, number: float) -> list[int]:
        """Where the values are this number."""
        return [place for place, value in enumerate(self._values) if value == number]

    def total(self) -> float:
        """The sum."""
        return math.fsum(self.numbers)

    def moments(self) -> tuple[float, float]:
        """The mean and the variance (over n)."""
        return moments(self.numbers)

    def ranked(self, ranks: Sequence[int]) -> list[float]:
        """The numbers that would stand at these places if they were sorted."""
        in_order = sorted(self.numbers)
        return [in_order[rank] for rank in ranks]

    def sign_flip(self) -> float:
        """The sign-flip test's p-value, for numbers that are differences."""
        from evh.stats.sign_flip import sign_flip  # It needs NumPy, which is slow to import.

        return sign_flip(self.numbers)


def as_series(values: Scores | Series) -> Series:
    """The values as a series, if they are not one yet."""
    return values if isinstance(values, Series) else Series(values)
