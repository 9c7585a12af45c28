"""Each statistic beside SciPy, statsmodels or scikit-learn, and the figures published for real data."""

import json
import math

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from evh.stats import agreement, class_report, decide, estimate, pair, pass_k
from evh.stats.distributions import critical, sign_test, two_sided
from evh.stats.sign_flip import sign_flip

SIZES = [1, 2, 7, 50, 1319, 100_000]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coins(rng, size, rate):
    return (rng.random(size) < rate).astype(float).tolist()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("rate", [0, 0.03, 0.5, 1])
def test_zeros_and_ones_get_wilsons_interval(rng, size, rate):
    scores = coins(rng, size, rate)
    found = estimate([*scores, None])
    assert (found.mean, found.scored, found.total) == (pytest.approx(np.mean(scores)), size, size + 1)
    assert (found.low, found.high) == pytest.approx(proportion_confint(sum(scores), size, method="wilson"), abs=1e-9)


@pytest.mark.parametrize("size", SIZES[1:])
def test_other_scores_get_students_interval_or_a_little_more(rng, size):
    scores = rng.normal(3, 2, size)
    found, student = estimate(scores.tolist()), stats.ttest_1samp(scores, 0).confidence_interval()
    assert found.low <= student.low + 1e-9
    assert found.high >= student.high - 1e-9
    assert found.high - found.low <= (student.high - student.low) * (1 + 60 / size)


@pytest.mark.parametrize("freedom", [1, 2, 5.5, 30, 99_999, 1_000_000])
def test_students_t_agrees_with_scipy(freedom):
    assert critical(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-7)
    for t in (0, 0.1, 1.5, 1.8, 4, 20):
        assert two_sided(t, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), rel=1e-6, abs=0)


@pytest.mark.parametrize("counts", [(1, 0), (10, 0), (3, 5), (88, 260), (50_001, 49_999), (501_000, 499_000), (900, 1)])
def test_the_sign_test_is_exact(counts):
    assert sign_test(*counts) == pytest.approx(stats.binomtest(counts[0], sum(counts)).pvalue, rel=1e-7, abs=0)


@pytest.mark.parametrize("size", SIZES)
def test_p_is_the_sign_test_after_holm(rng, size):
    baseline = coins(rng, size, 0.5)
    arms = [baseline, *(coins(rng, size, 0.5 + lead / math.sqrt(size)) for lead in (0, 1, 2, -2))]
    gains = np.array(arms) - baseline
    counts = [(int((each > 0).sum()), int((each < 0).sum())) for each in gains]
    raw = [stats.binomtest(up, up + down).pvalue if up + down else 1 for up, down in counts]
    found = decide([pair(baseline, arm) for arm in arms])
    assert [(each.better, each.worse) for each in found] == counts
    assert [each.p for each in found] == pytest.approx(multipletests(raw, method="holm")[1], rel=1e-7)
    assert [each.difference for each in found] == pytest.approx(gains.mean(axis=1))
    assert [each.win_rate for each in found] == pytest.approx((np.sign(gains).mean(axis=1) + 1) / 2)


@pytest.mark.parametrize(("ups", "downs", "ties"), [(209, 152, 958), (2, 14, 30), (9, 1, 3)])
def test_the_ends_of_a_difference_are_where_the_score_test_rejects(ups, downs, ties):
    (found,) = decide([pair([0] * ups + [1] * downs + [0] * ties, [1] * ups + [0] * (downs + ties))])
    size = ups + downs + ties
    for end in (found.low, found.high):
        fit = optimize.minimize_scalar(
            lambda q, end=end: -stats.multinomial.logpmf([ups, downs, ties], size, [q + end, q, 1 - 2 * q - end]),
            bounds=(max(0, -end), (1 - end) / 2),
            options={"xatol": 1e-10},
        )
        error = math.sqrt((2 * fit.x + end * (1 - end)) / size)
        assert abs(found.difference - end) / error == pytest.approx(stats.norm.ppf(0.975), rel=1e-4)


def scipy_sign_flip(gains, resamples):
    return stats.permutation_test(
        (gains,), np.sum, permutation_type="samples", n_resamples=resamples, batch=2000, random_state=0
    ).pvalue


SHAPES = {
    "normal": lambda rng, size: rng.normal(0, 1, size) + 2 / math.sqrt(size),
    "outliers": lambda rng, size: rng.standard_cauchy(size) + 2,
    "thirds": lambda rng, size: rng.integers(-3, 5, size) / 3,
    "grid": lambda rng, size: rng.integers(-20, 25, size) / 10,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [2, 5, 12])
