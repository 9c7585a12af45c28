"""Which of many slices an arm changed most in, and which of those changes are more than luck.

`standing_out` only chooses what is worth testing. `slice_verdict` then corrects for every slice that could have been
chosen, so the way of choosing cannot buy a false verdict.
"""

import math
from collections.abc import Sequence
from heapq import nlargest
from itertools import repeat
from operator import is_not, itemgetter

from evh.stats.paired import Paired, Scores
from evh.stats.verdicts import Verdict, verdict_among

MOST_EACH_WAY = 3  # slices that gained, and as many that lost
NOTICEABLE, CLEAR = 1.0, 2.0  # in standard errors


class Gains:
    """One arm's gain over the baseline on each item, or None where the two cannot be compared."""

    def __init__(self, gains: Scores) -> None:
        self._is_known = list(map(is_not, gains, repeat(None))) if None in gains else None
        # Most gains are alike. Sharing one object for each keeps the sums below within the processor's cache.
        shared = {gain: gain or 0.0 for gain in set(gains)}
        self._values = list(map(shared.__getitem__, gains))

    def of(self, places: Sequence[int]) -> tuple[int, Sequence[float]]:
        """How many of these items, at least two, can be compared, and the gains with 0 for the others."""
        take = itemgetter(*places)
        return sum(take(self._is_known)) if self._is_known else len(places), take(self._values)


def standing_out(gains: Gains, whole: Sequence[int], slices: Sequence[Sequence[int]]) -> dict[int, float]:
    """Choose the few slices that gained most, and lost most, beside the items as a whole.

    A slice is measured in standard errors from the mean of all, or the smallest would always come first. Where the
    whole has clearly moved, a slice that only follows it is left out.

    Args:
        gains: Each item's gain.
        whole: The items that are looked at, as places in `gains`.
        slices: Each slice's items among those, at least two. Slices may overlap.

    Returns:
        By the number of each chosen slice, how many standard errors it lies beyond the whole.

    Example:
        >>> list(standing_out(Gains([-1, -1, -1, 0, 0, 0, 0, 0]), range(8), [[0, 1, 2], [3, 4, 5]]))
        [0]
    """
    total, values = gains.of(whole)
    squares = math.hypot(*values) ** 2
    if not squares:
        return {}
    mean = sum(values) / total
    variance = max(0.0, squares / total - mean**2)
    overall = mean * total / math.sqrt(squares)

    gained: dict[int, float] = {}
    lost: dict[int, float] = {}
    for number, places in enumerate(slices):
        size, values = gains.of(places)
        gain, error = sum(values), math.sqrt(variance * size * (1 - size / total))
        if not gain or not error:
            continue
        direction = math.copysign(1.0, gain)
        excess = direction * (gain - size * mean) / error
        if excess >= (CLEAR if direction * overall >= CLEAR else NOTICEABLE):
            (gained if gain > 0 else lost)[number] = excess
    return dict(each for side in (lost, gained) for each in nlargest(MOST_EACH_WAY, side.items(), key=itemgetter(1)))


def slice_verdict(paired: Paired, tested: int) -> Verdict:
    """Give an arm its verdict on one slice, by Bonferroni's correction for all that were looked at.

    Slices overlap, and this correction holds however they do: the chance of any false verdict is at most 5%. A verdict
    says that the arm differs from the baseline on this slice, and not that the slice differs from the others.

    Args:
        paired: The arm against the baseline on the slice's items, from `pair` or `weighted_pair`.
        tested: How many slices were looked at, times the arms.

    Returns:
        The verdict, which is never `no_worse`.
    """
    return verdict_among(paired, tested)
