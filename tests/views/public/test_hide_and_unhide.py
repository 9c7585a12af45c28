"""What `dataset-hide`, `dataset-unhide` and `capture-scrub` change at the exits, and what they say of it."""

import json
import shutil

import pytest

from evh.datasets import hide_dataset, unhide_dataset
from evh.project import Refused
from evh.testing import say
from evh.views import Selection, Subject
from evh.views.public import WITHHELD, open_catalog

from support.commands import snapshot
from support.hidden_project import OPEN, SECRET, record
from support.pages import Visitor, agent_run, capture, label, read_csv, run

BODY = record(SECRET, 0)["body"]


def dataset(root, name, records, *flags):
    capture(root, name, records)
    run(root, "dataset-from-capture", name, "--dataset-id", name, *flags)


def rows(root, name, **selection):
    return open_catalog(root).sheet(Subject(dataset=name), Selection(**selection))["rows"]


def hidden_names(root):
    return {each["name"] for each in open_catalog(root).listing("datasets") if each["text"] == "hidden"}


def pages(root):
    return "".join(reply.text for reply in Visitor(root).crawl(40).values())


@pytest.fixture
def quoted(project):
    """`private` is not hidden yet. `other` has one of its rows, and quotes another."""
    root = project.root
    dataset(root, "private", [record(SECRET, n) for n in range(3)])
    quote = record(OPEN, 0, body=f"She wrote: {BODY.upper()}")
    quote["fields"]["answer"] = quote["fields"]["customer"] = quote["outcome"]["verdict"] = f"{BODY} "
    dataset(root, "other", [quote, record(SECRET, 1), record(OPEN, 2)])
    label(root, "other", "other", "outcomes")
    run(root, "arm-from-capture", "--dataset-id", "other", "--as", "old", "--field", "answer")
    return root


def test_only_the_text_that_holds_hidden_text_is_withheld_and_the_page_says_why(quoted):
    hide_dataset("private", project=quoted)
    quote, same, other = rows(quoted, "other")
    assert (quote["hidden"], quote["body"], quote["fields"]["other"]) == (False, WITHHELD, f"{OPEN}-class0")
    assert (same["hidden"], other["body"]) == (True, record(OPEN, 2)["body"])
    assert WITHHELD in Visitor(quoted).get("/item", dataset="other", id="o0").text
    line = read_csv(Visitor(quoted).get("/sheet.csv", dataset="other").content)[0]
    assert (line["input"], line["old: output"], line["field: other"]) == (WITHHELD, WITHHELD, f"{OPEN}-class0")


def test_filters_search_and_groups_do_not_see_a_withheld_text(quoted):
    guesses = [{"search": f"{SECRET}-body"}, {"where": (f"customer:{BODY}",)}, {"where": (f"expected:{BODY}",)}]
    assert all("o0" in [row["id"] for row in rows(quoted, "other", **guess)] for guess in guesses)
    hide_dataset("private", project=quoted)
    assert [rows(quoted, "other", **guess) for guess in guesses] == [[], [], []]
    for by in ("customer", "expected"):
        assert SECRET not in json.dumps(open_catalog(quoted).sheet(Subject(dataset="other"), Selection(by=by))).lower()


def test_an_id_that_is_a_withheld_text_or_its_hash_gives_way_to_the_place(evh, project):
    dataset(project.root, "private", [record(SECRET, 0, body="pin 1")], "--hide-text")
    evh(
        "eval",
        write_rows(project.root, [{"q": "PIN 1", "a": "x"}, {"q": "Hello", "a": "x"}]),
        "--input",
        "q",
        "--output",
        "a",
    )
    dataset(project.root, "named", [{"id": "pin 1", "body": "Hi"}])
    first, second = (row["id"] for row in rows(project.root, "rows"))
    assert (first, second.startswith("row/"), rows(project.root, "named")[0]["id"]) == ("row/1", False, "row/1")


