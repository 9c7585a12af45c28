"""One arm against the baseline, item by item. `decide` turns the result into a verdict."""

import math
from collections.abc import Hashable, Sequence
from itertools import compress
from operator import gt, mul

from msgspec import Struct, structs

from evh.stats.distributions import sign_test
from evh.stats.intervals import (
    AnyTime,
    Bounds,
    Sample,
    ShareDifference,
    by_cluster,
    clustered_sample,
    score_range,
    shared_clusters,
)
from evh.stats.series import Scores, Series, as_series

ROUNDING = 1e-12  # Scores closer than this share of the largest are tied.


class Evidence(Struct, frozen=True):
    """Gains over the baseline, positive where the arm did better, and the paired test's p-value."""

    gains: Sample
    p: float


class Paired(Struct, frozen=True):
    """An arm against the baseline, as `pair` gives it and `decide` takes it.

    Attributes:
        pairs: How many items both arms scored.
        difference: The arm's mean less the baseline's, on those items.
        better: On how many of them the arm did better.
        worse: On how many it did worse.
        lower_is_better: The scores' direction.
        seen: The evidence in the items that both scored, or None if they are too few.
        worst: The evidence if every unscored item went against the arm.
        best: The evidence if every unscored item went for it.
        by_sign: The scores have no known range, so the evidence says only which arm won each item.
        win_rate: The weighted share of items won, where the counts alone do not give it.
    """

    pairs: int
    difference: float | None = None
    better: int = 0
    worse: int = 0
    lower_is_better: bool = False
    seen: Evidence | None = None
    worst: Evidence | None = None
    best: Evidence | None = None
    by_sign: bool = False
    win_rate: float | None = None


def pair(
    baseline: Scores | Series,
    arm: Scores | Series,
    *,
    lower_is_better: bool = False,
    clusters: Sequence[Hashable] | None = None,
    bounds: Bounds | None = None,
    unbounded: bool = False,
    any_time: AnyTime | None = None,
) -> Paired:
    """Compare two arms' scores on the same items.

    Leave out items that were never to be scored, such as those with no label.

    Args:
        baseline: A score for each item, or None where it is unscored.
        arm: The same for the other arm, in the same order.
        lower_is_better: Whether a lower score is the better one.
        clusters: Each item's group, where items of a group are not independent.
        bounds: The lowest and highest score possible. Without it, scores outside 0 to 1 have no known range.
        unbounded: The scores have no known range even if all lie within 0 to 1, as costs and latencies do.
        any_time: Given if the scores may have decided when to stop. The test is then one that allows for that.

    Returns:
        The evidence, for `decide`.

    Raises:
        ValueError: The two lists differ in length.
        Refused: A score is not a finite number.

    Example:
        >>> pair([0, 0, 1, 0], [1, 1, 1, 0]).difference
        0.5
    """
    if len(baseline) != len(arm):
        raise ValueError(f"{len(baseline)} baseline scores cannot be paired with {len(arm)}")
    # Swapping the sides makes `after - before` a gain in either direction.
    before, after = map(as_series, (arm, baseline) if lower_is_better else (baseline, arm))
    binary = bounds in (None, (0, 1)) and before.is_binary() and after.is_binary()
    is_plain = not unbounded and clusters is None and any_time is None
    if arm and binary and is_plain and not before.has_gaps() and not after.has_gaps():
        return _pair_of_shares(before.numbers, after.numbers, lower_is_better)
    gains = after.minus(before).known()
    if not gains:
        return Paired(0)

    floor, ceiling = (0.0, 1.0) if binary else score_range([*before.extremes(), *after.extremes()], bounds)
    noise = 0.0 if binary else _noise(before, after)
    by_sign = bounds is None and (unbounded or floor < 0 or ceiling > 1)
    if any_time and bounds is None and not by_sign:  # The first few scores do not show how far the rest can go.
        floor, ceiling = 0.0, 1.0
    scale = of_scored = _Scale(floor, ceiling, binary, noise, by_sign, any_time)
    if any_time and any_time.weights:
        of_scored = structs.replace(scale, any_time=any_time.where(_both_scored(before, after)))

    mean_gain = _mean(gains, of_scored.any_time)
    difference = 0.0 - mean_gain if lower_is_better else mean_gain
    counts = Paired(len(gains), difference, *gains.count_signs(noise), lower_is_better, by_sign=by_sign)
    if len(gains) == len(arm):
        seen = scale.evidence(gains, clusters)
        return structs.replace(counts, seen=seen, worst=seen, best=seen)

    return structs.replace(
        counts,
        seen=of_scored.evidence(gains, clusters and list(compress(clusters, _both_scored(before, after)))),
        worst=scale.evidence(scale.gains_if(before, after, unscored_lose=True), clusters),
        best=scale.evidence(scale.gains_if(before, after, unscored_lose=False), clusters),
    )


