"""When the answers of a Python arm are reused, and when it is asked afresh."""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

import evh as library

from support import model_servers as faults
from support.commands import snapshot
from support.model_servers import ModelServer
from support.runs import config, judge, likes_good, outputs, squeezed, tickets

RUN = ("run", "--config", "code", "--json")
# It answers with what `world` holds, and does to an item what a file named after it says.
READS_THE_WORLD = """
import os
from pathlib import Path

def call(item, params):
    with open("calls", "a") as log:
        log.write(".")
    if Path(f"kill-{item.id}").exists():
        os._exit(9)
    if Path(f"fail-{item.id}").exists():
        raise KeyError(item.id)
    return Path("world").read_text()
"""


@pytest.fixture
def ask(evh):
    """Runs the arm on 20 tickets in a world that says this, and gives the calls made and the distinct answers."""
    tickets(evh, 20)
    config("code", adapter=READS_THE_WORLD, concurrency=1)

    def run(world, *words, code=0):
        Path("world").write_text(world)
        Path("calls").write_text("")
        result = evh(*RUN, *words, code=code).json
        return len(Path("calls").read_text()), {each.output for each in outputs(result)} - {None}

    return run


def test_a_finished_run_is_asked_afresh_unless_the_user_vouches_for_it(ask):
    assert [ask("old"), ask("new"), ask("newer", "--reuse")] == [(20, {"old"}), (20, {"new"}), (0, {"new"})]


def test_it_says_what_the_last_run_cost_and_always_how_many_answers_it_reused(evh, ask):
    ask("old")
    again = evh(*RUN[:-1])
    assert "The 20 calls of its last run took" in squeezed(again.err)
    assert ", 0 reused" in squeezed(again.out)
    assert ", 20 reused" in squeezed(evh(*RUN[:-1], "--reuse").out)


def test_a_dry_run_counts_by_the_same_rule(evh, ask):
    ask("old")
    found = [evh(*RUN, "--dry-run", *words).json for words in ([], ["--reuse"])]
    assert [(each["calls"], each["reused"]) for each in found] == [(20, 0), (0, 20)]


def test_a_limited_run_is_carried_on_once_and_then_never_comes_back(ask):
    assert [ask("a", "--limit", 5)[0], ask("a", "--limit", 8)[0], ask("a")[0]] == [5, 3, 12]
    assert [ask("b", "--limit", 5), ask("b"), ask("c")] == [(5, {"b"}), (15, {"b"}), (20, {"c"})]


def test_a_partly_failed_run_asks_only_for_what_failed(ask):
    Path("fail-t3").touch()
    assert ask("old") == (20, {"old"})
    Path("fail-t3").unlink()
    assert [ask("old"), ask("new")] == [(1, {"old"}), (20, {"new"})]


def test_what_fresh_set_aside_does_not_fill_a_later_gap(ask):
    Path("fail-t3").touch()
    ask("old")
    Path("fail-t3").rename("fail-t4")
    assert ask("new", "--fresh") == (20, {"new"})
    Path("fail-t4").unlink()
    assert ask("new") == (1, {"new"})


def test_fresh_asks_for_everything_after_a_fresh_run_that_partly_failed(ask):
    Path("fail-t3").touch()
    assert [ask("old", "--fresh"), ask("new", "--fresh")] == [(20, {"old"}), (20, {"new"})]


@pytest.mark.parametrize(("edit", "calls"), [("", 15), ("# edited\n", 20)])
def test_a_killed_run_resumes_while_its_code_is_unchanged(ask, evh_process, edit, calls):
    Path("world").write_text("old")
    Path("kill-t5").touch()
    evh_process(*RUN, code=9)
    Path("kill-t5").unlink()
    config("code", adapter=READS_THE_WORLD + edit, concurrency=1)
    assert ask("old")[0] == calls


@pytest.mark.parametrize("words", [[], ["--fresh"]])
def test_a_run_that_stopped_while_it_was_judged_does_not_ask_its_arm_again(evh, ask, words):
    with ModelServer(faults.quota_exhausted()) as server:
        config("code", adapter=READS_THE_WORLD, scorers=[judge(server)])
        Path("world").write_text("good")
        evh(*RUN, *words, code=3)
        server.script = likes_good
        assert [ask("good", *words)[0], ask("good", *words)[0]] == [0, 20]


