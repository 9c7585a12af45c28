import csv
import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evh as library

from support.commands import snapshot, write_jsonl

ROWS = [
    {"q": "one", "truth": "bug", "old": "bug", "new": "Bug ", "team": "a"},
    {"q": "two", "truth": "noise", "old": "bug", "new": "noise", "team": "a"},
    {"q": "three", "truth": "bug", "old": "", "new": "bug", "team": "b"},
    {"q": "four", "truth": "", "old": "bug", "new": "bug", "team": "b"},
]
WIDE = ["--input", "q", "--expected", "truth", "--output", "old", "new"]


def write_csv(path, rows, **options):
    with open(path, "w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def figures(sheet, *keys):
    return [tuple(run[key] for key in keys) for run in sheet["runs"]]


@pytest.fixture
def wide(project):
    return write_csv("results.csv", ROWS)


def test_an_empty_answer_is_wrong_and_an_empty_label_is_unscored(evh, wide):
    sheet = evh("eval", wide, *WIDE, "--json").json
    assert figures(sheet, "name", "mean", "scored", "total") == [("old", 1 / 3, 3, 4), ("new", 1.0, 3, 4)]
    assert sheet["runs"][0]["bad_answers"] == {"empty": 1}
    assert [row["signals"] for row in sheet["rows"][1:]] == [["wrong", "disagree"]] * 2 + [["unlabelled"]]


def test_it_leaves_the_ordinary_files_which_other_commands_read(evh, wide):
    sheet = evh("eval", wide, *WIDE, "--json").json
    assert evh("inspect", "--sheet", "--dataset-id", "results", "--runs", "old,new", "--json").json == sheet
    assert sheet["labels"] == "results/expected"
    assert evh("run", "--config", "new", "--json").json["mean"] == 1.0
    assert evh("validate", "--json").json["checked"] == {
        "capture": 1, "dataset": 1, "label set": 1, "scorecard": 2, "run": 2, "scoring": 2
    }  # fmt: skip


def test_python_gives_the_same_sheet(evh, wide):
    sheet = library.evaluate(wide, input="q", expected="truth", output={"old": "old", "new": "new"})
    assert json.loads(msgspec.json.encode(sheet)) == evh("eval", wide, *WIDE, "--json").json


def test_repeated_unchanged_it_changes_nothing(evh, wide, project):
    first, before = evh("eval", wide, *WIDE, "--json").json, snapshot(project.root)
    assert evh("eval", wide, *WIDE, "--json").json == first
    assert snapshot(project.root) == before


def test_a_changed_file_makes_a_new_version(evh, wide):
    evh("eval", wide, *WIDE)
    write_csv(wide, [*ROWS, {**ROWS[0], "q": "five"}])
    assert evh("eval", wide, *WIDE, "--json").json["dataset"] == "results_v2"
    lineage = json.loads(Path("data/datasets/results_v2/dataset.json").read_text())["lineage"]
    assert (lineage["parent"]["name"], lineage["added"]) == ("results", 1)
    assert evh("inspect", "--dataset-id", "results", "--json").json["items"] == 4


def test_another_scorer_or_output_keeps_the_dataset_and_is_what_inspect_then_shows(evh, wide):
    for scorer, mean in (("match", 1.0), ("exact", 2 / 3), ("match", 1.0)):
        sheet = evh(
            "eval", wide, "--input", "q", "--expected", "truth", "--output", "new", "--scorer", scorer, "--json"
        )
        assert (sheet.json["dataset"], sheet.json["runs"][0]["mean"]) == ("results", mean)
        assert evh("inspect", "--runs", "new", "--json").json["runs"][0]["mean"] == mean


def test_another_file_of_the_same_name_is_another_dataset(evh, wide):
    Path("other").mkdir()
    evh("eval", wide, *WIDE)
    assert evh("eval", write_csv("other/results.csv", ROWS[:2]), *WIDE, "--json").json["dataset"] == "results_2"


def test_without_expected_it_shows_where_the_arms_disagree(evh, wide):
    sheet = evh("eval", wide, "--input", "q", "--output", "old", "new", "--json").json
    assert ["disagree" in row["signals"] for row in sheet["rows"]] == [True, True, True, False]
    assert figures(sheet, "mean", "scored") == [(None, 0)] * 2
    assert "no labels" in evh("eval", wide, "--input", "q", "--output", "old", "new").out


def test_baseline_field_and_margin_are_honoured(evh, project):
    rows = [{"q": f"q{n}", "truth": "x", "old": "x", "new": "x", "team": "ab"[n % 2]} for n in range(400)]
    flags = ["--baseline", "new", "--field", "team", "--margin", 0.05, "--json"]
    assert figures(evh("eval", write_csv("r.csv", rows), *WIDE, *flags).json, "name", "verdict") == [
        ("new", "baseline"), ("old", "no_worse")
    ]  # fmt: skip
    assert evh("inspect", "--where", "team:a", "--json").json["runs"][0]["total"] == 200


def test_the_answers_never_become_part_of_the_item(evh, wide):
    row = evh("eval", wide, *WIDE, "--json").json["rows"][0]
    assert (row["body"], row["fields"]) == ("one", {})


def test_a_decision_is_scored_and_compared_while_the_whole_is_shown(evh, project):
    a, b = {"act": "file", "why": "disk"}, '```json\n{"why": "full", "act": "file"}\n```'
    write_jsonl(
        "r.jsonl", [{"q": "x", "truth": "file", "old": a, "new": b}, {"q": "y", "truth": a, "old": a, "new": "?"}]
    )
    sheet = evh("eval", "r.jsonl", *WIDE, "--decision", "act", "--json").json
    assert [row["signals"] for row in sheet["rows"]] == [[], ["disagree"]]
    assert figures(sheet, "mean", "bad_answers") == [(1.0, {}), (0.5, {"no_answer": 1})]
    assert sheet["rows"][0]["cells"][1]["attempts"][0]["output"] == b


def test_input_and_output_may_be_parts_of_one_column(evh, project):
    write_jsonl("r.jsonl", [{"turns": ["hi", "...", "hello"], "truth": "hello"}])
    sheet = evh("eval", "r.jsonl", "--input", "turns.0", "--output", "turns.-1", "--expected", "truth", "--json").json
    assert (sheet["rows"][0]["body"], sheet["runs"][0]["mean"]) == ("hi", 1.0)


def test_the_last_assistant_turn_of_a_conversation_is_the_output(evh, project):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2+2?"}]
    write_jsonl("r.jsonl", [{"chat": [*turns, {"role": "assistant", "content": "4"}], "truth": 4}])
    sheet = evh("eval", "r.jsonl", "--messages", "chat", "--expected", "truth", "--json").json
    assert (sheet["rows"][0]["body"], sheet["runs"][0]["mean"]) == (turns, 1.0)


def test_a_list_is_several_answers_except_to_the_json_scorer(evh, project):
    write_jsonl("r.jsonl", [{"q": "sort", "truth": [1, 2], "old": "1", "new": "[1, 2]"}])
    assert evh("eval", "r.jsonl", *WIDE, "--json").json["runs"][0]["mean"] == 1.0
    assert figures(evh("eval", "r.jsonl", *WIDE, "--scorer", "json", "--json").json, "mean") == [(0.0,), (1.0,)]


def test_a_list_in_a_csv_cell_reads_as_it_does_in_json(evh, project):
    write_csv("r.csv", [{"q": "x", "truth": '["a", "b"]', "old": "B", "new": '["a", "b"]'}])
    assert figures(evh("eval", "r.csv", *WIDE, "--json").json, "mean") == [(1.0,), (1.0,)]


def test_the_suggested_command_gives_the_same_verdict(evh, project):
    write_csv("r.csv", [{"q": n, "truth": "x", "old": "xy"[n % 2], "new": "x", "team": n % 3} for n in range(60)])
    done = evh("eval", "r.csv", *WIDE, "--cluster-by", "team", "--margin", 0.05)
    assert "undecided" in done.out
    assert "undecided" in evh(*done.err.partition("Next: evh ")[2].split()).out


def test_a_config_that_eval_did_not_write_or_that_was_edited_is_never_replaced(evh, wide):
    evh("capture", "--query", "path=results.csv", "body=q", "--capture", "c")
    evh("dataset-from-capture", "c", "--dataset-id", "d")
    evh("arm-from-capture", "--as", "production", "--field", "old")
    assert "production.yaml" in evh("eval", wide, "--input", "q", "--output", "production=new", code=2).err
    evh("arm-from-capture", "--as", "production", "--field", "new")
    with open("data/configs/production.yaml", "a") as file:
        file.write("scorers: [f1]\n")
    assert "production.yaml" in evh("arm-from-capture", "--as", "production", "--field", "old", code=2).err


def test_equal_rows_are_all_kept_with_their_own_labels(evh, project):
    write_csv("r.csv", [{**ROWS[0], "truth": truth} for truth in ("bug", "noise", "", "bug")])
    rows = evh("eval", "r.csv", *WIDE, "--json").json["rows"]
    assert [row["cells"][0]["score"] for row in rows] == [1, 0, None, 1]


@pytest.mark.parametrize(
    "column", ["source", "labels", "body", "outcome", "fields", "created_at", "model.name", "a b", "पुराना"]
)
def test_an_output_column_may_have_any_name(evh, project, column):
    write_csv("r.csv", [{"q": "x", "truth": "y", column: "y"}])
    assert evh("eval", "r.csv", *WIDE[:4], "--output", column, "--json").json["runs"][0]["mean"] == 1.0


@pytest.mark.parametrize("column", ["source", "labels", "body", "outcome", "created_at", "id"])
def test_a_field_may_have_any_name(evh, project, column):
    write_csv("r.csv", [{"q": "x", "out": "y", column: "z"}])
    row = evh("eval", "r.csv", "--input", "q", "--output", "out", "--field", column, "--json").json["rows"][0]
    assert row["fields"] == {column: "z"}


def test_cost_and_latency_belong_to_their_own_arm_and_a_blank_is_unknown(evh, project):
    write_csv("r.csv", [{**ROWS[0], "c1": "$0.25", "c2": "", "l1": "1,5", "l2": "3", "cost": "9"}])
    sheet = evh("eval", "r.csv", *WIDE, "--cost", "c1", "c2", "--latency", "l1", "l2", "--json").json
    assert [(run["cost"], run["latency"]["median"], run["spent"]) for run in sheet["runs"]] == [
        (0.25, 1.5, 0),
        (None, 3, 0),
    ]
    assert figures(evh("eval", "r.csv", *WIDE, "--json").json, "cost") == [(None,), (None,)]


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_figures(evh, wide):
    clean = evh("eval", wide, *WIDE, "--json").json
    write_csv("saved.csv", [{k.upper(): v for k, v in row.items()} for row in ROWS], delimiter=";", encoding="utf-16")
    saved = evh("eval", "saved.csv", *WIDE, "--json").json
    assert saved["rows"][1]["cells"] == clean["rows"][1]["cells"]
    assert figures(saved, "mean", "scored") == figures(clean, "mean", "scored")


def test_text_from_a_file_takes_no_effect_in_the_terminal(evh, project):
    hostile = "\x1b[2J[bold]x[/bold]:smile:\u202e"
    write_jsonl("r.jsonl", [{"id": "a", "q": hostile, "truth": hostile, "old": hostile, "new": "b"}])
    shown = evh("eval", "r.jsonl", *WIDE).out + evh("inspect", "--item", "a").out
    assert "\x1b" not in shown
    assert "\u202e" not in shown
    assert "[bold]x[/bold]:smile:" in shown


def test_a_huge_answer_is_kept_whole(evh, project):
    write_jsonl("r.jsonl", [{"q": "q" * 3_000_000, "truth": "é" * 3_000_000, "old": "é" * 3_000_000, "new": 2**70}])
    cells = evh("eval", "r.jsonl", *WIDE, "--json").json["rows"][0]["cells"]
    assert [(cell["attempts"][0]["output"], cell["score"]) for cell in cells] == [("é" * 3_000_000, 1), (2**70, 0)]


def test_evaluating_a_file_imports_no_heavy_library(wide):
    script = (
        "import sys; from evh.cli import main; assert main(sys.argv[1:]) == 0;"
        "heavy = {'numpy', 'pydantic', 'cedarpy', 'jwt', 'opentelemetry', 'openai', 'asyncio', 'evh.agent'};"
        "print(heavy & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", script, "eval", wide, *WIDE], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "set()"


LONG = ["--id", "task", "--arm-by", "system", "--repeat-by", "trial"]


def test_rows_that_an_arm_lacks_are_unscored_and_can_withhold_its_verdict(evh, project):
    rows = [{"task": n, "system": "a", "trial": 0, "reward": int(n >= 20)} for n in range(100)]
    rows += [{"task": n, "system": "b", "trial": 0, "reward": 1} for n in range(20)]
    arm = evh("eval", write_csv("r.csv", rows), *LONG, "--score-from", "reward", "--json").json["runs"][1]
    assert (arm["verdict"], arm["scored"], arm["total"], arm["unscored"]) == ("undecided", 20, 100, {"missing": 80})


def test_a_long_file_compares_arms_on_the_items_that_both_have(evh, project):
    rows = [("1", "org/a", 0, "1"), ("1", "b", 0, "false"), ("2", "org/a", 0, "0"), ("1", "org/a", 1, "0")]
    rows += [("3", "b", 0, "1"), ("2", "b", 0, "")]
    write_csv("r.csv", [dict(zip(("task", "system", "trial", "reward"), row, strict=True)) for row in rows])
    sheet = evh("eval", "r.csv", *LONG, "--score-from", "reward", "--json").json
    assert figures(sheet, "name", "mean", "scored", "total", "pairs") == [
        ("org-a", 0.25, 2, 3, None),
        ("b", 0.5, 2, 3, 1),
    ]
    assert [row["body"] for row in sheet["rows"]] == ["1", "2", "3"]


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.sampled_from("xy")] * 3), min_size=1, max_size=8), st.randoms())
def test_a_long_file_in_any_order_gives_the_figures_of_the_wide_one(tmp_path_factory, answers, random):
    folder = tmp_path_factory.mktemp("long")
    wide = [{"task": n, "q": f"q{n}", "truth": t, "old": a, "new": b} for n, (t, a, b) in enumerate(answers)]
    long = [{**row, "system": arm, "out": row[arm]} for row in wide for arm in ("old", "new")]
    random.shuffle(long)
    common = {"id": "task", "input": "q", "expected": "truth", "baseline": "old", "project": folder}
    a = library.evaluate(write_jsonl(folder / "w.jsonl", wide), output=["old", "new"], **common)
    b = library.evaluate(write_jsonl(folder / "l.jsonl", long), output="out", arm_by="system", **common)
    assert [(r.mean, r.better, r.worse, r.p) for r in a.runs] == [(r.mean, r.better, r.worse, r.p) for r in b.runs]
    assert a.runs[0].mean == sum(t == old for t, old, _ in answers) / len(answers)


