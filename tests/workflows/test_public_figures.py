import json

import pytest

SYSTEMS = ["175b_finetuning", "6b_finetuning", "6b_verification", "175b_verification"]


@pytest.fixture
def gsm8k(public_data):
    file = public_data / "gsm8k" / "example_model_solutions.jsonl"
    outputs = [word for name in SYSTEMS for word in ("--output", f"{name}={name}.solution")]
    how = ["--input", "question", "--expected", "ground_truth", "--scorer", "number", "--extract", "A: *(.+)"]
    return ["eval", file, *how, *outputs]


def test_gsm8k_gives_the_published_table(evh_process, gsm8k):
    sheet = evh_process(*gsm8k, "--json").json
    found = [
        (r["name"], round(r["mean"] * 1319), round(r["low"], 4), round(r["high"], 4), r["better"], r["worse"])
        for r in sheet["runs"]
    ]
    assert found == [
        ("175b_finetuning", 458, 0.3220, 0.3733, None, None),
        ("6b_finetuning", 286, 0.1954, 0.2399, 88, 260),
        ("6b_verification", 515, 0.3645, 0.4171, 209, 152),
        ("175b_verification", 742, 0.5356, 0.5891, 360, 76),
    ]
    assert [run["verdict"] for run in sheet["runs"]] == ["baseline", "worse", "better", "better"]
    assert [run["p"] for run in sheet["runs"][1:]] == pytest.approx([1.493e-20, 0.003151, 8.674e-45], rel=1e-3, abs=0)
    assert {(run["scored"], run["total"]) for run in sheet["runs"]} == {(1319, 1319)}
    assert (sheet["items"], sheet["matched"], len(sheet["rows"])) == (1319, 1319, 20)


def test_every_gsm8k_score_equals_the_files_own(evh, gsm8k):
    rows = evh(*gsm8k, "--limit", 2000, "--json").json["rows"]
    published = [json.loads(line) for line in gsm8k[1].read_bytes().splitlines()]
    assert [[cell["score"] for cell in row["cells"]] for row in rows] == [
        [row[name]["is_correct"] for name in SYSTEMS] for row in published
    ]


def test_the_gsm8k_sheet_fits_eighty_columns(evh, gsm8k):
    lines = evh(*gsm8k).out.splitlines()
    assert max(map(len, lines)) <= 80
    assert any("175b_verification" in line and "56.3%" in line for line in lines)
    assert sum("1,319/1,319" in line for line in lines) == 4
    assert sum("▲ better" in line for line in lines) == 2


def test_tau_bench_gives_the_published_pass_k(evh, public_data):
    file = public_data / "tau-bench" / "outcomes.csv"
    sheet = evh("eval", file, "--id", "task_id", "--repeat-by", "trial", "--score-from", "reward", "--json").json
    assert sheet["items"] == 50
    assert [round(each, 3) for each in sheet["runs"][0]["pass_k"]] == [0.420, 0.273, 0.220, 0.200]
