import json
import math
from pathlib import Path

import pytest

from support.commands import write_jsonl

WRITTEN = Path(__file__).parents[2] / "fixtures" / "other-tools" / "lm-eval"


def samples(task, model=1):
    return next((WRITTEN / f"org__model-{model}").glob(f"samples_{task}_*"))


def reported(task, metric):
    return json.loads(next((WRITTEN / "org__model-1").glob("results_*")).read_text())["results"][task][metric]


@pytest.mark.parametrize(
    ("task", "metric", "scorer"),
    [
        ("sums_choice", "acc,none", "acc"),
        ("sums_choice", "acc_norm,none", "acc_norm"),
        ("sums_gen", "exact_match,strict-match", "exact_match-strict-match"),
        ("sums_gen", "exact_match,flexible-extract", "exact_match-flexible-extract"),
    ],
)
def test_each_metric_and_filter_has_the_mean_that_the_harness_reported(evh, task, metric, scorer):
    [run] = evh("eval", samples(task), "--json").json["runs"]
    assert (run["name"], run["total"]) == ("model-1", 6)
    assert run["scores"][scorer]["mean"] == pytest.approx(reported(task, metric))


def test_the_output_of_a_choice_is_the_likeliest_one(evh):
    sheet = evh("eval", samples("sums_choice"), "--scorer", "exact", "--json").json
    assert sheet["rows"][0]["body"] == "Q: What is 1 + 7? A:"
    assert sheet["runs"][0]["mean"] == pytest.approx(reported("sums_choice", "acc,none"))


def test_what_is_no_mean_of_samples_does_not_pass_for_one(evh):
    done = evh("eval", samples("sums_gen"), "--json")
    assert ("bleu" in done.err, "bleu" in str(done.json["runs"])) == (True, False)
    first, second = evh("eval", samples("sums_likely", 1), samples("sums_likely", 2), "--json").json["runs"]
    assert (first["name"], second["name"], second["pairs"]) == ("model-1", "model-2", 6)
    assert math.exp(-first["scores"]["loglikelihood"]["mean"]) == pytest.approx(
        reported("sums_likely", "perplexity,none")
    )


def test_tasks_over_the_same_documents_are_arms_and_never_counted_as_more_items(evh):
    sheet = evh("eval", WRITTEN, "--json").json
    assert (sheet["items"], len(sheet["runs"]), sheet["runs"][0]["name"]) == (6, 6, "model-1-sums_choice")


def test_older_files_without_filter_names_pair_by_document(evh):
    for name, shots, right in (("zero", "", 0), ("five", "examples ", 1)):
        row = {"doc_id": 0, "doc": {"q": "x"}, "target": 4, "arguments": [[f"{shots}x", {}]], "resps": [["4"]]}
        write_jsonl(f"{name}.jsonl", [row | {"filtered_resps": ["4"], "exact_match": score} for score in (right, 1)])
    _, five = evh("eval", "zero.jsonl", "five.jsonl", "--json").json["runs"]
    assert (five["name"], five["better"], five["scores"]["exact_match-filter-2"]["mean"]) == ("five", 1, 1)


def test_its_columns_can_still_be_read_as_a_table(evh):
    sheet = evh("eval", samples("sums_choice"), "--id", "doc_id", "--score-from", "acc", "--json").json
    assert [run["name"] for run in sheet["runs"]] == ["acc"]
