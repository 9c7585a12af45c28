from pathlib import Path

import pytest

from evh.captures import Capture, capture
from evh.importers import Query, parse_query
from evh.importers.query import read_query
from evh.project import Refused

from support.captures import FORMATS, day, ids, ledger, write_importer, write_table
from support.commands import snapshot

GOOD = f"""
rows = {ledger(9)!r}
return [row for row in rows if query.get("since", "") <= row["created_at"] < query.get("until", "9")]
"""

AT_THE_SOURCE = """
from evh.importers import Record

class Tickets:
    def __init__(self, sample=None):
        self.sample, self.counts, self.details = sample, {"read": 100, "without_content": 3}, {"api": "v2"}

    def records(self, query):
        return (Record(f"r{at}", "text") for at in range(100) if not self.sample or self.sample.keeps(f"r{at}"))
"""


class Asked(Query, frozen=True, kw_only=True):
    repo: str
    limit: int = 1
    open: bool = False
    tags: list[str] | None = None


def test_words_take_the_types_that_a_query_wants():
    query = parse_query(read_query(["repo=007", "limit=3", "open=true", "tags=a, b"]), Asked)
    assert query == Asked(repo="007", limit=3, open=True, tags=["a", "b"])
    with pytest.raises(Refused, match="needs 'repo'"):
        parse_query({}, Asked)


def test_a_query_is_json_a_file_or_words(project):
    Path("q.json").write_text('{"path": "a", "id": "x"}', encoding="utf-16")
    words = ["@q.json", '{"id": "y"}', "body=a=b", "body=c", "outcome.expected=d"]
    assert read_query(words) == {"path": "a", "id": "y", "body": ["a=b", "c"], "outcome": {"expected": "d"}}


@pytest.mark.parametrize("word", ["path", "{path: a}", "@absent.json"])
def test_a_malformed_query_is_refused(evh, word):
    assert evh("capture", "--importer", "csv", "--query", word, code=2).err.startswith("error:")


def test_a_projects_importer_is_found_by_name_and_its_code_is_hashed(project):
    write_importer(project, "mine", GOOD)
    first = capture("mine", {"since": "2026-03-08"})
    write_importer(project, "mine", GOOD + "# changed")
    assert ids(first) == ["r7", "r8"]
    assert capture("mine").importer_sha256 != first.importer_sha256


def test_an_importer_may_sample_at_the_source_and_give_its_own_account(evh, project):
    Path("tickets.py").write_text(AT_THE_SOURCE)
    shown = evh("capture", "--importer", "tickets.py:Tickets", "--sample-rate", "0.2", "--capture", "c").out
    made = project.load(Capture, "c")
    assert ids(made) == ids(capture(query={"path": write_table("t.jsonl", ledger(100))}, sample_rate=0.2))
    assert (made.read, made.counts, made.details) == (100, {"without_content": 3}, {"api": "v2"})
    assert "without content: 3" in shown


def test_an_entry_point_is_found(project, monkeypatch):
    Path("site/tickets-1.0.dist-info").mkdir(parents=True)
    Path("site/tickets-1.0.dist-info/METADATA").write_text("Name: tickets\nVersion: 1.0\n")
    Path("site/tickets-1.0.dist-info/entry_points.txt").write_text("[evh.importers]\nhelpdesk = desk_plugin:Tickets\n")
    Path("site/desk_plugin.py").write_text(AT_THE_SOURCE)
    monkeypatch.syspath_prepend(project.root / "site")
    assert capture("helpdesk").kept == 100
    with pytest.raises(Refused, match="Did you mean 'helpdesk'"):
        capture("helpdsk")


def test_a_subclass_of_a_row_importer_is_not_bypassed(project):
    Path("some.py").write_text(
        "from evh.importers.rows import JsonlRows\n"
        "class Some(JsonlRows):\n"
        "    def records(self, query):\n"
        "        return (record for record in super().records(query) if record.id != 'r1')\n"
    )
    assert ids(capture("some.py", {"path": write_table("t.jsonl", ledger(3))})) == ["r0", "r2"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("yield {'id': 'a', 'body': 'b', 'created_at': '2026-03-09'}\n1 / 0", r"ZeroDivisionError.*mine.py, line 4"),
        ("raise SystemExit(0)", "failed: SystemExit"),
        ("return None", "failed: TypeError"),
        ("return (", "failed to load: SyntaxError"),
        ("yield {'id': 'old', 'body': 'b', 'created_at': '2020-01-01'}", "'old' is from 2020-01-01.*outside"),
        ("yield {'id': 'a', 'body': 'b'}", "'a' has no time"),
        ("yield {'id': 'a', 'body': 'b', 'feilds': {}}", "'a' is not valid.*feilds"),
        ("yield {'id': 'a', 'body': object()}", "'a' is not valid"),
        ("yield 'text'", "a record is not valid"),
    ],
)
def test_a_faulty_importer_is_refused_by_name_and_nothing_is_written(project, code, message):
    write_importer(project, "mine", code)
    before = snapshot(project.root)
    with pytest.raises(Refused, match=message):
        capture("mine", {"since": day(1)})
    assert snapshot(project.root) == before


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_row_importer_passes_the_check(evh, project, suffix):
    path = write_table(f"t.{suffix}", [row | {"id": f"../{row['id']}"} for row in ledger(20)])
    report = evh("importer-check", suffix.removesuffix(".gz"), "--query", f"path={path}", "--json").json
    assert (report["records"], [check["passed"] for check in report["checks"]]) == (20, [True] * 5)
    assert not project.data.exists()


@pytest.mark.parametrize(
    ("check", "code", "query"),
    [
        ("unique_ids", "return [{'id': 'a', 'body': 'b'}] * 2", "{}"),
        ("safe_ids", "yield {'id': '../a', 'body': 'b'}", "{}"),
        ("safe_ids", "yield {'id': 'a' * 256, 'body': 'b'}", "{}"),
        ("shape", "yield {'id': 1, 'body': 'b'}", "{}"),
        ("shape", "yield {'id': 'a', 'body': 'b', 'created_at': 'lately'}", "{}"),
        ("repeatable", "import os\nyield {'id': 'a', 'body': os.urandom(8).hex()}", "{}"),
        ("window", f"return {ledger(9)!r}", "{}"),
        ("window", f"return {ledger(9)!r}", f"since={day(2)}"),
        ("window", GOOD.replace("< query", "<= query"), f"until={day(5)}"),
    ],
    ids=lambda value: value[:20],
)
def test_each_check_fails_the_importer_that_breaks_it_alone(evh, project, check, code, query):
    write_importer(project, "mine", code)
    report = evh("importer-check", "mine", "--query", query, "--json", code=1).json
    assert [each["name"] for each in report["checks"] if not each["passed"]] == [check]
    assert evh("importer-check", "mine", "--query", query, code=1).out.count("FAIL") == 1


def test_an_importer_that_gives_nothing_does_not_pass(evh, project):
    write_importer(project, "mine", "return []")
    assert "nothing to check" in evh("importer-check", "mine", code=2).err