def moves(baseline: Scores | Series, arm: Scores | Series, *, lower_is_better: bool = False) -> Series:
    """For each item, 1 where `pair` counts the arm as better, -1 as worse, 0 as tied, and None where it is unscored."""
    before, after = map(as_series, (arm, baseline) if lower_is_better else (baseline, arm))
    return after.minus(before).signs(_noise(before, after))


def _noise(before: Series, after: Series) -> float:
    """The largest difference between two of these scores that counts as a tie."""
    extremes = [end for side in (before, after) if side.known() for end in side.extremes()]
    return ROUNDING * max(map(abs, extremes), default=0.0)


def _pair_of_shares(before: Sequence[float], after: Sequence[float], lower_is_better: bool) -> Paired:
    """The commonest case, in which every item has a 0 or a 1 on both sides, needs only two counts."""
    better = sum(map(gt, after, before))
    worse = better - round(sum(after) - sum(before))
    mean_gain = (better - worse) / len(after)
    difference = 0.0 - mean_gain if lower_is_better else mean_gain
    seen = _evidence_of_counts(len(after), better, worse)
    return Paired(len(after), difference, better, worse, lower_is_better, seen, seen, seen)


class _Scale(Struct, frozen=True):
    """What is known of the values that these scores can take."""

    floor: float
    ceiling: float
    binary: bool
    noise: float  # gains within it are ties
    by_sign: bool
    any_time: AnyTime | None

    def gains_if(self, before: Series, after: Series, *, unscored_lose: bool) -> Series:
        """Every item's gain, with each missing score at the end of the range that hurts, or helps, the arm most."""
        low, high = (-math.inf, math.inf) if self.by_sign else (self.floor, self.ceiling)
        missing_before, missing_after = (high, low) if unscored_lose else (low, high)
        return after.filled(missing_after).minus(before.filled(missing_before))

    def evidence(self, gains: Series, clusters: Sequence[Hashable] | None) -> Evidence | None:
        """None where there is too little to judge by."""
        if (self.binary or self.by_sign) and not self.any_time and not shared_clusters(clusters):
            return _evidence_of_counts(len(gains), *gains.count_signs(self.noise))
        gains = gains.signs(self.noise) if self.by_sign else gains.without_noise(self.noise)
        span = 1.0 if self.by_sign else self.ceiling - self.floor
        if self.any_time:
            from evh.stats.betting import betting_sample  # It needs NumPy, which is slow to import.

            bets = betting_sample(gains.numbers, (-span, span), self.any_time, clusters)
            return Evidence(bets, bets.p_value(0))
        if clusters := shared_clusters(clusters):
            groups = by_cluster(gains.numbers, clusters)
            sample = clustered_sample(groups, (-span, span))
            return Evidence(sample, Series(list(map(math.fsum, groups))).sign_flip()) if sample else None
        if len(gains) < 2:
            return None
        return Evidence(Sample(len(gains), *gains.moments(), -span, span), gains.sign_flip())


def _both_scored(before: Series, after: Series) -> list[bool]:
    return [a is not None and b is not None for a, b in zip(before.values, after.values, strict=True)]


def _mean(gains: Series, any_time: AnyTime | None) -> float:
    if any_time and any_time.weights:
        return math.fsum(map(mul, gains.numbers, any_time.weights)) / math.fsum(any_time.weights)
    return gains.total() / len(gains)


def _evidence_of_counts(size: int, better: int, worse: int) -> Evidence:
    """Each gain is -1, 0 or 1, so two counts say it all."""
    variance = ((better + worse) * size - (better - worse) ** 2) / size**2
    sample = ShareDifference(size, (better - worse) / size, variance, -1.0, 1.0)
    return Evidence(sample, sign_test(better, worse))
