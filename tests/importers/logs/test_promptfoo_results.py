"""Synthetic results, in the shape of promptfoo's published types."""

import json
from pathlib import Path

import pytest

from support.commands import write_jsonl


def result(test, column, passed, provider="openai:small", prompt="Answer {{q}}", question=None, **more):
    variables = {"q": question or f"question {test}"}
    return {
        "cost": 0.002,
        "gradingResult": {"pass": passed, "score": int(passed), "reason": "graded", "componentResults": []},
        "latencyMs": 1500,
        "namedScores": {"tone": 0.5},
        "prompt": {"raw": "Answer it", "label": prompt},
        "promptId": "p",
        "promptIdx": column,
        "provider": {"id": provider, "label": ""},
        "response": {"output": "yes" if passed else "no", "tokenUsage": {"prompt": 9, "completion": 1}},
        "score": int(passed),
        "success": passed,
        "testCase": {"vars": variables, "assert": [{"type": "equals", "value": "yes"}]},
        "testIdx": test,
        "vars": variables,
        "failureReason": 0 if passed else 1,
        **more,
    }


def write_results(path, results):
    summary = {"version": 3, "timestamp": "2026-03-04T10:00:00Z", "prompts": [{"raw": "x"}], "results": results}
    Path(path).write_text(json.dumps({"evalId": "eval-1", "results": summary, "config": {"tests": [{}]}}, indent=2))
    return path


def runs(evh, *words):
    return {run["name"]: run for run in evh("eval", *words, "--json").json["runs"]}


@pytest.mark.parametrize(("write", "name"), [(write_results, "results.json"), (write_jsonl, "results.jsonl")])
def test_each_provider_is_an_arm_with_its_scores_cost_and_latency(evh, write, name):
    results = [result(n, 1, True, "openai:large") for n in range(8)] + [result(n, 0, n < 1) for n in range(8)]
    found = runs(evh, write(name, results))
    small, large = found["openai-small"], found["openai-large"]
    assert (small["mean"], small["verdict"], large["better"], large["verdict"]) == (1 / 8, "baseline", 7, "better")
    assert (large["scores"]["tone"]["mean"], large["scores"]["cost"]["mean"]) == (0.5, 0.002)
    assert large["latency"]["median"] == 1.5


def test_prompts_are_named_by_their_labels_files_or_numbers(evh):
    labels = ["terse", "prompts/polite.txt: Please answer {{q}}", "Answer {{q}}"]
    write_results("r.json", [result(0, column, True, prompt=label) for column, label in enumerate(labels)])
    assert list(runs(evh, "r.json")) == ["terse", "polite", "prompt-3"]


def test_repeats_are_tries_at_one_item(evh):
    write_results("r.json", [result(n, 0, n != 3, question="ab"[n // 2]) for n in range(4)])
    [run] = runs(evh, "r.json").values()
    assert (run["total"], run["mean"]) == (2, 0.75)


def test_two_files_are_paired_by_their_variables_and_not_their_order(evh):
    write_results("before.json", [result(0, 0, True, question="a"), result(1, 0, False, question="b")])
    write_results("after.json", [result(0, 0, False, question="b"), result(1, 0, True, question="a")])
    after = runs(evh, "before.json", "after.json")["after"]
    assert (after["pairs"], after["better"], after["worse"]) == (2, 0, 0)


def test_what_was_never_graded_is_neither_right_nor_wrong(evh):
    broken_grader = {"reason": "x", "componentResults": [{"reason": "429", "metadata": {"graderError": True}}]}
    results = [
        result(0, 0, False),
        result(1, 0, False, failureReason=2, error="timed out", response=None, gradingResult=None),
        result(2, 0, False, gradingResult=broken_grader),
        result(3, 0, True, gradingResult={"pass": True, "score": 1, "reason": "No assertions"}),
    ]
    [run] = runs(evh, write_results("r.json", results)).values()
    assert (run["mean"], run["scored"], run["unscored"]) == (0, 1, {"failed": 1, "no_score": 2})


def test_a_cached_reply_has_no_cost_or_latency(evh):
    write_results("r.json", [result(0, 0, True, response={"output": "yes", "cached": True}, cost=0, latencyMs=2)])
    [run] = runs(evh, "r.json").values()
    assert (run["cost"], run["latency"]) == (None, None)


def test_variables_and_metadata_that_group_the_items_are_offered_and_can_be_sliced_by(evh):
    results = []
    for n in range(80):
        topic = ("math", "legal")[n % 2]
        test = {"vars": {"q": f"question {n}", "topic": topic}, "metadata": {"level": n // 40, "suite": "one"}}
        results.append(result(n, 0, topic == "legal", testCase=test))
        results.append(result(n, 1, topic == "math", "openai:large", testCase=test))
    write_results("r.json", results)
    assert "add: --field topic level\n" in evh("eval", "r.json").err
    sliced = evh("eval", "r.json", "--field", "topic", "level")
    assert "topic: math" in sliced.out
    assert "add: --field" not in sliced.err
