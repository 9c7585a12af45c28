import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evh.captures import Capture, capture, check_capture
from evh.project.files import lock_folder

from support.captures import ids, ledger, small_shards, stored, write_importer, write_table
from support.commands import snapshot

REPLACE = ["capture", "--query", "path=new.jsonl", "--capture", "c", "--force"]

KILLED_AT_A_STEP = """
import os, signal, sys
from evh.cli import main

left, sync = int(sys.argv[1]), os.fsync
def fsync(descriptor):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    sync(descriptor)
os.fsync = fsync
sys.exit(main(sys.argv[2:]))
"""

STALLED_POOL = """
import os, pathlib, sys, time
from evh.captures import shards
from evh.cli import main

def stall(records):
    pathlib.Path(f"worker-{os.getpid()}").touch()
    time.sleep(100)
shards.SHARD_BYTES, shards.encode = 500, stall
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def earlier(project):
    write_table("new.jsonl", ledger(500))
    rows = [row | {"source": "https://x.example/secret"} if row["id"] == "r1" else row for row in ledger(3)]
    return capture(query={"path": write_table("old.jsonl", rows)}, name="c")


def scrubber(code):
    """A command that runs `code` with the file's `text` and `path`."""
    Path("scrub.py").write_text(
        f"import sys, pathlib\npath = pathlib.Path(sys.argv[1])\ntext = path.read_text()\n{code}"
    )
    return f"{shlex.quote(sys.executable)} scrub.py {{records}}"


def test_a_kill_at_any_step_of_a_replacement_leaves_the_old_capture_or_the_new(project, earlier):
    seen = []
    while subprocess.run([sys.executable, "-c", KILLED_AT_A_STEP, str(len(seen)), *REPLACE]).returncode < 0:
        found = project.load(Capture, "c")
        assert list(check_capture(found)) == []
        seen.append(len(ids(found)))
    assert set(seen) == {3, 500}
    assert not list(project.root.glob(".evh-draft-*"))


@pytest.mark.parametrize("victim", ["parent", "worker"])
def test_a_kill_in_a_pool_ends_every_worker_and_loses_nothing(project, earlier, victim):
    before = snapshot(project.data)
    with subprocess.Popen([sys.executable, "-c", STALLED_POOL, *REPLACE, "--workers", "2"]) as parent:
        while len(workers := list(project.root.glob("worker-*"))) < 2:
            assert parent.poll() is None
            time.sleep(0.01)
        (scratch,) = project.root.glob(".evh-draft-*")
        os.kill(parent.pid if victim == "parent" else int(workers[0].name.removeprefix("worker-")), signal.SIGKILL)
    assert parent.returncode == (-signal.SIGKILL if victim == "parent" else 2)
    if victim == "parent":
        with lock_folder(scratch):  # The workers share this lock for as long as they live.
            assert len(list(project.root.glob("worker-*"))) == 2
    assert snapshot(project.data) == before


