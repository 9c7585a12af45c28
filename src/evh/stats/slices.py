"""Which of many slices an arm changed most in, and which of those changes are more than luck.

`standing_out` only chooses what is worth testing. `slice_verdict` then corrects for every slice that could have been
chosen, so the way of choosing cannot buy a false verdict.
"""

import math
from collections.abc import Sequence
from heapq import nlargest
from operator import itemgetter

from evh.stats.paired import ROUNDING, Paired
from evh.stats.series import Series
from evh.stats.verdicts import Verdict, verdict_among

MOST_EACH_WAY = 3  # slices that gained, and as many that lost
NOTICEABLE, CLEAR = 1.0, 2.0  # in standard errors


def standing_out(gains: Series, whole: Sequence[int], slices: Sequence[Sequence[int]]) -> dict[int, float]:
    """Choose the few slices that gained most, and lost most, beside the items as a whole.

    A slice is measured in standard errors from the mean of all, or the smallest would always come first. Where the
    whole has clearly moved, a slice that only follows it is left out.

    Args:
        gains: Each item's gain over the baseline, or None where the two cannot be compared.
        whole: The items that are looked at, as places in `gains`.
        slices: Each slice's items among those. Slices may overlap.

    Returns:
        By the number of each chosen slice, how many standard errors it lies beyond the whole.

    Example:
        >>> list(standing_out(Series([-1, -1, -1, 0, 0, 0, 0, 0]), range(8), [[0, 1, 2], [3, 4, 5]]))
        [0]
    """
    known = gains.take(whole).known()
    total = len(known)
    mean, variance = known.moments() if total else (0.0, 0.0)
    if variance <= (ROUNDING * mean) ** 2:  # Every item gained the same.
        return {}
    overall = mean * math.sqrt(total / (variance + mean**2))

    gained: dict[int, float] = {}
    lost: dict[int, float] = {}
    for number, places in enumerate(slices):
        known = gains.take(places).known()
        size = len(known)
        gain, error = known.total(), math.sqrt(variance * size * (1 - size / total))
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
