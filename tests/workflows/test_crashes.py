import shutil
import subprocess
import sys
from itertools import count

import pytest

from evh import captures
from evh.runs import read_scorecard
from evh.workflows.validate import validate

from support.commands import write_jsonl
from support.crashes import run_until

EVAL = ["eval", "r.jsonl", "--input", "q", "--expected", "truth", "--output", "old", "new", "--json"]
IMPORT = ["label-import", "r.jsonl", "--id", "q", "--label", "new", "--by", "me"]


@pytest.fixture(autouse=True)
def file(project):
    write_jsonl("r.jsonl", [{"q": f"q{n}", "truth": n % 2, "old": n % 3, "new": n % 2} for n in range(30)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("full_disk", [False, True], ids=["kill", "full disk"])
def test_after_a_cut_at_any_step_the_same_command_succeeds(evh, project, full_disk):
    whole = evh(*EVAL, "--project", "whole").json
    for step in count():
        where = ["--project", f"cut-{step}"]
        if (code := run_until(step, [*EVAL, *where], full_disk=full_disk)) is None:
            break
        assert code in ((0, 2, 3) if full_disk else (-9,))
        if (project.root / f"cut-{step}" / "evh.toml").exists():
            evh("validate", *where)
        assert evh(*EVAL, *where).json == whole
        evh("validate", *where)
        assert sorted(path.name for path in (project.root / f"cut-{step}").iterdir()) == [
            ".gitattributes",
            ".gitignore",
            "data",
            "evh.toml",
        ]
    assert step > 50


def test_the_work_of_the_same_command_finishing_meanwhile_is_reused(evh, evh_process, monkeypatch):
    capture, theirs = captures.capture, []

    def overtaken(*arguments, **options):
        theirs.append(evh_process(*EVAL).json)
        return capture(*arguments, **options)

    monkeypatch.setattr(captures, "capture", overtaken)
    assert [evh(*EVAL).json] == theirs


def test_several_at_once_all_succeed_and_agree(evh):
    line = [sys.executable, "-m", "evh", *EVAL]
    processes = [subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(4)]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert len({out for out, _ in outputs}) == 1
    assert evh("validate", "--json").json["checked"]["run"] == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("words", "dataset", "made", "labels"),
    [
        (["dataset-split", "r", "--test", "0.5"], "r_test", "datasets/r_test", "r/expected"),
        (
            ["reference-promote", "--dataset-id", "r", "--labels", "mine", "--reason", "ok"],
            "r",
            "references/r/*",
            "r/mine",
        ),
        ([*IMPORT, "--set", "first", "--dataset-id", "bare"], "bare", "labels/bare/first", "bare/first"),
    ],
    ids=["split", "reference", "first label set"],
)
def test_a_thing_and_its_scorecard_appear_together(evh, project, words, dataset, made, labels):
    start = ("--project", "start")
    evh(*EVAL, "--id", "q", *start)
    evh(*IMPORT, "--set", "mine", *start)
    evh("dataset-create", "--dataset-id", "bare", "--source", "r.jsonl", "--id", "q", "--body", "q", *start)
    for step in count():
        folder = shutil.copytree(project.root / "start", project.root / f"cut-{step}")
        code = run_until(step, [*words, "--project", folder])
        is_made = any(folder.glob(f"data/{made}"))
        if (folder / "data" / "datasets" / dataset).exists():
            assert (read_scorecard(dataset, project=folder).labels == labels) == is_made
        assert validate(project=folder).ok
        if code is None:
            break
    assert is_made
