"""Verdicts on several arms at once, so that trying more arms does not buy a false one."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs

from evh.project.errors import Refused
from evh.stats.distributions import ALPHA
from evh.stats.intervals import FEWEST_GROUPS, Bounds, Sample, Share
from evh.stats.paired import Evidence, Paired

Verdict = Literal["better", "worse", "no_worse", "better_on_most", "worse_on_most", "undecided"]
Reason = Literal["too_close", "unscored", "few_groups", "no_items", "unlabelled"]

FOUR_IN_FIVE = 0.8416  # The normal quantile for finding a real difference 80% of the time.
SMALLEST_GAP = 1e-9  # of the scores' range; anything less is rounding
ON_MOST: dict[Verdict, Verdict] = {"better": "better_on_most", "worse": "worse_on_most"}


class Comparison(Struct, frozen=True):
    """An arm against the baseline, with its verdict.

    Attributes:
        pairs: How many items both arms scored.
        difference: The arm's mean less the baseline's.
        low: The lower end of the difference's 95% interval. Scores with no known range have none.
        high: Its upper end.
        better: On how many items the arm did better.
        worse: On how many it did worse.
        win_rate: The share of items that it won, with a tie as half.
        p: The p-value against no difference, Holm-adjusted for the other arms.
        verdict: Scores with no known range get `better_on_most` or `worse_on_most`, which say nothing of the mean.
        detectable: For an undecided arm, about the smallest difference that these items could show, if any.
        reason: Why it is undecided.
        needed: If it is too close, about how many more items would decide it, were the difference as it looks now.
    """

    pairs: int
    difference: float | None
    low: float | None
    high: float | None
    better: int
    worse: int
    win_rate: float | None
    p: float | None
    verdict: Verdict
    detectable: float | None
    reason: Reason | None
    needed: int | None = None


def decide(pairs: Sequence[Paired], *, margin: float | None = None) -> list[Comparison]:
    """Give each arm its verdict. The chance of any false `better` or `worse` among them is at most 5%.

    Args:
        pairs: Each arm against the same baseline, from `pair`.
        margin: An arm that is shown to lose less than this is `no_worse`. It needs scores with a known range.

    Returns:
        A comparison for each arm, in the same order.

    Raises:
        Refused: The margin is negative or not finite.

    Example:
        >>> decide([pair([0] * 20, [1] * 20)])[0].verdict
        'better'
    """
    if margin is not None and not 0 <= margin < math.inf:
        raise Refused(
            f"The margin must be zero or more, not {margin}.", "It is the largest loss that you would accept."
        )
    comparisons = []
    for index, paired in enumerate(pairs):
        others = [other.seen for at, other in enumerate(pairs) if other.seen and at != index]
        if paired.seen is None:
            comparisons.append(_untested(paired))
        elif paired.difference is None:
            comparisons.append(_partly_known(paired, paired.seen, others, margin))
        elif paired.by_sign:
            comparisons.append(_on_most(_comparison(paired, paired.seen, others, None)))
        else:
            comparisons.append(_comparison(paired, paired.seen, others, margin))
    return comparisons


def verdict_among(paired: Paired, arms: int, *, margin: float | None = None) -> Verdict:
    """The verdict that `decide` is sure to reach for one of so many arms, whatever the others show.

    It works out no interval, so it is quick enough to ask again and again.
    """
    if paired.seen is None:
        return "undecided"
    margin = None if paired.by_sign else margin
    cases = {paired.seen, paired.worst, paired.best}
    verdict = _agreed({_verdict(case, [case] * (arms - 1), margin) if case else "undecided" for case in cases})
    return ON_MOST.get(verdict, verdict) if paired.by_sign else verdict


def _agreed(possible: set[Verdict]) -> Verdict:
    """What holds however the unscored items would have gone."""
    if len(possible) == 1:
        return min(possible)
    return "no_worse" if possible == {"better", "no_worse"} else "undecided"


def _on_most(of_signs: Comparison) -> Comparison:
    """One unseen item could outweigh all the rest, so nothing is claimed about the size of the difference."""
    verdict = ON_MOST.get(of_signs.verdict, of_signs.verdict)
    return structs.replace(of_signs, verdict=verdict, low=None, high=None, detectable=None)


def _partly_known(paired: Paired, worst: Evidence, others: Sequence[Evidence], margin: float | None) -> Comparison:
    """Some kind of item has no label at all. A verdict stands only if it would, however all of those went."""
    verdict = _comparison(paired, worst, others, None if paired.by_sign else margin).verdict
    verdict = ON_MOST.get(verdict, verdict) if paired.by_sign else verdict
    reason: Reason | None = "unlabelled" if verdict == "undecided" else None
    return structs.replace(_untested(paired), win_rate=None, verdict=verdict, reason=reason)


def _untested(paired: Paired) -> Comparison:
    win_rate = paired.win_rate
    if win_rate is None and paired.pairs:
        win_rate = 0.5 + (paired.better - paired.worse) / (2 * paired.pairs)
    return Comparison(
        pairs=paired.pairs,
        difference=paired.difference,
        low=None,
        high=None,
        better=paired.better,
        worse=paired.worse,
        win_rate=win_rate,
        p=None,
        verdict="undecided",
        detectable=None,
        reason="few_groups" if paired.pairs else "no_items",
    )


def _comparison(paired: Paired, seen: Evidence, others: Sequence[Evidence], margin: float | None) -> Comparison:
    cases = {seen, paired.worst, paired.best}
    verdict = _agreed({_verdict(case, others, margin) if case else "undecided" for case in cases})
    as_seen = _verdict(seen, others, margin)
    result = structs.replace(_untested(paired), p=_holm(seen.p, [other.p for other in others]), verdict=verdict)
    if seen.gains.floor < seen.gains.ceiling:
        low, high = _interval([case for case in cases if case] if verdict != as_seen else [seen], verdict, margin)
        low, high = (0.0 - high, 0.0 - low) if paired.lower_is_better else (low, high)
        result = structs.replace(result, low=low, high=high)
    if verdict != "undecided":
        return structs.replace(result, reason=None)
    arms = len(others) + 1
    result = structs.replace(result, detectable=_detectable(seen.gains, arms))
    if as_seen != "undecided":
        return structs.replace(result, reason="unscored")
    return structs.replace(result, reason="too_close", needed=_needed(seen.gains, paired.pairs, arms, margin))


def _verdict(arm: Evidence, others: Sequence[Evidence], margin: float | None) -> Verdict:
    differs = _holm(_p_differs(arm), list(map(_p_differs, others))) <= ALPHA
    if differs and arm.gains.mean > 0:
        return "better"
    if margin is not None and _holm(_p_within(arm, margin), [_p_within(other, margin) for other in others]) <= ALPHA:
        return "no_worse"
    return "worse" if differs else "undecided"


def _holm(p: float, others: Sequence[float]) -> float:
    """`p` after Holm's step-down adjustment for the other tests."""
    ranked = enumerate(sorted([p, *others]))
    return min(1.0, max((len(others) + 1 - rank) * each for rank, each in ranked if each <= p))


