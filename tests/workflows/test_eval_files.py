"""`evh eval` on several files, on other kinds of table, and with recorded values that need mapping."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evh as library

from support.commands import snapshot, write_jsonl

COLUMNS = ["--input", "q", "--expected", "truth", "--output", "out"]
SAVED_DATASET = Path(__file__).parent.parent / "fixtures" / "other-tools" / "saved-dataset"


def runs(evh, *words):
    return {run["name"]: run for run in evh("eval", *words, "--json").json["runs"]}


@settings(max_examples=10)
@given(st.lists(st.tuples(*[st.sampled_from("xy")] * 3), min_size=1, max_size=8), st.randoms(), st.booleans())
def test_a_file_for_each_arm_in_any_order_gives_the_figures_of_one_file(tmp_path_factory, answers, random, has_ids):
    folder = tmp_path_factory.mktemp("files")
    wide = [{"q": f"q{n}", "truth": truth, "old": a, "new": b} for n, (truth, a, b) in enumerate(answers)]
    files = []
    for arm in ("old", "new"):
        rows = [{"q": row["q"], "truth": row["truth"], "out": row[arm]} for row in wide]
        rows = [row | {"id": n} if has_ids else row for n, row in enumerate(rows)]
        files.append(write_jsonl(folder / f"{arm}.jsonl", random.sample(rows, len(rows))))
    common = {"input": "q", "expected": "truth", "project": folder}
    sheets = (
        library.evaluate(write_jsonl(folder / "wide.jsonl", wide), output=["old", "new"], **common),
        library.evaluate(files, output="out", **common),
    )
    one, several = ([(run.name, run.mean, run.better, run.worse) for run in sheet.runs] for sheet in sheets)
    assert one == several


def test_files_may_differ_in_format_and_rows_and_each_has_its_own_cost(evh):
    write_jsonl("old.jsonl", [{"id": n, "q": "same", "truth": n, "out": 1, "usd": 2} for n in (1, 2, 3)])
    Path("new.csv").write_text("ID,Q,Truth,Out,USD\n2,same,2,2,5\n1,same,1,1,5\n")
    old, new = runs(evh, "old.jsonl", "new.csv", *COLUMNS, "--cost", "usd").values()
    assert (old["mean"], old["cost"], new["mean"], new["cost"]) == (1 / 3, 6, 1, 10)
    assert (new["pairs"], new["unscored"]) == (2, {"missing": 1})


def test_files_of_one_name_go_by_their_folders_or_by_the_names_given(evh):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        write_jsonl(f"{folder}/r.jsonl", [{"q": "twice", "truth": "x", "out": "x"}] * 2)
    assert {name: run["total"] for name, run in runs(evh, "a/r.jsonl", "b/r.jsonl", *COLUMNS).items()} == {
        "a": 2,
        "b": 2,
    }
    assert list(runs(evh, "x=a/r.jsonl", "y=b/r.jsonl", *COLUMNS)) == ["x", "y"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"id": 1, "q": "a", "truth": "x", "answer": "x"}, "no column 'out' in new.jsonl"),
        ({"id": 1, "q": "b", "truth": "x", "out": "x"}, "old.jsonl and new.jsonl have different inputs"),
        ({"id": 1, "q": "a", "truth": "y", "out": "x"}, "differ in 'truth'"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(evh, project, row, cause):
    files = write_jsonl("old.jsonl", [{"id": 1, "q": "a", "truth": "x", "out": "x"}]), write_jsonl("new.jsonl", [row])
    before = snapshot(project.root)
    assert cause in " ".join(evh("eval", *files, *COLUMNS, code=2).err.split())
    assert snapshot(project.root) == before


def test_each_trial_may_have_its_own_conversation(evh):
    def chat(opening, tool):
        call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": tool, "arguments": "{}"}}]}
        result = {"role": "tool", "tool_call_id": "1", "content": "ok"}
        return [{"role": "user", "content": opening}, call, result, {"role": "assistant", "content": "Done."}]

    expected = [{"name": "refund", "arguments": {}}]
    trials = [chat("Refund me", "refund"), chat("I want my money back", "cancel")]
    write_jsonl("r.jsonl", [{"task": 1, "n": n, "chat": each, "calls": expected} for n, each in enumerate(trials)])
    flags = ["--id", "task", "--repeat-by", "n", "--messages", "chat", "--expected", "calls", "--scorer", "tool_calls"]
    sheet = evh("eval", "r.jsonl", *flags, "--json").json
    assert (sheet["rows"][0]["body"], sheet["runs"][0]["mean"]) == (trials[0][:1], 0.5)
    sheet = evh("eval", "r.jsonl", *flags, "--output", "conversation", "--json").json
    assert sheet["runs"][0]["mean"] == 0.5


def test_real_conversations_of_each_trial_give_the_mean_of_their_rewards(evh, public_data):
    path = public_data / "tau-bench" / "airline-even.jsonl"
    rewards = [json.loads(line)["reward"] for line in path.read_text("utf-8").splitlines()]
    flags = ["--id", "task_id", "--repeat-by", "trial", "--messages", "traj", "--score-from", "reward"]
    [run] = runs(evh, path, *flags).values()
    assert (run["total"], run["mean"]) == (25, pytest.approx(sum(rewards) / len(rewards)))


def test_an_item_may_be_a_list_of_user_turns(evh):
    write_jsonl("r.jsonl", [{"turns": ["Pick a number.", "Double it."], "truth": "8", "out": "8"}])
    sheet = evh("eval", "r.jsonl", "--messages", "turns", *COLUMNS[2:], "--json").json
    assert [turn["content"] for turn in sheet["rows"][0]["body"]] == ["Pick a number.", "Double it."]
    assert sheet["runs"][0]["mean"] == 1


def test_a_score_map_gives_each_recorded_value_its_score_and_refuses_any_other(evh):
    Path("r.csv").write_text("id,grade\n1,C\n2, i\n3,\n4,P\n")
    flags = ["r.csv", "--id", "id", "--score-from", "grade"]
    assert "--score-map" in evh("eval", *flags, code=2).err
    assert "'P' is not in the score map" in " ".join(
        evh("eval", *flags, "--score-map", "C=1", "I=0", code=2).err.split()
    )
    [run] = runs(evh, *flags, "--score-map", "C=1", "I=0", "P=0.5").values()
    assert (run["mean"], run["scored"]) == (0.5, 3)
    assert runs(evh, *flags, "--score-map", "C=1", "I=0", "P=1")["grade"]["mean"] == 2 / 3


def test_a_number_that_the_map_leaves_out_is_refused_too(evh):
    Path("r.csv").write_text("id,stars\n1,5.0\n2,3\n")
    assert "'3'" in evh("eval", "r.csv", "--id", "id", "--score-from", "stars", "--score-map", "5=1", code=2).err


def test_latency_has_the_unit_that_is_given(evh):
    Path("r.csv").write_text("q,truth,out,latency_ms,items\na,x,x,250,3\n")
    assert runs(evh, "r.csv", *COLUMNS, "--latency", "latency_ms:ms")["out"]["latency"]["median"] == 0.25
    assert runs(evh, "r.csv", *COLUMNS, "--latency", "items")["out"]["latency"]["median"] == 3
    assert "latency_ms:ms" in evh("eval", "r.csv", *COLUMNS, "--latency", "latency_ms", code=2).err


def test_columns_named_cost_and_latency_are_only_columns(evh):
    Path("r.csv").write_text("q,truth,out,cost,latency\nRefund my sofa,x,x,1200,14\n")
    run = runs(evh, "r.csv", *COLUMNS)["out"]
    assert (run["cost"], run["latency"]) == (None, None)
    assert evh("arm-from-capture", "--as", "again", "--field", "out", "--json").json["cost"] is None


def test_rows_chooses_a_list_and_each_list_is_a_dataset_of_its_own(evh):
    lists = {name: [{"q": name, "truth": "x", "out": out}] for name, out in (("easy", "x"), ("hard", "y"))}
    Path("r.json").write_text(json.dumps(lists, indent=2))
    assert "easy, hard" in evh("eval", "r.json", *COLUMNS, code=2).err
    sheets = [evh("eval", "r.json", *COLUMNS, "--rows", name, "--json").json for name in lists]
    assert [(sheet["dataset"], sheet["runs"][0]["mean"]) for sheet in sheets] == [("r-easy", 1), ("r-hard", 0)]


def test_a_saved_dataset_is_evaluated_or_frozen_one_split_at_a_time(evh):
    flags = [SAVED_DATASET, "--input", "text", "--expected", "label", "--output", "guess"]
    assert "--rows test" in evh("eval", *flags, code=2).err
    run = runs(evh, *flags, "--rows", "test")["guess"]
    assert (run["mean"], run["scored"], run["total"]) == (0.5, 2, 3)
    create = ["dataset-create", "--dataset-id", "d", "--source", SAVED_DATASET, "--body", "text"]
    assert "--rows test" in evh(*create, code=2).err
    assert evh(*create, "--rows", "train", "--json").json["items"] == 4


def test_predictions_that_are_numbers_stand_for_the_expected_columns_classes(evh):
    features = {"truth": {"names": ["1 star", "0"], "_type": "ClassLabel"}}
    table = pa.table({"q": ["a", "b"], "truth": [0, 1], "out": [0, 1], "said": ["1 star", "0"]})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), "r.pq")
    assert [run["mean"] for run in runs(evh, "r.pq", *COLUMNS, "said").values()] == [1, 1]


def test_a_folder_of_text_files_is_not_merged_into_one_arm(evh):
    Path("results").mkdir()
    for name in ("old", "new"):
        write_jsonl(f"results/{name}.jsonl", [{"q": "a", "truth": "x", "out": name}])
    assert "name each" in evh("eval", "results", *COLUMNS, code=2).err


def test_a_point_beside_decimal_commas_is_refused_and_a_gap_is_unknown(evh):
    Path("r.csv").write_text("q;truth;out;took\na;x;x;2.500\nb;x;x;NA\n")
    assert runs(evh, "r.csv", *COLUMNS, "--latency", "took")["out"]["latency"]["median"] == 2.5
    Path("r.csv").write_text("q;truth;out;took\na;x;x;2.500\nb;x;x;300,5\n")
    assert "may mean thousands" in " ".join(evh("eval", "r.csv", *COLUMNS, "--latency", "took", code=2).err.split())
