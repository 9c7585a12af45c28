"""The test that holds at any stopping time, and the estimate of how many more items a verdict needs."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate

from evh.stats import AnyTime, decide, estimate, pair
from evh.stats.betting import betting_sample
from evh.stats.verdicts import verdict_among

ANY_TIME = AnyTime()
scores = st.floats(0, 1) | st.sampled_from([0.0, 1.0])
quick = settings(max_examples=60, derandomize=True, deadline=None)


def arms(better, worse, tied=0):
    return [0] * better + [1] * worse + [1] * tied, [1] * better + [0] * worse + [1] * tied


@pytest.mark.parametrize(("better", "worse"), [(12, 1), (30, 10), (120, 75), (5200, 4800)])
def test_wealth_is_close_to_the_integral_over_all_stakes(better, worse):
    def wealth(stake):
        return math.exp(better * math.log1p(stake) + worse * math.log1p(-stake))

    exact, _ = integrate.quad(wealth, 0, 1, points=[(better - worse) / (better + worse)])
    assert 2 / pair(*arms(better, worse), any_time=ANY_TIME).seen.p == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize("mean", [0.1, 0.5, 0.9])
def test_the_exact_chance_of_ever_ruling_out_the_true_share_is_under_five_percent(mean):
    """Every path of 80 coin tosses, with a look after each."""
    going_on, ruled_out = {0: 1.0}, 0.0
    for size in range(1, 81):
        reached = {
            ones: going_on.get(ones, 0) * (1 - mean) + going_on.get(ones - 1, 0) * mean for ones in range(size + 1)
        }
        going_on = {}
        for ones, chance in reached.items():
            if chance and betting_sample([1.0] * ones + [0.0] * (size - ones), (0, 1), ANY_TIME).p_value(mean) <= 0.05:
                ruled_out += chance
            else:
                going_on[ones] = chance
    assert 0.005 < ruled_out <= 0.05


def test_what_the_fixed_size_test_calls_better_may_not_be_enough():
    assert decide([pair(*arms(15, 5))])[0].verdict == "better"
    assert decide([pair(*arms(15, 5), any_time=ANY_TIME)])[0].verdict == "undecided"


def test_lower_is_better_turns_the_verdict_round():
    (result,) = decide([pair(*arms(20, 2), lower_is_better=True, any_time=ANY_TIME)])
    assert result.verdict == "worse"
    assert 0 < result.low < result.difference < result.high


def test_scores_with_no_known_range_say_only_who_won_most_and_have_no_interval():
    paired = pair([10.0] * 12, [11.0] * 12, any_time=ANY_TIME)
    assert verdict_among(paired, 1, margin=1) == decide([paired])[0].verdict == "better_on_most"
    assert estimate([10.0, 12.0], any_time=ANY_TIME).low is None


def test_a_few_close_scores_are_not_taken_for_the_whole_range():
    assert verdict_among(pair([0.50] * 30, [0.51] * 30, any_time=ANY_TIME), 1) == "undecided"


def test_a_cluster_counts_once_and_a_small_one_for_less():
    before, after = arms(40, 0)
    assert (
        verdict_among(pair(before, after, clusters=[n // 10 for n in range(40)], any_time=AnyTime(10)), 1)
        == "undecided"
    )
    assert verdict_among(pair(before, after, clusters=[n // 2 for n in range(40)], any_time=AnyTime(2)), 1) == "better"
    assert (
        verdict_among(pair(before, after, clusters=[n // 2 for n in range(40)], any_time=AnyTime(50)), 1) == "undecided"
    )


def test_weights_decide_which_arm_is_ahead():
    before, after = arms(200, 100)
    heavy_losses = AnyTime(10, [1] * 200 + [10] * 100 + [5])
    (result,) = decide([pair([*before, 1], [*after, None], any_time=heavy_losses)])
    assert (result.verdict, result.difference) == ("worse", pytest.approx(-800 / 1200))
    assert estimate([*after, None], any_time=heavy_losses).mean == pytest.approx(200 / 1200)


@quick
@given(st.lists(st.tuples(scores, scores | st.none()), min_size=1, max_size=40), st.sampled_from([None, 0.2]))
def test_the_quick_verdict_is_the_one_that_decide_gives_and_its_interval_agrees(rows, margin):
    paired = pair(*zip(*rows, strict=True), any_time=ANY_TIME)
    (result,) = decide([paired], margin=margin)
    assert verdict_among(paired, 1, margin=margin) == result.verdict
    if result.low is not None:
        assert result.low - 1e-9 <= result.difference <= result.high + 1e-9
        assert (result.low > 0) == (result.verdict == "better")


@quick
@given(st.integers(8, 40), st.integers(0, 6), st.lists(scores, min_size=1, max_size=6))
def test_a_verdict_despite_unscored_items_holds_whatever_they_would_have_scored(better, worse, hidden):
    before, after = arms(better, worse)
    before += [0.5] * len(hidden)
    verdict = verdict_among(pair(before, after + [None] * len(hidden), any_time=ANY_TIME), 1)
    assert verdict in ("undecided", verdict_among(pair(before, after + hidden, any_time=ANY_TIME), 1))


@quick
@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 30))
def test_a_verdict_among_several_arms_stands_whatever_the_others_show(better, worse, other):
    paired = pair(*arms(better, worse, 1), any_time=ANY_TIME)
    decided = decide([paired, pair(*arms(other, 5)), pair(*arms(5, 5))])[0]
    assert verdict_among(paired, 3) in ("undecided", decided.verdict)


@pytest.mark.parametrize(("better", "worse", "margin"), [(14, 8, None), (5, 5, 0.05)])
def test_as_many_more_items_as_it_says_decide_about_four_times_in_five(better, worse, margin):
    before, after = arms(better, worse, 100 - better - worse)
    (result,) = decide([pair(before, after)], margin=margin)
    chance, rows = random.Random(0), list(zip(before, after, strict=True))
    samples = (zip(*chance.choices(rows, k=100 + result.needed), strict=True) for _ in range(300))
    decided = sum(verdict_among(pair(*sample), 1, margin=margin) != "undecided" for sample in samples)
    assert result.reason == "too_close"
    assert 0.7 <= decided / 300 <= 0.9


def test_no_number_of_items_is_promised_where_no_difference_shows():
    assert decide([pair(*arms(5, 5, 90))])[0].needed is None
