"""The rules that verdicts and estimates follow, and their edges."""

import json
import math
import random
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.project.errors import Refused
from evh.stats import Agreement, Estimate, agreement, class_report, decide, estimate, pair, pass_k, prediction_powered


def compare(baseline, arm, margin=None, **options):
    return decide([pair(baseline, arm, **options)], margin=margin)[0]


def outcomes(better=0, worse=0, ties=0, unscored=0):
    return [0] * better + [1] * (worse + ties + unscored), [1] * better + [0] * worse + [1] * ties + [None] * unscored


def test_no_items_give_no_figures():
    assert estimate([]) == Estimate(None, None, None, 0, 0)
    assert estimate([None], clusters=["a"]) == Estimate(None, None, None, 0, 1)
    assert (pass_k([]), decide([]), class_report([], []).classes) == ([], [], [])
    assert agreement([], []) == Agreement(0, None, None, {})
    found = compare([1, None], [None, 1])
    assert (found.pairs, found.difference, found.p, found.reason) == (0, None, None, "no_items")


def test_equal_values_never_give_an_interval_of_no_width():
    assert estimate([2.5] * 3) == Estimate(2.5, None, None, 3, 3)
    assert estimate([0.5], bounds=(0, 1)) == Estimate(0.5, None, None, 1, 1)
    found = estimate([5] * 3, bounds=(1, 5))
    assert 1 < found.low < 3 < found.high == 5


def test_zeros_and_ones_on_a_wider_scale_are_not_taken_for_a_share():
    assert estimate([0, 1] * 5, bounds=(0, 20)).high > 1


def test_clusters_of_one_item_change_nothing():
    baseline, arm = outcomes(better=9, worse=1, ties=5)
    assert estimate(arm, clusters=range(15)) == estimate(arm)
    assert compare(baseline, arm, clusters=range(15)) == compare(baseline, arm)


@pytest.mark.parametrize(("ties", "verdict"), [(1, "undecided"), (20, "undecided"), (200, "no_worse")])
def test_all_ties_are_no_worse_only_once_there_are_enough(ties, verdict):
    found = compare(*outcomes(ties=ties), margin=0.05)
    assert (found.verdict, found.p, found.win_rate, found.difference) == (verdict, 1, 0.5, 0)


def test_a_sure_loss_within_the_margin_is_no_worse():
    scores = outcomes(worse=20, ties=1980)
    assert [compare(*scores, margin).verdict for margin in (None, 0.005, 0.02)] == ["worse", "worse", "no_worse"]


def test_a_margin_wider_than_the_scores_seen_still_needs_items():
    assert compare([0.80, 0.81], [0.81, 0.80], margin=0.5).verdict == "undecided"


@pytest.mark.parametrize(
    ("counts", "margin", "verdict", "reason"),
    [
        ({"better": 30, "ties": 70, "unscored": 2}, None, "better", None),
        ({"better": 30, "ties": 70, "unscored": 25}, None, "undecided", "unscored"),
        ({"better": 30, "ties": 70, "unscored": 25}, 0.1, "no_worse", None),
        ({"ties": 200, "unscored": 20}, 0.05, "undecided", "unscored"),
        ({"worse": 30, "ties": 70, "unscored": 25}, None, "worse", None),
        ({"better": 3, "worse": 2, "unscored": 1}, None, "undecided", "too_close"),
    ],
)
def test_a_verdict_stands_only_if_unscored_items_cannot_overturn_it(counts, margin, verdict, reason):
    found = compare(*outcomes(**counts), margin)
    assert (found.verdict, found.reason) == (verdict, reason)


def test_unscored_items_may_be_as_bad_as_the_bounds_allow():
    baseline, arm = [2.0] * 501, [1.0] * 500 + [None]
    assert compare(baseline, arm, lower_is_better=True, bounds=(0, 3)).verdict == "better"
    assert compare(baseline, [*arm[:-3], None, None, None], lower_is_better=True, bounds=(0, 100)).reason == "unscored"


@pytest.mark.parametrize(("gain", "verdict"), [(1, "better_on_most"), (-1, "worse_on_most")])
def test_scores_with_no_known_range_get_a_verdict_on_most_items_and_none_on_the_mean(gain, verdict):
    baseline = [10.0] * 30
    found = compare(baseline, [10.0 + gain] * 29 + [10.0 - 200 * gain], margin=50)
    assert (found.verdict, found.low, found.high) == (verdict, None, None)
    assert found.difference * gain < 0


def test_scores_with_no_known_range_are_never_no_worse():
    assert compare([7.0] * 500, [7.0] * 500, margin=1).verdict == "undecided"


def test_small_costs_have_no_known_range_either():
    dear, cheap = [0.02] * 30, [0.01] * 30
    assert compare(dear, cheap, lower_is_better=True, unbounded=True).verdict == "better_on_most"


