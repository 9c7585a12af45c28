"""The scorers, through the commands that users type."""

import json
import shutil
from pathlib import Path

import pytest

from evh.project import patterns

from support.commands import write_jsonl

EVAL = ("eval", "d.jsonl", "--input", "q", "--expected", "truth", "--output", "said")


def write(*pairs):
    write_jsonl("d.jsonl", [{"q": at, "truth": truth, "said": said} for at, (truth, said) in enumerate(pairs)])


def figures(evh, *words):
    (run,) = evh(*words, "--json").json["runs"]
    return run


@pytest.mark.parametrize("between", [(), ("--extract",)])
def test_extract_takes_several_patterns(evh, between):
    write(("a", "Draft: b. Final: a"), ("b", "Draft: b"), ("c", "c"), ("d", "[d]"))
    run = figures(evh, *EVAL, "--extract", r"Final: (\w)", *between, r"Draft: (\w)", *between, r"[\[](\w)]")
    assert (run["mean"], run["bad_answers"]) == (0.75, {"no_answer": 1})


def test_what_cannot_be_read_is_left_out_of_the_mean_with_an_example(evh):
    write(("1", "1"), ("2", "I cannot say."), ("(1, 5)", "(4, 5)"))
    run = figures(evh, *EVAL, "--scorer", "number")
    assert (run["mean"], run["unscored"]) == (0.5, {"unreadable": 1})
    assert "'(1, 5)' is not a number" in " ".join(evh("rescore", "said").out.split())


@pytest.mark.parametrize("cell", ["['bug', 'crash']", "['bug' 'crash']", '["bug", "crash"]'])
def test_a_list_in_a_cell_is_several_accepted_answers(evh, cell):
    write((cell, "crash"), (cell, cell), (cell, "bugcrash"), (cell, "noise"))
    assert figures(evh, *EVAL)["mean"] == 0.5


def test_a_schema_in_a_file_needs_no_labels(evh):
    write((None, '{"age": 3}'), (None, 'Here: {"name": "Al"}'))
    Path("person.json").write_text(json.dumps({"required": ["age"]}))
    words = ("eval", "d.jsonl", "--input", "q", "--output", "said", "--scorer", "schema:person.json")
    assert figures(evh, *words)["mean"] == 0.5


def test_a_label_rule_that_runs_out_of_time_is_refused_by_its_number(evh, monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.01)
    write(("a" * 60 + "!", "a"))
    evh(*EVAL)
    Path("rules.yaml").write_text("- {when: {outcome.expected: {matches: '^(a|aa)+$'}}, label: a}")
    refused = evh("label-from-capture", "--map", "rules.yaml", "--set", "slow", code=2)
    assert "Rule 1" in refused.err
    assert "took too long" in " ".join(refused.err.split())


def test_each_field_gets_its_own_mean_and_verdict(evh):
    truth = {"vendor": "Acme", "total": 5}
    rows = [{"q": at, "truth": truth, "said": truth, "new": truth | {"total": at}} for at in range(10)]
    write_jsonl("d.jsonl", rows)
    scores = evh(*EVAL, "new", "--scorer", "fields", "--json").json["runs"][1]["scores"]
    found = {name: (each["mean"], each["verdict"]) for name, each in scores.items() if name.startswith("fields")}
    assert found["fields.total"] == (0.1, "worse")
    assert (found["fields"][0], found["fields.vendor"][0]) == (0.55, 1)
    assert "fields.total" in evh("inspect").out


def test_scores_that_the_first_release_stored_stay_until_a_rescore(evh, project):
    """Both arms gave the same synthetic answers, two of three of which that release misread."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1-misread", project.root, dirs_exist_ok=True)

    def shown():
        return [(round(run["mean"], 2), run["stale"]) for run in evh("inspect", "--json").json["runs"]]

    assert shown() == [(0.33, []), (0.33, [])]
    evh("rescore", "new")
    assert shown() == [(0.33, ["readers"]), (1, [])]
    evh("rescore", "old")
    assert shown() == [(1, []), (1, [])]


def test_a_config_finds_its_schema_beside_itself(evh):
    write(("x", '{"age": 3}'), ("x", "{}"))
    evh(*EVAL)
    Path("checks").mkdir()
    Path("checks/person.yaml").write_text("required: [age]")
    Path("checks/valid.yaml").write_text("provider: python\nscorers: {valid: {schema: person.yaml}}")
    assert "valid: 50.0%" in evh("rescore", "said", "--config", "checks/valid.yaml").out


def test_an_imported_label_may_be_a_list_as_pandas_writes_it(evh):
    write_jsonl("d.jsonl", [{"id": "a", "q": "?", "truth": "noise", "said": "crash"}])
    evh(*EVAL, "--id", "id")
    Path("labels.csv").write_text("id,label\na,\"['bug', 'crash']\"")
    evh("label-import", "labels.csv", "--set", "people", "--by", "Al")
    assert figures(evh, "inspect", "--labels", "people")["mean"] == 1
