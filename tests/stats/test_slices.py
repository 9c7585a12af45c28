"""Seeded simulations: how often a slice is marked falsely, and how often a real change is found."""

import math

import numpy as np
import pytest
from scipy import stats

from evh.stats import pair
from evh.stats.series import Series
from evh.stats.slices import slice_verdict, standing_out

ITEMS, TRIALS = 400, 400
MOST_WRONG = 0.05 + 2 * math.sqrt(0.05 * 0.95 / TRIALS)
USERS = np.arange(ITEMS) // 5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def slices(rng):
    """Twenty that overlap, from three fields. Each user's items share their values."""
    fields = [rng.permutation(USERS[-1] + 1)[USERS] % values for values in (8, 8, 4)]
    return [np.flatnonzero(field == value).tolist() for field in fields for value in np.unique(field)]


def marks(baseline, arm, slices, clusters=None):
    """By slice, the verdicts that survive."""
    found = {}
    for number in standing_out(Series((arm - baseline).tolist()), range(ITEMS), slices):
        places = slices[number]
        groups = None if clusters is None else clusters[places].tolist()
        paired = pair(baseline[places].tolist(), arm[places].tolist(), clusters=groups, bounds=(0, 1))
        found[number] = slice_verdict(paired, len(slices))
    return {number: verdict for number, verdict in found.items() if verdict != "undecided"}


def oracle(baseline, arm, slices, alpha):
    """McNemar's exact test on every slice, by SciPy."""
    gains = arm - baseline
    ups, downs = (np.array([np.sum(gains[places] == move) for places in slices]) for move in (1, -1))
    p_values = 2 * stats.binom.cdf(np.minimum(ups, downs), ups + downs, 0.5)
    return {
        number: "better" if ups[number] > downs[number] else "worse" for number in np.flatnonzero(p_values <= alpha)
    }


def coins(rng, rate):
    return (rng.random(ITEMS) < rate).astype(float)


def test_equal_arms_rarely_get_any_mark_where_uncorrected_tests_often_would(rng, slices):
    draws = [(coins(rng, 0.7), coins(rng, 0.7)) for _ in range(TRIALS)]
    assert np.mean([bool(marks(*draw, slices)) for draw in draws]) <= MOST_WRONG
    assert np.mean([bool(oracle(*draw, slices, 0.05)) for draw in draws]) > 0.3


def test_equal_arms_with_graded_scores_rarely_get_any_mark(rng, slices):
    draws = [(rng.integers(0, 5, ITEMS) / 4, rng.integers(0, 5, ITEMS) / 4) for _ in range(TRIALS // 2)]
    assert np.mean([bool(marks(*draw, slices)) for draw in draws]) <= MOST_WRONG


def test_items_that_fail_together_buy_no_mark_once_their_clusters_are_known(rng, slices):
    draws = [(coins(rng, 0.7)[USERS], coins(rng, 0.7)[USERS]) for _ in range(TRIALS // 2)]
    assert np.mean([bool(marks(*draw, slices, USERS)) for draw in draws]) <= MOST_WRONG
    assert np.mean([bool(marks(*draw, slices)) for draw in draws]) > 0.5


def test_a_loss_in_one_slice_is_found_about_as_often_as_by_testing_every_slice(rng, slices):
    rates = np.full(ITEMS, 0.8)
    rates[slices[0]] = 0.4
    found = found_by_oracle = 0
    for _ in range(TRIALS):
        draw = coins(rng, 0.8), coins(rng, rates)
        ours, theirs = marks(*draw, slices), oracle(*draw, slices, 0.05 / len(slices))
        assert ours.items() <= theirs.items()
        found += ours.get(0) == "worse"
        found_by_oracle += theirs.get(0) == "worse"
    assert found >= 0.97 * found_by_oracle >= 0.7 * TRIALS


def test_slices_that_only_follow_a_change_in_the_whole_are_seldom_listed(rng, slices):
    draws = [(coins(rng, 0.9), coins(rng, 0.5)) for _ in range(50)]
    assert np.mean([len(marks(*draw, slices)) for draw in draws]) < 1
    assert np.mean([len(oracle(*draw, slices, 0.05 / len(slices))) for draw in draws]) > 10


def test_items_with_no_gain_to_compare_count_for_nothing():
    gains = [-1.0] * 4 + [None] * 40 + [0.0] * 20
    assert standing_out(Series(gains), range(64), [range(44), range(4, 44), range(44, 64)]).keys() == {0}
    assert standing_out(Series([None, 0.0, 0.0]), range(3), [[0, 1]]) == {}
