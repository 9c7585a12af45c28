"""The weighted estimators against statsmodels, and their error rates on seeded synthetic data."""

import math
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from evh.stats import Design, decide, estimate, pair, prediction_powered, weighted_estimate, weighted_pair
from evh.stats.allocation import Pool, allocate
from evh.stats.correction import corrected_sample
from evh.stats.design import weighted_sample
from evh.stats.weighted_classes import weighted_class_report

SIZES, DRAWN = np.array([9000, 900, 100]), np.array([60, 40, 30])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def stratified(rng):
    """Each item's stratum, whether it was drawn, its score, and the design."""
    strata = np.repeat([0, 1, 2], SIZES)
    drawn = np.concatenate([np.arange(size) < count for size, count in zip(SIZES, DRAWN, strict=True)])
    scores = rng.beta(np.array([6, 2, 1])[strata], 2)
    return strata, drawn, scores, Design(strata.tolist(), drawn.tolist(), [1.0] * len(strata))


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return import_module("benchmarks.bench_labels")


def shown(scores, drawn):
    return [score if was_drawn else None for score, was_drawn in zip(scores.tolist(), drawn, strict=True)]


def error(sample):
    return sample.error_at(sample.mean)


def test_a_weighted_mean_and_its_error_are_those_of_weighted_least_squares(rng):
    weights, scores = rng.choice([1.0, 7.0, 80.0], 300), rng.random(300)
    fit = sm.WLS(scores, np.ones(300), weights).fit(cov_type="HC2")
    sample = weighted_sample(scores.tolist(), Design.of_weights(weights.tolist()), (0, 1))
    assert (sample.mean, error(sample)) == pytest.approx((fit.params[0], fit.bse[0]))


def test_with_clusters_the_error_is_a_little_above_the_cluster_robust_one(rng):
    clusters = rng.integers(0, 80, 800)
    weights, scores = rng.choice([1.0, 5.0], 800), (rng.random(80)[clusters] + rng.random(800)) / 2
    fit = sm.WLS(scores, np.ones(800), weights).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    sample = weighted_sample(scores.tolist(), Design.of_weights(weights.tolist()), (0, 1), clusters=clusters.tolist())
    assert 1 <= error(sample) / fit.bse[0] <= 1.01


def test_a_stratified_mean_is_that_of_a_regression_on_the_strata(stratified):
    strata, drawn, scores, design = stratified
    shares = SIZES / SIZES.sum()
    fit = sm.OLS(scores[drawn], np.eye(3)[strata[drawn]]).fit(cov_type="HC2")
    contrast = fit.t_test(shares)
    between = shares @ (fit.params - contrast.effect[0]) ** 2 / SIZES.sum()  # the chance in the strata's own sizes
    sample = weighted_sample(shown(scores, drawn), design, (0, 1))
    assert (sample.mean, error(sample)) == pytest.approx(
        (contrast.effect[0], math.sqrt(contrast.sd.item() ** 2 + between))
    )


def test_a_corrected_mean_is_the_judges_plus_its_stratified_error(rng, stratified):
    strata, drawn, scores, design = stratified
    judge = np.clip(scores + rng.normal(0.1, 0.1, len(scores)), 0, 1)
    fit = sm.OLS((scores - 0.8 * judge)[drawn], np.eye(3)[strata[drawn]]).fit(cov_type="HC2")
    rectifier = fit.t_test(SIZES / SIZES.sum())
    sample = corrected_sample(judge.tolist(), shown(scores, drawn), design, 0.8)
    assert sample.mean == pytest.approx(0.8 * judge.mean() + rectifier.effect[0])
    assert error(sample) == pytest.approx(
        math.sqrt(rectifier.sd.item() ** 2 + (0.8 * judge).var() / len(judge)), rel=0.02
    )


