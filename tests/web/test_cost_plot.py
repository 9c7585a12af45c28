from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from evh.web.cost_plot import BOTTOM, LEFT, RIGHT, TOP, cost_plot

MEASURES = [{"name": "score", "kind": "scorer", "is_share": False}, {"name": "cost", "kind": "cost"}]
COSTS = st.just(0.0) | st.floats(1e-8, 1e4)
MEANS = st.integers(-(10**9), 10**9).map(lambda each: each / 1000)


def plot(*arms):
    runs = [
        {"name": f"arm {number}", "mean": mean, "low": None, "high": None, "scores": {"cost": {"mean": cost}}}
        for number, (mean, cost) in enumerate(arms)
    ]
    return cost_plot(runs, MEASURES)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(MEANS, COSTS), min_size=1, max_size=12))
def test_points_keep_their_order_inside_the_axes_and_no_name_covers_another(arms):
    found = plot((0.5, 0.01), *arms)
    assert all(LEFT <= point.x <= RIGHT and TOP <= point.y <= BOTTOM for point in found.points)
    for cheaper, dearer in combinations(found.points, 2):
        assert cheaper.x <= dearer.x
        assert (cheaper.run["mean"] - dearer.run["mean"]) * (cheaper.y - dearer.y) <= 0
        assert found.is_numbered or not cheaper.label_box.overlaps(dearer.label_box)


def test_a_point_lies_at_its_ticks():
    found = plot((0.2, 0.001), (0.4, 0.01), (1, 0.1))
    assert (found.points[1].x, "$0.01") in found.cost_ticks
    assert (found.points[1].y, "0.4") in found.score_ticks


def test_there_is_no_plot_without_two_known_costs():
    assert plot((0.5, 0.1), (0.6, None), (None, 0.2)) is None
    assert plot((0.5, 0), (0.6, 0)) is None