def test_a_full_disk_leaves_the_earlier_capture_whole(evh_process, project, earlier):
    before = snapshot(project.root)
    done = evh_process(*REPLACE, code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert "File too large" in done.err
    assert snapshot(project.root) == before


def test_a_failing_importer_leaves_the_earlier_capture_whole(evh, project, earlier):
    write_importer(project, "mine", f"yield from {ledger(200)!r}\nraise ConnectionError('gone')")
    before = snapshot(project.root)
    assert "ConnectionError: gone" in evh("capture", "--importer", "mine", "--capture", "c", "--force", code=2).err
    assert snapshot(project.root) == before


@pytest.mark.parametrize("role", ["records", "index"])
def test_any_changed_byte_is_traced_to_its_record(earlier, role):
    path = earlier.folder / earlier.files[role][0].file
    whole = path.read_bytes()
    for at in range(len(whole)):
        for byte in {whole[at] ^ 1, 0xFF, ord("\n")} - {whole[at]}:
            path.write_bytes(whole[:at] + bytes([byte]) + whole[at + 1 :])
            assert f"record 'r{whole[:at].count(10)}'" in next(check_capture(earlier))


def test_a_missing_or_lengthened_file_is_a_fault(earlier):
    path = earlier.folder / earlier.files["records"][0].file
    path.write_bytes(path.read_bytes() + b'{"id":"x","body":"y"}\n')
    assert list(check_capture(earlier)) == [f"{path.name} has lines that were added or moved"]
    path.unlink()
    assert list(check_capture(earlier)) == [f"{path.name} is missing"]


def test_a_scrub_leaves_no_copy_and_names_the_datasets_made_before(evh, project, earlier):
    evh("dataset-from-capture", "c", "--dataset-id", "d")
    command = scrubber("print(text); path.write_text(text.replace('secret', '[gone]').replace(',', ', '))")
    done = evh("capture-scrub", "c", "--command", command, "--json")
    made = project.load(Capture, "c")
    assert done.json == {"capture": "c", "kept": 3, "changed": 1, "datasets": ["d"], "runs": []}
    assert [(scrub.command, scrub.changed) for scrub in made.scrubs] == [(command, 1)]
    assert not any(b"secret" in path.read_bytes() for path in made.folder.iterdir())
    assert not list(project.root.glob(".evh-draft-*"))
    assert (list(check_capture(made)), made.answers_to(earlier.hash)) == ([], True)


def test_a_scrub_covers_every_file_of_a_large_capture(evh, project):
    with small_shards(500):
        capture(query={"path": write_table("t.jsonl", ledger(100))})
        done = evh("capture-scrub", "t", "--command", scrubber("path.write_text(text.replace('text', 'x'))"))
    assert "100 of 100 records changed" in done.out
    assert [record["body"] for record in stored(project.load(Capture, "t"))] == [f"x {at}" for at in range(100)]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("path.write_text(''); sys.exit(4)", "exit code 4"),
        ("path.write_text('')", "'r0' is missing"),
        ("path.unlink()", "no file records.jsonl"),
        ("path.write_text(text[:-9])", "line 3: it is not valid JSON"),
        ("path.write_text(text.replace('r1', 'r9'))", "line 2 should be the record 'r1'"),
        ("path.write_text(text * 2)", "line 4 should be its end"),
        ("path.write_text(text.replace('2026', '[number]'))", "'r0' is not valid"),
    ],
)
def test_a_failing_scrubber_leaves_the_capture_as_it_was(evh, project, earlier, code, message):
    command = scrubber(code)
    before = snapshot(project.root)
    assert message in evh("capture-scrub", "c", "--command", command, code=2).err
    assert snapshot(project.root) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [("true", "needs {records}"), ("absent {records}", "cannot be run"), ("cat {records} > x", "without a shell")],
)
def test_a_command_that_cannot_scrub_is_refused(evh, earlier, command, message):
    assert message in evh("capture-scrub", "c", "--command", command, code=2).err


def test_a_scrub_does_not_undo_a_replacement_made_while_it_ran(evh, project, earlier):
    command = scrubber(f"from evh.cli import main; main({REPLACE!r})")
    assert "was replaced while" in evh("capture-scrub", "c", "--command", command, code=2).err
    assert project.load(Capture, "c").kept == 500


def test_a_scrub_names_the_recorded_runs_that_keep_the_old_text(evh):
    for name in "ab":
        Path(f"{name}.csv").write_text(f"q,o\n{name},secret\n")
        evh("capture", "--query", f"path={name}.csv", "body=q")
        evh("dataset-from-capture", name, "--dataset-id", name)
        evh("arm-from-capture", "--dataset-id", name, "--capture", name, "--field", "o", "--as", f"from_{name}")
    shown = evh("capture-scrub", "a", "--command", scrubber("path.write_text(text.replace('secret', 'x'))")).out
    named = shown.partition("These runs were made from it before")[2]
    assert ("from_a" in named, "from_b" in named) == (True, False)
