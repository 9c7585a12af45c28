"""A judge's mean, corrected by people's labels: stratified prediction-powered inference."""

import math
from collections.abc import Hashable, Sequence

from evh.stats.design import Design, WeightedSample, has_interval, weighted_sample
from evh.stats.means import Estimate

FEWEST_LABELS = 20


def prediction_powered(
    judge: Sequence[float],
    human: Sequence[float | None],
    *,
    design: Design | None = None,
    clusters: Sequence[Hashable] | None = None,
) -> Estimate | None:
    """Estimate the mean that people would give all the items, from a judge's scores and a few of their own.

    Args:
        judge: The judge's score for each item, from 0 to 1.
        human: People's score for a sample of the items, and None for the others.
        design: How that sample was drawn. By default, plainly at random. The interval allows for any score on
            an item that was drawn and left blank, since people skip the hard ones.
        clusters: Each item's group, where items of a group are not independent.

    Returns:
        The corrected mean, whose `scored` counts the labels. None with fewer than twenty labels, or too few groups,
        or a stratum that has no label.
    """
    labelled = [label is not None for label in human]
    if sum(labelled) < FEWEST_LABELS:
        return None
    design = design or Design([0] * len(judge), labelled, [1.0] * len(judge))
    trusts = dict.fromkeys((0.0, judge_weight(judge, human, design)))
    samples = {trust: corrected_sample(judge, human, design, trust, clusters) for trust in trusts}
    usable = {trust: sample for trust, sample in samples.items() if sample and has_interval(sample, clusters)}
    if not usable:
        return None
    intervals = {trust: sample.interval() for trust, sample in usable.items()}
    trust = min(intervals, key=lambda each: intervals[each][1] - intervals[each][0])
    ends = [*intervals[trust], *_ends_with_blanks(judge, human, design, trust, clusters)]
    return Estimate(usable[trust].mean, min(ends), max(ends), sum(labelled), len(judge))


def _ends_with_blanks(
    judge: Sequence[float],
    human: Sequence[float | None],
    design: Design,
    trust: float,
    clusters: Sequence[Hashable] | None,
) -> list[float]:
    """The interval's ends had every blank row got the worst score, and had every one got the best."""
    blanks = [was_drawn and label is None for was_drawn, label in zip(design.drawn, human, strict=True)]
    if not any(blanks):
        return []
    ends: list[float] = []
    for extreme in (0.0, 1.0):
        filled = [extreme if is_blank else label for is_blank, label in zip(blanks, human, strict=True)]
        if sample := corrected_sample(judge, filled, design, trust, clusters):
            ends += sample.interval()
    return ends


def corrected_sample(
    judge: Sequence[float],
    human: Sequence[float | None],
    design: Design,
    trust: float,
    clusters: Sequence[Hashable] | None = None,
) -> WeightedSample | None:
    """In each stratum, `trust` times the judge's mean, plus what that gets wrong on the labelled items."""
    predictions = [trust * score for score in judge]
    return weighted_sample(
        human, design, (0.0, 1.0), clusters=clusters, predictions=predictions, prediction_bounds=(0.0, trust)
    )


def judge_weight(judge: Sequence[float], human: Sequence[float | None], design: Design) -> float:
    """How far people's labels follow the judge within strata, from 0 to 1.

    One slope serves all strata, since a slope of its own would fit a stratum's few labels too well.
    """
    weights = design.expansion(human)
    if weights is None:
        return 0.0
    covariance = variance = 0.0
    for places in design.members():
        labels = {at: human[at] or 0.0 for at in places if human[at] is not None}
        judged_mean = math.fsum(judge[at] for at in labels) / len(labels)
        label_mean = math.fsum(labels.values()) / len(labels)
        for at, label in labels.items():
            covariance += weights[at] ** 2 * (judge[at] - judged_mean) * (label - label_mean)
            variance += weights[at] ** 2 * (judge[at] - judged_mean) ** 2
    return min(1.0, max(0.0, covariance / variance)) if variance > 1e-12 else 0.0
