"""One arm's figures: its mean with an interval, pass^k, and a judge's mean corrected by people's labels."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from operator import mul

from msgspec import Struct

from evh.stats.samples import Bounds, Sample, Share, are_binary, extent, group_totals, grouped, moments, related

FEWEST_LABELS = 10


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
    mean, variance = moments(values)
    binary = bounds in (None, (0, 1)) and are_binary(values)
    floor, ceiling = (0.0, 1.0) if binary else extent(values, bounds)
    if floor == ceiling:
        return Estimate(floor, None, None, len(values), len(scores))
    sample: Sample | None
    if clusters:
        sample = grouped(group_totals(values, clusters), clusters, (floor, ceiling))
    elif binary:
        sample = Share(len(values), mean, variance, floor, ceiling)
    else:
        sample = Sample(len(values), mean, variance, floor, ceiling) if len(values) > 1 else None
    low, high = sample.interval() if sample else (None, None)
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

    Scores lie in [0, 1]. `scored` counts the labels; with fewer than ten the answer is None.
    """
    judged = [score for score, label in zip(judge, human, strict=True) if label is not None]
    labels = [label for label in human if label is not None]
    if len(labels) < FEWEST_LABELS:
        return None
    _, judge_variance = moments(judge)
    (label_mean, _), (judged_mean, judged_variance) = moments(labels), moments(judged)
    covariance = math.fsum(map(mul, labels, judged)) / len(labels) - label_mean * judged_mean
    slope = covariance / max(judge_variance, judged_variance) if covariance > 1e-12 else 0.0
    trust = min(1.0, slope) * (1 - len(labels) / len(judge))
    if not trust:
        return estimate(human, bounds=(0, 1))
    # The estimate is the sum of two independent means: the corrections, and the judge on the unlabelled rest.
    corrections = [label - trust * score for label, score in zip(labels, judged, strict=True)]
    correction = Sample(len(labels), *moments(corrections), -trust, 1.0)
    rest = estimate([score for score, label in zip(judge, human, strict=True) if label is None], bounds=(0, 1))
    if rest.mean is None or rest.low is None or rest.high is None:
        return estimate(human, bounds=(0, 1))
    mean = correction.mean + trust * rest.mean
    low, high = correction.interval()
    below = math.hypot(correction.mean - low, trust * (rest.mean - rest.low))
    above = math.hypot(high - correction.mean, trust * (rest.high - rest.mean))
    mean, low, high = (min(1.0, max(0.0, value)) for value in (mean, mean - below, mean + above))
    return Estimate(mean, low, high, len(labels), len(judge))
