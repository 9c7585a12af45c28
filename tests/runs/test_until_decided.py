"""`evh run --until-decided`: what it asks, how the sheet shows it, and how it is completed."""

import asyncio
from pathlib import Path

import pytest

from evh import evaluate
from evh.datasets import find_dataset
from evh.project import Project
from evh.project.hashing import draw
from evh.runs import run_arm
from evh.stats import AnyTime, decide, estimate, pair
from evh.views import Selection, Subject
from evh.views.public import open_catalog

from support import model_servers as faults
from support.commands import snapshot, write_jsonl
from support.model_servers import ModelServer
from support.runs import (
    PRICED,
    answering,
    config,
    footers,
    judge,
    knows,
    likes_good,
    number_in,
    outputs,
    prefers_good,
    squeezed,
    tickets,
    tickets_to_judge,
    truth,
)

ITEMS = 200
RUN = ("run", "--config", "new", "--json")
EARLY = (*RUN, "--until-decided")
RIGHT = "('noise' if n % 2 else 'bug')"
WRONG = "('bug' if n % 2 else 'noise')"
ORDER = sorted(range(ITEMS), key=lambda n: draw("limit", 0, f"t{n}"))


@pytest.fixture
def server():
    with ModelServer(knows) as server:
        yield server


def asked(result):
    return sorted({int(output.id[1:]) for output in outputs(result)})


def against_production(numbers, **options):
    """An arm that is always right, against one that always says bug."""
    return decide([pair([float(truth(n) == "bug") for n in numbers], [1.0] * len(numbers), **options)])[0]


def test_it_stops_on_the_first_items_of_a_seeded_order_and_says_so(evh, server):
    tickets(evh, ITEMS)
    config("new", server.config())
    done = evh("run", "--config", "new", "--until-decided")
    assert sorted(number_in(seen.prompt) for seen in server.requests) == sorted(ORDER[:16])
    assert "Decided after 16 of 200 items: better than production on match." in squeezed(done.out)
    assert "stopped early" in evh("runs").out


def test_the_sheet_uses_the_rule_for_the_mean_the_verdict_a_slice_and_another_baseline(evh):
    tickets(evh, ITEMS, "--field", "half", half=lambda n: n < 100)
    config("new", adapter=answering(RIGHT))
    numbers = asked(evh(*EARLY).json)
    new, expected = footers(evh)["new"], against_production(numbers, any_time=AnyTime())
    assert (new["verdict"], new["total"], new["unscored"]) == ("better", len(numbers), {})
    assert (new["p"], new["difference_low"]) == (expected.p, expected.low)
    assert new["p"] > against_production(numbers).p
    assert new["low"] == estimate([1.0] * len(numbers), any_time=AnyTime()).low

    first_half = against_production([n for n in numbers if n < 100], any_time=AnyTime()).p
    assert footers(evh, "--where", "half:true")["new"]["p"] == first_half
    groups = {group["value"]: group["runs"] for group in evh("inspect", "--by", "half", "--json").json["groups"]}
    assert groups["true"][1]["p"] == first_half
    assert footers(evh, "--baseline", "new")["production"]["p"] == expected.p
    assert evh("runs", "--json").json[-1]["score"]["low"] == new["low"]


