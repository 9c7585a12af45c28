import json
import os
import shlex
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from evh.datasets import extend_dataset
from evh.datasets.picks import picks_folder, read_picks

from support.commands import snapshot
from support.forks import die, was_killed
from support.owner import record

PICK = ("pick", "--dataset-id", "month")
EXTEND = ("dataset-extend", "v1", "--dataset-id", "v2")


@pytest.fixture
def month(owner):
    owner.dataset("v1", "ab", "--tag", "team=ops")
    owner.dataset("other", "z")
    owner.dataset("month", [record(id, outcome={"truth": id.upper()} if id < "e" else {}) for id in "bcdef"])


def pick_files(project):
    return sorted(picks_folder(project).iterdir())


pytestmark = pytest.mark.usefixtures("month")


def test_a_pick_says_what_where_from_for_what_why_who_and_when(evh, owner, project):
    evh(*PICK, "--item", "c", "--for", "v1", "--for", "other", "--tag", "k=v", "--note", "odd", "--by", "maya")
    line = json.loads(pick_files(project)[0].read_text())
    assert line.pop("at").endswith("Z")
    assert line == {
        "action": "pick",
        "dataset": "month",
        "id": "c",
        "sha256": owner.items("month")["c"].sha256,
        "capture": "month",
        "targets": ["v1", "other"],
        "tags": {"k": "v"},
        "note": "odd",
        "by": "maya",
        "used_in": None,
    }


def test_the_last_line_wins(evh, owner):
    evh(*PICK, "--item", "c", "d", "e", "--for", "v1", "--tag", "k=v")
    evh(*PICK, "--item", "d", "--for", "other")
    evh(*PICK, "--item", "e", "--drop")
    evh(*PICK, "--item", "f")
    assert owner.waiting() == {"v1": ["month:c"], "other": ["month:d"], None: ["month:f"]}
    assert owner.waiting("--for", "other") == {"other": ["month:d"]}
    assert owner.waiting("--tag", "k=v") == {"v1": ["month:c"]}


def test_the_listing_shows_origin_and_labels_by_source(evh, owner):
    owner.label("month")
    evh(*PICK, "--item", "c", "--for", "v1", "--note", "\x1b[31mred")
    evh(*PICK, "--item", "f")
    first, second = evh("picks").out.split("no target yet")
    assert "capture month" in first
    assert "C (rule, month/truth)" in first
    assert "\x1b" not in first
    assert "labels: none yet" in second


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--item", "c", "nope"], "no item 'nope'"),
        (["--item", "c", "--for", "v9"], "no dataset 'v9'"),
        (["--item", "c", "--tag", "k"], "KEY=VALUE"),
        (["--item", "c", "--drop"], "No pick"),
        (["--item", "c", "--drop", "--for", "v1"], "every target"),
        (["--item", "c", "--suggest", 1], "picks nothing"),
        (["--suggest", 0], "from 1"),
        ([], "--item"),
    ],
)
def test_a_refused_pick_writes_nothing(owner, words, cause):
    assert cause in owner.refusal(*PICK, *words)


def test_the_one_file_of_format_1_is_read_first_without_its_torn_last_line(evh, owner, project):
    evh(*PICK, "--item", "c", "d")
    old = pick_files(project)[0].rename(project.data / "picks.jsonl")
    old.write_bytes(old.read_bytes()[:-30])
    assert owner.waiting() == {None: ["month:c"]}
    evh(*PICK, "--item", "e")
    assert [each.id for each in read_picks(project)] == ["c", "e"]


def test_twenty_commands_at_once_lose_no_line(owner, project):
    owner.dataset("many", [f"i{n}" for n in range(20)])
    line = [sys.executable, "-m", "evh", "pick", "--dataset-id", "many", "--note", "long " * 4000, "--item"]
    processes = [subprocess.Popen([*line, f"i{n}"], stdout=subprocess.DEVNULL) for n in range(20)]
    assert [each.wait(300) for each in processes] == [0] * 20
    assert sorted(each.id for each in read_picks(project)) == sorted(owner.ids("many"))


