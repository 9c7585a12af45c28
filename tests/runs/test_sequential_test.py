"""Several arms under --until-decided, from the command and from `evaluate`, and the error rates of the rule."""

from importlib import import_module
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh import Refused, evaluate
from evh.runs.sequential_test import random_order, rounds

from support.model_servers import ModelServer, hangs
from support.runs import answering, config, footers, knows, squeezed, start, tickets, wait_until

RIGHT = "('noise' if n % 2 else 'bug')"
ROWS = [{"n": n, "double": 2 * n} for n in range(1000)]


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return import_module("benchmarks.bench_stopping")


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 20), st.integers(0, 5))
def test_rounds_take_every_item_once_and_never_split_a_cluster(clusters, step, seed):
    positions = range(len(clusters))
    batches = list(rounds(random_order(positions, list(map(str, positions)), clusters, seed), step))
    assert sorted(position for batch in batches for position in batch) == list(positions)
    assert sum(len({clusters[position] for position in batch}) for batch in batches) == len(set(clusters))


def test_in_a_grid_beaten_arms_drop_out_and_the_baseline_stops_with_the_last(evh):
    tickets(evh, 400)
    answers = {"old": "'bug'", "broken": "'neither'", "alike": "'noise'", "best": RIGHT}
    for name, answer in answers.items():
        config(name, adapter=answering(answer))
    done = evh("run", "--config", *answers, "--until-decided", "--baseline", "old")
    assert "worse than best on match" in squeezed(done.out)
    runs = footers(evh, "--runs", ",".join(answers))
    assert [runs[name]["verdict"] for name in answers] == ["baseline", "worse", "stopped_early", "better"]
    assert (runs["alike"]["reason"], runs["alike"]["stopping"]["beaten_by"]) == ("stopped_early", "best")
    assert runs["old"]["total"] == max(run["total"] for run in runs.values()) < 50


def test_eval_asks_a_model_only_until_it_is_decided(evh):
    with ModelServer(knows) as server:
        sheet = tickets(evh, 200, "--model", server.flag, "--until-decided")
    assert (sheet["runs"][1]["verdict"], len(server.requests)) == ("better", sheet["runs"][1]["total"])
    assert len(server.requests) < 50


def test_a_run_that_is_killed_carries_on_and_repeats_only_the_call_in_flight(evh):
    tickets(evh, 200)
    with ModelServer(lambda seen: hangs() if len(server.requests) == 6 else knows(seen)) as server:
        config("new", server.config(), concurrency=1)
        with start("run", "--config", "new", "--until-decided") as process:
            wait_until(lambda: len(server.requests) == 6)
            process.kill()
        result = evh("run", "--config", "new", "--until-decided", "--json").json
    assert (result["stopping"]["verdict"], len(server.requests)) == ("better", result["items"] + 1)


def test_an_edited_arm_is_compared_with_its_own_last_complete_run(evh):
    tickets(evh, 200)
    config("new", adapter=answering("'bug'"))
    before = evh("run", "--config", "new", "--json").json["run"]
    config("new", adapter=answering(RIGHT))
    rule = evh("run", "--config", "new", "--until-decided", "--baseline", "new", "--json").json["stopping"]
    assert (rule["baseline"], rule["verdict"]) == (before, "better")


def test_evaluate_stops_both_arms_early():
    calls = []
    arms = {"old": lambda n: calls.append(n) or 2 * n * (n % 2), "new": lambda n: calls.append(n) or 2 * n}
    sheet = evaluate(ROWS, input="n", expected="double", arms=arms, until_decided=True)
    old, new = sheet.runs
    assert (new.verdict, new.stopping.verdict) == ("better", "better")
    assert len(calls) == old.total + new.total < 80


def test_evaluate_completes_an_early_stop_in_a_project(project):
    def new(n):
        with open("calls", "a") as calls:
            calls.write(".")
        return 2 * n

    rows = [row | {"old": 0} for row in ROWS[:200]]
    options = {"input": "n", "expected": "double", "output": "old", "arms": {"new": new}, "project": project}
    assert evaluate(rows, **options, until_decided=True).runs[1].partial
    assert evaluate(rows, **options).runs[1].total == len(Path("calls").read_text()) == 200


def test_assertions_take_no_unasked_item_for_a_loss():
    rows, options = [row | {"old": 2 * row["n"] * (row["n"] % 2)} for row in ROWS], {"input": "n", "output": "old"}
    options |= {"expected": "double", "scorers": {"right": "match", "short": lambda output: True}}
    sheet = evaluate(rows, arms={"new": lambda n: 2 * n}, until_decided=True, **options)
    sheet.assert_no_worse()
    with pytest.raises(Refused, match="every item"):
        sheet.assert_no_worse(baseline="baseline.json")
    with pytest.raises(AssertionError, match="new is worse") as failure:
        evaluate(rows, arms={"new": lambda n: -1}, until_decided=True, **options).assert_no_worse()
    assert str(failure.value).count("-1  [0]") == 5


def test_evaluate_refuses_to_wait_for_a_verdict_on_one_arm():
    with pytest.raises(Refused, match="two arms"):
        evaluate(ROWS, input="n", expected="double", arms={"only": abs}, until_decided=True)


def test_gsm8k_pairs_far_apart_take_an_eighth_of_the_calls(simulation, public_data):
    pairs = [pair for pair in simulation.savings(simulation.gsm8k(public_data), 15) if pair.gap > 0.1]
    assert [pair.right for pair in pairs] == [1] * 5
    assert fmean(pair.calls for pair in pairs) < 1319 / 8


def test_equal_arms_seldom_get_a_verdict(simulation):
    rates = [simulation.error_rate(make, 25) for make in simulation.SYNTHETIC.values()]
    assert fmean(rates) <= 0.05
