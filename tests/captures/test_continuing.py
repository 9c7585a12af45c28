import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.captures import Capture, capture
from evh.importers import Sample
from evh.project import Refused

from support.captures import day, ids, ledger, stored, write_importer, write_table


def test_since_capture_is_the_whole_command_from_any_folder(evh, project, monkeypatch):
    Path("logs").mkdir()
    write_table("logs/a.csv", ledger(20))
    Path("evh.toml").touch()
    monkeypatch.chdir("logs")
    evh("capture", "--query", "path=*.csv", f"until={day(11)}", "--sample-rate", 0.5, "--seed", 3, "--capture", "c")
    write_table("b.csv", ledger(5, 20))
    monkeypatch.chdir(project.data)
    shown = evh("capture", "--since-capture", "c", "--json").json
    assert (shown["name"], shown["continues"]["name"], shown["read"]) == ("c-2", "c", 15)
    assert shown["query"] == {"path": "logs/*.csv", "since": day(11)}
    assert ids(project.load(Capture, "c-2")) == [f"r{at}" for at in range(10, 25) if Sample(0.5, 3).keeps(f"r{at}")]


def test_an_importers_file_is_found_again_from_another_folder(project, monkeypatch):
    write_importer(project, "mine", "return [{'id': 'a', 'body': query['path']}]")
    first = capture("data/importers/mine.py", {"path": "v1/logs"})
    monkeypatch.chdir(project.data)
    following = capture(since_capture=first.name)
    assert (following.importer, following.query) == ("data/importers/mine.py:Mine", {"path": "v1/logs"})


def test_it_starts_at_the_newest_time_read_even_if_that_was_not_kept(project):
    capture(query={"path": write_table("t.jsonl", ledger(9))}, sample_rate=0)
    assert capture(since_capture="t").query["since"] == capture(since_capture="t-2").query["since"] == day(9)


def test_late_records_are_kept_and_listed_only_on_request(evh, project):
    capture(query={"path": write_table("t.jsonl", ledger(9)), "since": day(3)})
    older = [{"id": id, "body": "b", "created_at": day(at)} for id, at in (("late", 4), ("before", 1))]
    write_table("t.jsonl", ledger(10) + older)
    assert ids(capture(since_capture="t")) == ["r9"]
    assert "late: 1 (late)" in evh("capture", "--since-capture", "t-2", "--late").out
    made = project.load(Capture, "t-3")
    assert (ids(made), made.late, made.counts) == (["late"], ["late"], {"already_held": 8})


def test_rows_without_times_continue_by_their_ids(project):
    capture(query={"path": write_table("t.csv", [{"q": "a"}] * 2), "body": "q"})
    write_table("t.csv", [{"q": "a"}] * 3 + [{"q": "b"}])
    assert [record["body"] for record in stored(capture(since_capture="t"))] == ["a", "b"]


def test_a_chain_cannot_be_broken(project):
    capture(query={"path": write_table("t.jsonl", ledger(3))})
    capture(since_capture="t")
    with pytest.raises(Refused, match="part of the chain"):
        capture(since_capture="t-2", name="t", force=True)
    with pytest.raises(Refused, match="needs --since-capture"):
        capture(query={"path": "t.jsonl"}, late=True)
    shutil.rmtree(project.folder(Capture, "t"))
    with pytest.raises(Refused, match="continues 't', which is gone"):
        capture(since_capture="t-2")


STEPS = st.lists(st.tuples(st.lists(st.integers(-4, 2), max_size=5), st.booleans(), st.booleans()), max_size=4)


@given(STEPS, st.sampled_from([None, 0.6]), st.booleans())
def test_a_chain_holds_each_record_once(project, steps, rate, derived):
    """At each step records arrive, some dated before it. It may set an until, and may look for late ones."""
    with tempfile.TemporaryDirectory() as folder:
        rows, query = ledger(1), {"path": "t.jsonl", "id": None if derived else "id"}
        write_table("t.jsonl", rows)
        chain = [capture(query=query, sample_rate=rate, project=folder)]
        for step, (offsets, until, late) in enumerate([*steps, ([], False, True)]):
            today = 5 + 3 * step
            rows += [{"id": f"{step}.{n}", "body": "b", "created_at": day(today + by)} for n, by in enumerate(offsets)]
            write_table("t.jsonl", rows)
            until = {"until": day(today)} if until else {}
            chain.append(capture(query=until, since_capture=chain[-1].name, late=late, project=folder))
        at_once = capture(query=query, sample_rate=rate, project=folder)
        assert sorted(id for link in chain for id in ids(link)) == sorted(ids(at_once))
        for link in chain[1:]:
            assert link.late == [record["id"] for record in stored(link) if record["created_at"] < link.starts_at]


def test_ambiguous_dates_are_read_in_the_order_that_the_chain_showed(project):
    def newest(date, **options):
        Path("t.csv").write_text(f"body,created_at\nq,{date}\n")
        return capture(query={"path": "t.csv"}, **options).newest[:10]

    assert newest("25/03/2026") == "2026-03-25"
    assert newest("04/05/2026", since_capture="t") == "2026-05-04"
    assert newest("05/06/2026", since_capture="t-2") == "2026-06-05"
    assert newest("07/25/2026", since_capture="t-3") == "2026-07-25"