def test_an_extension_adds_what_waits_with_its_origin_and_labels_and_promotes_nothing(evh, owner, project):
    owner.label("month")
    evh(*PICK, "--item", "b", "c", "--for", "v1", "--note", "odd")
    evh(*PICK, "--item", "d", "--for", "v1", "other")
    evh(*PICK, "--item", "e")
    made = evh(*EXTEND, "--picks", "--json").json
    assert {id: item.picked for id, item in owner.items("v2").items()} == {"a": False, "b": False, "c": True, "d": True}
    assert made["extended_from"]["dataset"]["name"] == "v1"
    assert made["extended_from"]["additions"][0] == {"id": "c", "dataset": "month", "capture": "month", "note": "odd"}
    assert (made["lineage"]["added"], made["tags"]) == (["c", "d"], {"team": "ops"})
    assert owner.waiting() == {"other": ["month:d"], None: ["month:e"]}
    assert owner.labels("v2", "truth") == {"b": ["B"], "c": ["C"], "d": ["D"]}
    assert not (project.data / "references").exists()
    assert [each["capture"] for each in evh("pick", "--dataset-id", "v2", "--item", "a", "c", "--json").json] == [
        "v1",
        "month",
    ]


def test_named_picks_are_taken_whatever_their_target(evh, owner):
    evh(*PICK, "--item", "c", "--for", "other")
    evh(*PICK, "--item", "d")
    evh(*PICK, "--item", "e", "--for", "v1")
    evh(*EXTEND, "--pick", "c", "month:d")
    assert owner.ids("v2") == ["a", "b", "c", "d"]
    assert owner.waiting() == {"other": ["month:c"], "v1": ["month:e"]}


def test_an_id_may_hold_a_colon_and_one_in_two_datasets_needs_its_dataset(evh, owner):
    owner.dataset("more", [record("c", "another c"), "svc:1", "month:x", "a/b"])
    evh("pick", "--dataset-id", "more", "--item", "c", "svc:1", "month:x", "a/b")
    evh(*PICK, "--item", "c")
    assert "more:c, month:c" in owner.refusal(*EXTEND, "--pick", "c")
    assert "another pick" in owner.refusal(*EXTEND, "--pick", "more:c", "month:c")
    evh(*EXTEND, "--pick", "more:c", "more:svc:1", "month:x", "a/b")
    assert owner.ids("v2")[2:] == ["c", "svc:1", "month:x", "a%2Fb"]
    assert owner.items("v2")["c"].body == "another c"


def test_extensions_that_cannot_be_made_are_refused(evh, owner):
    assert "No pick waits" in owner.refusal(*EXTEND, "--picks")
    assert "either --picks" in owner.refusal(*EXTEND)
    assert "no waiting pick 'c'" in owner.refusal(*EXTEND, "--pick", "c")
    owner.dataset("clash", [record("a", "not the same")])
    evh("pick", "--dataset-id", "clash", "--item", "a", "--for", "v1")
    assert "but not its body" in owner.refusal(*EXTEND, "--picks")
    assert "already exists" in owner.refusal("dataset-extend", "v1", "--dataset-id", "other", "--picks")


def test_a_pick_whose_body_was_edited_since_is_refused(evh, owner, project):
    evh(*PICK, "--item", "c", "--for", "v1")
    (bodies,) = (project.data / "datasets" / "month").glob("bodies-*")
    bodies.write_text(bodies.read_text().replace("report c", "report C"))
    assert "not what it was" in owner.refusal(*EXTEND, "--picks")


def test_the_field_set_carries_over_unless_another_is_given(evh, owner):
    Path("f.yaml").write_text("kind: [a]")
    owner.dataset("typed", [record("a", kind="a")], "--fieldset", "f.yaml")
    owner.dataset("new", [record("n", kind="b")])
    evh("pick", "--dataset-id", "new", "--item", "n", "--for", "typed")
    words = ("dataset-extend", "typed", "--dataset-id", "v2", "--picks")
    assert "--fieldset" in owner.refusal(*words)
    Path("f.yaml").write_text("kind: [a, b]")
    evh(*words, "--fieldset", "f.yaml")
    assert owner.load("v2").fields["kind"].values == ("a", "b")


@pytest.mark.parametrize("hidden", ["v1", "month"])
def test_the_version_is_hidden_if_its_parent_or_any_picks_dataset_is(evh, owner, hidden):
    evh(*PICK, "--item", "c", "--for", "v1")
    evh("dataset-hide", hidden)
    evh(*EXTEND, "--picks")
    assert {each["name"] for each in evh("datasets", "--json").json if each["text"] == "hidden"} == {hidden, "v2"}