def write_rows(root, lines):
    (path := root / "rows.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_hide_says_what_else_it_hid_and_unhide_what_becomes_visible(evh, quoted):
    run(quoted, "dataset-split", "private", "--test", 0.34, "--by", "time")
    agent_run(quoted, BODY, say("Done."))
    before = pages(quoted)
    said = " ".join(evh("dataset-hide", "private").out.split())
    assert all(each in said for each in ("1 item of other", "1 item of private_test", "1 trace"))
    assert "still on disk in: 3 records of capture private, 2 records of capture other." in said
    said = " ".join(evh("dataset-unhide", "private", "--reason", "Legal has cleared it").out.split())
    assert all(
        each in said for each in ("3 items of private,", "1 item of other", "1 trace", "2 records of capture other")
    )
    assert pages(quoted) == before
    assert b"Legal has cleared it" in b"".join(filter(None, snapshot(quoted / "data/hiding").values()))
    run(quoted, "validate")


def test_unhide_opens_what_was_made_from_a_dataset_unless_that_is_hidden_for_another_reason(project):
    root = project.root
    for name in ("a", "b"):
        dataset(root, name, [record(f"zq{name}", n) for n in range(2)], "--hide-text")
    for name, flags in (("a2", ()), ("a3", ("--hide-text",))):
        dataset(root, name, [record(f"zq{name}", 5)], "--from", "a", *flags)
    run(root, "pick", "--dataset-id", "b", "--item", "b0", "--for", "a")
    run(root, "dataset-extend", "a", "--dataset-id", "ab", "--picks")
    with pytest.raises(Refused, match="made from a"):
        unhide_dataset("a2", reason="Cleared", project=root)
    assert unhide_dataset("a", reason="Cleared", project=root) == ["a", "a2"]
    assert hidden_names(root) == {"b", "a3", "ab"}
    assert unhide_dataset("b", reason="Cleared", project=root) == ["ab", "b"]
    assert unhide_dataset("b", reason="Again", project=root) == []
    for name, reason, message in (("a3", " ", "blank"), ("nope", "Why", "no dataset")):
        with pytest.raises(Refused, match=message):
            unhide_dataset(name, reason=reason, project=root)
    hide_dataset("a", project=root)
    assert hidden_names(root) == {"a", "a2", "a3", "ab"}


@pytest.mark.parametrize("gone", ["private", "private_v2"])
def test_every_page_names_the_missing_file_until_the_dataset_is_back_or_unhidden(quoted, gone):
    dataset(quoted, "private_v2", [record(SECRET, 9)], "--from", "private")
    hide_dataset("private", project=quoted)
    shutil.rmtree(quoted / "data/datasets" / gone)
    visitor = Visitor(quoted)
    replies = [reply.text for reply in visitor.crawl(40).values() if "<main" in reply.text and reply.is_success]
    assert all(f"data/datasets/{gone}/dataset.json" in text for text in replies)
    assert not [word for word in (SECRET, OPEN) if word in "".join(replies).lower()]
    unhide_dataset(gone, reason="Deleted", project=quoted)
    assert f"{OPEN}-body" in visitor.get("/sheet", dataset="other").text


def test_all_text_is_withheld_while_a_hidden_rows_outputs_cannot_be_read(quoted):
    (configs := quoted / "data" / "configs").mkdir(exist_ok=True)
    (configs / "lost.py").write_text("def call(item, params):\n    return item.body[::-1]\n")
    (configs / "lost.yaml").write_text("{provider: python, adapter: lost.py}")
    run(quoted, "run", "--config", "lost", "--dataset-id", "private")
    hide_dataset("private", project=quoted)
    outputs, visitor = next(quoted.glob("data/runs/lost-*/outputs-*")), Visitor(quoted)
    kept = outputs.rename(quoted / "kept")
    text = visitor.get("/sheet", dataset="other").text
    assert (outputs.name in text, f"{OPEN}-body" in text) == (True, False)
    kept.rename(outputs)
    assert f"{OPEN}-body" in visitor.get("/sheet", dataset="other").text


def test_the_record_of_hiding_holds_no_text_and_no_hash_of_one(quoted):
    hidden = hide_dataset("private", project=quoted)
    stored = b"".join(filter(None, snapshot(quoted / "data/hiding").values())).decode()
    assert "private" in stored
    assert not [word for word in (SECRET, hidden.hash, *hidden.keys.hashes) if word in stored]


@pytest.mark.parametrize("old", ["body of the report numbered 0", "customer0", "class0"])
def test_rows_made_from_a_scrubbed_record_are_withheld_until_they_are_made_again(project, old):
    root = project.root

    def make(name):
        run(root, "dataset-from-capture", "tickets", "--dataset-id", name)
        label(root, name, "tickets", "outcomes")
        run(root, "arm-from-capture", "--dataset-id", name, "--as", "old", "--field", "answer")

    capture(root, "tickets", [record(SECRET, 0), record(OPEN, 1)])
    make("before")
    run(root, "dataset-split", "before", "--test", 0.5, "--by", "time")
    visitor = Visitor(root)
    assert f"{SECRET}-{old}" in visitor.get("/item", dataset="before", id="s0").text
    run(root, "capture-scrub", "tickets", "--command", f"sed -i 's/{SECRET}-{old}/gone/g' {{records}}")
    assert f"{SECRET}-{old}" not in visitor.get("/item", dataset="before", id="s0").text
    make("after")
    assert [[row["hidden"] for row in rows(root, name)] for name in ("before", "after")] == [[True, False], [False] * 2]
    assert "gone" in json.dumps(rows(root, "after")[0])
    assert WITHHELD not in json.dumps(rows(root, "after"))
    for command in ("catalog", "export"):
        run(root, command, "--out", out := root.with_name(command))
        assert f"{SECRET}-{old}".encode() not in b"".join(filter(None, snapshot(out).values()))


def test_a_trace_is_hidden_once_its_record_is_scrubbed(project):
    for mark in (SECRET, OPEN):
        agent_run(project.root, f"{mark}-goal", say("Done."))
    run(project.root, "capture", "--importer", "journal", "--capture", "runs")
    run(project.root, "capture-scrub", "runs", "--command", f"sed -i s/{SECRET}/gone/ {{records}}")
    text = pages(project.root)
    assert (SECRET in text, "gone-goal" in text) == (False, True)
    assert [each["goal"] for each in open_catalog(project.root).traces()["traces"]] == [f"{OPEN}-goal", None]


def test_eval_makes_its_rows_again_after_a_scrub(evh, project):
    words = ("eval", write_rows(project.root, [{"q": BODY, "a": "x"}]), "--input", "q", "--output", "a")
    evh(*words)
    evh("capture-scrub", run(project.root, "captures")[0]["name"], "--command", f"sed -i s/{SECRET}/gone/ {{records}}")
    assert "was scrubbed since rows" in evh(*words).err
    assert [rows(project.root, name)[0]["body"] for name in ("rows", "rows_v2")] == [None, BODY.replace(SECRET, "gone")]


def test_a_hidden_rows_id_is_withheld_if_it_is_a_text_of_its_body(project):
    records = [{"id": SECRET, "body": {"name": SECRET.upper()}}, {"id": "t2", "body": "Hello"}]
    dataset(project.root, "private", records, "--hide-text")
    assert [row["id"] for row in rows(project.root, "private")] == ["row/1", "t2"]
    assert SECRET not in pages(project.root).lower()
