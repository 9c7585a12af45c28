import subprocess
import sys
from itertools import count

import pytest

from evh import captures

from support.commands import write_jsonl
from support.crashes import run_until

EVAL = ["eval", "r.jsonl", "--input", "q", "--expected", "truth", "--output", "old", "new", "--json"]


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
