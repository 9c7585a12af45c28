"""Answers lapse when anything in the project that the arm's code rests on changes, in one process too."""

import uuid
from pathlib import Path

import pytest

import evh as library


@pytest.fixture
def helper(evh):
    """An arm whose answer has three parts: from a module, a file read on import, and a file read in the call."""
    name = f"helper_{uuid.uuid4().hex}"
    Path("r.csv").write_text("q,out\na,b\n")
    evh("eval", "r.csv", "--input", "q", "--output", "out")
    Path(f"{name}.py").write_text("WORD = 'module'\nEARLY = open('early.txt').read()\n")
    Path("early.txt").write_text("early")
    Path("late.txt").write_text("late")
    Path("arm.py").write_text(
        f"import {name} as helper\n"
        "def call(item, params):\n"
        "    with open('calls.log', 'a') as log:\n"
        "        log.write('.')\n"
        "    open('calls.log').read()\n"
        "    return ' '.join([helper.WORD, helper.EARLY, open('late.txt').read()])\n"
    )
    Path("arm.yaml").write_text("provider: python\nadapter: arm.py\n")
    return Path(f"{name}.py")


@pytest.mark.parametrize("where", ["this process", "a new process"])
def test_a_changed_module_or_file_is_asked_again_and_nothing_else_is(helper, evh_process, where):
    def answer():
        library.run_arm("arm.yaml") if where == "this process" else evh_process("run", "--config", "arm.yaml")
        return library.open_sheet(runs=["arm"]).sheet().rows[0].cells[0].attempts[0].output

    assert answer() == answer() == "module early late"
    helper.write_text(helper.read_text().replace("module", "edited module"))
    assert answer() == "edited module early late"
    Path("early.txt").write_text("soon")
    assert answer() == "edited module soon late"
    Path("late.txt").write_text("last")
    assert answer() == answer() == "edited module soon last"
    assert Path("calls.log").read_text() == "...."
