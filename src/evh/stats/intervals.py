"""What a sample says about its mean. Every interval is the set of means that a sample does not reject."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, compress
from operator import mul

from msgspec import Struct

from evh.project.errors import Refused
from evh.stats.distributions import boundary, critical, two_sided

Bounds = tuple[float, float]

LARGEST_SCORE = 1e100  # Squares of sums must not overflow.
MOST_MISSED = 5  # A sample that should hold this many of a kind holds none less than 1% of the time.
FEWEST_GROUPS = 6  # With five, even a clean sweep happens by chance more than 5% of the time.


class Sample(Struct, frozen=True):
    """`size` independent values between `floor` and `ceiling`, each the mean of `parts` that can fail apart."""

    size: float
    mean: float
    variance: float
    floor: float
    ceiling: float
    parts: float = 1

    def interval(self) -> Bounds:
        """The 95% interval of the mean, within the floor and the ceiling."""
        reach = critical(self.freedom)

        def plausible(mean: float) -> bool:
            return abs(mean - self.mean) <= reach * self.error_at(mean)

        return boundary(plausible, self.mean, self.floor), boundary(plausible, self.mean, self.ceiling)

    def p_value(self, mean: float) -> float:
        """Two-sided, against the true mean being `mean`."""
        error = self.error_at(max(mean, self.floor))
        return two_sided((self.mean - mean) / error, self.freedom) if error else float(mean == self.mean)

    def critical(self, alpha: float) -> float:
        """How many standard errors a difference needs, for a p-value of `alpha`."""
        return critical(self.freedom, alpha)

    @property
    def freedom(self) -> float:
        return self.size - 1

    def error_at(self, mean: float) -> float:
        """The standard error if the true mean were `mean`.

        The gap is put down, as far as is plausible, to extreme values that the sample missed. Their variance
        keeps skewed and constant samples honest, and fades as the sample grows, leaving Student's interval.
        """
        gap = abs(mean - self.mean)
        room = self.ceiling - self.mean if mean > self.mean else self.mean - self.floor
        missed = min(gap / room, MOST_MISSED / self.size) if room > 0 else 0.0
        with_missed = self.variance * (1 - missed) + missed * room * (room - gap) / self.parts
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


class AnyTime(Struct, frozen=True):
    """Says that items were drawn in a random order, and that their scores may have decided when to stop.

    Attributes:
        heaviest: The total weight of the heaviest item or cluster that could have been drawn. Without weights, that is
            the size of the largest cluster.
        weights: How much each of the scores counts. Default: 1.
    """

    heaviest: float = 1
    weights: Sequence[float] | None = None

    def at(self, places: Iterable[int]) -> "AnyTime":
        """The same for the scores at these places."""
        return AnyTime(self.heaviest, self.weights and [self.weights[place] for place in places])

    def where(self, kept: Iterable[bool]) -> "AnyTime":
        """The same for the scores that are kept."""
        return AnyTime(self.heaviest, self.weights and list(compress(self.weights, kept)))


def moments(values: Sequence[float]) -> tuple[float, float]:
    """The mean and the variance (over n)."""
    mean = math.fsum(values) / len(values)
    return mean, math.dist(values, (mean,) * len(values)) ** 2 / len(values)


def are_binary(values: Sequence[float]) -> bool:
    """Whether every value is 0 or 1."""
    return {0.0, 1.0}.issuperset(values)


def score_range(values: Sequence[float], bounds: Bounds | None) -> Bounds:
    """The range that scores can take: the bounds, stretched to any value seen outside them."""
    if not all(map(LARGEST_SCORE.__ge__, map(abs, values))):
        unusable = next(value for value in values if not abs(value) <= LARGEST_SCORE)
        raise Refused(f"A score of {unusable} cannot be averaged.", f"Scores must be numbers within ±{LARGEST_SCORE}.")
    low, high = bounds or (math.inf, -math.inf)
    return min(low, min(values)), max(high, max(values))


def shared_clusters(clusters: Sequence[Hashable] | None) -> Sequence[Hashable] | None:
    """The clusters, or None if no two items share one."""
    return clusters if clusters and len(set(clusters)) < len(clusters) else None


def by_cluster(values: Sequence[float], clusters: Sequence[Hashable]) -> list[list[float]]:
    """Each cluster's values."""
    members = defaultdict(list)
    for cluster, value in zip(clusters, values, strict=True):
        members[cluster].append(value)
    return list(members.values())


def clustered_sample(groups: Sequence[Sequence[float]], bounds: Bounds) -> Sample | None:
    """Groups of any sizes as a sample of equal ones, or None if they count as too few."""
    values = list(chain.from_iterable(groups))
    items = len(values)
    size = items**2 / sum(len(group) ** 2 for group in groups)  # Kish's number: a large group counts against it.
    if size < FEWEST_GROUPS:
        return None
    mean, item_variance = moments(values)
    shifts = [(math.fsum(group) - len(group) * mean) / (items - len(group)) for group in groups]
    jackknife = math.fsum(map(mul, shifts, shifts)) * (1 - 1 / len(groups))
    # Items fail together as far as the groups' means vary, or as often as a whole group shares one score.
    uniform = sum(len(group) for group in groups if min(group) == max(group)) / items
    together = max(size / items, uniform, size * jackknife / item_variance if item_variance else 1.0)
    variance = max(jackknife, item_variance / items) * (size - 1)  # Grouping never makes the mean surer.
    return Sample(size, mean, variance, *bounds, parts=1 / min(1.0, together))
