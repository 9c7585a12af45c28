"""One arm's figures: its mean with an interval, and pass^k."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat

from msgspec import Struct

from evh.stats.distributions import critical
from evh.stats.intervals import (
    AnyTime,
    Bounds,
    Sample,
    Share,
    by_cluster,
    clustered_sample,
    score_range,
    shared_clusters,
)
from evh.stats.series import Scores, Series, as_series


class Estimate(Struct, frozen=True):
    """A mean and its 95% interval.

    Attributes:
        mean: The mean of the scored items, or None if there are none.
        low: The interval's lower end, or None where the data cannot support one.
        high: Its upper end.
        scored: How many items have a score.
        total: How many items there are.
    """

    mean: float | None
    low: float | None
    high: float | None
    scored: int
    total: int


def estimate(
    scores: Scores | Series,
    *,
    clusters: Sequence[Hashable] | None = None,
    bounds: Bounds | None = None,
    any_time: AnyTime | None = None,
) -> Estimate:
    """Give the mean of the scored items, with its 95% interval.

    Args:
        scores: A score for each item, or None where it is unscored.
        clusters: Each item's group, where items of a group are not independent.
        bounds: The lowest and highest score possible, if known.
        any_time: Given if the scores may have decided when to stop. The interval is then one that allows for that.

    Returns:
        The mean, its interval, and how many items it rests on.

    Raises:
        Refused: A score is not a finite number.

    Example:
        >>> estimate([1, 1, 0, 1, None]).mean
        0.75
    """
    scores = as_series(scores)
    values = scores.known()
    if not values:
        return Estimate(None, None, None, 0, len(scores))
    if clusters is not None:
        of_scored = [cluster for cluster, score in zip(clusters, scores.values, strict=True) if score is not None]
        clusters = shared_clusters(of_scored)
    if any_time:
        any_time = any_time.where(score is not None for score in scores.values)
        return Estimate(*_at_any_time(values.numbers, clusters, bounds, any_time), len(values), len(scores))
    binary = bounds in (None, (0, 1)) and scores.is_binary()
    if binary:
        floor, ceiling = 0.0, 1.0
        mean = sum(values.numbers) / len(values)
        variance = mean * (1 - mean)
    else:
        floor, ceiling = score_range(scores.extremes(), bounds)
        mean, variance = values.moments()
    if floor == ceiling:
        return Estimate(floor, None, None, len(values), len(scores))
    sample: Sample | None
    if clusters:
        sample = clustered_sample(by_cluster(values.numbers, clusters), (floor, ceiling))
    elif binary:
        sample = Share(len(values), mean, variance, floor, ceiling)
    else:
        sample = Sample(len(values), mean, variance, floor, ceiling) if len(values) > 1 else None
    if sample is None:
        return Estimate(mean, None, None, len(values), len(scores))
    low, high = sample.interval()
    if bounds is None and not binary:  # A few values can all lie on one side of the true mean.
        reach = critical(sample.freedom) * sample.error_at(mean)
        low, high = min(low, mean - reach), max(high, mean + reach)
    return Estimate(mean, low, high, len(values), len(scores))


def _at_any_time(
    values: Sequence[float], clusters: Sequence[Hashable] | None, bounds: Bounds | None, any_time: AnyTime
) -> tuple[float, float | None, float | None]:
    """The mean and its interval. No such interval exists for scores with no known range."""
    from evh.stats.betting import betting_sample  # It needs NumPy, which is slow to import.

    limits = score_range(values, bounds or (0.0, 1.0))
    sample = betting_sample(values, limits, any_time, clusters)
    if bounds is None and limits != (0, 1):
        return sample.mean, None, None
    return sample.mean, *sample.interval()


def pass_k(trials: Iterable[tuple[int, int]], weights: Iterable[float] | None = None) -> list[float]:
    """Give the chance that k tries at an item are all right, for k = 1, 2 and so on.

    Args:
        trials: For each item, how many tries were scored and how many were right. Items with none are left out.
        weights: How much each item counts. By default, all the same.

    Returns:
        A figure for each k up to the fewest tries that an item has, so that all are about the same items.
    """
    items_with = defaultdict[tuple[int, int], float](float)
    for counts, weight in zip(trials, weights or repeat(1.0), strict=False):
        if counts[0]:
            items_with[counts] += weight
    fewest_tries = min((tries for tries, _ in items_with), default=0)
    figures = []
    for k in range(1, fewest_tries + 1):
        passing = (items * (math.comb(right, k) / math.comb(tries, k)) for (tries, right), items in items_with.items())
        figures.append(math.fsum(passing) / math.fsum(items_with.values()))
    return figures
