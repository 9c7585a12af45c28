"""What a sample says about its mean. Every interval is the set of means that a sample does not reject."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import repeat
from operator import mul

from msgspec import Struct

from evh.stats.tails import boundary, critical, two_sided

Bounds = tuple[float, float]

FEWEST_GROUPS = 6  # With five, even a clean sweep happens by chance more than 5% of the time.


class Sample(Struct, frozen=True):
    """`size` independent values between `floor` and `ceiling`."""

    size: float
    mean: float
    variance: float
    floor: float
    ceiling: float

    def interval(self) -> Bounds:
        """The 95% interval of the mean."""
        reach = critical(self.freedom)

        def plausible(mean: float) -> bool:
            return abs(mean - self.mean) <= reach * self.error_at(mean)

        return boundary(plausible, self.mean, self.floor), boundary(plausible, self.mean, self.ceiling)

    def p_above(self, mean: float) -> float:
        """The two-sided p-value against the true mean being `mean`, or 1 if the sample is not above it."""
        if self.mean <= mean:
            return 1.0
        return two_sided((self.mean - mean) / self.error_at(mean), self.freedom) if mean > self.floor else 0.0

    @property
    def freedom(self) -> float:
        return self.size - 1

    def error_at(self, mean: float) -> float:
        """The standard error if the true mean were `mean`.

        The gap is put down to extreme values that the sample missed, which adds variance. That keeps
        skewed and constant samples honest, and is never allowed to give less than Student's interval.
        """
        gap = abs(mean - self.mean)
        room = self.ceiling - self.mean if mean > self.mean else self.mean - self.floor
        with_missed = self.variance * (1 - gap / room) + gap * (room - gap) if room > 0 else 0.0
        return math.sqrt(max(with_missed / self.size, self.variance / self.freedom))


class Share(Sample, frozen=True):
    """Zeros and ones, whose interval is Wilson's."""

    @property
    def freedom(self) -> float:
        return math.inf

    def error_at(self, mean: float) -> float:
        return math.sqrt(mean * (1 - mean) / self.size)


class ShareDifference(Share, frozen=True):
    """Differences between paired zeros and ones, whose interval is Tango's."""

    def error_at(self, mean: float) -> float:
        losses = (self.variance + self.mean**2 - self.mean) / 2
        linear = mean * (2 - self.mean) - self.mean - 2 * losses
        likeliest_losses = (math.sqrt(max(0.0, linear**2 + 8 * losses * mean * (1 - mean))) - linear) / 4
        return math.sqrt(max(0.0, 2 * likeliest_losses + mean * (1 - mean)) / self.size)


def moments(values: Sequence[float]) -> tuple[float, float]:
    """The mean and the variance (over n)."""
    mean = math.fsum(values) / len(values)
    return mean, math.dist(values, tuple(repeat(mean, len(values)))) ** 2 / len(values)


def are_binary(values: Sequence[float]) -> bool:
    return all(map({0.0, 1.0}.__contains__, values))


def extent(values: Sequence[float], bounds: Bounds | None) -> Bounds:
    """The range that scores can take: the bounds, stretched to any value seen outside them."""
    low, high = bounds or (math.inf, -math.inf)
    return min(low, min(values)), max(high, max(values))


def group_totals(values: Sequence[float], clusters: Sequence[Hashable]) -> list[float]:
    """Each cluster's sum, in order of first appearance."""
    members = defaultdict(list)
    for cluster, value in zip(clusters, values, strict=True):
        members[cluster].append(value)
    return list(map(math.fsum, members.values()))


def related(clusters: Sequence[Hashable] | None) -> Sequence[Hashable] | None:
    """The clusters, or None if no two items share one."""
    return clusters if clusters and len(set(clusters)) < len(clusters) else None


def grouped(totals: Sequence[float], clusters: Sequence[Hashable], bounds: Bounds) -> Sample | None:
    """Clusters as a sample of equal groups, or None if they count as too few."""
    sizes, items = list(Counter(clusters).values()), len(clusters)
    groups = items**2 / sum(map(mul, sizes, sizes))  # Kish's effective number: a large group counts against it.
    if groups < FEWEST_GROUPS:
        return None
    mean = math.fsum(totals) / items
    shifts = [(total - size * mean) / (items - size) for total, size in zip(totals, sizes, strict=True)]
    jackknife = math.fsum(map(mul, shifts, shifts)) * (1 - 1 / len(sizes))
    return Sample(groups, mean, jackknife * (groups - 1), *bounds)
