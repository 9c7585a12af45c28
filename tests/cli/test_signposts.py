import pytest

from evh.importers.github import IssueQuery
from evh.importers.langfuse.selection import TraceQuery
from evh.traffic.journal_importer import JournalQuery

from support.commands import snapshot
from support.runs import tickets


@pytest.mark.parametrize(
    ("importer", "query"), [("github", IssueQuery), ("langfuse", TraceQuery), ("journal", JournalQuery)]
)
def test_captures_help_names_each_importers_keys(evh, importer, query):
    line = evh("capture", "--help").out.partition(f" {importer}: ")[2].partition("\n")[0]
    assert [key for key in query.__struct_fields__ if key not in line] == ["since", "until"]


@pytest.mark.parametrize("inside", [".", "evh-export", "evh-export/data"])
def test_only_the_pages_read_an_export_and_nothing_writes_into_it(evh, project, monkeypatch, inside):
    tickets(evh, 2)
    evh("export", "--out", out := project.root / "evh-export")
    assert evh("inspect", "--json").json["items"] == 2  # A project is no export for holding one.
    evh("catalog", "--project", out, "--out", project.root / "site")
    monkeypatch.chdir(out / inside)
    before, rows = snapshot(out), project.root / "tickets.jsonl"
    for words in (
        ("inspect",),
        ("datasets",),
        ("validate",),
        ("traces",),
        ("pick", "--item", "t0"),
        ("capture", "--query", f"path={rows}", "body=text"),
        ("eval", rows, "--input", "text", "--output", "production"),
    ):
        assert f"{out} is an export" in evh(*words, code=2).err
    assert snapshot(out) == before
