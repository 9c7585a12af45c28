"""Which arms are worth their cost: those that no other beats on both the primary score and cost."""

from collections.abc import Sequence
from math import inf, isclose
from typing import NamedTuple

from evh.views.sheet_data import Measure, RunFigures

LEAST_SCORED = 0.9  # of the items that the fullest run has scores for; a mean of fewer is no rival to the others


class _Rival(NamedTuple):
    """A run with its two losses, the score's and the cost, at their least and at their most."""

    run: RunFigures
    at_best: tuple[float, float]
    at_worst: tuple[float, float]


def mark_frontier(runs: Sequence[RunFigures], measures: Sequence[Measure]) -> None:
    """Set `frontier` on each run that has a score and a cost, if two or more do.

    It goes by their means. A run that stopped early did so because its mean was extreme, so it may lie anywhere in
    its interval, and where that leaves the answer open `frontier` stays None.
    """
    primary = measures[0]
    cost = next(measure.name for measure in measures if measure.kind == "cost")
    most_scored = max((run.scored for run in runs), default=0)
    rivals = []
    for run in runs:
        price = run.scores[cost].mean
        stopped_early = bool(run.stopping and run.partial)
        if run.mean is None or price is None or not (stopped_early or run.scored >= LEAST_SCORED * most_scored):
            continue
        low, high = _interval(run) if stopped_early else (run.mean, run.mean)
        least, most = (low, high) if primary.lower_is_better else (-high, -low)
        rivals.append(_Rival(run, (least, price), (most, price)))
    if len(rivals) < 2:
        return
    for rival in rivals:
        others = [other for other in rivals if other is not rival]
        if any(_beats(other.at_worst, rival.at_best) for other in others):
            rival.run.frontier = False
        elif not any(_beats(other.at_best, rival.at_worst) for other in others):
            rival.run.frontier = True


def _interval(run: RunFigures) -> tuple[float, float]:
    return -inf if run.low is None else run.low, inf if run.high is None else run.high


def _beats(one: Sequence[float], other: Sequence[float]) -> bool:
    """No higher in either loss, and lower in one. Means that differ only by rounding are level."""
    unequal = [(ours, theirs) for ours, theirs in zip(one, other, strict=True) if not isclose(ours, theirs)]
    return bool(unequal) and all(ours < theirs for ours, theirs in unequal)
