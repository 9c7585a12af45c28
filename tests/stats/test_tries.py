import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.stats.tries import BASELINE_TRIES, means_of_tries, shows_loss, tries_to_confirm


def failure_rate(old_rates, new_rates, *, measures=1, margin=0.02, old_tries=BASELINE_TRIES, trials=3000):
    """Each item is right at its own rate. The gate stops at the first try after which no loss shows."""
    rng, most = np.random.default_rng(0), tries_to_confirm(measures)

    def fails():
        old = (rng.random((old_tries, len(old_rates))) < old_rates).mean(axis=1).tolist()
        new = (rng.random((most, len(new_rates))) < new_rates).mean(axis=1).tolist()
        return all(shows_loss(old, new[:tries], margin) for tries in range(1, most + 1))

    return sum(any(fails() for _ in range(measures)) for _ in range(trials)) / trials


@pytest.mark.parametrize(
    "rates",
    [[0.5] * 15 + [1] * 135, [0.8] * 200, [0.98] * 10, [0.5], [0.85] + [1] * 9],
    ids=["some coins", "all noisy", "rare slips", "one coin", "one unsteady item"],
)
@pytest.mark.parametrize("measures", [1, 4])
def test_an_unchanged_noisy_arm_fails_at_most_once_in_a_hundred(rates, measures):
    assert failure_rate(np.array(rates), np.array(rates), measures=measures, margin=0) <= 0.01


@pytest.mark.parametrize("measures", [1, 10])
def test_nine_broken_items_among_fifteen_coin_tosses_are_caught_nine_times_in_ten(measures):
    old = np.array([0.5] * 15 + [1] * 135)
    new = np.array([0.5] * 15 + [0] * 9 + [1] * 126)
    rng, most = np.random.default_rng(1), tries_to_confirm(measures)
    means = lambda rates, tries: (rng.random((tries, 150)) < rates).mean(axis=1).tolist()  # noqa: E731
    assert sum(shows_loss(means(old, BASELINE_TRIES), means(new, most), 0.02) for _ in range(1000)) >= 900


def test_a_baseline_of_one_try_seldom_fails_a_noisy_arm():
    rates = np.array([0.8] * 200)
    assert failure_rate(rates, rates, old_tries=1) <= 0.01


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60), st.sampled_from([1, BASELINE_TRIES]))
def test_a_deterministic_arm_fails_on_just_the_losses_beyond_the_margin(items, old_tries):
    old, new = ([float(score) for score in side] for side in zip(*items, strict=True))
    lost = sum(old) - sum(new)
    assert shows_loss(*means_of_tries([old] * old_tries, [new] * 5), 0.05) == (lost * 20 > len(items))


def test_an_unscored_item_neither_hides_a_loss_nor_makes_one():
    old, new = means_of_tries([[1.0, 0.0, None]], [[1.0, None, None]])
    assert old == new == [0.5]
