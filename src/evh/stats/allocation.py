"""Spending a budget of labels: how many to draw from each stratum, and what so many could show."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from evh.stats.distributions import critical
from evh.stats.verdicts import FOUR_IN_FIVE

DISAGREEMENT_SHARE = 0.8  # of a budget. The rest goes where the arms agree, so that each mean has an interval.


class Pool(NamedTuple):
    """A stratum to draw from.

    Attributes:
        value: Its class, or its value of a field. Each value gets as many labels as every other.
        disagrees: Whether the arms disagree on its items.
        items: How many items it has.
        weight: What they stand for together.
        drawn: How many of them were drawn before.
    """

    value: Hashable
    disagrees: bool
    items: int
    weight: float
    drawn: int = 0


def allocate(pools: Sequence[Pool], budget: int) -> list[int]:
    """Say how many more items to draw from each pool.

    Every pool gets one. Then values share evenly, disagreements get four fifths within a value, and pools alike in
    both share by weight. What a pool cannot take goes to the others.

    Args:
        pools: The strata.
        budget: How many to draw in all. It must be at least the number of pools that have none yet.

    Returns:
        A number for each pool.
    """
    drawn = [max(pool.drawn, 1) for pool in pools]
    left = min(budget + sum(pool.drawn for pool in pools), sum(pool.items for pool in pools)) - sum(drawn)

    def divide(places: Sequence[int], more: int, levels: Sequence[_Level]) -> None:
        if not levels:
            drawn[places[0]] += more
            return
        groups = defaultdict[Hashable, list[int]](list)
        for at in places:
            groups[levels[0].key(at)].append(at)
        parts = list(groups.values())
        shares = [levels[0].share(part[0]) for part in parts]
        have = [sum(drawn[at] for at in part) for part in parts]
        most = [sum(pools[at].items for at in part) for part in parts]
        for part, extra in zip(parts, _apportion(more, shares, have, most), strict=True):
            divide(part, extra, levels[1:])

    by_value = _Level(lambda at: pools[at].value, lambda _: 1.0)
    by_agreement = _Level(lambda at: pools[at].disagrees, lambda at: _agreement_share(pools[at]))
    by_weight = _Level(lambda at: at, lambda at: pools[at].weight)
    divide(range(len(pools)), left, (by_value, by_agreement, by_weight))
    return [now - pool.drawn for now, pool in zip(drawn, pools, strict=True)]


class _Level(NamedTuple):
    """One way to divide pools, by their places: into groups by `key`, each of which deserves its `share`."""

    key: Callable[[int], Hashable]
    share: Callable[[int], float]


def _agreement_share(pool: Pool) -> float:
    return DISAGREEMENT_SHARE if pool.disagrees else 1 - DISAGREEMENT_SHARE


def _apportion(more: int, shares: Sequence[float], have: Sequence[int], most: Sequence[int]) -> list[int]:
    """Give each next label to the part that is furthest below its share, and is not full."""
    now = list(have)
    waiting = [((now[at] + 0.5) / share, at) for at, share in enumerate(shares) if now[at] < most[at]]
    heapify(waiting)
    for _ in range(more):
        _, at = heappop(waiting)
        now[at] += 1
        if now[at] < most[at]:
            heappush(waiting, ((now[at] + 0.5) / shares[at], at))
    return [after - before for after, before in zip(now, have, strict=True)]


def mean_margin(pools: Sequence[Pool]) -> float | None:
    """About the widest that a share's interval could be on each side, once the drawn items are labelled."""
    if not all(pool.drawn for pool in pools):
        return None
    return min(0.5, critical(math.inf) * 0.5 * _spread(pools, pools))


def detectable_difference(pools: Sequence[Pool]) -> float | None:
    """About the smallest difference between two shares that the drawn disagreements would show four times in five."""
    disagreements = [pool for pool in pools if pool.disagrees]
    if not disagreements or not all(pool.drawn for pool in disagreements):
        return None
    detectable = (critical(math.inf) + FOUR_IN_FIVE) * _spread(disagreements, pools)
    largest = math.fsum(pool.weight for pool in disagreements) / math.fsum(pool.weight for pool in pools)
    return detectable if detectable <= largest else None


def _spread(some: Sequence[Pool], pools: Sequence[Pool]) -> float:
    """The standard error that some pools add to a mean, if each item's variance is 1."""
    total = math.fsum(pool.weight for pool in pools)
    return math.sqrt(math.fsum((pool.weight / total) ** 2 / pool.drawn for pool in some))


def labels_to_decide(labelled: int, unlabelled: int, difference: float | None, detectable: float | None) -> int:
    """About how many more disagreements to label, if the difference is as it now seems. At most, all that are left."""
    if not difference or not detectable or not labelled:
        return unlabelled
    needed = math.ceil(labelled * (detectable / difference) ** 2) - labelled
    return min(unlabelled, max(1, needed))
