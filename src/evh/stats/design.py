"""How a sample was drawn, and the weighted mean and standard error that follow from it.

Items may stand for different amounts of production, and only some items of each stratum may have been drawn for a
label. Each stratum's scored items speak for the whole stratum. The error is that of items like these, so it also
counts the chance in which items the dataset happens to hold.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from operator import mul

from msgspec import Struct

from evh.stats.intervals import FEWEST_GROUPS, MOST_MISSED, Bounds, Sample, shared_clusters


class Design(Struct, frozen=True, dict=True):
    """How items came to be scored. Each attribute has an entry for every item, whether it was drawn or not.

    Attributes:
        strata: The group within which the item had the same chance of being drawn as every other.
        drawn: Whether it was drawn. One that was, and has no score, was left blank.
        weights: How many of production's records it stands for.

    Example:
        >>> Design(strata=["rare", "common", "common"], drawn=[True, True, False], weights=[1, 1, 1]).take([0, 2]).drawn
        [True, False]
    """

    strata: Sequence[Hashable]
    drawn: Sequence[bool]
    weights: Sequence[float]

    @classmethod
    def of_weights(cls, weights: Sequence[float]) -> "Design":
        """The design in which every item was to be scored."""
        return cls([0] * len(weights), [True] * len(weights), weights)

    def take(self, places: Sequence[int]) -> "Design":
        """The design of the items at these places."""
        return Design(
            [self.strata[at] for at in places], [self.drawn[at] for at in places], [self.weights[at] for at in places]
        )

    def members(self) -> list[list[int]]:
        """The places of each stratum's items."""
        return self._members

    @cached_property
    def _members(self) -> list[list[int]]:
        places = defaultdict[Hashable, list[int]](list)
        for at, stratum in enumerate(self.strata):
            places[stratum].append(at)
        return list(places.values())

    def expansion(self, scores: Sequence[object | None]) -> list[float] | None:
        """How much each scored item stands for, and 0 for the others. None if some stratum has no score at all."""
        expanded = [0.0] * len(scores)
        for places in self.members():
            scored = [at for at in places if scores[at] is not None]
            if not scored:
                return None
            factor = math.fsum(self.weights[at] for at in places) / math.fsum(self.weights[at] for at in scored)
            for at in scored:
                expanded[at] = self.weights[at] * factor
        return expanded


class WeightedSample(Sample, frozen=True):
    """A weighted mean. `variance / size` is its squared standard error.

    Attributes:
        step_down: The most that one more item, at its lowest possible value, could lower the mean.
        step_up: The most that one could raise it.
        independent: How many independent items or groups were scored.
    """

    step_down: float = 0.0
    step_up: float = 0.0
    independent: float = 2.0

    @property
    def freedom(self) -> float:
        return max(1.0, self.independent - 1)

    def error_at(self, mean: float) -> float:
        """The standard error if the true mean were `mean`.

        The gap is put down, as far as is plausible, to extreme values that were missed where items weigh most.
        A stratum whose few labels all agree thus still has an error, as it has in Wilson's interval.
        """
        gap = abs(mean - self.mean)
        if mean > self.mean:
            step, room = self.step_up, self.ceiling - self.mean
        else:
            step, room = self.step_down, self.mean - self.floor
        missed = min(gap, MOST_MISSED * step) * step * (1 - gap / room) if gap < room else 0.0
        return math.sqrt(self.variance / self.size + missed)


class _Stratum(Struct):
    """One stratum's part in the mean."""

    places: list[int]
    scored: list[int]
    share: float  # of all the items' weight
    scored_weight: float
    predicted: float  # the mean prediction over all its items
    residual: float  # the mean of score less prediction, over those that are scored


def weighted_sample(
    scores: Sequence[float | None],
    design: Design,
    bounds: Bounds,
    *,
    clusters: Sequence[Hashable] | None = None,
    predictions: Sequence[float] | None = None,
    prediction_bounds: Bounds = (0.0, 0.0),
) -> WeightedSample | None:
    """The stratified mean with its error by linearisation, or None if some stratum has no score.

    Args:
        scores: A score for each item, or None where it has none.
        design: How the items were drawn.
        bounds: The lowest and highest score possible.
        clusters: Each item's group, where items of a group are not independent.
        predictions: A guess at every item's score. The scored items then only have to measure its error.
        prediction_bounds: The lowest and highest guess possible.
    """
    guesses = predictions or [0.0] * len(scores)
    residuals = {at: score - guesses[at] for at, score in enumerate(scores) if score is not None}
    total = math.fsum(design.weights)
    strata = _strata(design, residuals, guesses, total)
    if not strata:
        return None
    mean = math.fsum(each.share * (each.predicted + each.residual) for each in strata)
    influences = _influences(design.weights, total, strata, residuals, guesses, mean)
    reaches = _reaches(design.weights, strata, (bounds[0] - prediction_bounds[1], bounds[1] - prediction_bounds[0]))

    variance = math.fsum(map(mul, influences, influences))
    independent = float(len(residuals))
    shares = _scored_shares(design.weights, strata)
    if clusters := shared_clusters(clusters):
        sizes = Counter(clusters[at] for at in residuals)
        independent = len(residuals) ** 2 / sum(size**2 for size in sizes.values())  # Kish's number
        variance = max(variance, _variance_by_cluster(influences, shares, clusters))
        reaches += _reaches_by_cluster(strata, shares, clusters, bounds)
    heaviest, step_down, step_up = map(max, zip(*reaches, strict=True))
    size = max(1.0, 1 / heaviest)
    mean = min(bounds[1], max(bounds[0], mean))
    return WeightedSample(size, mean, variance * size, *bounds, 1, step_down, step_up, independent)


