"""Precision and recall, with intervals, from items that were not all drawn with the same chance."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from evh.stats.classes import ClassFigures, ClassReport, Confusion
from evh.stats.design import Design, WeightedSample
from evh.stats.intervals import Bounds

ClassPair = tuple[str, str]  # the true class, and the answered one


class _Outcome(NamedTuple):
    truth: str
    answer: str
    weight: float
    group: Hashable


def weighted_class_report(
    outcomes: Sequence[Sequence[ClassPair]],
    answers: Sequence[str | None],
    design: Design,
    clusters: Sequence[Hashable] | None = None,
) -> ClassReport | None:
    """Estimate each class's figures over all the items, from those that are labelled.

    Args:
        outcomes: For each item, the true and the answered class of each scored try. An unlabelled item has none.
        answers: For each item, labelled or not, the class that the arm answered. None if that is not one class.
        design: How the items were drawn.
        clusters: Each item's group, where items of a group are not independent.

    Returns:
        The report, whose counts are estimates. None if some stratum has no label.
    """
    weights = design.expansion([tries or None for tries in outcomes])
    if not weights:
        return None
    groups = clusters or range(len(outcomes))
    seen = [
        _Outcome(truth, answer, weight / len(tries), group)
        for tries, weight, group in zip(outcomes, weights, groups, strict=True)
        for truth, answer in tries
    ]
    heaviest = _heaviest_by_answer(answers, design, weights)
    names = sorted({each.truth for each in seen} | {each.answer for each in seen})
    return ClassReport([_figures(name, seen, heaviest) for name in names], _confusion(seen))


def _heaviest_by_answer(answers: Sequence[str | None], design: Design, weights: list[float]) -> dict[str | None, float]:
    """For each answer, the most that an item which got it would weigh if it were labelled."""
    heaviest = defaultdict[str | None, float](float)
    for places in design.members():
        factor = max(weights[at] / design.weights[at] for at in places)
        for at in places:
            heaviest[answers[at]] = max(heaviest[answers[at]], factor * design.weights[at])
    return heaviest


def _figures(name: str, seen: list[_Outcome], heaviest: dict[str | None, float]) -> ClassFigures:
    found = _by_group([each for each in seen if each.truth == name == each.answer])
    missed = _by_group([each for each in seen if each.truth == name != each.answer])
    mistaken = _by_group([each for each in seen if each.truth != name == each.answer])
    answered = max(heaviest.get(name, 0.0), heaviest.get(None, 0.0), *found, *mistaken)
    not_answered = max([0.0, *(weight for answer, weight in heaviest.items() if answer != name), *missed])
    right = math.fsum(found)
    actual, claimed = right + math.fsum(missed), right + math.fsum(mistaken)
    return ClassFigures(
        name,
        precision=right / claimed if claimed else None,
        recall=right / actual if actual else None,
        f1=2 * right / (actual + claimed),
        support=round(actual),
        precision_interval=_share_interval(found, mistaken, answered, answered),
        # A recall of 1 is in doubt even if the arm never gives another answer, as it may on other items like these.
        recall_interval=_share_interval(found, missed, answered, not_answered or answered),
    )


def _by_group(outcomes: list[_Outcome]) -> list[float]:
    totals = defaultdict[Hashable, float](float)
    for each in outcomes:
        totals[each.group] += each.weight
    return list(totals.values())


def _confusion(seen: list[_Outcome]) -> Confusion:
    totals = defaultdict[ClassPair, float](float)
    for each in seen:
        totals[each.truth, each.answer] += each.weight
    confusion: Confusion = {}
    for (truth, answer), total in sorted(totals.items()):
        confusion.setdefault(truth, {})[answer] = round(total)
    return confusion


def _share_interval(
    hits: Sequence[float], misses: Sequence[float], heaviest_hit: float, heaviest_miss: float
) -> Bounds | None:
    """The 95% interval of a weighted share whose denominator is itself estimated, as precision and recall are.

    Args:
        hits: The weight of each scored item, or group, that counts for the share.
        misses: The weight of each that counts against it.
        heaviest_hit: The most that one more hit could weigh.
        heaviest_miss: The same for a miss. One may hide in a stratum where none was seen.

    Returns:
        The interval, or None if there is no hit and no miss.
    """
    total = math.fsum((*hits, *misses))
    if not total:
        return None
    share = math.fsum(hits) / total
    deviations = [*((weight, 1 - share) for weight in hits), *((weight, share) for weight in misses)]
    variance = math.fsum(
        (weight * deviation) ** 2 / (total * (total - weight)) for weight, deviation in deviations if weight < total
    )
    heaviest_hit = heaviest_hit or heaviest_miss
    step_down, step_up = share * heaviest_miss / total, (1 - share) * heaviest_hit / total
    return WeightedSample(1, share, variance, 0.0, 1.0, 1, step_down, step_up, math.inf).interval()
