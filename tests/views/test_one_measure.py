"""A run has one mean, whichever command shows it, and arms are compared on the same part of their answers."""

from pathlib import Path

import pytest

from support.commands import write_jsonl

STRUCTURED = "def call(item, params): return {'label': 'bug', 'why': 'another reason'}\n"


@pytest.fixture
def candidate(evh, project):
    write_jsonl("d.jsonl", [{"q": f"q{n}", "g": "bug", "o": {"label": "bug", "why": "because"}} for n in range(20)])
    evh("eval", "d.jsonl", "--input", "q", "--output", "prod=o", "--expected", "g", "--decision", "label")

    def run(code):
        Path("arm.py").write_text(code)
        Path("cand.yaml").write_text("provider: python\nadapter: arm.py\n")
        return evh("run", "--config", "cand.yaml", "--json")

    return run


def means(evh, *runs):
    return [run["mean"] for run in evh("inspect", "--runs", *runs, "--json").json["runs"]]


@pytest.mark.parametrize("code", [STRUCTURED, "def call(item, params): return 'bug'\n"])
def test_an_arm_that_names_no_scorer_has_the_same_mean_everywhere(evh, candidate, code):
    done = candidate(code)
    assert done.json["mean"] == 1
    assert [means(evh, "cand"), means(evh, "prod", "cand"), means(evh, "cand", "prod")] == [[1], [1, 1], [1, 1]]
    assert evh("rescore", "cand", "--labels", "expected", "--json").json["mean"] == 1
    assert [run["score"]["mean"] for run in evh("runs", "--json").json] == [1, 1]


def test_a_part_that_is_asked_for_by_name_must_be_there(evh, candidate):
    candidate("def call(item, params): return 'bug'\n")
    assert evh("rescore", "cand", "--decision", "label", "--json").json["mean"] == 0


def test_an_arm_with_a_score_of_its_own_is_read_as_the_baseline_is(evh, candidate):
    candidate(STRUCTURED + "def score(output, label, item): return output['label'] == label\n")
    sheet = evh("inspect", "--runs", "prod,cand", "--json").json
    assert ([run["mean"] for run in sheet["runs"]], sheet["signals"]["disagree"]) == ([1, 1], 0)


def test_labels_from_another_file_are_not_taken_for_this_ones(evh, project):
    Path("tone.csv").write_text("q,tone,old\nhello,polite,polite\nbye,rude,polite\n")
    Path("language.csv").write_text("q,a,b\nhello,en,en\nbye,en,fr\n")
    evh("eval", "tone.csv", "--input", "q", "--expected", "tone", "--output", "old")
    done = evh("eval", "language.csv", "--input", "q", "--output", "a", "b", "--json")
    assert (done.json["labels"], done.json["signals"]["wrong"], done.json["signals"]["disagree"]) == (None, 0, 1)
    assert evh("inspect", "--runs", "a", "--labels", "tone/expected", "--json").json["runs"][0]["scored"] == 2


@pytest.mark.parametrize(("scores", "rights"), [((1, 5), [None, None]), ((1, 0.5), [True, False])])
def test_no_score_is_called_right_on_a_scale_whose_top_is_unknown(evh, project, scores, rights):
    write_jsonl("r.jsonl", [{"id": n, "s": score} for n, score in enumerate(scores)])
    rows = evh("eval", "r.jsonl", "--id", "id", "--score-from", "s", "--json").json["rows"]
    assert [row["cells"][0]["attempts"][0]["scores"]["recorded"].get("right") for row in rows] == rights
