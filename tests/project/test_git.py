"""Projects under real git: merges of ordinary work, and clones that convert line ends."""

from pathlib import Path

import pytest

from evh.datasets import Dataset
from evh.datasets.hiding import is_recorded_hidden
from evh.runs.run import unfinished_runs

from support.commands import write_jsonl
from support.git import commit, git, on_two_branches
from support.runs import answering, config, tickets

RANDOM = "import os\n" + answering("os.urandom(4).hex()")
ON_TICKETS = ("--dataset-id", "tickets")


def test_two_branches_that_pick_promote_rescore_and_run_merge_and_keep_all_their_work(evh):
    tickets(evh)
    config("code", adapter=RANDOM)

    def work(branch):
        evh("pick", "--item", {"one": "t1", "two": "t2"}[branch])
        evh("run", "--config", "code")
        evh("run-promote", "--run", "code", "--reason", branch)
        evh("reference-promote", "--labels", "expected", "--reason", branch)
        evh("rescore", "production", "--scorer", {"one": "exact", "two": "contains"}[branch])

    on_two_branches(work)
    assert [each["id"] for each in evh("picks", "--json").json[0]["picks"]] == ["t1", "t2"]
    assert [run["arm"] for run in evh("runs", "--json").json].count("code") == 2
    assert evh("inspect", "--json").json["scorer"] == "contains"
    forks = evh("validate", "--json").json["forks"]
    assert [fork["kind"] for fork in forks] == ["scorecard", "reference set", "promotion"]
    assert forks[0]["versions"][0] in evh("validate").out

    evh("rescore", "production", "--scorer", "exact")
    assert "scorecard" not in [fork["kind"] for fork in evh("validate", "--json").json["forks"]]


def test_two_branches_that_make_and_hide_the_same_things_merge_with_no_fork(evh, project):
    def work(_):
        tickets(evh)
        evh("dataset-split", "tickets", "--test", 0.5)
        evh("dataset-hide", "tickets")

    on_two_branches(work)
    assert evh("validate", "--json").json["forks"] == []
    assert is_recorded_hidden(project, "tickets")
    assert evh("inspect", *ON_TICKETS, "--json").json["runs"][0]["mean"] == 0.5


def test_two_different_datasets_of_one_name_conflict_in_their_manifest_alone(evh):
    def work(branch):
        evh("dataset-create", "--dataset-id", "d", "--source", write_jsonl(f"{branch}.jsonl", [{"body": branch}]))

    with pytest.raises(AssertionError, match="CONFLICT"):
        on_two_branches(work)
    assert git("diff", "--name-only", "--diff-filter=U").split() == ["data/datasets/d/dataset.json"]
    git("checkout", "--ours", "data/datasets/d/dataset.json")
    evh("validate")


def test_a_stopped_run_is_not_committed_and_resumes_on_another_branch(evh, project):
    tickets(evh)
    stops = "import os, signal\n" + answering("signal.raise_signal(signal.SIGINT) if 'STOP' in os.environ else 1")
    config("code", adapter=stops)
    git("init", "-b", "main")
    commit("start")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOP", "1")
        evh("run", "--config", "code", code=None)
    (stopped,) = unfinished_runs(project)
    assert git("status", "--porcelain") == ""
    git("checkout", "-b", "other")
    assert evh("run", "--config", "code", "--json").json["run"] == stopped.name


def test_a_clone_that_converts_line_ends_keeps_the_stored_bytes(evh, tmp_path):
    Path(".gitattributes").write_text("* text eol=crlf")
    tickets(evh)
    git("init", "-b", "main")
    commit("start")
    git("-c", "core.autocrlf=true", "clone", ".", clone := tmp_path / "clone")
    assert b"\r\n" in (clone / "evh.toml").read_bytes()
    evh("validate", "--project", clone)
    evh("pick", "--item", "t1", "--project", clone)
    assert git("-C", clone, "status", "--porcelain").split() == ["??", "data/picks/"]


def test_the_users_own_git_files_and_settings_stay_and_a_line_that_they_remove_stays_out(evh, project):
    Path(".gitignore").write_bytes(b"caf\xe9/\r\n*.log")
    Path("evh.toml").write_text('# ours\nstore = "state/agents.db"\n')
    tickets(evh)
    assert Path(".gitignore").read_bytes().startswith(b"caf\xe9/\r\n*.log\n")
    assert Path("evh.toml").read_text() == 'format = 2\n# ours\nstore = "state/agents.db"\n'
    git("init")
    ignored = ["x.log", "state/agents.db-wal", ".evh-draft-1/a", "data/configs/__pycache__/a.pyc"]
    assert git("check-ignore", *ignored).split() == ignored
    Path(".gitignore").write_text("")
    evh("pick", "--item", "t1")
    assert Path(".gitignore").read_text() == ""


def test_hiding_is_recorded_outside_the_dataset_with_nothing_but_its_name(evh, project):
    evh("dataset-create", "--dataset-id", "d", "--source", write_jsonl("d.jsonl", [{"body": "4711"}]), "--hide-text")
    (record,) = project.data.glob("hiding/d/*/*")
    dataset = project.load(Dataset, "d")
    hashes = [dataset.hash, *dataset.keys.hashes, *(part.sha256 for parts in dataset.files.values() for part in parts)]
    assert not any(digest[:16] in record.read_text() for digest in hashes)
    dataset.folder.rename("elsewhere")
    assert is_recorded_hidden(project, "d")
    assert "its dataset 'd' is missing" in evh("validate", code=1).out
