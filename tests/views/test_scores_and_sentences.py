"""Every scorer's verdict, cost and latency, the sentence for each arm, and what the sheet says it leaves out."""

from pathlib import Path
from statistics import median

import pytest

from evh.views import Subject
from evh.views.public import open_catalog
from evh.views.sheet_data import Selection

from support.commands import write_jsonl
from support.model_servers import ModelServer, says
from support.runs import answering, config, footers, judge, likes_good, squeezed, tickets, tickets_to_judge

LATENCIES = [1 + number / 100 for number in range(200)]


@pytest.fixture
def cheaper(evh):
    """As right as the baseline at 39% of its cost, and rude on half the items."""
    rows = [
        {"q": f"q{n}", "truth": "bug", "old": "bug, thanks", "cheaper": "bug" if n % 2 else "bug, thanks"}
        | {"c1": 0.01, "c2": 0.0039, "t": seconds}
        for n, seconds in enumerate(LATENCIES)
    ]
    write_jsonl("d.jsonl", rows)
    columns = ("--input", "q", "--expected", "truth", "--output", "old", "cheaper")
    evh("eval", "d.jsonl", *columns, "--cost", "c1", "c2", "--latency", "t", "t")
    Path("s.yaml").write_text(
        "scorers: {right: {type: contains, margin: 0.05}, polite: {type: regex, pattern: thanks}}"
    )
    evh("scorecard", "--file", "s.yaml")
    return footers(evh)["cheaper"]


def test_every_scorer_and_cost_and_latency_have_a_verdict(cheaper):
    verdicts = {name: figures["verdict"] for name, figures in cheaper["scores"].items()}
    assert verdicts == {"right": "no_worse", "polite": "worse", "cost": "better_on_most", "latency": "undecided"}
    assert (cheaper["verdict"], cheaper["cost"]) == ("no_worse", pytest.approx(0.78))
    latency = cheaper["scores"]["latency"]
    assert [latency[key] for key in ("mean", "median", "p95")] == pytest.approx([1.995, median(LATENCIES), 2.89])


def test_the_sheet_opens_with_arms_by_scorers_and_then_a_sentence(evh, cheaper):
    sentence = "cheaper is no worse on right, worse on polite, and costs 61% less."
    shown = squeezed(evh("inspect").out)
    assert cheaper["summary"] == sentence
    assert shown.index("B cheaper ★ 100.0% = no worse 50.0% ▼ worse") < shown.index(sentence) < shown.index("q0")
    assert "5% chance of a false verdict holds for each column by itself" in shown


def test_a_scorer_named_cost_keeps_its_name_beside_the_dollars(evh):
    tickets(evh, 4)
    config("code", adapter=answering("'bug'"), scorers=[{"costs": {"bug": {"noise": 5}, "noise": {"bug": 1}}}])
    evh("run", "--config", "code")
    scores = footers(evh)["code"]["scores"]
    assert (list(scores), scores["cost"]["mean"]) == (["match", "cost", "cost_usd", "latency"], 0.5)


def test_a_slice_of_scores_with_no_range_makes_no_claim_about_the_mean(evh):
    rows = [{"id": n, "part": "calm", "old": 0, "new": 1} for n in range(40)]
    write_jsonl("r.jsonl", [*rows, {"id": 40, "part": "wild", "old": 0, "new": -200}])
    evh("eval", "r.jsonl", "--id", "id", "--field", "part", "--score-from", "old", "new")
    assert footers(evh, "--where", "part:calm")["new"]["verdict"] == "better_on_most"


def test_wrong_follows_a_judge_that_is_primary_and_a_set_only_when_named(evh):
    tickets_to_judge(evh, 8)
    with ModelServer(likes_good) as server:
        config("code", adapter=answering("'good' if n else 'bug'"), scorers=[judge(server)])
        evh("run", "--config", "code")
    assert [row["id"] for row in evh("inspect", "--runs", "code", "--wrong", "--json").json["rows"]] == ["t0"]
    assert evh("inspect", "--runs", "code", "--wrong-against", "expected", "--json").json["matched"] == 7


def test_null_at_the_decisions_path_is_an_answer_and_a_missing_key_is_none(evh):
    outputs = [{"order": None}, {"order": 7}, {}]
    write_jsonl("d.jsonl", [{"q": n, "truth": {"order": None}, "out": out} for n, out in enumerate(outputs)])
    words = ("eval", "d.jsonl", "--input", "q", "--expected", "truth", "--output", "out", "--decision", "order")
    assert [row["cells"][0]["score"] for row in evh(*words, "--json").json["rows"]] == [1, 0, 0]
    assert "✓ null" in evh(*words).out


@pytest.mark.parametrize(
    ("scorer", "one", "alike", "other"),
    [
        ("number", "The answer is 1,000.", "<think>Is it 8?</think>1000", "It is 999"),
        ("choice", "B", "I pick (b).", "The answer is C."),
        ("json", '{"a": 1, "b": 2}', 'Here it is:\n```json\n{"b": 2.0, "a": 1}\n```', '{"a": 1}'),
        ("match", "bug", "Answer: **bug**.", "noise"),
        ("exact", "bug", "bug", "Bug"),
    ],
)
def test_replies_that_the_primary_scorer_reads_alike_do_not_disagree(evh, scorer, one, alike, other):
    write_jsonl("d.jsonl", [{"q": "same", "a": one, "b": alike}, {"q": "differs", "a": one, "b": other}])
    evh("eval", "d.jsonl", "--input", "q", "--output", "a", "b", "--scorer", scorer)
    assert [row["body"] for row in evh("inspect", "--disagree", "--json").json["rows"]] == ["differs"]


def test_a_dressed_up_answer_counts_in_its_own_class(evh):
    tickets(evh, 4, production=lambda n: "The answer is bug." if n else "**bug**")
    assert footers(evh)["production"]["classes"]["confusion"]["bug"] == {"bug": 2}


def test_an_unread_item_comes_with_an_example(evh):
    write_jsonl("d.jsonl", [{"id": "a", "q": "x", "truth": "many", "out": "7"}])
    done = evh("eval", "d.jsonl", "--input", "q", "--expected", "truth", "--output", "out", "--scorer", "number")
    assert "for example a: " in squeezed(done.out)


def test_a_run_is_stale_once_its_config_prompt_or_adapter_is_edited(evh, project):
    tickets(evh, 2)
    with ModelServer(says("bug")) as server:
        Path("ask.md").write_text("Classify: {{ input }}")
        write_jsonl("model.yaml", [server.config() | {"prompt": "ask.md"}])
        evh("run", "--config", "model.yaml")
    config("code", adapter=answering("'bug'"))
    evh("run", "--config", "code")
    catalog = open_catalog(project.root)
    assert [run["stale"] for run in catalog.sheet(Subject(), Selection())["runs"]] == [[], [], []]
    Path("ask.md").write_text("Sort: {{ input }}")
    config("code", adapter=answering("'noise'"), params={"a": 1})
    assert [run["stale"] for run in catalog.sheet(Subject(), Selection())["runs"]] == [
        [],
        ["prompt"],
        ["config", "adapter"],
    ]
    assert "stale: its prompt changed" in squeezed(evh("inspect").out)


@pytest.mark.parametrize(("labels", "scorer", "said"), [(31, "match", "more than 30"), (2, "f1", "not f1")])
def test_classes_that_are_left_out_are_said_to_be(evh, labels, scorer, said):
    tickets(evh, 62, "--scorer", scorer, truth=lambda n: f"class {n % labels}")
    assert said in squeezed(evh("inspect", "--classes").out)
    assert "left out" not in evh("inspect").out
