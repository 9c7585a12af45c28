"""`Series` in NumPy, for datasets so large that a pass in Python over each column would be felt."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from evh.stats.intervals import Bounds, score_range
from evh.stats.series import Scores, Series
from evh.stats.sign_flip import Floats, sign_flip


class ArraySeries(Series):
    """A gap is NaN. `take` is quickest with places in an `array.array`, which need no converting."""

    def __init__(self, values: Scores | Floats) -> None:
        self._array: Floats = np.asarray(values, dtype=np.float64)

    def __len__(self) -> int:
        return len(self._array)

    @property
    def values(self) -> Scores:
        numbers: list[float] = self._array.tolist()
        return [None if math.isnan(number) else number for number in numbers] if self.has_gaps() else numbers

    def has_gaps(self) -> bool:
        return bool(np.isnan(self._array).any())

    def is_binary(self) -> bool:
        return bool(((self._array == 0) | (self._array == 1) | np.isnan(self._array)).all())

    def extremes(self) -> Bounds:
        return score_range([float(np.nanmin(self._array)), float(np.nanmax(self._array))], None)

    def take(self, places: Sequence[int]) -> Self:
        return self if len(places) == len(self) else type(self)(self._array[np.asarray(places, dtype=np.int64)])

    def known(self, also_in: Self | None = None) -> Self:
        other = self if also_in is None else also_in
        gaps = np.isnan(self._array) | np.isnan(other._array)
        return type(self)(self._array[~gaps]) if gaps.any() else self

    def filled(self, missing: float) -> Self:
        return type(self)(np.where(np.isnan(self._array), missing, self._array))

    def minus(self, other: Self) -> Self:
        return type(self)(self._array - other._array)

    def signs(self, noise: float) -> Self:
        return type(self)(np.sign(self.without_noise(noise)._array))

    def without_noise(self, noise: float) -> Self:
        return type(self)(np.where(np.abs(self._array) <= noise, 0.0, self._array))

    def count_signs(self, noise: float) -> tuple[int, int]:
        return int(np.count_nonzero(self._array > noise)), int(np.count_nonzero(self._array < -noise))

    def places_of(self, number: float) -> list[int]:
        places: list[int] = np.flatnonzero(self._array == number).tolist()
        return places

    def total(self) -> float:
        return float(self._array.sum())

    def moments(self) -> tuple[float, float]:
        return float(self._array.mean()), float(self._array.var())

    def ranked(self, ranks: Sequence[int]) -> list[float]:
        in_order = np.sort(self._array)
        return [float(in_order[rank]) for rank in ranks]

    def sign_flip(self) -> float:
        return sign_flip(self._array)
