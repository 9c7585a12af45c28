"""A scorer or a label set that no one named never gives a false figure, and never displaces one that was named."""

import json
import shutil
from pathlib import Path

import pytest

from support.commands import write_jsonl

ROWS = [{"id": n, "q": f"q{n}", "g": "bug", "o": "bug"} for n in range(40)]
GATE = ("check", "--update", "--suite", "none", "--run", "c.yaml")


def config(name, answer, scorers=None):
    extra = f"scorers: [{scorers}]" if scorers else ""
    Path(f"{name}.yaml").write_text(f"provider: python\nadapter: a.py\nparams: {{x: {answer}}}\n{extra}")


@pytest.fixture
def evaluate(evh, project):
    Path("a.py").write_text("def call(item, params): return params['x']\n")
    config("c", "bug")

    def run(rows=ROWS, words=("--expected", "g")):
        write_jsonl("d.jsonl", rows)
        return evh("eval", "d.jsonl", "--input", "q", "--output", "prod=o", *words, "--json").json

    return run


def run(evh, name, *words):
    return evh("run", "--config", f"{name}.yaml", *words, "--json").json["mean"]


def means(evh, *words):
    return [each["mean"] for each in evh("inspect", *words, "--json").json["runs"]]


def add_spot_label(evh):
    first = evh("inspect", "--json").json["rows"][0]["id"]
    Path("l.csv").write_text(f"id,label\n{first},other\n")
    evh("label-import", "l.csv", "--dataset-id", "d", "--set", "spot", "--by", "me")


def test_a_check_of_form_does_not_become_another_arms_measure(evh, evaluate):
    evaluate()
    config("form", "bug", "{type: regex, pattern: '^[a-z]+$'}")
    config("c", "noise")
    assert [run(evh, "form"), run(evh, "c"), *means(evh, "--runs", "prod,c")] == [1, 0, 1, 0]


def test_running_again_keeps_the_labels_and_the_scorer_in_force(evh, evaluate):
    evaluate()
    add_spot_label(evh)
    config("c", "a bug")
    assert [run(evh, "c", "--labels", "expected"), run(evh, "c")] == [0, 0]
    evh("rescore", "c", "--scorer", "contains")
    assert run(evh, "c") == 1


def test_a_runs_answers_are_no_ones_labels_until_named(evh, evaluate):
    evaluate([{**row, "o": "noise"} for row in ROWS], ())
    evh("label-from-run", "--run", "prod", "--set", "m")
    assert [run(evh, "c"), *means(evh), *means(evh, "--labels", "m")] == [None, None, None, 1, 0]


def test_a_file_without_answers_is_not_scored_by_those_it_once_had(evaluate):
    evaluate()
    sheet = evaluate([{**row, "o": "en"} for row in ROWS], ())
    assert ([each["mean"] for each in sheet["runs"]], sheet["signals"]["wrong"]) == ([None], 0)


def test_a_split_is_scored_by_the_corrected_answers(evh, evaluate):
    evaluate([{**row, "g": "typo"} for row in ROWS])
    evaluate()
    evh("dataset-split", "d_v2", "--test", "0.5")
    assert run(evh, "c", "--dataset-id", "d_v2_test") == 1


@pytest.mark.parametrize(
    ("whole", "other", "part"),
    [("so #### 4", "thus #### 4", ("--extract", r"#### (\d+)")), ({"a": 4, "b": 1}, {"a": 4}, ("--decision", "a"))],
)
def test_a_runs_decisions_agree_with_labels_that_hold_them(evh, evaluate, whole, other, part):
    evaluate([{**row, "g": whole, "o": other} for row in ROWS], ("--expected", "g", *part))
    evh("label-from-run", "--run", "prod", "--set", "m")
    (agreement,) = json.loads(next(Path("data/labels/d/m").glob("made-*")).read_text())["agreement"].values()
    assert (agreement["items"], agreement["agreed"]) == (40, 1)


def test_the_gate_keeps_its_scorer_and_labels_whatever_else_the_project_gains(evh, evaluate):
    evaluate()
    evh(*GATE)
    config("other", "bug", "contains")
    run(evh, "other")
    add_spot_label(evh)
    evh("check")
    config("c", "not a bug")
    assert "40 worse" in evh("check", code=1).out


def test_the_gate_scores_as_the_config_says_after_a_rescore(evh, evaluate):
    evaluate()
    config("c", "bug", "exact")
    evh(*GATE, "--reuse")
    evh("rescore", "c", "--scorer", "f1")
    assert "0 worse" in evh("check", "--reuse").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--margin", "5"), "any arm would pass"),
        (("--margin=-1",), "must be zero or more"),
        (("--repeat", "0"), "must be 1 or more"),
        (("--junit", "d.jsonl"), "not a report"),
        (("--summary", "c.yaml"), "not a report"),
    ],
)
def test_the_gate_refuses_settings_that_cannot_fail_or_would_lose_a_file(evh, evaluate, words, cause):
    evaluate()
    assert cause in evh(*GATE, *words, code=None).err
    assert not Path("evh-baseline.json").exists()


