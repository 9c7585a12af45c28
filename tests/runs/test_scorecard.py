"""A dataset's scorecard: what writes it, what inherits it, and the command that changes it."""

import shlex
from pathlib import Path

import pytest

from evh.runs import change_scorecard, read_scorecard
from evh.views import Selection, Subject
from evh.views.public import open_catalog

from support.commands import snapshot, write_jsonl
from support.model_servers import ModelServer
from support.runs import PRICED, answering, config, footers, judge, label, likes_good, squeezed, tickets

POLITE = {"polite": {"type": "regex", "pattern": "thanks"}}


def scorecard(evh, *words):
    return evh("scorecard", *words, "--json").json


def means(evh, scorer):
    return {name: run["scores"][scorer]["mean"] for name, run in footers(evh).items()}


@pytest.fixture
def two_arms(evh):
    """Production always says bug, and `code` is always right, with thanks."""
    tickets(evh, 40, "--field", "user", user=lambda n: n // 2)
    config("code", adapter=answering("('noise' if n % 2 else 'bug') + ', thanks'"), scorers=POLITE)
    return evh("run", "--config", "code")


def test_eval_writes_its_flags_and_leaves_what_they_do_not_name(evh):
    tickets(evh, 8, "--scorer", "contains", "--margin", 0.05, "--cluster-by", "user", user=lambda n: n // 2)
    written = scorecard(evh)
    assert [written[key] for key in ("labels", "primary", "cluster_by")] == ["tickets/expected", "contains", "user"]
    assert written["scorers"] == {"contains": {"type": "contains", "margin": 0.05}}
    before = snapshot(".")
    assert tickets(evh, 8, "--field", "user", user=lambda n: n // 2)["margin"] == 0.05
    assert snapshot(".") == before


def test_a_changed_file_keeps_the_scorecard_and_the_column_that_it_clusters_by(evh):
    tickets(evh, 8, "--scorer", "contains", "--cluster-by", "user", user=lambda n: n // 2)
    later = tickets(evh, 10, user=lambda n: n // 2)
    assert [later[key] for key in ("labels", "scorer", "cluster_by")] == ["tickets_v2/expected", "contains", "user"]


def test_a_file_that_lost_its_cluster_column_says_how_to_go_on(evh):
    tickets(evh, 8, "--cluster-by", "user", user=lambda n: n // 2)
    write_jsonl("tickets.jsonl", [{"id": "t0", "text": "x", "production": "bug", "team": "web"}])
    words = ("eval", "tickets.jsonl", "--input", "text", "--output", "production")
    assert "clusters by 'user', which the file no longer has" in squeezed(evh(*words, code=2).err)
    assert evh(*words, "--cluster-by", "team", "--json").json["cluster_by"] == "team"


def test_a_hidden_field_clusters_the_pages_and_an_export_as_it_does_the_terminal(evh, project, tmp_path_factory):
    sheet = tickets(evh, 80, "--cluster-by", "user", user=lambda n: f"secret person {n // 4}")
    evh("dataset-hide", "tickets")
    evh("export", "--out", export := tmp_path_factory.mktemp("deploy") / "copy")
    assert not any(b"secret person" in path.read_bytes() for path in export.rglob("*") if path.is_file())
    for root in (project.root, export):
        assert open_catalog(root).sheet(Subject(), Selection())["runs"][0]["low"] == sheet["runs"][0]["low"]


def test_a_split_inherits_a_copy(evh, two_arms):
    evh("dataset-split", "tickets", "--test", 0.5)
    evh("scorecard", "tickets", "--remove", "polite")
    inherited = read_scorecard("tickets_test")
    assert (inherited.labels, [each.name for each in inherited.scorers]) == ("tickets/expected", ["match", "polite"])


def test_a_configs_scorers_join_for_every_arm_and_leave_the_primary(evh, two_arms):
    assert "primary stays match" in squeezed(two_arms.err)
    assert means(evh, "match") == {"production": 0.5, "code": 0}
    assert means(evh, "polite") == {"production": 0, "code": 1}


def test_the_first_scorers_that_anyone_names_make_the_scorecard(evh):
    write_jsonl("d.jsonl", [{"id": "t0", "q": "x", "truth": "bug"}])
    evh("dataset-create", "--dataset-id", "d", "--source", "d.jsonl", "--body", "q", "--expected", "truth")
    config("code", adapter=answering("'a bug'"), scorers={"right": "contains"} | POLITE)
    assert evh("run", "--config", "code", "--json").json["mean"] == 1
    assert list(scorecard(evh)["scorers"]) == ["right", "polite"]


def test_a_name_that_is_reused_with_other_settings_changes_for_every_arm(evh, two_arms):
    config("other", adapter=answering("'bug'"), scorers={"polite": {"type": "regex", "pattern": "^bug$"}})
    assert "polite has changed: its new version holds for every arm" in squeezed(evh("run", "--config", "other").err)
    assert means(evh, "polite") == {"production": 1, "code": 0, "other": 1}


def test_a_rescore_changes_the_primary_for_every_arm_and_says_so(evh, two_arms):
    assert "now contains for every arm" in squeezed(evh("rescore", "production", "--scorer", "contains").err)
    assert [run["mean"] for run in footers(evh).values()] == [0.5, 1]


def test_a_part_that_one_config_names_binds_that_arm_and_lets_others_answer_bare(evh):
    tickets(evh, 4)
    config("code", adapter=answering("{'kind': 'bug'} if n else 'bug'"), scorers=[{"path": "kind"}])
    evh("run", "--config", "code")
    assert means(evh, "match") == {"production": 0.5, "code": 0.25}


def test_flags_override_it_for_one_look(evh, two_arms):
    evh("scorecard", "--margin", 0.1, "--baseline", "code")
    label("all_bugs", dict.fromkeys(range(40), "bug"))
    before = snapshot(".")
    look = evh("inspect", "--margin", 0.6, "--baseline", "production", "--labels", "all_bugs", "--json").json
    assert (look["margin"], look["runs"][0]["name"], look["runs"][0]["mean"]) == (0.6, "production", 1)
    usual = evh("inspect", "--json").json
    assert (usual["margin"], usual["runs"][0]["name"], usual["labels"]) == (0.1, "code", "tickets/expected")
    assert snapshot(".") == before


def test_labels_named_for_one_command_come_with_the_command_that_keeps_them(evh, two_arms):
    label("all_bugs", dict.fromkeys(range(40), "bug"))
    advice = evh("rescore", "production", "--labels", "all_bugs").err
    assert footers(evh)["production"]["mean"] == 0.5
    evh(*shlex.split(advice.partition("by them:\n")[2].splitlines()[0])[1:])
    assert footers(evh)["production"]["mean"] == 1
    assert evh("datasets", "--json").json[0]["scorecard"]["labels"] == "tickets/all_bugs"


def test_a_promotion_changes_the_labels_unless_it_is_silver_after_gold(evh, two_arms):
    label("all_bugs", dict.fromkeys(range(40), "bug"))
    evh("reference-promote", "--labels", "all_bugs", "--reason", "checked")
    evh("reference-promote", "--labels", "expected", "--reason", "rough", "--tier", "silver")
    assert read_scorecard().labels == "tickets/all_bugs"
    assert [run["stale"] for run in footers(evh).values()] == [["labels"], ["labels"]]
    assert footers(evh)["production"]["mean"] == 1


def test_a_change_stores_the_scores_that_are_free_and_calls_no_arm(evh, two_arms):
    Path("data/configs/code_adapter.py").write_text("raise SystemExit")
    change = change_scorecard(add="right=contains", primary="right", margin={"right": 0.1, "latency": 0.5})
    assert (len(change.rescored), change.scorecard.margins) == (2, {"right": 0.1, "latency": 0.5})
    assert [run["score"]["mean"] for run in evh("runs", "--json").json] == [0.5, 1]
    assert not change_scorecard(primary="right").changed


def test_another_arms_scorer_leaves_the_scores_that_a_run_has_as_they_are(evh):
    tickets(evh, 4)
    config("own", adapter=answering("'bug'") + "def score(output, label, item): return open('calls', 'a').write('x')")
    evh("run", "--config", "own")
    calls = Path("calls").read_text()
    assert len(scorecard(evh, "--add", "f1")["rescored"]) == 2
    assert (Path("calls").read_text(), means(evh, "adapter")) == (calls, {"production": 1, "own": 1})


def test_a_new_judge_is_priced_and_asked_only_by_the_command_that_names_it(evh, two_arms):
    with ModelServer(likes_good) as server:
        Path("rubric.md").write_text("Is it helpful?")
        write_jsonl("card.yaml", [{"scorers": ["match", judge(server, PRICED, rubric="rubric.md")]}])
        before = snapshot(".")
        planned = scorecard(evh, "--file", "card.yaml", "--dry-run")["unjudged"]
        assert snapshot(".") == before
        assert [(each["calls"], each["cost_at_most"]) for each in planned] == [(40, pytest.approx(0.4))] * 2
        assert "40 calls, for at most $0.4" in squeezed(evh("scorecard", "--file", "card.yaml").out)
        config("plain", adapter=answering("'good'"))
        evh("run", "--config", "plain")
        assert (server.requests, set(means(evh, "fair").values())) == ([], {None})
        evh(*shlex.split(planned[0]["command"])[1:])
        assert (len(server.requests), means(evh, "fair")) == (40, {"production": 0, "code": None, "plain": None})


def test_its_yaml_gives_the_same_scorecard_again(evh, two_arms):
    config("own", adapter=answering("'bug'") + "def score(output, label, item): return 0.25")
    evh("run", "--config", "own")
    evh("scorecard", "--margin", "polite=0.1", "cost=0.002", "--cluster-by", "user", "--extract", "(bug)", "(noise)")
    Path("card.yaml").write_text(evh("scorecard", "--yaml").out)
    wanted = scorecard(evh)
    evh("scorecard", "--primary", "f1", "--remove", "adapter", "polite", "--margin", "cost=", "--cluster-by", "")
    again = scorecard(evh, "--file", "card.yaml")
    assert {key for key in wanted if wanted[key] != again[key]} <= {"version", "changed", "rescored"}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--margin", 1), "any arm would pass"),
        (("--margin", "cost=-1"), "zero or more"),
        (("--margin", "nan"), "zero or more"),
        (("--margin", "2%"), "NUMBER or NAME=NUMBER"),
        (("--margin", "polit=0.1"), "Did you mean 'polite'"),
        (("--remove", "match", "polite"), "only scorer"),
        (("--add", "judge"), "needs a `model`"),
        (("--add", "adapter"), "needs an adapter"),
        (("--range", 0, 5), "not of match"),
        (("--cluster-by", "usr"), "Did you mean 'user'"),
        (("--baseline", "prodution"), "Did you mean 'production'"),
        (("--labels", "nope"), "no label set"),
        (("--file", "missing.yaml"), "no file"),
        (("--file", "misspelt.yaml"), "Did you mean 'scorers'"),
        (("--file", "list.yaml"), "must be a mapping"),
    ],
)
def test_a_change_that_could_not_work_is_refused_and_nothing_is_written(evh, two_arms, words, said):
    Path("misspelt.yaml").write_text("scorer: [f1]")
    Path("list.yaml").write_text("- f1")
    before = snapshot(".")
    assert said in squeezed(evh("scorecard", *words, code=2).err)
    assert snapshot(".") == before


def test_a_declared_range_turns_a_verdict_on_most_items_into_one_on_the_mean(evh):
    write_jsonl("r.jsonl", [{"id": n, "old": n % 3 - 1, "new": n % 3 + 2} for n in range(60)])
    shown = squeezed(evh("eval", "r.jsonl", "--id", "id", "--score-from", "old", "new").out)
    assert "new is better for most items on recorded" in shown
    assert "--range LOW HIGH" in shown
    assert "scores 4 on" in evh("scorecard", "--range", -1, 3, code=2).err
    evh("scorecard", "--range", -1, 5)
    assert footers(evh)["new"]["verdict"] == "better"
    assert evh("eval", "r.jsonl", "--id", "id", "--score-from", "old", "new", "--json").json["runs"][1]["low"]
    evh("scorecard", "--lower-is-better")
    assert footers(evh)["new"]["verdict"] == "worse"


def test_a_margin_that_spans_scores_from_0_to_1_needs_a_wider_range(evh):
    write_jsonl("s.jsonl", [{"q": "x", "a": 0.5, "b": 1}, {"q": "y", "a": 0.2, "b": 0}])
    evh("eval", "s.jsonl", "--input", "q", "--output", "a", "b", "--score-from", "a", "b")
    before = snapshot(".")
    assert "--range LOW HIGH" in evh("scorecard", "--margin", 2, code=2).err
    assert snapshot(".") == before
    evh("scorecard", "--range", 0, 10, "--margin", 2)
    assert evh("inspect", "--json").json["measures"][0]["margin"] == 2