def test_the_sign_flip_test_is_exact_on_few_items(rng, shape, size):
    gains = SHAPES[shape](rng, size)
    (found,) = decide([pair([0.0] * size, gains.tolist(), bounds=(-1e6, 1e6))])
    assert found.p == pytest.approx(scipy_sign_flip(gains, np.inf))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [40, 120])
def test_the_sign_flip_test_agrees_with_sampling_on_more_items(rng, shape, size):
    gains = SHAPES[shape](rng, size)
    sampled = scipy_sign_flip(gains, 20_000)
    assert sign_flip(gains.tolist()) == pytest.approx(sampled, abs=4 * math.sqrt(2 * sampled / 20_000))


@pytest.mark.parametrize("lead", [0, 0.006, 0.03])
def test_the_sign_flip_test_meets_the_t_test_on_many_items(rng, lead):
    gains = rng.normal(lead, 1, 100_000)
    assert math.log(sign_flip(gains.tolist())) == pytest.approx(math.log(stats.ttest_1samp(gains, 0).pvalue), rel=0.005)


def test_a_clean_sweep_has_the_smallest_p_possible(rng):
    assert sign_flip(rng.uniform(0.1, 1, 60).tolist()) == pytest.approx(2**-59, rel=0.5, abs=0)


def test_clusters_are_flipped_whole(rng):
    gains = rng.normal(0.3, 1, (10, 4))
    (found,) = decide(
        [pair([0.0] * 40, gains.ravel().tolist(), clusters=[item // 4 for item in range(40)], bounds=(-9, 9))]
    )
    assert found.p == pytest.approx(scipy_sign_flip(gains.sum(axis=1), np.inf))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("classes", [1, 2, 9])
def test_class_figures_and_kappa_agree_with_scikit_learn(rng, size, classes):
    truth = rng.integers(0, classes, size)
    predicted = np.where(rng.random(size) < 0.6, truth, rng.integers(0, classes * 2 - 1, size) % 10)
    words = truth.astype(str).tolist(), predicted.astype(str).tolist()
    report, agreed = class_report(*words), agreement(*words)
    figures = np.array([(c.precision, c.recall, c.f1, c.support) for c in report.classes], dtype=float).T
    np.testing.assert_allclose(figures, metrics.precision_recall_fscore_support(truth, predicted, zero_division=np.nan))
    names = [each.name for each in report.classes]
    dense = [[report.confusion.get(row, {}).get(column, 0) for column in names] for row in names]
    assert dense == metrics.confusion_matrix(truth, predicted).tolist()
    assert (agreed.items, agreed.confusion) == (size, report.confusion)
    assert agreed.agreed == pytest.approx(metrics.accuracy_score(truth, predicted))
    kappa = metrics.cohen_kappa_score(truth, predicted)
    assert agreed.kappa == (None if math.isnan(kappa) else pytest.approx(kappa))


def test_weighted_agreement_matches_scikit_learn():
    people, judge, weights = list("aabbab"), list("abbbaa"), [40, 1, 2.5, 2.5, 40, 1]
    found = agreement(people, judge, weights)
    assert found.agreed == pytest.approx(metrics.accuracy_score(people, judge, sample_weight=weights))
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(people, judge, sample_weight=weights))


def test_pass_k_is_the_chance_of_drawing_only_right_tries(rng):
    tries = rng.integers(3, 9, 200)
    right = rng.binomial(tries, 0.7)
    expected = [stats.hypergeom.pmf(k, tries, right, k).mean() for k in (1, 2, 3)]
    assert pass_k([(0, 0), *zip(tries.tolist(), right.tolist(), strict=True)]) == pytest.approx(expected)


def test_gsm8k_gives_the_known_table(public_data):
    with open(public_data / "gsm8k" / "example_model_solutions.jsonl", encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    systems = ["175b_finetuning", "6b_finetuning", "6b_verification", "175b_verification"]
    scores = [[float(row[system]["is_correct"]) for row in rows] for system in systems]
    assert [f"{each.mean:.4f} {each.low:.4f} {each.high:.4f}" for each in map(estimate, scores)] == [
        "0.3472 0.3220 0.3733",
        "0.2168 0.1954 0.2399",
        "0.3904 0.3645 0.4171",
        "0.5625 0.5356 0.5891",
    ]
    compared = decide([pair(scores[0], arm) for arm in scores[1:]])
    assert [(each.better, each.worse, f"{each.p:.4g}", each.verdict) for each in compared] == [
        (88, 260, "1.493e-20", "worse"),
        (209, 152, "0.003151", "better"),
        (360, 76, "8.674e-45", "better"),
    ]
