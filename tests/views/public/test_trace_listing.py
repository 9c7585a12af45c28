"""The list of traces is the same through every door, and its search is no oracle for hidden text."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from evh.agent import traces
from evh.testing import say
from evh.views.public import WITHHELD, open_catalog

from support.pages import Visitor, agent_run, capture, row_ids, run, with_mcp
from support.traced_project import make_traced_project

FIRST_LINE = "The zebra account was closed for fraud last March"
HIDDEN = f"{FIRST_LINE}\nand its owner must not be told of the text."


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    root = tmp_path_factory.mktemp("traced")
    return root, make_traced_project(root)


def ids(found):
    return [each["trace_id"] for each in found]


def hide(root):
    capture(root, "private", [{"id": "p", "body": HIDDEN}])
    run(root, "dataset-from-capture", "private", "--dataset-id", "private", "--hide-text")


def test_the_terminal_python_the_pages_mcp_and_an_export_list_the_same_runs(traced, tmp_path):
    root, made = traced
    run(root, "export", "--out", tmp_path / "export")
    cases = [
        ({"verdict": "denied"}, ["session", "denied"]),
        ({"verdict": "would-deny"}, ["shadow"]),
        ({"rule": "refund-cap", "tool": "refund"}, ["shadow", "denied"]),
        ({"status": "interrupted"}, ["killed"]),
        ({"status": "running"}, []),
        ({"agent": "reader"}, ["sub-agent"]),
        ({"tenant": "globex", "since": "1d"}, ["allowed"]),
        ({"until": "1d"}, ["expired"]),
        ({"search": "7731 complaint"}, ["denied"]),
    ]

    async def ask(client):
        return [(await client.call_tool("list_traces", wanted)).structured_content for wanted, _ in cases]

    for (wanted, kinds), reply in zip(cases, with_mcp(root, ask), strict=True):
        flags = [word for name, value in wanted.items() for word in (f"--{name}", value)]
        assert (
            [made[kind] for kind in kinds]
            == [each.trace_id for each in traces(**wanted, project=root).runs]
            == ids(run(root, "traces", *flags)["runs"])
            == ids(reply["traces"])
            == row_ids(Visitor(root).get("/traces", **wanted).text)
            == ids(open_catalog(tmp_path / "export").traces(**wanted)["traces"])
        ), wanted


def test_each_approval_is_shown_in_its_true_state_and_only_one_that_waits_can_be_granted(traced, evh):
    root, made = traced
    listed = evh("approvals", "--all", "--tenant", "acme", "--project", root).out
    states = re.findall(r"^Approval +\w+, (.*)", listed, re.MULTILINE)
    assert states == ["expired", "waiting", "granted, not yet used", "used", "refused"]
    for kind, state in zip(["expired", "waiting", "granted", "used", "refused"], states, strict=True):
        page = Visitor(root).get("/trace", id=made[kind]).text
        terminal = evh("trace", made[kind], "--tenant", "acme", "--project", root).out
        assert re.search(rf'<dt>Approval</dt><dd>\s*<span class="badge \w+">{state}<', page)
        assert re.search(rf"approval \w+: {state}\)", terminal)
        assert ("--grant" in page) == ("--grant" in terminal) == (kind == "waiting")


def test_a_search_finds_neither_hidden_nor_withheld_text_and_confirms_no_guess(tmp_path):
    hide(tmp_path)
    agent_run(tmp_path, HIDDEN, say("Giraffe."))
    agent_run(tmp_path, "An open goal", say(f"Okapi: {FIRST_LINE}, with no other text."))
    catalog = open_catalog(tmp_path)
    shown, hidden = catalog.traces()["traces"]
    assert hidden["hidden"]
    assert catalog.trace(shown["trace_id"])["steps"][0]["text"] == WITHHELD
    assert ids(catalog.traces(search="open goal")["traces"]) == [shown["trace_id"]]
    wrong_guess = catalog.traces(search="unicorn")
    for guess in ("zebra", "giraffe", "okapi", "open zebra", "text", "withheld"):
        assert catalog.traces(search=guess) == wrong_guess, guess


@pytest.mark.parametrize("is_hiding", [False, True])
@pytest.mark.parametrize("damage", ["cut short", "emptied", "heads", "deleted"])
def test_a_damaged_journal_is_named_and_never_shown_as_having_no_traces(traced, tmp_path, damage, is_hiding):
    shutil.copy(traced[0] / "evh.toml", tmp_path)
    path = tmp_path / "journal.db"
    with closing(sqlite3.connect(traced[0] / "journal.db")) as whole, closing(sqlite3.connect(path)) as copy:
        whole.backup(copy)
        if damage == "heads":
            copy.executescript("UPDATE evh_runs SET summary = 'x'")
    if is_hiding:
        hide(tmp_path)
    if damage == "deleted":
        path.unlink()
    elif damage != "heads":
        path.write_bytes(path.read_bytes()[: 9000 if damage == "cut short" else 0])
    page = Visitor(tmp_path).get("/traces").text
    assert "journal.db" in page
    assert "No traces" not in page
