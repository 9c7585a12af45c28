"""Seeded simulations: how often an interval misses the truth, and how often a verdict is false."""

import math

import numpy as np
import pytest
from scipy import stats

from evh.stats import decide, estimate, pair, prediction_powered

TRIALS = 1000
MOST_WRONG = 0.05 + 2 * math.sqrt(0.05 * 0.95 / TRIALS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coins(rng, size, rate):
    return (rng.random(size) < rate).astype(float).tolist()


def rate_of(event, trials=TRIALS):
    return sum(event() for _ in range(trials)) / trials


def coverage(estimates, truth):
    return np.mean([each.low <= truth <= each.high for each in estimates])


def width(estimates):
    return np.mean([each.high - each.low for each in estimates])


def clustered(rng, sizes, rate, likeness):
    """0/1 scores whose correlation within a group is `likeness`."""
    clusters, spread = np.repeat(np.arange(len(sizes)), sizes), 1 / likeness - 1
    rates = rng.beta(rate * spread, (1 - rate) * spread, len(sizes))
    return coins(rng, len(clusters), rates[clusters]), clusters.tolist()


def judged(rng, labels, items, accuracy, passes_right, passes_wrong):
    human = coins(rng, items, accuracy)
    judge = coins(rng, items, np.where(human, passes_right, passes_wrong))
    return judge, human[:labels] + [None] * (items - labels)


@pytest.mark.parametrize("size", [8, 60])
@pytest.mark.parametrize("kind", ["binary", "continuous", "ratings"])
def test_equal_arms_are_rarely_told_apart(rng, kind, size):
    draw = {
        "binary": lambda: coins(rng, size, 0.6),
        "continuous": lambda: rng.normal(0, 1, size).tolist(),
        "ratings": lambda: rng.integers(1, 6, size).tolist(),
    }[kind]
    assert rate_of(lambda: decide([pair(draw(), draw())])[0].verdict != "undecided") <= MOST_WRONG


def test_trying_many_equal_arms_buys_no_verdict(rng):
    def any_verdict():
        baseline = coins(rng, 200, 0.5)
        return any(
            each.verdict != "undecided" for each in decide([pair(baseline, coins(rng, 200, 0.5)) for _ in "abcde"])
        )

    assert rate_of(any_verdict) <= MOST_WRONG


@pytest.mark.parametrize(
    ("size", "rare", "bounded"),
    [(10, 0.05, True), (40, 0.05, True), (200, 0.02, True), (200, 0.05, False), (30, 0.01, False)],
)
def test_rare_large_costs_do_not_pass_for_a_difference(rng, size, rare, bounded):
    def false_verdict():
        costs = [2 * each / rare for each in coins(rng, size, rare)]
        paired = pair([2.0] * size, costs, lower_is_better=True, bounds=(0, 2 / rare) if bounded else None)
        return decide([paired])[0].verdict in ("better", "worse")

    assert rate_of(false_verdict) <= MOST_WRONG


def test_arms_that_win_equally_often_are_rarely_called_better_on_most(rng):
    def any_verdict():
        paired = pair(rng.lognormal(0, 2, 60).tolist(), rng.lognormal(0, 2, 60).tolist())
        return decide([paired])[0].verdict != "undecided"

    assert rate_of(any_verdict) <= MOST_WRONG


def test_equal_arms_on_related_items_are_rarely_told_apart(rng):
    def false_verdict():
        (baseline, clusters), (arm, _) = (clustered(rng, [15] * 12, 0.6, 0.3) for _ in "ab")
        return decide([pair(baseline, arm, clusters=clusters)])[0].verdict != "undecided"

    assert rate_of(false_verdict) <= MOST_WRONG


@pytest.mark.parametrize("size", [1, 3, 5, 10, 30, 100])
@pytest.mark.parametrize("margin", [0.01, 0.05, 0.1, 0.3, 0.45, 0.8])
def test_an_arm_that_loses_the_whole_margin_is_rarely_no_worse(size, margin):
    passed = [
        losses
        for losses in range(size + 1)
        if decide([pair([1] * size, [0] * losses + [1] * (size - losses))], margin=margin)[0].verdict == "no_worse"
    ]
    assert stats.binom.pmf(passed, size, margin).sum() <= 0.05


def test_no_worse_keeps_its_error_rate_over_several_arms(rng):
    def any_passes():
        baseline = coins(rng, 150, 0.8)
        compared = decide([pair(baseline, coins(rng, 150, 0.7)) for _ in "abcde"], margin=0.1)
        return any(each.verdict in ("no_worse", "better") for each in compared)

    assert rate_of(any_passes) <= MOST_WRONG


def test_the_detectable_difference_is_found_about_four_times_in_five(rng):
    lead = decide([pair([0, 1] * 200, [0, 1, 1, 0] * 100)])[0].detectable

    def found():
        return decide([pair(coins(rng, 400, 0.5), coins(rng, 400, 0.5 + lead))])[0].verdict == "better"

    assert 0.72 <= rate_of(found, 400) <= 0.88


@pytest.mark.parametrize("size", [2, 5, 30])
def test_intervals_cover_the_mean_of_few_or_skewed_scores(rng, size):
    assert coverage([estimate(rng.normal(0, 1, size).tolist()) for _ in range(TRIALS)], 0) >= 0.93
    skewed = [estimate(rng.beta(2, 0.1, size).tolist(), bounds=(0, 1)) for _ in range(TRIALS)]
    assert coverage(skewed, 2 / 2.1) >= 0.93


@pytest.mark.parametrize("sizes", [[20] * 8, [20] * 12, [60] + [10] * 20, [3] * 100], ids=len)
@pytest.mark.parametrize(("rate", "likeness"), [(0.5, 0.2), (0.9, 0.1), (0.9, 0.9)])
def test_clustered_intervals_cover_the_truth(rng, sizes, rate, likeness):
    draws = (clustered(rng, sizes, rate, likeness) for _ in range(TRIALS))
    assert coverage([estimate(scores, clusters=clusters) for scores, clusters in draws], rate) >= 0.93


def test_twelve_groups_of_which_one_is_half_the_items_are_too_few(rng):
    scores, clusters = clustered(rng, [110] + [10] * 11, 0.6, 0.2)
    found = estimate(scores, clusters=clusters)
    assert (found.mean, found.low, found.high) == (pytest.approx(np.mean(scores)), None, None)
    (compared,) = decide([pair([0] * 220, scores, clusters=clusters)], margin=0.1)
    assert (compared.verdict, compared.reason, compared.p, compared.low) == ("undecided", "few_groups", None, None)


@pytest.mark.parametrize("likeness", [1e-4, 0.2])
def test_clustered_intervals_are_not_needlessly_wide(rng, likeness):
    draws = (clustered(rng, [10] * 40, 0.6, likeness) for _ in range(200))
    true_error = math.sqrt(0.6 * 0.4 / 400 * (1 + 9 * likeness))
    assert width([estimate(scores, clusters=clusters) for scores, clusters in draws]) <= 1.15 * 3.92 * true_error


@pytest.mark.parametrize(
    ("labels", "items", "accuracy", "passes_right", "passes_wrong"),
    [
        (50, 1000, 0.95, 1, 0.6),
        (50, 1000, 0.95, 1, 1),
        (50, 1000, 0.98, 1, 0.9),
        (50, 1000, 0.85, 1, 0.7),
        (50, 1000, 0.5, 0.5, 0.5),
        (20, 300, 0.7, 0.8, 0.05),
        (50, 60, 0.7, 0.95, 0.1),
    ],
)
def test_prediction_powered_intervals_cover_the_truth(rng, labels, items, accuracy, passes_right, passes_wrong):
    draws = (judged(rng, labels, items, accuracy, passes_right, passes_wrong) for _ in range(TRIALS))
    found = [prediction_powered(*each) for each in draws]
    assert coverage(found, accuracy) >= 0.93
    assert np.mean([each.mean for each in found]) == pytest.approx(accuracy, abs=0.015)


@pytest.mark.parametrize(("passes_right", "passes_wrong", "most"), [(0.95, 0.05, 0.75), (0.5, 0.5, 1.1)])
def test_a_good_judge_narrows_the_interval_and_a_useless_one_costs_little(rng, passes_right, passes_wrong, most):
    draws = [judged(rng, 200, 2000, 0.7, passes_right, passes_wrong) for _ in range(100)]
    assert width([prediction_powered(*each) for each in draws]) <= most * width([estimate(human) for _, human in draws])


@pytest.mark.parametrize("noise", [0, 0.02, 0.1])
@pytest.mark.parametrize(("groups", "size"), [(40, 25), (100, 5)])
def test_rare_groups_that_fail_whole_do_not_hide_behind_noise(rng, groups, size, noise):
    clusters, loss = np.repeat(np.arange(groups), size), 0.05 * (1 - noise)

    def compared():
        arm = coins(rng, len(clusters), (1 - noise) * (rng.random(groups) >= 0.05)[clusters])
        return decide([pair(coins(rng, len(clusters), 1 - noise), arm, clusters=clusters.tolist())], margin=loss)[0]

    found = [compared() for _ in range(TRIALS)]
    assert np.mean([each.verdict in ("no_worse", "better") for each in found]) <= MOST_WRONG
    assert coverage(found, -loss) >= 0.93


@pytest.mark.parametrize(("groups", "verdict"), [(40, "undecided"), (200, "no_worse")])
def test_a_noisy_arm_is_no_surer_than_an_identical_one(groups, verdict):
    baseline, clusters = [0, 1] * 5 * groups, [item // 10 for item in range(10 * groups)]
    noisy = [1 - score if item % 10 < 2 else score for item, score in enumerate(baseline)]
    same, other = (decide([pair(baseline, arm, clusters=clusters)], margin=0.05)[0] for arm in (baseline, noisy))
    assert (same.verdict, other.verdict) == (verdict, verdict)


def test_a_gain_in_every_one_of_a_few_large_groups_is_a_verdict(rng):
    clusters = np.repeat(np.arange(12), 50).tolist()
    pairs = [pair(coins(rng, 600, 0.6), coins(rng, 600, 0.8), clusters=clusters) for _ in range(50)]
    assert np.mean([decide([each])[0].verdict == "better" for each in pairs]) >= 0.9
