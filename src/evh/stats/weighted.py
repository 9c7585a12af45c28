"""Means and differences from items that were not all drawn with the same chance."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import chain, compress

from msgspec import structs

from evh.stats.design import Design, has_interval, weighted_sample
from evh.stats.distributions import critical, sign_test
from evh.stats.intervals import Bounds, are_binary, score_range, shared_clusters
from evh.stats.means import Estimate, estimate
from evh.stats.paired import ROUNDING, Evidence, Paired, pair
from evh.stats.series import Scores

_TIED = object()  # the stratum of the items on which two arms are known to score alike


def weighted_estimate(
    scores: Scores, design: Design, *, clusters: Sequence[Hashable] | None = None, bounds: Bounds | None = None
) -> Estimate:
    """Estimate the mean over all the items, and over whatever they stand for, from those that are scored.

    Args:
        scores: A score for each item, or None where it has none.
        design: How the items were drawn.
        clusters: Each item's group, where items of a group are not independent.
        bounds: The lowest and highest score possible, if known.

    Returns:
        The mean and its 95% interval. There is no mean if some stratum has no score.

    Example:
        >>> design = Design(strata="aabbbbbb", drawn=[True] * 4 + [False] * 4, weights=[1] * 8)
        >>> weighted_estimate([0, 0, 1, 1, None, None, None, None], design).mean
        0.75
    """
    values = [score for score in scores if score is not None]
    if not values or _is_self_weighting(scores, design):
        return estimate(scores, clusters=clusters, bounds=bounds)
    is_binary = bounds in (None, (0, 1)) and are_binary(values)
    floor, ceiling = (0.0, 1.0) if is_binary else score_range(values, bounds)
    sample = weighted_sample(scores, design, (floor, ceiling), clusters=clusters)
    if sample is None:
        return Estimate(None, None, None, len(values), len(scores))
    if floor == ceiling or not has_interval(sample, clusters):
        return Estimate(sample.mean, None, None, len(values), len(scores))
    low, high = sample.interval()
    if bounds is None and not is_binary:  # A few values can all lie on one side of the true mean.
        reach = critical(sample.freedom) * sample.error_at(sample.mean)
        low, high = min(low, sample.mean - reach), max(high, sample.mean + reach)
    return Estimate(sample.mean, low, high, len(values), len(scores))


def _is_self_weighting(scores: Sequence[object | None], design: Design) -> bool:
    """Whether the scored items are all of the items, or a plain random sample of them, so that no weight is needed."""
    return len(set(design.weights)) <= 1 and (None not in scores or len(set(design.strata)) == 1)


def weighted_pair(
    baseline: Scores,
    arm: Scores,
    design: Design,
    *,
    tied: Sequence[bool] | None = None,
    lower_is_better: bool = False,
    clusters: Sequence[Hashable] | None = None,
    bounds: Bounds | None = None,
    unbounded: bool = False,
) -> Paired:
    """Compare two arms over all the items, from those that are scored.

    Args:
        baseline: A score for each item, or None where it has none.
        arm: The same for the other arm, in the same order.
        design: How the items were drawn. One that was drawn and has no score could have gone either way.
        tied: For each item, whether the arms gave the same answer. They then score alike, whatever the label.
        lower_is_better: Whether a lower score is the better one.
        clusters: Each item's group, where items of a group are not independent.
        bounds: The lowest and highest score possible. Without it, scores outside 0 to 1 have no known range.
        unbounded: The scores have no known range even if all lie within 0 to 1.

    Returns:
        The evidence, for `decide`. It has no difference if some stratum has neither a score nor only ties.

    Example:
        >>> design = Design(strata="aabb", drawn=[True, True, False, False], weights=[1] * 4)
        >>> weighted_pair([0, 0, None, None], [1, 1, None, None], design, tied=[False, False, True, True]).difference
        0.5
    """
    counts = pair(baseline, arm, lower_is_better=lower_is_better, bounds=bounds, unbounded=unbounded)
    if not counts.pairs:
        return counts
    values = [score for score in (*baseline, *arm) if score is not None]
    is_binary = bounds in (None, (0, 1)) and are_binary(values)
    floor, ceiling = (0.0, 1.0) if is_binary else score_range(values, bounds)
    if tied:
        baseline, arm, design = _with_ties(baseline, arm, design, tied, values[0])
    if _is_plain_sample(baseline, arm, design):
        counted = [was_drawn or score is not None for was_drawn, score in zip(design.drawn, arm, strict=True)]
        old, new = (list(compress(scores, counted)) for scores in (baseline, arm))
        groups = clusters and list(compress(clusters, counted))
        return pair(old, new, lower_is_better=lower_is_better, clusters=groups, bounds=bounds, unbounded=unbounded)

    before, after = (arm, baseline) if lower_is_better else (baseline, arm)
    gains = _gains(before, after, noise=0.0 if is_binary else ROUNDING * max(map(abs, values)))
    ends = (-math.inf, math.inf) if counts.by_sign else (floor, ceiling)
    test = partial(_evidence, span=1.0 if counts.by_sign else ceiling - floor, by_sign=counts.by_sign)
    places = _outside_blank_strata(gains, design)
    seen_gains, seen_design = [gains[at] for at in places], design.take(places)
    seen = worst = best = test(seen_gains, seen_design, clusters and [clusters[at] for at in places])
    if (at_worst := _with_blanks(gains, before, after, design, ends, lose=True)) != gains:
        worst = test(at_worst, design, clusters)
        best = test(_with_blanks(gains, before, after, design, ends, lose=False), design, clusters)
    mean_gain, mean_sign = _mean(seen_gains, seen_design), _mean(_signs(seen_gains), seen_design)
    counts = structs.replace(counts, pairs=len(gains) - gains.count(None), worst=worst, best=best)
    if mean_gain is None or mean_sign is None:
        return structs.replace(counts, difference=None, seen=worst)
    difference = 0.0 - mean_gain if lower_is_better else mean_gain
    return structs.replace(counts, difference=difference, win_rate=0.5 + mean_sign / 2, seen=seen)


def _with_ties(
    baseline: Scores, arm: Scores, design: Design, tied: Sequence[bool], any_score: float
) -> tuple[Scores, Scores, Design]:
    """Give tied items equal scores where that cannot bias a stratum.

    That is so for those that were drawn, and for all of them in a stratum with only ties or with no score. Those
    become a stratum of their own. If any tied item does have unequal scores, nothing is assumed.
    """
    if any(old != new for old, new in compress(zip(baseline, arm, strict=True), tied)):
        return baseline, arm, design
    strata, drawn = list(design.strata), list(design.drawn)
    for places in design.members():
        if all(tied[at] for at in places) or all(arm[at] is None for at in places):
            for at in filter(tied.__getitem__, places):
                strata[at], drawn[at] = _TIED, True
    old_scores, new_scores = list(baseline), list(arm)
    for at in compress(range(len(tied)), tied):
        if drawn[at]:
            old_scores[at] = new_scores[at] = any_score
    return old_scores, new_scores, Design(strata, drawn, design.weights)


def _is_plain_sample(baseline: Scores, arm: Scores, design: Design) -> bool:
    """Whether the drawn items are a plain random sample, or are all the items and all scored."""
    if len(set(design.weights)) > 1:
        return False
    return len(set(design.strata)) == 1 or (None not in baseline and None not in arm)


def _gains(before: Scores, after: Scores, *, noise: float) -> list[float | None]:
    gains = [None if old is None or new is None else new - old for old, new in zip(before, after, strict=True)]
    return [gain if gain is None or abs(gain) > noise else 0.0 for gain in gains]


def _outside_blank_strata(gains: Scores, design: Design) -> list[int]:
    """Leaves out a stratum that was drawn whole and has no score. Its items are unscored, as any could be."""
    kept = [
        places for places in design.members() if any(gains[at] is not None or not design.drawn[at] for at in places)
    ]
    return sorted(chain.from_iterable(kept))


def _with_blanks(
    gains: Scores, before: Scores, after: Scores, design: Design, ends: Bounds, *, lose: bool
) -> list[float | None]:
    """The gains, had every blank gone against the arm, or for it. A stratum with no score at all is wholly blank."""
    missing_before, missing_after = (ends[1], ends[0]) if lose else ends
    scored_strata = {stratum for stratum, gain in zip(design.strata, gains, strict=True) if gain is not None}
    filled = list(gains)
    for at, gain in enumerate(gains):
        if gain is None and (design.drawn[at] or design.strata[at] not in scored_strata):
            old, new = before[at], after[at]
            filled[at] = (missing_after if new is None else new) - (missing_before if old is None else old)
    return filled


def _signs(gains: Scores) -> list[float | None]:
    return [None if gain is None else float((gain > 0) - (gain < 0)) for gain in gains]


def _mean(values: Scores, design: Design) -> float | None:
    weights = design.expansion(values)
    if weights is None:
        return None
    return math.fsum(weight * value for weight, value in zip(weights, values, strict=True) if value) / sum(weights)


def _evidence(
    gains: Scores, design: Design, clusters: Sequence[Hashable] | None, *, span: float, by_sign: bool
) -> Evidence | None:
    gains = _signs(gains) if by_sign else gains
    sample = weighted_sample(gains, design, (-span, span), clusters=clusters)
    weights = design.expansion(gains)
    if sample is None or weights is None or not has_interval(sample, clusters):
        return None
    groups = shared_clusters(clusters) or range(len(gains))
    totals = defaultdict[Hashable, float](float)
    for group, weight, gain in zip(groups, weights, gains, strict=True):
        if gain:
            totals[group] += weight * gain
    return Evidence(sample, _flip_test(list(filter(None, totals.values()))))


def _flip_test(totals: list[float]) -> float:
    if len(set(map(abs, totals))) <= 1:
        ups = sum(total > 0 for total in totals)
        return sign_test(ups, len(totals) - ups)
    from evh.stats.sign_flip import sign_flip  # It needs NumPy, which is slow to import.

    return sign_flip(totals)
