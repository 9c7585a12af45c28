"""One arm against the baseline, item by item. `decide` turns the result into a verdict."""

import math
from collections.abc import Hashable, Sequence
from itertools import compress, repeat
from operator import gt, lt, mul, sub
from typing import cast

from msgspec import Struct, structs

from evh.stats.distributions import sign_test
from evh.stats.intervals import (
    AnyTime,
    Bounds,
    Sample,
    ShareDifference,
    are_binary,
    by_cluster,
    clustered_sample,
    moments,
    score_range,
    shared_clusters,
)

ROUNDING = 1e-12  # Scores closer than this share of the largest are tied.

Scores = Sequence[float | None]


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
    baseline: Scores,
    arm: Scores,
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
    before, after = (arm, baseline) if lower_is_better else (baseline, arm)
    distinct = {*before, *after}
    are_shares = distinct <= {0, 1} and bounds in (None, (0, 1)) and not unbounded
    if arm and are_shares and clusters is None and any_time is None:
        return _pair_of_shares(cast(Sequence[float], before), cast(Sequence[float], after), lower_is_better)
    gains = _gains(before, after, has_unscored=None in distinct)
    if not gains:
        return Paired(0)

    scores = [score for score in distinct if score is not None]
    binary = bounds in (None, (0, 1)) and are_binary(scores)
    floor, ceiling = (0.0, 1.0) if binary else score_range(scores, bounds)
    noise = 0.0 if binary else ROUNDING * max(max(scores), -min(scores))
    by_sign = bounds is None and (unbounded or floor < 0 or ceiling > 1)
    if any_time and bounds is None and not by_sign:  # The first few scores do not show how far the rest can go.
        floor, ceiling = 0.0, 1.0
    scale = of_scored = _Scale(floor, ceiling, binary, noise, by_sign, any_time)
    if any_time and any_time.weights:
        of_scored = structs.replace(scale, any_time=any_time.where(_both_scored(before, after)))

    mean_gain = _mean(gains, of_scored.any_time)
    difference = 0.0 - mean_gain if lower_is_better else mean_gain
    counts = Paired(len(gains), difference, *_count_moves(gains, noise), lower_is_better, by_sign=by_sign)
    if len(gains) == len(arm):
        seen = scale.evidence(gains, clusters)
        return structs.replace(counts, seen=seen, worst=seen, best=seen)

    return structs.replace(
        counts,
        seen=of_scored.evidence(gains, clusters and list(compress(clusters, _both_scored(before, after)))),
        worst=scale.evidence(scale.gains_if(before, after, unscored_lose=True), clusters),
        best=scale.evidence(scale.gains_if(before, after, unscored_lose=False), clusters),
    )


def moves(baseline: Scores, arm: Scores, *, lower_is_better: bool = False) -> list[int | None]:
    """For each item, 1 where `pair` counts the arm as better, -1 as worse, 0 as tied, and None where it is unscored."""
    before, after = (arm, baseline) if lower_is_better else (baseline, arm)
    noise = ROUNDING * max(map(abs, filter(None, {*before, *after})), default=0.0)
    return [
        None if old is None or new is None else 1 if new - old > noise else -1 if old - new > noise else 0
        for old, new in zip(before, after, strict=True)
    ]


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

    def gains_if(self, before: Scores, after: Scores, *, unscored_lose: bool) -> list[float]:
        """Every item's gain, with each missing score at the end of the range that hurts, or helps, the arm most."""
        low, high = (-math.inf, math.inf) if self.by_sign else (self.floor, self.ceiling)
        missing_before, missing_after = (high, low) if unscored_lose else (low, high)
        return list(map(sub, _filled(after, missing_after), _filled(before, missing_before)))

    def evidence(self, gains: Sequence[float], clusters: Sequence[Hashable] | None) -> Evidence | None:
        """None where there is too little to judge by."""
        if self.noise:
            gains = [gain if abs(gain) > self.noise else 0.0 for gain in gains]
        if self.by_sign:
            gains = [float((gain > 0) - (gain < 0)) for gain in gains]
        span = 1.0 if self.by_sign else self.ceiling - self.floor
        if self.any_time:
            from evh.stats.betting import betting_sample  # It needs NumPy, which is slow to import.

            bets = betting_sample(gains, (-span, span), self.any_time, clusters)
            return Evidence(bets, bets.p_value(0))
        if clusters := shared_clusters(clusters):
            groups = by_cluster(gains, clusters)
            sample = clustered_sample(groups, (-span, span))
            return Evidence(sample, _sign_flip(list(map(math.fsum, groups)))) if sample else None
        if self.binary or self.by_sign:
            return _evidence_of_counts(len(gains), *_count_moves(gains))
        if len(gains) < 2:
            return None
        return Evidence(Sample(len(gains), *moments(gains), -span, span), _sign_flip(gains))


def _gains(before: Scores, after: Scores, *, has_unscored: bool) -> list[float]:
    if has_unscored:
        return [b - a for a, b in zip(before, after, strict=True) if a is not None and b is not None]
    return list(map(sub, cast(Sequence[float], after), cast(Sequence[float], before)))


def _both_scored(before: Scores, after: Scores) -> list[bool]:
    return [a is not None and b is not None for a, b in zip(before, after, strict=True)]


def _mean(values: Sequence[float], any_time: AnyTime | None) -> float:
    if any_time and any_time.weights:
        return math.fsum(map(mul, values, any_time.weights)) / math.fsum(any_time.weights)
    return math.fsum(values) / len(values)


def _filled(scores: Scores, missing: float) -> list[float]:
    return [missing if score is None else score for score in scores]


def _count_moves(gains: Sequence[float], noise: float = 0.0) -> tuple[int, int]:
    """How many items gained, and how many lost."""
    moved = list(filter(None, gains))
    better = sum(map(gt, moved, repeat(noise)))
    worse = sum(map(lt, moved, repeat(-noise))) if noise else len(moved) - better
    return better, worse


def _evidence_of_counts(size: int, better: int, worse: int) -> Evidence:
    """Each gain is -1, 0 or 1, so two counts say it all."""
    variance = ((better + worse) * size - (better - worse) ** 2) / size**2
    sample = ShareDifference(size, (better - worse) / size, variance, -1.0, 1.0)
    return Evidence(sample, sign_test(better, worse))


def _sign_flip(gains: Sequence[float]) -> float:
    from evh.stats.sign_flip import sign_flip  # It needs NumPy, which is slow to import.

    return sign_flip(gains)