def test_deps_turn_reuse_on_until_one_of_them_changes(ask, monkeypatch):
    Path("notes").mkdir()
    Path("notes/a.txt").touch()
    Path("kb/deep").mkdir(parents=True)
    Path("data/configs/prompt.md").write_text("Be brief.")
    config("code", adapter=READS_THE_WORLD, deps=["prompt.md", "../../notes/*.txt", "../../kb", "$TRIAGE_MODEL"])
    changes = [
        lambda: Path("data/configs/prompt.md").write_text("Be kind."),
        lambda: Path("notes/b.txt").touch(),
        lambda: Path("notes/a.txt").rename("notes/c.txt"),
        lambda: Path("kb/deep/page").touch(),
        lambda: monkeypatch.setenv("TRIAGE_MODEL", ""),
        lambda: monkeypatch.setenv("TRIAGE_MODEL", "sk-canary"),
    ]
    assert ask("old")[0] == 20
    for change in changes:
        change()
        assert [ask("old")[0], ask("old")[0]] == [20, 0]
    assert ask("old", "--fresh")[0] == 20
    assert not any(b"sk-canary" in (data or b"") for data in snapshot(".").values())


def test_with_an_empty_list_of_deps_only_the_code_counts_and_a_later_version_reuses(evh, ask):
    config("code", adapter=READS_THE_WORLD, deps=[])
    assert [ask("old")[0], ask("old", "--dataset-id", tickets(evh, 22)["dataset"])[0]] == [20, 2]


def test_a_change_that_sqlite_still_holds_in_its_log_counts(ask):
    with closing(sqlite3.connect("facts.db")) as database:
        database.executescript("pragma journal_mode = wal; create table facts (answer);")
        config("code", adapter=READS_THE_WORLD, deps=["../../facts.db"])
        ask("old")
        database.executescript("insert into facts values ('new');")
        assert ask("new") == (20, {"new"})


@pytest.mark.parametrize(
    ("keys", "words", "said"),
    [
        ({"deps": ["promt.md"]}, [], "matches no file"),
        ({"deps": ["notes/*.txt"]}, [], "matches no file"),
        ({"deps": ["TRIAGE_MODEL"]}, [], "$NAME"),
        ({"deps": [""]}, [], "deps"),
        ({"timeout": 0}, [], "timeout"),
        ({}, ["--fresh", "--reuse"], "one of them"),
    ],
)
def test_what_cannot_be_meant_is_refused(evh, ask, keys, words, said):
    config("code", keys, adapter=READS_THE_WORLD)
    before = snapshot(".")
    assert said in evh(*RUN, *words, code=2).err
    assert snapshot(".") == before


def test_in_one_process_an_arm_sees_edits_to_its_modules_and_to_what_they_read_on_import(evh):
    helper = Path(f"helper_{uuid.uuid4().hex}.py")
    tickets(evh, 1)
    helper.write_text("WORDS = 'module ' + open('early.txt').read()\n")
    config("code", adapter=f"from {helper.stem} import WORDS\ndef call(item, params): return WORDS")

    def answer(early):
        Path("early.txt").write_text(early)
        return outputs({"run": library.run_arm("code").run.name})[0].output

    assert [answer("one"), answer("two")] == ["module one", "module two"]
    helper.write_text(helper.read_text().replace("module", "edited module"))
    assert answer("two") == "edited module two"


def test_a_recorded_arm_is_read_again_when_code_reads_it_and_makes_a_new_run_only_if_it_differs(evh):
    tickets(evh, 2)
    config("code", adapter="WORD = open('world').read()\ndef recorded_output(record): return WORD")
    Path("world").write_text("old")
    first = evh("arm-from-capture", "--as", "live", "--like", "code", "--json").json
    assert evh("run", "--config", "live", "--json").json["run"] == first["run"]
    Path("world").write_text("new")
    assert {each.output for each in outputs(evh("run", "--config", "live", "--json").json)} == {"new"}
