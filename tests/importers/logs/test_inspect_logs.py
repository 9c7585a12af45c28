import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evh as library
from evh.runs import find_runs
from evh.scoring import Output

from support.commands import snapshot

WRITTEN = Path(__file__).parents[2] / "fixtures" / "other-tools" / "inspect"


def sample(id, question, score, **more):
    reply = {"choices": [{"message": {"role": "assistant", "content": f"re: {question}"}, "stop_reason": "stop"}]}
    return {"id": id, "input": question, "target": "t", "output": reply, "scores": {"s": {"value": score}}, **more}


def write_log(path, samples, model="lab/m", task="t", **more):
    log = {"version": 2, "status": "success", "eval": {"task": task, "model": model}, "samples": samples, **more}
    Path(path).write_text(json.dumps(log, indent=1))
    return path


def arms(sheet, *keys):
    return {run["name"]: tuple(run[key] for key in keys) for run in sheet["runs"]}


def outputs(project, arm):
    _, [run] = find_runs(project, [arm], None)
    return [output for batch in run.batches("outputs", Output) for output in batch]


@pytest.mark.parametrize(("name", "items", "mean"), [("popularity.eval", 10, 0.8), ("security-guide.json", 3, 1.0)])
def test_public_logs_give_the_accuracy_that_inspect_reported(evh, public_data, name, items, mean):
    sheet = evh("eval", public_data / "inspect" / name, "--json").json
    assert arms(sheet, "scored", "mean") == {"gpt-4o-mini": (items, mean)}


def test_a_graders_tokens_are_not_the_arms(evh, project, public_data):
    evh("eval", public_data / "inspect" / "security-guide.json")
    first = outputs(project, "gpt-4o-mini")[0]
    assert (first.input_tokens, first.output_tokens, first.latency) == (61, 17, pytest.approx(0.6834, abs=1e-4))


def test_two_logs_are_paired_with_their_epochs_scores_and_usage(evh, project):
    sheet = evh("eval", WRITTEN / "small.eval", WRITTEN / "large.eval", "--json").json
    assert arms(sheet, "mean", "scored", "pairs", "better") == {"small": (0.375, 4, None, None), "large": (1, 3, 3, 2)}
    assert sheet["runs"][1]["scores"]["polite"]["mean"] == 0.5
    assert (sheet["dataset"], sheet["rows"][0]["body"]) == ("sums", "What is 1 + 7?")
    first, *_, failed = outputs(project, "large")
    assert (first.output[-7:], first.input_tokens, first.output_tokens, first.cost) == ("It is 8", 15, 30, 0.001)
    assert (failed.repeat, failed.status, "went away" in failed.error) == (1, "failed", True)
    evh("validate")


def test_the_same_command_changes_nothing_and_a_folder_gives_its_logs(evh, project):
    first, before = evh("eval", WRITTEN, "--json").json, snapshot(project.root)
    assert [run["name"] for run in first["runs"]] == ["large", "small"]
    assert evh("eval", WRITTEN, "--json").json == first
    assert snapshot(project.root) == before


def test_flags_choose_the_score_or_score_afresh_and_keep_metadata(evh):
    log = WRITTEN / "small.eval"
    assert arms(evh("eval", log, "--score-from", "polite", "--json").json, "mean") == {"small": (0.5,)}
    assert "Did you mean 'polite'" in evh("eval", log, "--score-from", "polit", code=2).err
    [run] = evh("eval", log, "--scorer", "match", "--field", "size", "--json").json["runs"]
    assert (run["mean"], run["scores"]["match"]["mean"]) == (0, 0.375)  # evh's `match` wants the whole answer.


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from("CI"), st.sampled_from("CI")), min_size=1, max_size=8), st.randoms())
def test_shuffled_samples_with_new_numbers_are_paired_by_their_questions(tmp_path_factory, scores, random):
    folder = tmp_path_factory.mktemp("logs")
    order = random.sample(range(len(scores)), len(scores))
    old = write_log(folder / "old.json", [sample(n, f"q{n}", pair[0]) for n, pair in enumerate(scores)])
    new = write_log(folder / "new.json", [sample(id, f"q{n}", scores[n][1]) for id, n in enumerate(order)])
    _, run = library.evaluate([old, new], project=folder).runs
    assert (run.name, run.better, run.worse) == ("new", scores.count(("I", "C")), scores.count(("C", "I")))


def test_samples_whose_inputs_differ_are_paired_only_on_request(evh):
    logs = [write_log(f"{name}.json", [sample(1, f"{name} wording", "C")]) for name in ("old", "new")]
    assert "--id id" in evh("eval", *logs, code=2).err
    assert arms(evh("eval", *logs, "--id", "id", "--json").json, "pairs")["new"] == (1,)


def test_one_models_tasks_are_one_arm_and_variants_of_a_task_are_several(evh):
    logs = [write_log(f"{task}.json", [sample(1, task, "C")], task=task) for task in ("a", "b")]
    sheet = evh("eval", *logs, "--json").json
    assert (arms(sheet, "total"), [row["fields"]["task"] for row in sheet["rows"]]) == ({"m": (2,)}, ["a", "b"])
    logs = [write_log(f"{task}.json", [sample(1, "q", "C")], task=task) for task in ("plain", "cot")]
    assert list(arms(evh("eval", *logs, "--json").json)) == ["plain", "cot"]
    assert list(arms(evh("eval", "x=plain.json", "y=cot.json", "--json").json)) == ["x", "y"]


def test_a_score_that_is_no_number_is_unscored_until_it_is_mapped(evh):
    values = ["C", "good", float("nan"), "CI"]
    write_log("log.json", [sample(n, f"q{n}", value) for n, value in enumerate(values)])
    done = evh("eval", "log.json", "--json")
    assert (arms(done.json, "mean", "scored"), "--score-map" in done.err) == ({"m": (1, 1)}, True)
    assert arms(evh("eval", "log.json", "--score-map", "good=0", "--json").json, "mean", "scored") == {"m": (0.5, 2)}


def test_attachments_are_put_back(evh):
    write_log("log.json", [sample(1, "attachment://ab", "C", attachments={"ab": "the long question"})])
    assert evh("eval", "log.json", "--json").json["rows"][0]["body"] == "the long question"


def test_a_log_that_is_still_being_written_is_read_with_a_warning(evh):
    with zipfile.ZipFile("log.eval", "w") as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": {"task": "t", "model": "m"}}))
        archive.writestr("samples/1_epoch_1.json", json.dumps(sample(1, "q", "P")))
    done = evh("eval", "log.eval", "--json")
    assert (arms(done.json, "mean"), "'started'" in done.err) == ({"m": (0.5,)}, True)


def test_what_cannot_be_read_is_refused_with_its_cause(evh, project):
    Path("cut.eval").write_bytes((WRITTEN / "small.eval").read_bytes()[:9000])
    Path("table.jsonl").write_text('{"q": 1}\n')
    write_log("empty.json", None)
    write_log("odd.json", [{"input": "q"}])
    before = snapshot(project.root)
    assert "cannot be read as an Inspect AI log" in evh("eval", "cut.eval", code=2).err
    assert "has no samples" in evh("eval", "empty.json", code=2).err
    assert "sample 1: Object missing required field `id`" in evh("eval", "odd.json", code=2).err
    assert "only logs" in evh("eval", "odd.json", "table.jsonl", code=2).err
    assert snapshot(project.root) == before
