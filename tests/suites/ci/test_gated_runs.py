"""What the gate makes of an arm's scores: every scorer, the arm's own variation, and the calls that it takes."""

import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.model_servers import ModelServer, says
from support.runs import config, squeezed, tickets, truth

BASELINE = Path("evh-baseline.json")
UPDATE = ("check", "--update", "--suite", "none", "--run", "arm")
PRICED = {"max_tokens": 100, "price": {"input": 0, "output": 100}}  # a cent for each call

# The arm counts its calls in a file, and says what the expression in `says.txt` comes to.
ARM = f"""
import random
from pathlib import Path
TRUTH = {[truth(number) for number in range(150)]}
def call(item, params):
    with open("calls", "a") as file:
        file.write(".")
    n, tries = int(item.body.split()[-1]), (Path("calls").stat().st_size - 1) // params["items"]
    coin = random.Random(f"{{n}} {{tries}}").random() < 0.5
    return eval(Path("says.txt").read_text(), {{"n": n, "tries": tries, "coin": coin, "right": TRUTH[n]}})
"""


def arm_says(expression):
    Path("says.txt").write_text(expression)


def calls():
    return Path("calls").stat().st_size


def accept(evh, items, expression="right", *words, **keys):
    tickets(evh, items)
    config("arm", adapter=ARM, params={"items": items}, concurrency=1, **keys)
    arm_says(expression)
    return evh(*UPDATE, *words)


def failed(evh, *words):
    results = evh("check", "--json", *words, code=1).json["results"]
    return {line["id"]: line for line in results if line["status"] == "failed"}


def statuses(evh, *words):
    return {line["id"]: line["status"] for line in evh("check", "--json", *words).json["results"]}


@pytest.mark.parametrize(("items", "broken"), [(3, 1), (10, 1), (100, 3)])
def test_a_deterministic_arm_fails_on_any_loss_beyond_the_margin(evh, items, broken):
    accept(evh, items)
    arm_says(f"'wrong' if n < {broken} else right")
    assert [(each["old"], each["new"]) for each in failed(evh)["scores"]["items"]] == [(1, 0)] * broken


def test_a_loss_of_just_the_margin_passes(evh):
    accept(evh, 100)
    arm_says("'wrong' if n < 2 else right")
    assert statuses(evh)["scores"] == "passed"


def test_a_baseline_takes_five_tries_a_sound_check_one_and_a_failing_one_five(evh):
    assert "50 calls in 5 tries" in accept(evh, 10).err
    assert calls() == 50
    assert "10 calls. A loss is confirmed by up to 4 more tries" in squeezed(evh("check").err)
    assert calls() == 60
    arm_says("'wrong'")
    assert evh("check", "--json", code=1).json["calls"] == 50


def test_one_bad_try_is_no_failure(evh):
    accept(evh, 10)
    arm_says("'wrong' if tries == 5 else right")
    assert "The variation between tries explains that." in squeezed(evh("check").out)
    assert calls() == 70


def test_a_noisy_arm_passes_until_nine_items_break_and_only_those_are_listed(evh):
    assert "of them varied" in squeezed(accept(evh, 150, "'wrong' if n < 15 and coin else right").out)
    for _ in range(3):
        evh("check")
    arm_says("'wrong' if (n < 15 and coin) or n > 140 else right")
    wholly = [each for each in failed(evh)["scores"]["items"] if (each["old"], each["new"]) == (1, 0)]
    assert len(wholly) == 9


def test_an_item_that_sometimes_fails_to_answer_is_no_failure_until_it_always_does(evh):
    accept(evh, 20, "1 / 0 if n == 0 and tries % 2 else right")
    evh("check")
    arm_says("1 / 0 if n < 2 else right")
    assert [each["new"] for each in failed(evh)["items-scored"]["items"]] == [None, None]


def test_every_scorer_is_gated_by_its_own_margin(evh):
    scorers = {"match": {}, "short": {"type": "regex", "pattern": r"^\w+$"}}
    accept(evh, 20, scorers=scorers)
    arm_says("right + ' ' * 9 if n < 2 else right")
    assert list(failed(evh)) == ["scores/short"]
    arm_says("right")
    evh("scorecard", "--margin", "short=0.2")
    evh(*UPDATE)
    arm_says("right + ' ' * 9 if n < 2 else right")
    evh("check")


def test_the_baseline_keeps_its_own_scorecard_until_update(evh):
    accept(evh, 10)
    evh("scorecard", "--margin", "0.5")
    evh("rescore", "arm", "--scorer", "contains")
    arm_says("right + ' and more' if n < 3 else right")
    assert list(failed(evh)) == ["scores"]
    arm_says("right")
    assert statuses(evh)["scorecard"] == "noted"
    evh(*UPDATE)
    assert "scorecard" not in statuses(evh)