def test_unscored_items_can_overturn_a_verdict_on_most():
    assert compare([2.0] * 30, [3.0] * 15 + [None] * 15).reason == "unscored"


def test_an_arm_that_cannot_be_tested_costs_the_others_nothing():
    tested = pair(*outcomes(better=6))
    assert decide([tested, pair([], [])])[0] == decide([tested])[0]


def test_rounding_is_a_tie():
    found = compare([0.1 + 0.2] * 50, [0.3] * 50)
    assert (found.better, found.worse, found.p, found.verdict) == (0, 0, 1, "undecided")


def test_the_order_of_items_changes_nothing():
    rng = random.Random(0)
    rows = [(rng.random(), rng.random()) for _ in range(500)]
    first, second = (compare(*zip(*each, strict=True)) for each in (rows, sorted(rows)))
    assert (first.p, first.difference) == (second.p, second.difference)


def test_prediction_powered_needs_twenty_labels():
    assert prediction_powered([], []) is None
    assert prediction_powered([1] * 100, [1] * 19 + [None] * 81) is None
    found = prediction_powered([1] * 20, [0, 1] * 10)
    assert (found.mean, found.scored, found.total) == (0.5, 20, 20)


def test_counted_pairs_give_the_report_of_their_items():
    assert class_report("abab", "abba", [2, 1, 3, 1]) == class_report("aabaaab", "aabbbba")
    assert class_report("aa", "bb", [2, 1]).confusion == {"a": {"b": 3}}


def test_many_classes_give_a_sparse_confusion():
    names = list(map(str, range(20_000)))
    assert sum(map(len, class_report(names, names[::-1]).confusion.values())) == 20_000


@pytest.mark.parametrize("score", [math.nan, math.inf, -1e200])
def test_a_score_that_cannot_be_averaged_is_refused(score):
    with pytest.raises(Refused, match="cannot be averaged"):
        estimate([0.5, score])
    with pytest.raises(Refused, match="cannot be averaged"):
        pair([0.5, 1], [0.5, score])


@pytest.mark.parametrize("margin", [-0.1, math.nan, math.inf])
def test_a_margin_that_is_no_size_is_refused(margin):
    with pytest.raises(Refused, match="margin"):
        decide([], margin=margin)


def test_the_common_paths_import_neither_numpy_nor_scipy():
    code = """if True:
        import sys
        from evh.stats import *
        decide([pair([0, 1, None], [1, 1, 0])], margin=0.1), estimate([0.2, 0.7]), pass_k([(2, 1)])
        estimate([1, 1, 0, 1, 1] * 8, clusters=[item // 3 for item in range(40)])
        print(sorted({"numpy", "scipy"} & sys.modules.keys()))
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


@st.composite
def tables(draw):
    score = draw(st.sampled_from([st.sampled_from([0, 1]), st.floats(0, 1), st.floats(-1e9, 1e9)]))
    score = draw(st.sampled_from([score, score | st.none()]))
    runs = draw(st.lists(st.tuples(score, score, st.integers(1, 30)), max_size=12))
    rows = [(a, b) for a, b, count in runs for _ in range(count)]
    groups = draw(st.sampled_from([None, None, 3, 15]))
    options = {
        "clusters": groups and [item % groups for item in range(len(rows))],
        "bounds": draw(st.sampled_from([None, (0, 1)])),
    }
    return [a for a, _ in rows], [b for _, b in rows], options


def assert_json_ready(result):
    json.dumps(msgspec.to_builtins(result), allow_nan=False)


@settings(max_examples=400)
@given(tables(), st.sampled_from([None, 0, 0.05, 0.3, 2]))
def test_the_interval_never_contradicts_the_verdict(table, margin):
    baseline, arm, options = table
    found = compare(baseline, arm, margin, **options)
    assert_json_ready(found)
    assert (found.reason is None) == (found.verdict != "undecided")
    if found.verdict == "better":
        assert found.low > 0
        assert found.p <= 0.05
    elif found.verdict == "worse":
        assert found.high < 0
        assert found.p <= 0.05
    elif found.verdict == "no_worse":
        assert -margin <= found.low <= 0
    elif found.low is not None:
        assert found.low <= 0 <= found.high


@given(tables())
def test_lower_is_better_swaps_the_verdict_and_keeps_the_difference(table):
    baseline, arm, options = table
    higher, lower = (compare(baseline, arm, lower_is_better=each, **options) for each in (False, True))
    assert (lower.difference, lower.better, lower.worse) == (higher.difference, higher.worse, higher.better)
    assert (lower.low, lower.high, lower.p) == pytest.approx((higher.low, higher.high, higher.p))
    assert lower.verdict == {"better": "worse", "worse": "better", "undecided": "undecided"}[higher.verdict]


@settings(max_examples=200)
@given(tables())
def test_an_estimate_lies_within_its_interval(table):
    scores, _, options = table
    found = estimate(scores, **options)
    assert_json_ready(found)
    assert found.low is None or found.low <= found.mean <= found.high
