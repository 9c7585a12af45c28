"""A run beside its arm's previous one and the baseline, and the arms that are worth their cost."""

import pytest

import evh as library

from support.model_servers import ModelServer
from support.runs import answering, config, footers, judge, prefers_good, squeezed, tickets

RIGHT = "'noise' if n % 2 else 'bug'"


def run(evh, answer, *words, **keys):
    config("rules", adapter=answering(answer), **keys)
    return evh("run", "--config", "rules", *words)


def test_a_run_says_what_changed_with_the_figures_that_the_sheet_shows(evh):
    tickets(evh, 20)
    assert "previous run" not in run(evh, "'neither'").out
    said = squeezed(run(evh, RIGHT).out)
    assert "Against rules~1, its previous run: match: +100.0 points" in said
    assert "Against production, the baseline: match: +50.0 points" in said
    for change in run(evh, "'bug'", "--json").json["changes"]:
        on_sheet = footers(evh, "--runs", f"{change['against']},rules")["rules"]
        assert change["scores"]["match"] == on_sheet["scores"]["match"]


def test_a_run_that_completes_an_early_stop_is_not_compared_with_it(evh):
    tickets(evh, 200)
    assert "Partial run" in run(evh, RIGHT, "--until-decided").out
    said = run(evh, RIGHT).out
    assert "Against production" in said
    assert "previous run" not in said


def test_a_tilde_counts_back_through_an_arms_whole_runs(evh):
    tickets(evh, 4)
    first = run(evh, "'neither'", "--json").json["run"]
    run(evh, "'bug'")
    run(evh, "'other'", "--limit", 2)
    run(evh, RIGHT)
    found = footers(evh, "--runs", "rules~2,rules~1,rules")
    assert {name: each["mean"] for name, each in found.items()} == {"rules~2": 0, "rules~1": 0.5, "rules": 1}
    assert footers(evh, "--baseline", "rules~1")["rules"]["difference"] == 0.5
    assert evh("rescore", "--run", "rules~2", "--json").json["run"] == first
    assert "the oldest on 'tickets' is rules~2" in evh("inspect", "--runs", "rules~3", code=2).err


def test_a_pairwise_judge_can_compare_an_arm_with_its_previous_run(evh):
    tickets(evh, 2)
    run(evh, "'bad'")
    with ModelServer(prefers_good) as server:
        scorers = [judge(server, against="rules~1")]
        assert run(evh, "'good'", "--json", scorers=scorers).json["scoring"]["means"]["fair"]["mean"] == 1
    assert footers(evh)["rules"]["scores"]["fair"]["mean"] == 1
    evh("scorecard", "--primary", "fair")
    assert "that run's id" in evh("run", "--config", "rules", "--until-decided", code=2).err


def sheet_of(arms):
    """Each arm is how many of ten items it gets right, its cost an answer, and how many it has a score for."""
    rows = [{"q": str(n)} for n in range(10)]
    for name, (right, cost, scored) in arms.items():
        for n, row in enumerate(rows):
            row |= {name: int(n < right) if n < scored else None, f"{name}_cost": cost}
    return library.evaluate(rows, input="q", score_from=list(arms), cost=[f"{name}_cost" for name in arms])


@pytest.mark.parametrize(
    ("arms", "marks"),
    [
        (
            {"cheap": (5, 1, 10), "best": (9, 3, 10), "beaten": (5, 2, 10), "level": (9, 3, 10)},
            [True, True, False, True],
        ),
        ({"cheap": (5, 1, 10), "dear": (4, 2, 10), "unpriced": (9, None, 10)}, [True, False, None]),
        ({"cheap": (5, 1, 10), "dear": (6, 2, 10), "mostly_unscored": (2, 0.1, 2)}, [True, True, None]),
        ({"alone": (5, 1, 10), "unpriced": (9, None, 10)}, [None, None]),
    ],
)
def test_the_sheet_marks_the_arms_that_no_other_beats_on_both_score_and_cost(project, arms, marks):
    assert [run.frontier for run in sheet_of(arms).runs] == marks