def test_the_items_that_broke_are_in_the_terminal_the_summary_and_junit(evh):
    accept(evh, 10)
    arm_says("'wrong' if n == 7 else right")
    (broken,) = failed(evh)["scores"]["items"]
    out = evh("check", "--junit", "check.xml", "--summary", "check.md", code=1).out
    failure = ElementTree.parse("check.xml").find("testsuite/testcase/failure")
    for report in (out, Path("check.md").read_text(), failure.text):
        assert f"{broken['id']}: from 1 to 0" in report


def test_a_run_with_many_failed_calls_is_a_baseline_only_by_force(evh):
    tickets(evh, 10)
    config("arm", adapter=ARM, params={"items": 10})
    arm_says("1 / 0 if n < 5 else right")
    assert "--force" in evh(*UPDATE, code=1).out
    assert (BASELINE.exists(), calls()) == (False, 10)
    evh(*UPDATE, "--force")


def test_a_model_that_changes_behind_its_name_fails_and_reuse_says_that_it_asked_nothing(evh):
    tickets(evh, 10)
    said = ["bug"]
    with ModelServer(lambda _: says(said[0])) as server:
        config("arm", server.config())
        evh(*UPDATE)
        said[0] = "nothing"
        assert "Passed on reused answers, with no call made" in evh("check", "--reuse").out
        assert len(server.requests) == 50
        assert list(failed(evh)) == ["scores"]


def test_a_dry_run_calls_nothing_and_the_cap_holds_across_tries_and_restarts(evh):
    tickets(evh, 10)
    with ModelServer(says("bug", usage=(10, 100))) as server:
        config("arm", server.config(**PRICED))
        assert "50 calls in 5 tries, for at most $0.50" in squeezed(evh(*UPDATE, "--dry-run").out)
        assert (len(server.requests), BASELINE.exists()) == (0, False)
        for _ in range(2):
            evh(*UPDATE, "--max-cost", 0.25, code=3)
            assert len(server.requests) == 25
        evh(*UPDATE, "--max-cost", 0.9)
        assert json.loads(BASELINE.read_text())["settings"]["max_cost"] == 0.9


def test_cost_is_gated_only_where_the_scorecard_gives_it_a_margin(evh):
    tickets(evh, 10)
    tokens = [10]
    with ModelServer(lambda _: says("bug", usage=(10, tokens[0]))) as server:
        config("arm", server.config(**PRICED))
        evh(*UPDATE)
        tokens[0] = 100
        evh("check")
        tokens[0] = 10
        evh("scorecard", "--margin", "cost=0.005")
        evh(*UPDATE)
        tokens[0] = 100
        assert list(failed(evh)) == ["scores/cost"]


def test_a_baseline_of_format_1_opens_with_its_figures_and_is_left_as_it_is(evh, project):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "baseline-format-1", project.root, dirs_exist_ok=True)
    stored = BASELINE.read_bytes()
    evh("eval", "rows.csv", "--id", "id", "--input", "q", "--expected", "a", "--output", "old")
    assert "From 0.75 to 0.75" in evh("check").out
    Path("bot.py").write_text("def call(item, params):\n    return 'no'\n")
    assert [each["id"] for each in failed(evh)["scores"]["items"]] == ["1", "2", "4"]
    assert BASELINE.read_bytes() == stored


@pytest.mark.parametrize(("given", "gated"), [("arm", [1, 2]), ("arm#arm-concurrency=2", [2])])
def test_a_config_with_vary_is_gated_whole_or_by_one_of_its_arms(evh, given, gated):
    tickets(evh, 4)
    config("arm", adapter=ARM, params={"items": 4}, vary={"concurrency": [1, 2]})
    arm_says("right")
    evh("check", "--update", "--suite", "none", "--run", given)
    evh("check")
    arm_says("'wrong'")
    results = evh("check", "--json", code=1).json["results"]
    failing = [line["suite"] for line in results if line["status"] == "failed"]
    assert failing == [f"run tickets:arm#arm-concurrency={each}" for each in gated]


def test_a_failed_check_gives_the_command_that_shows_a_broken_item(evh):
    accept(evh, 10)
    assert "Next:" not in evh("check").err
    arm_says("'a blunder' if n == 7 else right")
    command = evh("check", code=1).err.rpartition("Next: evh ")[2]
    assert "a blunder" in evh(*shlex.split(command)).out