GOOD = "q,truth,old,new\na,x,x,x\n"
TRIALS = "task,system,trial,q,reward\n1,a,0,x,1\n"
REFUSALS = {
    "missing output": (GOOD, [*WIDE, "neww"], "Did you mean 'new'"),
    "missing input": (GOOD, ["--input", "question", "--output", "old"], "'question'"),
    "missing expected": (GOOD, ["--input", "q", "--expected", "trut", "--output", "old"], "'truth'"),
    "missing field": (GOOD, [*WIDE, "--field", "team"], "'team'"),
    "no input": (GOOD, ["--output", "old"], "q, truth, old, new"),
    "no output": (GOOD, ["--input", "q"], "--output"),
    "malformed line": (GOOD + "a,b,c,d,e,f\n", WIDE, "line 3"),
    "empty file": ("", WIDE, "empty"),
    "header only": ("q,truth,old,new\n", WIDE, "no rows"),
    "unsafe dataset": (GOOD, [*WIDE, "--dataset-id", "../x"], "'../x'"),
    "unsafe arm": (GOOD, ["--input", "q", "--output", "../x=old"], "'../x'"),
    "same name twice": (GOOD, ["--input", "q", "--output", "a=old", "a=new"], "'a'"),
    "unknown scorer": (GOOD, [*WIDE, "--scorer", "numbr"], "'number'"),
    "bad pattern": (GOOD, [*WIDE, "--extract", "("], "regular expression"),
    "unknown baseline": (GOOD, [*WIDE, "--baseline", "olde"], "'old'"),
    "margin in points": (GOOD, [*WIDE, "--margin", "2"], "0.02"),
    "negative margin": (GOOD, [*WIDE, "--margin", "-1"], "margin"),
    "one cost for two arms": (GOOD, [*WIDE, "--cost", "old"], "each of the 2"),
    "cost that is no number": (GOOD, [*WIDE[:-1], "--cost", "new"], "not a number"),
    "repeated id": ("id,q,old\n1,a,x\n1,a,y\n", ["--input", "q", "--output", "old"], "--repeat-by"),
    "missing score": (TRIALS, [*LONG, "--score-from", "rewad"], "no column 'rewad' in r.csv"),
    "blank arm": (TRIALS + "2,,0,x,1\n", [*LONG, "--score-from", "reward"], "row 2"),
    "repeated trial": (TRIALS + "1,a,0,x,0\n", [*LONG, "--score-from", "reward"], "two rows for item '1'"),
    "two inputs": (TRIALS + "1,b,0,y,0\n", [*LONG, "--input", "q", "--score-from", "reward"], "different inputs"),
    "score that is no number": (TRIALS + "2,a,0,x,nan\n", [*LONG, "--score-from", "reward"], "not a number"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause_and_writes_nothing(evh, project, case):
    content, flags, cause = REFUSALS[case]
    Path("r.csv").write_text(content)
    before = snapshot(project.root)
    assert cause in evh("eval", "r.csv", *flags, code=2).err
    evh("eval", "r.csv", *flags, "--project", "new/folder", code=2)
    assert snapshot(project.root) == before


def test_a_malformed_last_line_of_a_large_file_writes_nothing(evh, project):
    Path(write_jsonl("r.jsonl", [{**ROWS[0], "q": str(n) * 20} for n in range(20_000)]))
    with open("r.jsonl", "a") as file:
        file.write('{"q": "cut')
    assert "line 20,001" in evh("eval", "r.jsonl", *WIDE, code=2).err.replace("20001", "20,001")
    assert [path.name for path in project.root.iterdir()] == ["r.jsonl"]


def test_a_name_already_taken_is_refused(evh, wide, project):
    evh("eval", wide, *WIDE, "--dataset-id", "d")
    write_csv("other.csv", ROWS[:2])
    Path("data/configs/mine.yaml").write_text("provider: python\nadapter: mine.py\n")
    before = snapshot(project.root)
    assert "'d' already exists" in evh("eval", "other.csv", *WIDE, "--dataset-id", "d", code=2).err
    assert "mine.yaml" in evh("eval", "other.csv", "--input", "q", "--output", "mine=old", code=2).err
    assert snapshot(project.root) == before


@pytest.mark.parametrize(("slip", "first"), [("X", "7"), ("y", "9")])
def test_the_suggested_command_leads_with_wrong_rows_and_not_with_spellings(evh, project, slip, first):
    rows = [{"id": n, "q": n, "truth": "x", "old": "xy"[n == 7], "new": slip if n == 9 else "X"} for n in range(30)]
    said = evh("eval", write_csv("r.csv", rows), *WIDE).err
    assert evh(*said.partition("Next: evh ")[2].split(), "--json").json["rows"][0]["id"] == first


def test_a_file_may_be_given_by_its_url(evh, project):
    url = Path(write_jsonl("far.jsonl", [{"q": "1", "g": "x", "a": "x"}])).absolute().as_uri()
    sheets = [evh("eval", url, "--input", "q", "--expected", "g", "--output", "a", "--json").json for _ in range(2)]
    assert [(each["dataset"], each["runs"][0]["mean"]) for each in sheets] == [("far", 1)] * 2


def test_an_extension_is_not_taken_for_a_version_of_the_file(evh, project):
    for name in ("f", "other"):
        evh(
            "eval",
            write_jsonl(f"{name}.jsonl", [{"id": name, "q": name, "a": "x"}]),
            "--id",
            "id",
            "--input",
            "q",
            "--output",
            "a",
        )
    evh("pick", "--dataset-id", "other", "--item", "other", "--for", "f")
    evh("dataset-extend", "f", "--dataset-id", "f_v2", "--picks")
    write_jsonl("f.jsonl", [{"id": "f", "q": "changed", "a": "x"}])
    assert "changed since f," in evh("eval", "f.jsonl", "--id", "id", "--input", "q", "--output", "a").err