def has_interval(sample: WeightedSample, clusters: Sequence[Hashable] | None) -> bool:
    """Whether enough independent items or groups were scored to tell the error."""
    return sample.independent >= (FEWEST_GROUPS if shared_clusters(clusters) else 2)


def _strata(design: Design, residuals: dict[int, float], guesses: Sequence[float], total: float) -> list[_Stratum]:
    """Every stratum, or none at all if one has no score."""
    weights, strata = design.weights, []
    for places in design.members():
        scored = [at for at in places if at in residuals]
        if not scored:
            return []
        weight = math.fsum(weights[at] for at in places)
        scored_weight = math.fsum(weights[at] for at in scored)
        predicted = math.fsum(weights[at] * guesses[at] for at in places) / weight
        residual = math.fsum(weights[at] * residuals[at] for at in scored) / scored_weight
        strata.append(_Stratum(places, scored, weight / total, scored_weight, predicted, residual))
    return strata


def _influences(
    weights: Sequence[float],
    total: float,
    strata: list[_Stratum],
    residuals: dict[int, float],
    guesses: Sequence[float],
    mean: float,
) -> list[float]:
    """How far each item moves the mean: by being in the dataset, and by its score if it has one."""
    influences = [0.0] * len(weights)
    for stratum in strata:
        for at in stratum.places:
            influences[at] = weights[at] / total * (guesses[at] + stratum.residual - mean)
        for at in stratum.scored:
            leverage = weights[at] / stratum.scored_weight
            if leverage < 1:  # An item pulls its stratum's mean toward itself, which hides part of its deviation.
                deviation = (residuals[at] - stratum.residual) / math.sqrt(1 - leverage)
                influences[at] += stratum.share * leverage * deviation
            else:  # One score shows no spread, so its distance from the overall mean stands in.
                influences[at] = stratum.share * (guesses[at] + residuals[at] - mean)
    return influences


def _reaches(weights: Sequence[float], strata: list[_Stratum], bounds: Bounds) -> list[tuple[float, float, float]]:
    """For each stratum: its heaviest item's share if that were scored, and how far down and up it could pull."""
    reaches = []
    for stratum in strata:
        heaviest = stratum.share * max(weights[at] for at in stratum.places) / stratum.scored_weight
        reaches.append((heaviest, heaviest * (stratum.residual - bounds[0]), heaviest * (bounds[1] - stratum.residual)))
    return reaches


def _scored_shares(weights: Sequence[float], strata: list[_Stratum]) -> dict[int, float]:
    return {at: each.share * weights[at] / each.scored_weight for each in strata for at in each.scored}


def _variance_by_cluster(influences: list[float], shares: dict[int, float], clusters: Sequence[Hashable]) -> float:
    totals, leverages = defaultdict[Hashable, float](float), defaultdict[Hashable, float](float)
    for cluster, influence in zip(clusters, influences, strict=True):
        totals[cluster] += influence
    for at, share in shares.items():
        leverages[clusters[at]] += share
    return math.fsum(total**2 / (1 - leverages[cluster]) for cluster, total in totals.items() if leverages[cluster] < 1)


def _reaches_by_cluster(
    strata: list[_Stratum], shares: dict[int, float], clusters: Sequence[Hashable], bounds: Bounds
) -> list[tuple[float, float, float]]:
    """A group that was missed may fail whole. It is taken to weigh as much as a typical scored item's group."""
    by_cluster = defaultdict[Hashable, float](float)
    for at, share in shares.items():
        by_cluster[clusters[at]] += share
    typical = math.fsum(share**2 for share in by_cluster.values())
    mean = math.fsum(each.share * (each.predicted + each.residual) for each in strata)
    return [(typical, typical * (mean - bounds[0]), typical * (bounds[1] - mean))]