def _p_differs(arm: Evidence) -> float:
    """Sign flips take gains and losses to mirror each other. When they are skewed, the interval has to agree."""
    return max(arm.p, arm.gains.p_value(0))


def _p_within(arm: Evidence, margin: float) -> float:
    """Against losing `margin` or more. Never below the chance that the sample missed every item that loses."""
    gains = structs.replace(arm.gains, parts=1)  # Noise within groups says nothing against a rare one that fails whole.
    if gains.mean <= -margin or gains.floor == gains.ceiling:
        return 1.0
    gap = gains.mean + margin
    losing = gap / max(gains.mean - gains.floor, 2 * gap)
    # Past half the items, the normal approximation to a count errs on the unsafe side, so half an item is given up.
    correction = min(gap, 0.5 / gains.size) if isinstance(gains, Share) and margin > 0.5 else 0.0
    return max(gains.p_value(correction - margin), math.pow(1 - losing, gains.size))


def _interval(cases: Sequence[Evidence], verdict: Verdict, margin: float | None) -> Bounds:
    """The interval of the gain over all these cases, stretched to whatever the verdict could not rule out."""
    lows, highs = zip(*(case.gains.interval() for case in cases), strict=True)
    low, high = min(lows), max(highs)
    if verdict != "better":
        low = min(low, 0.0 if verdict == "no_worse" else max(0.0 - (margin or 0), cases[0].gains.floor))
    return low, max(high, 0.0) if verdict == "undecided" else high


def _detectable(gains: Sample, arms: int) -> float | None:
    """About the smallest true difference that would get a verdict four times in five."""
    if gains.size < FEWEST_GROUPS or gains.floor == gains.ceiling:
        return None
    errors = gains.critical(ALPHA / arms) + FOUR_IN_FIVE
    # A difference d brings a variance of its own, up to d times the range, even where every item is now tied.
    return min(
        gains.ceiling,
        max(errors * math.sqrt(gains.variance / gains.size), errors**2 * gains.ceiling / (gains.size * gains.parts)),
    )


def _needed(gains: Sample, pairs: int, arms: int, margin: float | None) -> int | None:
    """About how many more items would get a verdict four times in five. None if there is no difference to go by."""
    if gains.size < FEWEST_GROUPS or gains.floor == gains.ceiling:
        return None
    critical = gains.critical(ALPHA / arms)

    def size_to_show(gap: float, parts: float) -> float:
        for_the_noise = (critical + FOUR_IN_FIVE) ** 2 * gains.variance / gap**2
        for_rare_losses = critical**2 * gains.ceiling / (gap * parts)
        return max(for_the_noise, for_rare_losses)

    gaps = [(abs(gains.mean), gains.parts)]
    if margin is not None:
        gaps.append((gains.mean + margin, 1))
    sizes = [size_to_show(gap, parts) for gap, parts in gaps if gap > SMALLEST_GAP * gains.ceiling]
    if not sizes:
        return None
    more = max(1, math.ceil(pairs * (min(sizes) / gains.size - 1)))
    step: int = 10 ** max(0, len(str(more)) - 2)  # It is too rough for more than two figures.
    return math.ceil(more / step) * step
