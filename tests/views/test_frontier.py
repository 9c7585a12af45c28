from types import SimpleNamespace

import pytest

from evh.views.frontier import mark_frontier
from evh.views.sheet_data import Measure


def arm(mean, cost, interval=None):
    """One with an interval stopped early."""
    low, high = interval or (mean - 0.02, mean + 0.02)
    stopped = interval is not None
    figures = {"mean": mean, "low": low, "high": high, "scored": 30 if stopped else 1000, "frontier": None}
    return SimpleNamespace(**figures, stopping=stopped, partial=stopped, scores={"cost": SimpleNamespace(mean=cost)})


@pytest.mark.parametrize(
    ("arms", "lower_is_better", "marks"),
    [
        ([arm(0.9, 1, (0.6, 1)), arm(0.7, 2, (0.4, 0.9))], False, [True, None]),
        ([arm(0.9, 2, (0.6, 1)), arm(0.7, 1, (0.4, 0.9))], False, [None, True]),
        ([arm(0.5, 2), arm(0.9, 1, (0.6, 1))], False, [False, True]),
        ([arm(0.7, 2), arm(0.6, 1, (0.3, 0.8))], False, [None, True]),
        ([arm(0.5, 1), arm(0.9, 2, (0.6, 1))], True, [True, False]),
        ([arm(0.5, 1), arm(0.9, 2, (None, None))], False, [True, None]),
    ],
)
def test_a_run_that_stopped_early_is_placed_by_its_interval_and_not_by_its_mean(arms, lower_is_better, marks):
    measures = [
        Measure("match", "scorer", lower_is_better, True, True, None),
        Measure("cost", "cost", True, False, False, None),
    ]
    mark_frontier(arms, measures)
    assert [each.frontier for each in arms] == marks
