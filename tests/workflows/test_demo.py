import shlex
from pathlib import Path

import pytest

from support.model_servers import ModelServer, raw
from support.real_model import real_model  # noqa: F401


def results(story, command):
    return [step["result"] for step in story["steps"] if step["command"].startswith(f"evh {command} ")]


def test_the_story_holds_in_figures(evh_process):
    story = evh_process("demo", "d", "--json").json
    (sheet,) = results(story, "inspect")
    production, deployed, candidate = sheet["runs"]
    assert (deployed["mean"], deployed["better"], deployed["worse"]) == (production["mean"], 0, 0)
    assert (candidate["verdict"], sheet["lower_is_better"]) == ("better", True)
    assert sheet["rows"]
    assert all({"wrong", "new"} <= set(row["signals"]) and "search" in row["body"] for row in sheet["rows"])
    _, early, whole = results(story, "run")
    assert (early["stopping"]["verdict"], whole["reused"]) == ("better", early["items"])
    assert early["items"] < whole["items"]
    (deploy,) = results(story, "deploy-sheet")
    assert (deploy["ran_other"], deploy["differences"]) == (4, {"model stand-in-old": 4})
    assert results(story, "dataset-extend")[0]["picked"] == 3

    same = evh_process(
        "inspect", "--dataset-id", "october", "--runs", "production,deployed", "--project", "d", "--json"
    )
    assert same.json["signals"]["disagree"] == 0
    assert evh_process("validate", "--project", "d", "--json").json["ok"]


def test_it_is_short_says_what_stands_in_and_its_commands_run_as_shown(evh_process, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = evh_process("demo", "d").out.splitlines()
    assert len(lines) <= 125
    said = " ".join(" ".join(lines).split())
    assert 'service="billing", which came from the result of read_log, read at step 1 denied' in said
    assert "Decided after" in said
    assert "candidate is better on mistakes and right." in said
    assert max(map(len, lines)) <= 80
    assert "stand in for the model" in lines[1]
    assert lines[-1].strip() == "evh catalog-serve --project d"
    shown = [line for line in "\n".join(lines).replace("\\\n", "").splitlines() if line.startswith("$ evh inspect")]
    assert "production" in evh_process(*shlex.split(shown[0])[2:], cwd="d").out


def test_a_folder_in_use_is_refused(evh):
    Path("d").mkdir()
    Path("d/mine.txt").write_text("x")
    assert "already exists" in evh("demo", "d", code=2).err
    assert [path.name for path in Path("d").iterdir()] == ["mine.txt"]


def test_the_same_flow_runs_on_a_real_model(evh_process, real_model):  # noqa: F811
    story = evh_process("demo", "d", "--model", real_model.flag, "--alerts", 4, "--max-tokens", 16, "--json").json
    (sheet,) = results(story, "inspect")
    assert [run["scored"] for run in sheet["runs"]] == [2, 2, 2]
    assert all("SmolLM2" in name for run in results(story, "run") for name in run["models"])
    assert all(run["models"] for run in results(story, "run"))


@pytest.mark.parametrize("status", [400, 401])
def test_a_model_that_refuses_stops_the_demo_with_its_error(evh_process, status):
    with ModelServer(raw({"error": {"message": "Not today."}}, status)) as server:
        said = evh_process("demo", "d", "--model", server.flag, "--alerts", 6, code=3).err
    assert ("The model failed on alert 1" in said, str(status) in said, len(server.requests)) == (True, True, 1)