def test_weighted_precision_and_recall_are_scikit_learns(rng, stratified):
    strata, drawn, _, design = stratified
    truth, answers = (rng.choice(["a", "b", "c"], len(strata)) for _ in range(2))
    outcomes = [[each] if was_drawn else [] for *each, was_drawn in zip(truth, answers, drawn, strict=True)]
    report = weighted_class_report(outcomes, answers.tolist(), design)
    theirs = precision_recall_fscore_support(truth[drawn], answers[drawn], sample_weight=(SIZES / DRAWN)[strata[drawn]])
    ours = [(each.precision, each.recall, each.f1) for each in report.classes]
    assert np.transpose(ours) == pytest.approx(np.array(theirs[:3]))


def test_blank_rows_widen_a_corrected_mean_to_whatever_they_could_have_been():
    judge, human = [1.0] * 400, [1.0] * 50 + [None] * 350
    half_blank = Design([0] * 400, [True] * 100 + [False] * 300, [1.0] * 400)
    assert prediction_powered(judge, human, design=half_blank).low < 0.5 < 0.9 < prediction_powered(judge, human).low


@given(
    st.lists(st.tuples(st.sampled_from([0, 1]), st.sampled_from([0, 1]), st.integers(0, 3)), min_size=1, max_size=40)
)
def test_labelling_every_item_gives_the_unweighted_figures_whatever_the_strata(rows):
    old, new, strata = map(list, zip(*rows, strict=True))
    design = Design(strata, [True] * len(rows), [3.0] * len(rows))
    assert weighted_estimate(old, design) == estimate(old)
    assert decide([weighted_pair(old, new, design)]) == decide([pair(old, new)])


scores = st.sampled_from([None, 0.0, 0.25, 1.0])
weights = st.sampled_from([1.0, 2.5, 1000.0])


@given(
    st.lists(st.tuples(scores, scores, st.integers(0, 2), st.booleans(), weights, st.integers(0, 9)), max_size=30),
    st.booleans(),
)
def test_any_design_gives_figures_within_their_intervals_and_swapping_arms_mirrors_them(rows, clustered):
    old, new, strata, drawn, weights, groups = ([row[at] for row in rows] for at in range(6))
    design, options = Design(strata, drawn, weights), {"bounds": (0, 1), "clusters": groups if clustered else None}
    mean = weighted_estimate(old, design, **options)
    assert mean.low is None or 0 <= mean.low <= mean.mean <= mean.high <= 1
    forth, back = (
        decide([weighted_pair(*arms, design, **options)], margin=0.1)[0] for arms in ((old, new), (new, old))
    )
    assert forth.difference == (back.difference and pytest.approx(-back.difference))
    assert forth.low is None or forth.low - 1e-9 <= forth.difference <= forth.high + 1e-9


@given(
    st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(1, 40), st.integers(0, 40)), min_size=1),
    st.integers(0, 200),
)
def test_a_budget_is_spent_whole_and_reaches_every_pool(kinds, spare):
    pools = [Pool(value, disagrees, items, items, min(items, drawn)) for value, disagrees, items, drawn in kinds]
    budget = len(pools) + spare
    more = allocate(pools, budget)
    assert sum(more) == min(budget, sum(pool.items - pool.drawn for pool in pools))
    assert all(number >= 0 and 1 <= pool.drawn + number <= pool.items for pool, number in zip(pools, more, strict=True))


@pytest.mark.parametrize(
    "trial",
    [
        lambda bench: bench.two_arms(bench.synthetic_arms(0.2, both_right=0.6), 50, blank=0.1, items=400),
        lambda bench: bench.rare_class(50, blank=0.1, items=800),
        lambda bench: bench.stratified_capture([0.9, 0.09, 0.01], [0.7, 0.9, 0.3], 17),
        lambda bench: bench.lenient_judge(50, items=400),
        lambda bench: bench.lenient_judge(100, group=10, items=400),
    ],
    ids=["budget", "rare class", "capture", "judge", "judge with clusters"],
)
def test_weighted_intervals_hold_the_truth(bench, trial):
    assert min(bench.coverage(trial(bench), 250).values()) >= 0.93


def test_a_budget_needs_a_fifth_of_the_labels_where_a_tenth_of_the_items_disagree(bench):
    assert bench.labels_saved(bench.synthetic_arms(0.1), 50, trials=20, items=2000) >= 5
