"""One arm's figures: its mean with an interval, pass^k, and a judge's mean corrected by people's labels."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from msgspec import Struct

from evh.stats.distributions import critical
from evh.stats.intervals import Bounds, Sample, Share, are_binary, extent, grouped, moments, related, split

FEWEST_LABELS = 20


class Estimate(Struct, frozen=True):
    """A mean and its 95% interval. `low` and `high` are None where the data cannot support one."""

    mean: float | None
    low: float | None
    high: float | None
    scored: int
    total: int


def estimate(
    scores: Sequence[float | None], *, clusters: Sequence[Hashable] | None = None, bounds: Bounds | None = None
) -> Estimate:
    """The mean of the scored items. `clusters` names each item's group; `bounds` is the range a score can take."""
    values = [score for score in scores if score is not None]
    if not values:
        return Estimate(None, None, None, 0, len(scores))
    if clusters is not None:
        clusters = related([cluster for cluster, score in zip(clusters, scores, strict=True) if score is not None])
    binary = bounds in (None, (0, 1)) and are_binary(values)
    floor, ceiling = (0.0, 1.0) if binary else extent(values, bounds)
    mean, variance = (share := sum(values) / len(values), share * (1 - share)) if binary else moments(values)
    if floor == ceiling:
        return Estimate(floor, None, None, len(values), len(scores))
    sample: Sample | None
    if clusters:
        sample = grouped(split(values, clusters), (floor, ceiling))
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


def pass_k(trials: Iterable[tuple[int, int]]) -> list[float]:
    """For k = 1, 2, …, the chance that k tries at an item are all right, from each item's (scored, right) counts.

    Items with no scored try are left out. The list stops at the fewest tries that any other item has, so that
    every figure is about the same items.
    """
    kinds = {kind: count for kind, count in Counter(trials).items() if kind[0]}
    items = sum(kinds.values())
    return [
        math.fsum(count * (math.comb(right, k) / math.comb(tries, k)) for (tries, right), count in kinds.items())
        / items
        for k in range(1, min((tries for tries, _ in kinds), default=0) + 1)
    ]


def prediction_powered(judge: Sequence[float], human: Sequence[float | None]) -> Estimate | None:
    """The mean that people would give all the items, from a judge's scores and their own on a random sample.

    Scores lie in [0, 1]. `scored` counts the labels; with fewer than twenty the answer is None.
    """
    judged = [score for score, label in zip(judge, human, strict=True) if label is not None]
    labels = [label for label in human if label is not None]
    if len(labels) < FEWEST_LABELS:
        return None
    rest = estimate([score for score, label in zip(judge, human, strict=True) if label is None], bounds=(0, 1))
    alone = Sample(len(labels), *moments(labels), 0.0, 1.0)
    candidates = [(alone.mean, *alone.interval())]
    if rest.mean is not None and rest.low is not None and rest.high is not None:
        # The sum of two independent means: what the judge gets wrong on the labelled items, and the judge on the rest.
        weight = _slope(judge, judged, labels) * rest.total / len(judge)
        errors = Sample(
            len(labels), *moments([a - weight * b for a, b in zip(labels, judged, strict=True)]), -weight, 1
        )
        mean, (low, high) = errors.mean + weight * rest.mean, errors.interval()
        below = math.hypot(errors.mean - low, weight * (rest.mean - rest.low))
        above = math.hypot(high - errors.mean, weight * (rest.high - rest.mean))
        candidates.append((mean, mean - below, mean + above))
    narrowest = min(candidates, key=lambda candidate: candidate[2] - candidate[1])
    mean, low, high = (min(1.0, max(0.0, value)) for value in narrowest)
    return Estimate(mean, low, high, len(labels), len(judge))


def _slope(judge: Sequence[float], judged: Sequence[float], labels: Sequence[float]) -> float:
    """How far people's labels follow the judge, from 0 to 1."""
    judged_mean, judged_variance = moments(judged)
    covariance = math.fsum(label * (score - judged_mean) for label, score in zip(labels, judged, strict=True)) / len(
        labels
    )
    variance = max(judged_variance, moments(judge)[1])
    return min(1.0, max(0.0, covariance / variance)) if variance else 0.0
