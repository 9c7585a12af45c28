import inspect
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import evh as library
from evh.cli import application
from evh.cli.commands import COMMANDS
from evh.project.progress import Task
from evh.project.progress_bar import describe

from support.commands import snapshot, write_jsonl

NAMES = [name for commands in COMMANDS.values() for name, _, _ in commands]
EVH = [sys.executable, "-m", "evh"]
EVAL = ["eval", "r.jsonl", "--input", "q", "--output", "out"]


def test_the_public_names_are_few_and_all_load():
    assert sorted(library.__all__) == [
        "EvhError", "Project", "Refused", "Selection", "Sheet", "Stopped", "arm_from_capture", "capture",
        "dataset_from_capture", "evaluate", "evaluate_async", "label_from_capture", "open_sheet", "run_arm", "validate",
    ]  # fmt: skip
    assert all(callable(getattr(library, name)) for name in library.__all__)


def test_the_overview_lists_every_command_within_eighty_columns(evh):
    shown = evh("--help").out
    assert re.findall(r"^  (\S+)", shown, re.MULTILINE) == NAMES
    assert max(map(len, shown.splitlines())) <= 80


def test_help_wraps_at_the_terminals_width_and_examples_keep_their_lines(evh, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    shown = evh("eval", "--help").out
    assert "Or logs of Inspect AI" in shown
    assert "If the expected cell is a list" in shown
    assert re.search(r"^ +model: my-model *$", evh("run", "--help").out, re.MULTILINE)


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_json_project_help_for_every_flag_and_an_example_that_parses(evh, name):
    assert {"--json", "--project"} <= set(evh(name, "--help").out.split())
    app = application(name)
    assert [
        each.name
        for each in app.assemble_argument_collection(parse_docstring=True)
        if each.show and not each.parameter.help
    ] == []
    example = re.search(r"Example: evh (.*?)(\n\n|\Z)", inspect.getdoc(app.default_command), re.DOTALL)[1]
    words = shlex.split(example.replace("\\\n", " "))
    assert words[0] == name
    app.parse_args(words[1:], exit_on_error=False)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"demo", "redteam", "catalog-serve", "mcp"}))
def test_in_an_empty_folder_a_bare_command_prints_one_json_document_and_writes_nothing(evh, project, name):
    done = evh(name, "--json", code=None)
    assert done.code in (0, 2)
    assert ("error" in done.json) == (done.code == 2)
    assert snapshot(project.root) == {}


def test_a_misspelt_command_or_flag_gets_the_near_one(evh):
    assert "'captures'" in evh("capturs", code=2).err
    assert "--expected" in evh(*EVAL, "--expcted", "x", code=2).err


def test_an_argument_that_is_not_utf8_is_refused(evh_process):
    assert (
        "Argument 3 is not UTF-8"
        in evh_process("pick", "--note", os.fsdecode(b"caf\xe9"), "--json", code=2).json["error"]
    )


def test_a_mistyped_command_line_does_not_repeat_a_password(evh):
    for word in ("postgresql://me:hunter2@127.0.0.1/db", "--stor=postgresql://me:hunter2@127.0.0.1/db"):
        assert "hunter2" not in evh("traces", word, code=2).err


def test_what_users_code_prints_stays_out_of_the_json_document(evh):
    Path("mine.py").write_text("print('loading')\nclass Mine:\n    def records(self, query):\n        return []\n")
    done = evh("capture", "--importer", "mine.py:Mine", "--capture", "c", "--json")
    assert (done.json["kept"], done.err) == (0, "loading\n")


def test_json_and_project_may_stand_before_the_command(evh):
    write_jsonl("r.jsonl", [{"q": "a", "out": "b"}])
    assert evh("--project", "p", "--json", *EVAL).json["items"] == 1
    assert Path("p/evh.toml").is_file()


def test_the_suggested_next_command_runs_as_printed(evh):
    write_jsonl("it's a $file.jsonl", [{"q": "a", "out": "b"}])
    said = evh("eval", "it's a $file.jsonl", *EVAL[2:], "--project", "my project").err
    assert "1 item" in evh(*shlex.split(said.partition("Next: evh ")[2])).out


def test_a_closed_pipe_is_quiet(project):
    write_jsonl("r.jsonl", [{"q": f"{n}" * 500, "out": "b"} for n in range(2000)])
    for flags in ([], ["--json"]):
        process = subprocess.Popen(
            [*EVH, *EVAL, "--limit", "2000", *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 141


def test_a_terminal_that_is_not_utf8_gets_what_it_can_show_and_json_stays_whole(project):
    write_jsonl("r.jsonl", [{"q": "très ✓", "out": "b"}])
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"tr?s" in subprocess.run([*EVH, *EVAL], env=ascii_only, capture_output=True, check=True).stdout
    document = subprocess.run([*EVH, *EVAL, "--json"], env=ascii_only, capture_output=True, check=True).stdout
    assert json.loads(document)["rows"][0]["body"] == "très ✓"


def test_ctrl_c_exits_130_and_leaves_nothing(project):
    Path("slow.py").write_text(
        "import pathlib, time\nclass Slow:\n    def records(self, query):\n"
        "        pathlib.Path('reading').touch()\n        time.sleep(60)\n        yield {}\n"
    )
    process = subprocess.Popen(
        [*EVH, "capture", "--importer", "slow.py:Slow", "--capture", "c", "--project", "p"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("reading").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert (process.stderr.read(), process.wait()) == (b"Interrupted.\n", 130)
    assert not Path("p").exists()


def test_progress_says_rate_cost_and_time_left():
    assert (
        describe(Task("Running a", 1000, done=200, detail="$0.50"), 10)
        == "Running a  200/1,000 · 20/s · $0.50 · 0:40 left"
    )


@pytest.mark.parametrize("name", ["captures", "datasets", "labels", "runs", "picks", "inspect"])
def test_a_listing_of_a_project_folder_that_does_not_exist_is_an_error(evh, name):
    assert "nowhere" in evh(name, "--project", "nowhere", code=2).err
    assert not Path("nowhere").exists()


def test_the_overview_loads_no_other_package_of_evh():
    code = "import sys, evh.cli; evh.cli.main(['--help']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr.split()
    assert {name for name in loaded if name.startswith("evh")} == {"evh", "evh.cli", "evh.cli.commands"}