@pytest.mark.parametrize("named", [None, ["c", "d"]])
def test_a_kill_at_any_step_of_an_extension_loses_no_pick(evh, owner, project, named):
    evh(*PICK, "--item", "c", "d", "--for", "v1", "other")
    marked_late = 0
    for step in count():
        name = f"v2_{step}"

        def extend(step=step, name=name):
            calls, sync = count(), os.fsync
            os.fsync = lambda file: die() if next(calls) == step else sync(file)
            extend_dataset("v1", name, picks=named)

        for used in pick_files(project)[1:]:
            used.unlink()
        if not was_killed(extend):
            break
        evh("validate")
        made = (project.data / "datasets" / name).exists()
        assert made or owner.waiting()["v1"] == ["month:c", "month:d"]
        marked_late += made and "v1" in owner.waiting()
        evh("dataset-extend", "v1", "--dataset-id", name, *(["--pick", *named] if named else ["--picks"]))
        assert (owner.ids(name), owner.waiting()) == (list("abcd"), {"other": ["month:c", "month:d"]})
        assert [each.action for each in read_picks(project)] == ["pick", "pick", "used", "used"]
    assert marked_late


def test_finishing_a_killed_extension_leaves_later_picks_waiting(evh, owner, project):
    evh(*PICK, "--item", "c", "d", "--for", "v1")
    evh(*EXTEND, "--picks")
    pick_files(project)[-1].unlink()
    evh(*PICK, "--item", "e", "--for", "v1")
    assert "still waiting: e" in evh(*EXTEND, "--picks").err
    assert owner.waiting() == {"v1": ["month:e"]}
    assert "already exists" in owner.refusal(*EXTEND, "--picks")


def test_picking_an_arms_failures_does_not_make_its_second_run_look_better(evh, owner):
    def trials(prefix):  # One arm, tried twice: each try fails a different third.
        tries = [{"first": str(n % 3 != 0), "second": str(n % 3 != 1)} for n in range(60)]
        return [record(f"{prefix}{n}", outcome={"truth": "True"}, **each) for n, each in enumerate(tries)]

    for name in ("base", "pool"):
        owner.dataset(name, trials(name))
    owner.label("pool")
    owner.arms("pool", "first")
    evh("pick", "--dataset-id", "pool", "--item", *owner.rows("pool", "--wrong"), "--for", "base")
    evh("dataset-extend", "base", "--dataset-id", "v2", "--picks")
    owner.capture("both", trials("base") + trials("pool"))
    owner.rules("v2", "- label_from: outcome.truth", "--capture", "both")
    owner.arms("v2", "first", "second", words=("--capture", "both", "--labels", "rules"))
    first, second = owner.sheet("v2", "--runs", "first,second")["runs"]
    assert (second["mean"], second["better"], second["worse"]) == (first["mean"], 20, 20)
    assert (second["verdict"], first["picked"]["right"], second["picked"]["right"]) == ("undecided", 0, 20)


def test_suggestions_have_most_signals_and_are_unlike_each_other_and_the_target(evh, owner, project):
    def row(id, body, said="ok", kind="old"):
        return record(id, body, said=said, kind=kind, outcome={"truth": "ok"})

    known = [row("k1", "certificate expired on the gateway"), row("k2", "held already", "bad"), row("k3", "x")]
    owner.dataset("target", known)
    owner.dataset(
        "pool",
        [
            row("quiet", "nobody noticed anything"),
            *(row(f"disk{n}", f"disk full on host {n}", "bad") for n in range(5)),
            row("like_target", "certificate expired on the gateway 2", "bad"),
            row("held", "held already", "bad", "new"),
            row("queue", "messages pile up in queue", "bad"),
            row("both", "payment provider timed out", "bad", "new"),
        ],
    )
    owner.label("pool")
    owner.arms("pool", "said")
    words = ("pick", "--dataset-id", "pool", "--runs", "said", "--for", "target", "--suggest")
    before = snapshot(project.root)
    found = evh(*words, 3, "--json").json
    assert found["command"] in evh(*words, 3).out
    assert snapshot(project.root) == before
    best, *others = found["suggestions"]
    assert (best["id"], best["reasons"][:2]) == ("both", ["said is wrong", "new kind: new"])
    assert sorted(each["id"].rstrip("01234") for each in others) == ["disk", "queue"]
    evh(*shlex.split(found["command"])[1:])
    assert len(owner.waiting()["target"]) == 3
    rest = [each["id"] for each in evh(*words, 50, "--json").json["suggestions"]]
    assert (len(rest), rest[-1]) == (6, "quiet")


def test_a_suggested_command_picks_any_id(evh, owner):
    owner.dataset("odd", ["-x", "--drop", "a b;c"])
    evh(*shlex.split(evh("pick", "--dataset-id", "odd", "--suggest", 3, "--json").json["command"])[1:])
    assert sorted(owner.waiting()[None]) == sorted(f"odd:{id}" for id in owner.ids("odd"))
