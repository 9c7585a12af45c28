"""Projects that the first release made, from synthetic rows. expected.json has its commands, and what it showed."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from evh.datasets.hiding import is_recorded_hidden

from support.commands import snapshot
from support.crashes import obey_permissions, run_until, start
from support.git import on_two_branches

FIXTURES = Path(__file__).parent.parent / "fixtures" / "format-1-scorers"
FIRST_WRITE = ("pick", "--dataset-id", "d", "--item", "t0")


@pytest.fixture
def expected(project, request):
    shutil.copytree(FIXTURES / getattr(request, "param", "adapter-and-hiding"), project.root, dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())["sheets"]


def require_the_old_figures(evh, expected):
    for dataset, old in expected.items():
        sheet = evh("inspect", "--dataset-id", dataset, "--json").json
        assert (sheet["labels"], sheet["scorer"]) == (old["labels"], old["scorer"])
        assert [(run["name"], run["mean"]) for run in sheet["runs"]] == [(a, m[0]) for a, m in old["means"].items()]
        for run in sheet["runs"]:
            assert set(old["means"][run["name"]][1:]) <= {each["mean"] for each in run["scores"].values()}


@pytest.mark.parametrize("expected", sorted(path.name for path in FIXTURES.iterdir()), indirect=True)
def test_the_figures_are_the_same_before_and_after_the_first_write_which_rewrites_nothing(evh, project, expected):
    before = snapshot(project.data)
    require_the_old_figures(evh, expected)
    assert snapshot(project.data) == before

    evh(*FIRST_WRITE)
    assert project.settings().format == 2
    assert Path("data/scorecards/d/0/scorecard.json").is_file()
    assert before.items() <= snapshot(project.data).items()
    require_the_old_figures(evh, expected)
    evh("validate")


def test_a_project_on_a_read_only_disk_shows_its_figures(project, expected):
    folders = [project.root, *(path for path in project.root.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    try:
        shown = start(["inspect", "--dataset-id", "d", "--json"], obey_permissions)()
        written = start(FIRST_WRITE, obey_permissions)()
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert [run["mean"] for run in json.loads(shown.out)["runs"]] == [m[0] for m in expected["d"]["means"].values()]
    assert "Permission denied" in written.err


def test_a_kill_at_any_step_leaves_the_figures_and_the_next_write_finishes_the_migration(evh, project, expected):
    def migrated():
        return {path: data for path, data in snapshot(project.root).items() if "picks" not in path.parts}

    def restore():
        for path in project.root.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(FIXTURES / "adapter-and-hiding", project.root, dirs_exist_ok=True)

    evh(*FIRST_WRITE)
    whole = migrated()
    for step in count():
        restore()
        if run_until(step, FIRST_WRITE) is None:
            break
        require_the_old_figures(evh, expected)
        evh(*FIRST_WRITE)
        assert migrated() == whole
    assert step > 15


def test_a_hidden_dataset_gets_its_record(evh, project, expected):
    hidden = [each["name"] for each in evh("datasets", "--json").json if each["text"] == "hidden"]
    evh(*FIRST_WRITE)
    assert [name for name in expected if is_recorded_hidden(project, name)] == hidden != []


def test_no_scorecard_is_stored_while_a_run_is_damaged(evh, expected):
    manifest = next(Path("data/runs").glob("*/run.json"))
    whole = manifest.read_bytes()
    manifest.write_text("{")
    evh(*FIRST_WRITE)
    assert not Path("data/scorecards").exists()
    manifest.write_bytes(whole)
    require_the_old_figures(evh, expected)


def test_a_branch_that_only_migrates_does_not_undo_anothers_change_of_scorer(evh, expected):
    work = {"one": ("rescore", "a", "--dataset-id", "d", "--scorer", "f1"), "two": FIRST_WRITE}
    on_two_branches(lambda branch: evh(*work[branch]))
    assert evh("inspect", "--dataset-id", "d", "--json").json["scorer"] == "f1" != expected["d"]["scorer"]
    assert evh("validate", "--json").json["forks"] == []
