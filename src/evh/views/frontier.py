"""Which arms are worth their cost: those that no other beats on both the primary score and cost."""

from collections.abc import Sequence
from math import isclose

from evh.views.sheet_data import Measure, RunFigures

LEAST_SCORED = 0.9  # of the items that the fullest run has scores for; a mean of fewer is no rival to the others


def mark_frontier(runs: Sequence[RunFigures], measures: Sequence[Measure]) -> None:
    """Set `frontier` on each run that has a score and a cost, if two or more do. It goes by their means."""
    primary = measures[0]
    cost = next(measure.name for measure in measures if measure.kind == "cost")
    most_scored = max((run.scored for run in runs), default=0)
    sign = 1 if primary.lower_is_better else -1
    rivals = []
    for run in runs:
        price = run.scores[cost].mean
        if run.mean is not None and price is not None and run.scored >= LEAST_SCORED * most_scored:
            rivals.append((run, (sign * run.mean, price)))
    if len(rivals) > 1:
        for run, losses in rivals:
            run.frontier = not any(_beats(other, losses) for _, other in rivals)


def _beats(one: Sequence[float], other: Sequence[float]) -> bool:
    """No higher in either loss, and lower in one. Means that differ only by rounding are level."""
    unequal = [(ours, theirs) for ours, theirs in zip(one, other, strict=True) if not isclose(ours, theirs)]
    return bool(unequal) and all(ours < theirs for ours, theirs in unequal)
