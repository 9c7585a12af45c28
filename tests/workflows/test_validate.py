import shutil
from pathlib import Path

import pytest

from support.commands import snapshot, write_jsonl


@pytest.fixture(autouse=True)
def everything(evh):
    write_jsonl("r.jsonl", [{"id": f"i{n}", "q": f"question {n}", "truth": "a", "out": "ab"[n % 2]} for n in range(4)])
    evh("eval", "r.jsonl", "--input", "q", "--expected", "truth", "--output", "out")
    evh("reference-promote", "--labels", "expected", "--reason", "checked")
    evh("run-promote", "--run", "out", "--reason", "the only one")
    evh("pick", "--dataset-id", "r", "--item", "i1")
    evh("dataset-split", "r", "--test", 0.5, "--seed", 1)


def problems(evh):
    return " | ".join(
        f"{f['kind']} {f['name']}: {f['problem']}" for f in evh("validate", "--json", code=1).json["faults"]
    )


def test_a_whole_project_passes_and_is_left_as_it_was(evh, project):
    evh("dataset-hide", "r")
    before = snapshot(project.root)
    assert evh("validate").out.startswith("No fault in 1 capture, 3 datasets")
    assert snapshot(project.root) == before


def test_a_change_to_any_stored_file_or_its_loss_is_a_fault(evh):
    stored = [path for path in Path("data").rglob("*.json*") if path.parent.name != "picks"]
    assert len(stored) > 15
    for path in stored:
        whole = path.read_bytes()
        at = whole.index(b'"name": "') + 9 if path.suffix == ".json" else len(whole) // 2
        for damaged in (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], whole[:at], b"\xff"):
            path.write_bytes(damaged)
            assert path.parent.name in problems(evh), path
        if path.suffix == ".jsonl":
            path.unlink()
            assert f"{path.name} is missing" in problems(evh)
        path.write_bytes(whole)
    evh("validate")


def test_a_changed_item_is_named(evh):
    (path,) = Path("data/datasets/r").glob("bodies-*")
    path.write_text(path.read_text().replace("question 2", "question 9"))
    assert "the item 'i2' does not match its hash" in problems(evh)


@pytest.mark.parametrize(
    ("lost", "named"),
    [
        ("captures", ["dataset r: its capture", "label set r/expected: its capture", "run out-"]),
        ("datasets/r", ["dataset r_test: its dataset 'r'", "reference set r/", "picked item 'i1'", "run out-"]),
        ("labels", ["reference set r/", ": its label set", "scoring out-"]),
        ("runs", ["promotion 2", ": its run"]),
    ],
)
def test_every_link_to_a_lost_thing_is_named(evh, lost, named):
    shutil.rmtree(f"data/{lost}")
    found = problems(evh)
    assert [each for each in named if each not in found] == []


def test_a_lost_manifest_is_a_fault(evh):
    Path("data/datasets/r_test/dataset.json").unlink()
    assert "r_test has data but no dataset.json" in problems(evh)


def test_a_capture_replaced_by_force_still_validates(evh):
    (name,) = [path.name for path in Path("data/captures").iterdir()]
    evh("capture", "--importer", "jsonl", "--query", "path=r.jsonl", "body=truth", "--capture", name, "--force")
    assert evh("validate", "--json").json["ok"]


def test_a_folder_that_is_no_project_is_refused(evh):
    assert "no project" in evh("validate", "--project", "nowhere", code=2).err