def test_reports_replace_their_own_kind_and_add_to_the_summary_of_a_step(evh, evaluate, monkeypatch):
    evaluate()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step")
    Path("step").write_text("Built.\n")
    for summary in ("s.md", "s.md", "step"):
        evh(*GATE, "--junit", "j.xml", "--summary", summary)
    assert Path("s.md").read_text().count("## evh check") == 1
    assert Path("step").read_text().startswith("Built.\n## evh check")


PART = ("--extract", r"is (\w+)")


def test_a_rescore_holds_for_later_runs_of_the_arm_and_for_the_gate(evh, evaluate):
    evaluate()
    config("c", "it is bug")
    assert run(evh, "c") == 0
    assert "no later run could fail" in evh(*GATE, code=1).out
    evh("rescore", "c", *PART)
    assert run(evh, "c", "--fresh") == 1
    assert "A mean of 1" in evh(*GATE).out
    shutil.rmtree("data/runs")
    assert "From 1 to 1" in evh("check", "--update").out
    config("c", "it is noise")
    assert "40 worse" in evh("check", code=1).out


def test_a_part_that_a_rescore_names_is_read_in_every_arm(evh, evaluate):
    evaluate([{**row, "o": "it is bug"} for row in ROWS])
    for name in "abc":
        config(name, "it is bug")
        run(evh, name)
    evh("rescore", "b", *PART)
    assert [run(evh, "a"), *means(evh), *means(evh, "--runs", "a,c")] == [1] * 7
    evh("rescore", "b", "--scorer", "exact", "--extract", "it")
    assert means(evh) == [0] * 4


def test_labels_named_for_one_run_do_not_pass_to_the_next_or_to_the_gate(evh, evaluate):
    evaluate([{**row, "o": "noise"} for row in ROWS])
    evh("label-from-run", "prod", "--set", "m")
    assert [run(evh, "c", "--labels", "m"), run(evh, "c"), run(evh, "c", "--fresh")] == [0, 1, 1]
    run(evh, "c", "--labels", "m")
    assert "A mean of 1" in evh(*GATE, "--reuse").out


def test_a_splits_first_set_goes_before_the_labels_that_it_inherited(evh, evaluate):
    evaluate()
    evh("dataset-split", "--dataset-id", "d", "--test", "0.5")
    assert run(evh, "c", "--dataset-id", "d_test") == 1
    first = evh("inspect", "--dataset-id", "d_test", "--json").json["rows"][0]["id"]
    Path("l.csv").write_text(f"id,label\n{first},other\n")
    evh("label-import", "l.csv", "--dataset-id", "d_test", "--set", "expected", "--by", "me")
    assert run(evh, "c", "--dataset-id", "d_test") == pytest.approx(17 / 18)


def test_an_empty_list_of_calls_is_a_label_that_a_call_breaks(evaluate):
    rows = [{"q": "hello", "g": [], "o": [{"name": "delete", "arguments": {}}]}, {"q": "bye", "g": [], "o": "Bye."}]
    (figures,) = evaluate(rows, ("--expected", "g", "--scorer", "tool_calls"))["runs"]
    assert (figures["mean"], figures["scored"]) == (0.5, 2)


def test_a_rescore_changes_the_gate_only_once_it_is_accepted(evh, evaluate):
    evaluate()
    evh(*GATE)
    config("c", "it is bug")
    run(evh, "c")
    evh("rescore", "c", *PART)
    assert "40 worse" in evh("check", code=1).out
    assert [run(evh, "c"), evh("check", "--update").code, evh("check").code] == [1, 0, 0]


def test_a_rescore_holds_under_a_limit_and_in_the_next_version(evh, evaluate):
    evaluate()
    config("c", "it is bug")
    run(evh, "c")
    evh("rescore", "c", *PART)
    assert run(evh, "c", "--limit", "5") == 1
    evaluate(ROWS[1:])
    assert run(evh, "c", "--dataset-id", "d_v2") == 1


def test_an_empty_list_among_the_answers_of_a_new_dataset_must_be_spelt_out(evh, project):
    words = ("dataset-create", "--dataset-id", "d", "--source", "d.jsonl", "--body", "q", "--expected", "g")
    write_jsonl("d.jsonl", [{"q": "a", "g": ["search"]}, {"q": "b", "g": []}])
    assert "empty list in 1 of its rows" in evh(*words, code=2).err
    write_jsonl("d.jsonl", [{"q": "a", "g": ["search"]}, {"q": "b", "g": "[]"}])
    evh(*words)
    Path("a.py").write_text("def call(item, params): return [{'name': 'search', 'arguments': {}}]\n")
    config("c", "unused", "tool_calls")
    assert run(evh, "c") == 0.5