def test_an_export_keeps_the_rule_also_for_a_hidden_dataset_in_clusters(evh):
    tickets(evh, ITEMS, "--cluster-by", "user", user=lambda n: n // 2)
    config("new", adapter=answering(RIGHT))
    evh(*EARLY)
    own = footers(evh)["new"]
    evh("dataset-hide", "tickets")
    evh("export", "--out", "shared")
    _, exported = open_catalog("shared").sheet(Subject(), Selection())["runs"]
    assert (exported["verdict"], exported["p"], exported["stopping"]) == ("better", own["p"], own["stopping"])


@pytest.mark.parametrize("kind", ["model", "python"])
def test_running_without_the_flag_completes_it_and_pays_for_nothing_twice(evh, server, kind):
    tickets(evh, ITEMS)
    counting = answering(f"open('calls', 'a').write('.') and {RIGHT}")
    config("new", server.config()) if kind == "model" else config("new", adapter=counting)
    stopped, whole = evh(*EARLY).json, evh(*RUN).json
    assert (whole["items"], whole["reused"], whole["stopping"]) == (ITEMS, stopped["items"], None)
    assert len(server.requests or Path("calls").read_text()) == ITEMS
    assert footers(evh)["new"]["p"] == against_production(range(ITEMS)).p


def test_the_same_command_again_asks_a_model_nothing_and_a_whole_run_is_not_cut_short(evh, server):
    tickets(evh, ITEMS)
    config("new", server.config())
    assert evh(*EARLY).json["run"] == evh(*EARLY).json["run"]
    assert len(server.requests) == 16
    assert evh(*RUN).json["run"] == evh(*EARLY).json["run"]


def test_the_same_command_again_asks_code_afresh_and_completing_takes_only_the_new_answers(evh):
    tickets(evh, ITEMS)
    config("new", adapter=answering(f"{RIGHT} if open('mood').read() == 'good' else {WRONG}"))
    Path("mood").write_text("good")
    assert evh(*EARLY, "--concurrency", 64).json["stopping"]["verdict"] == "better"
    Path("mood").write_text("bad")
    assert evh(*EARLY).json["stopping"]["verdict"] == "worse"
    assert evh(*RUN).json["mean"] == 0


def test_answers_that_come_back_first_cannot_decide_it(evh):
    """The arm is as good as the baseline, and quick only where it wins."""
    tickets(evh, 64)
    config("new", adapter="import time\n" + answering("time.sleep(0 if n % 2 else 0.1) or 'noise'"), concurrency=32)
    result = evh(*EARLY).json
    assert (result["items"], result["partial"], result["stopping"]["verdict"]) == (64, False, "undecided")


def test_a_run_that_asks_for_every_item_still_has_its_rule_until_it_is_run_without_the_flag(evh, server):
    tickets(evh, 40)
    server.script = lambda seen: knows(seen) if number_in(seen.prompt) < 12 else "bug"
    config("new", server.config())
    assert "Undecided after all 40 items" in evh("run", "--config", "new", "--until-decided").out
    assert footers(evh)["new"]["verdict"] == "undecided"
    evh(*RUN)
    assert (footers(evh)["new"]["verdict"], len(server.requests)) == ("better", 40)


def test_async_calls_of_every_round_share_one_loop(evh, monkeypatch):
    tickets(evh, ITEMS)
    monkeypatch.setattr(asyncio, "loops_seen", set(), raising=False)
    source = "import asyncio\nasync def call(item, params):\n    asyncio.loops_seen.add(asyncio.get_running_loop())\n"
    config("new", adapter=source + "    return 'bug'\n")
    assert evh(*EARLY).json["items"] == ITEMS
    assert len(asyncio.loops_seen) == 1


def test_with_a_margin_it_stops_at_no_worse_and_the_sheet_keeps_that_margin(evh):
    tickets(evh, ITEMS)
    config("new", adapter=answering("'bug'"))
    result = evh(*EARLY, "--margin", 0.1).json
    assert (result["stopping"]["verdict"], result["partial"]) == ("no_worse", True)
    assert footers(evh)["new"]["verdict"] == "no_worse"
    assert footers(evh, "--margin", 0.01)["new"]["reason"] == "stopped_early"


def test_failed_calls_count_against_a_verdict(evh):
    """Were its failures left out, the arm would seem never to lose."""
    tickets(evh, ITEMS)
    config("new", adapter=answering("'noise' if n % 2 else 1 / 0"))
    result = evh(*EARLY, code=3).json
    assert (result["items"], result["stopping"]["verdict"]) == (ITEMS, "undecided")


def test_clusters_are_drawn_whole_and_other_groups_get_no_verdict(evh):
    fields = ("--field", "user", "--field", "shop", "--cluster-by", "user")
    tickets(evh, ITEMS, *fields, user=lambda n: n // 4, shop=lambda n: n % 25)
    config("new", adapter=answering(RIGHT))
    numbers = asked(evh(*EARLY).json)
    assert len(numbers) == 4 * len({n // 4 for n in numbers}) < ITEMS
    expected = against_production(numbers, clusters=[n // 4 for n in numbers], any_time=AnyTime(4))
    assert (footers(evh)["new"]["verdict"], footers(evh)["new"]["p"]) == ("better", expected.p)
    regrouped = footers(evh, "--cluster-by", "shop")["new"]
    assert (regrouped["reason"], regrouped["p"], regrouped["low"]) == ("stopped_early", None, None)


def test_repeats_are_all_asked_and_count_as_one_item(evh):
    tickets(evh, ITEMS)
    config("new", adapter=answering(RIGHT))
    result = evh(*EARLY, "--repeat", 3).json
    assert result["outputs"] == 3 * result["items"] < ITEMS
    assert footers(evh)["new"]["p"] == against_production(asked(result), any_time=AnyTime()).p


@pytest.mark.parametrize(("lower_is_better", "verdict"), [(False, "better_on_most"), (True, "worse_on_most")])
def test_scores_with_no_known_range_stop_on_who_wins_most(evh, lower_is_better, verdict):
    tickets_to_judge(evh, ITEMS)
    scoring = "def score(output, expected, item):\n    return 10 * len(output)\n"
    length = {"name": "length", "type": "adapter", "lower_is_better": lower_is_better}
    config("new", adapter=answering("'a long answer'") + scoring, scorers=[length])
    assert evh(*EARLY).json["stopping"]["verdict"] == footers(evh)["new"]["verdict"] == verdict
    assert footers(evh)["new"]["low"] is None


def test_weighted_items_decide_by_their_weights(evh):
    """The arm wins on the rare kind and loses on half of the common one, which counts for far more."""
    kinds = ["rare"] * 150 + ["common"] * 1500
    fields = [{"kind": kind, "bot": "no" if kind == "rare" else "yes"} for kind in kinds]
    write_jsonl("log.jsonl", [{"id": f"t{n}", "body": f"q{n}", "fields": each} for n, each in enumerate(fields)])
    evh("capture", "--query", "path=log.jsonl", "--stratify", "kind", "--per", 150, "--capture", "c")
    evh("dataset-from-capture", "c", "--dataset-id", "d")
    evh("arm-from-capture", "--as", "bot", "--field", "bot")
    scoring = "def score(output, expected, item):\n    return output == 'yes'\n"
    config("new", adapter=answering("'yes' if n < 150 or n % 2 else 'no'") + scoring)
    result, new = evh(*EARLY).json, footers(evh)["new"]
    assert (result["stopping"]["verdict"], result["partial"], new["verdict"]) == ("worse", True, "worse")
    assert new["better"] > new["worse"]


def test_picked_items_wait_until_all_the_others_are_asked(evh):
    tickets(evh, ITEMS)
    evh("dataset-split", "tickets", "--test", 0.1)
    held_out = [item.id for item in find_dataset(Project.find(), "tickets_test")]
    evh("pick", "--dataset-id", "tickets", "--for", "tickets_validation", "--item", *held_out)
    evh("dataset-extend", "tickets_validation", "--picks", "--dataset-id", "more")
    config("old", adapter=answering("'bug'"))
    config("same", adapter=answering("'bug'"))
    config("new", adapter=answering(RIGHT))
    on_more = ("--dataset-id", "more", "--labels", "tickets/expected", "--json")
    evh("run", "--config", "old", *on_more)
    early = evh("run", "--config", "new", "--until-decided", *on_more).json
    assert {output.id for output in outputs(early)}.isdisjoint(held_out)
    assert evh("run", "--config", "same", "--until-decided", *on_more).json["items"] == ITEMS


def test_it_allows_for_the_other_arms_on_the_sheet(evh):
    tickets(evh, ITEMS)
    for name in ("same", "alike"):
        config(name, adapter=answering("'bug'"))
        evh("run", "--config", name)
    config("new", adapter=answering(RIGHT), concurrency=1)
    assert evh(*EARLY).json["stopping"]["arms"] == 3
    assert footers(evh)["new"]["verdict"] == "better"


def test_a_judge_is_asked_only_as_far_as_the_arm_and_never_twice(evh, server):
    tickets_to_judge(evh, ITEMS)
    server.script = likes_good
    config("new", adapter=answering("f'good {n}'"), scorers=[judge(server)])
    assert "evh rescore --run" in evh(*EARLY, code=2).err
    evh("rescore", "production", "--config", "new")
    result = evh(*EARLY).json
    assert len(server.requests) - ITEMS == result["items"] == result["scoring"]["judges"]["fair"]["calls"] < 30
    assert footers(evh)["new"]["verdict"] == "better"
    evh(*RUN)
    assert len(server.requests) == 2 * ITEMS


def test_a_judge_that_compares_answers_stops_early_too(evh, server):
    tickets_to_judge(evh, ITEMS)
    server.script = prefers_good
    config("new", adapter=answering("'good'"), scorers=[judge(server, against="production")])
    result = evh(*EARLY).json
    assert len(server.requests) == 2 * result["items"] < 60
    assert footers(evh)["new"]["verdict"] == "better"


def test_recorded_answers_are_judged_only_until_decided_and_once(evh, server):
    server.script = likes_good
    rows = [{"q": f"question {n}", "old": "poor", "new": "good"} for n in range(ITEMS)]
    fair = judge(server, type="judge")
    options = {"input": "q", "output": ["old", "new"], "scorers": {fair.pop("name"): fair}, "project": Project.find()}
    for _ in range(2):
        old, new = evaluate(rows, **options, until_decided=True).runs
        assert (new.verdict, len(server.requests)) == ("better", old.total + new.total)
    assert evaluate(rows, **options).runs[1].total == len(server.requests) / 2 == ITEMS
    assert not list(Path("data/runs").glob("*/rounds"))


def test_the_cost_cap_stops_it_and_the_same_command_carries_on(evh, server):
    tickets(evh, ITEMS)
    config("new", server.config(**PRICED), concurrency=4)
    evh(*EARLY, "--max-cost", 0.011, code=3)
    assert 4 < len(server.requests) < 12
    assert evh(*EARLY, "--max-cost", 1).json["items"] == len(server.requests) <= 16


def test_what_an_interrupted_try_paid_for_is_kept_even_if_fewer_items_would_do(evh, server):
    tickets(evh, ITEMS)
    server.script = lambda seen: faults.bad_key() if number_in(seen.prompt) == ORDER[100] else knows(seen)
    config("new", server.config())
    evh(*EARLY, "--concurrency", 128, code=3)
    server.script = knows
    evh(*EARLY, "--concurrency", 4)
    evh(*RUN)
    assert len(server.requests) == ITEMS + 1


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("--until-decided", "--limit", 5), "both say when to stop"),
        (("--until-decided", "--baseline", "new"), "needs another run"),
        (("--until-decided", "--baseline", "nobody"), "nobody"),
        (("--until-decided", "--margin", -1), "margin"),
        (("--margin", 0.1), "only with --until-decided"),
    ],
)
def test_what_could_reach_no_verdict_is_refused_and_nothing_is_written(evh, words, problem):
    tickets(evh)
    config("new", adapter=answering(RIGHT))
    before = snapshot(Path("data"))
    assert problem in evh(*RUN, *words, code=2).json["error"]
    assert snapshot(Path("data")) == before


def test_python_takes_the_same_option(evh):
    tickets(evh, ITEMS)
    config("new", adapter=answering(RIGHT))
    result = run_arm("new", until_decided=True, baseline="production")
    assert (result.run.stopping.verdict, result.calls) == ("better", ITEMS - result.run.stopping.unasked)


def test_an_undecided_sheet_says_how_many_more_items_would_decide_it_and_their_cost(evh, server):
    tickets(evh, 60)
    config("old", server.config(**PRICED, model="old"))
    config("new", server.config(**PRICED, model="new"))
    for name, wrong in (("old", range(8)), ("new", range(8, 12))):
        server.script = lambda seen, wrong=wrong: "neither" if number_in(seen.prompt) in wrong else knows(seen)
        evh("run", "--config", name)
    new = footers(evh, "--runs", "old,new")["new"]
    more = new["more_items"]
    assert 200 < more["items"] < 400
    assert more["calls"] == 2 * more["items"]
    assert more["cost"] == pytest.approx(more["calls"] * new["cost"] / 60)
    said = (
        f"about {more['items']} more labelled items would decide it, for {more['calls']} calls and ${more['cost']:.4f}"
    )
    assert said in squeezed(evh("inspect", "--runs", "old,new").out)


def test_assertions_do_not_take_the_items_of_a_stopped_run_for_all_of_them():
    rows = [{"q": n, "a": "yes"} for n in range(ITEMS)]
    arms = {"old": lambda q: "no", "new": lambda q: "yes"}
    scorers = {"right": lambda output: output == "yes", "short": lambda output: len(output) < 9}
    sheet = evaluate(rows, input="q", expected="a", arms=arms, scorers=scorers, until_decided=True)
    assert [sheet.runs[1].scores[name].verdict for name in scorers] == ["better", "stopped_early"]
    sheet.assert_at_least(0.3, arm="new")
    with pytest.raises(AssertionError, match="stopped too early to show 99"):
        sheet.assert_at_least(0.99, arm="new")
    with pytest.raises(AssertionError, match="may be worse than old on short"):
        sheet.assert_no_worse(margin=0.02)
