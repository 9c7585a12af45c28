"""Tests and intervals that hold whenever the sampling is stopped, by betting against each possible mean.

A gambler stakes a fixed share of their wealth on each value lying above some mean. If that mean is the true one the
game is fair, so the chance that they ever have 40 times what they began with is at most 1 in 40 (Ville's inequality).
Wealth is averaged over many stakes, so no effect size has to be guessed. It does not depend on the values' order.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from evh.stats.distributions import ALPHA, boundary
from evh.stats.intervals import AnyTime, Bounds, Sample

# The stakes are spread evenly from 0 to 1, in finer steps near 0, where small differences need them.
_EDGES = np.concatenate([np.geomspace(0.001, 0.1, 9)[:-1], np.linspace(0.1, 1, 10)])
_STAKES = (_EDGES[1:] + _EDGES[:-1]) / 2
_LOG_SHARES = np.log(np.diff(_EDGES) / (1 - _EDGES[0]))
_MIXING_COST = 1.5  # About how much log wealth is lost for not knowing the best stake.


class Draws(NamedTuple):
    """The different things that were drawn, each an item or a whole cluster."""

    values: tuple[float, ...]
    weights: tuple[float, ...]  # as shares of the heaviest that could have been drawn
    counts: tuple[int, ...]


class BettingSample(Sample, frozen=True):
    """A sample whose size may have been chosen by looking at it."""

    draws: Draws = Draws((), (), ())

    def p_value(self, mean: float) -> float:
        """Two-sided, against the true mean being `mean`."""
        return self._p_value(np.array(self.draws), mean)

    def interval(self) -> Bounds:
        """The 95% interval of the mean, which holds at all sizes at once."""
        draws = np.array(self.draws)

        def plausible(mean: float) -> bool:
            return self._p_value(draws, mean) > ALPHA

        return boundary(plausible, self.mean, self.floor), boundary(plausible, self.mean, self.ceiling)

    def critical(self, alpha: float) -> float:
        """About how many standard errors a difference needs, for a p-value of `alpha`."""
        return math.sqrt(2 * (math.log(2 / alpha) + _MIXING_COST))

    def _p_value(self, draws: np.ndarray, mean: float) -> float:
        if mean == self.mean:
            return 1.0
        if not self.floor < mean < self.ceiling:
            return 0.0
        values, weights, counts = draws
        # Only a bet on the side where the sample lies can have gained. The worst value loses the whole stake.
        worst = self.floor if self.mean > mean else self.ceiling
        payoffs = weights * (values - mean) / (mean - worst)
        log_wealths = np.log1p(np.outer(_STAKES, payoffs)) @ counts
        log_wealth = float(np.logaddexp.reduce(log_wealths + _LOG_SHARES))
        return math.exp(min(0.0, math.log(2) - log_wealth))


def betting_sample(
    values: Sequence[float],
    bounds: Bounds,
    any_time: AnyTime,
    clusters: Sequence[Hashable] | None = None,
) -> BettingSample:
    """Make a sample of values that were drawn in a random order.

    Args:
        values: One for each item. There must be at least one.
        bounds: The lowest and highest value possible.
        any_time: Their weights. The stake on an item or a group is in proportion to its share of the heaviest.
        clusters: Each item's group, where groups were drawn whole.

    Returns:
        The sample, with its weighted mean.
    """
    drawn = Counter(_units(values, clusters, any_time.weights or [1.0] * len(values)))
    means, totals = np.array(list(drawn)).T
    counts = np.array(list(drawn.values()))
    size, total = int(counts.sum()), totals @ counts
    mean = min(max(float((means * totals) @ counts / total), bounds[0]), bounds[1])
    variance = float(((means - mean) * totals / total) ** 2 @ counts) * size
    shares = totals / max(any_time.heaviest, totals.max())
    draws = Draws(tuple(means.tolist()), tuple(shares.tolist()), tuple(drawn.values()))
    return BettingSample(size, mean, variance, *bounds, draws=draws)


def _units(
    values: Sequence[float], clusters: Sequence[Hashable] | None, weights: Sequence[float]
) -> list[tuple[float, float]]:
    """The mean and the total weight of each thing that was drawn."""
    if clusters is None:
        return list(zip(values, weights, strict=True))
    sums, totals = defaultdict[Hashable, float](float), defaultdict[Hashable, float](float)
    for cluster, value, weight in zip(clusters, values, weights, strict=True):
        sums[cluster] += value * weight
        totals[cluster] += weight
    return [(sums[cluster] / total, total) for cluster, total in totals.items()]
