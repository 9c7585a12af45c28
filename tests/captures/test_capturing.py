import json
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.captures import Capture, capture, check_capture, duplicate_ids
from evh.execution.executor import LocalPool
from evh.importers import Sample
from evh.project import Refused

from support.captures import FORMATS, Elsewhere, day, ids, ledger, small_shards, stored, write_table

MANUAL = Path(__file__).parents[2] / "docs" / "captures.md"


def drawn(seed, id):
    return int(sha256(f"{seed}:{id}".encode()).hexdigest()[:16], 16) / 2**64


def test_a_capture_records_exactly_how_it_was_read(evh, project):
    write_table("t.jsonl", [row | {"source": f"https://x.example/{row['id']}"} for row in ledger(28)])
    query = ["path=t.jsonl", "since=2026-03-05", f"until={day(15)}"]
    shown = evh("capture", "--importer", "jsonl", "--query", *query, "--sample-rate", 0.5, "--seed", 7, "--json").json
    kept = [f"r{at}" for at in range(4, 14) if drawn(7, f"r{at}") < 0.5]
    assert shown == json.loads(Path("data/captures/t/capture.json").read_text()) | {"created_at": shown["created_at"]}
    assert (shown["read"], shown["kept"], shown["sample"]) == (10, len(kept), {"rate": 0.5, "seed": 7})
    assert shown["window"] == {"since": day(5), "until": day(15)}
    assert shown["query"] == {"path": "t.jsonl", **shown["window"]}
    made = project.load(Capture, "t")
    lines = (made.folder / made.files["records"][0].file).read_bytes().splitlines()
    assert [(entry["id"], entry["source"], entry["sha256"]) for entry in next(made.batches("index", dict))] == [
        (id, f"https://x.example/{id}", sha256(line).hexdigest()) for id, line in zip(kept, lines, strict=True)
    ]


def test_the_sample_rule_draws_the_documented_number():
    assert not Sample(0.51113641, 7).keeps("a")
    assert Sample(0.51113643, 7).keeps("a")


def test_rate_0_keeps_nothing_and_seed_0_is_a_seed(project):
    query = {"path": write_table("t.jsonl", ledger(100))}
    empty = capture(query=query, sample_rate=0)
    assert (empty.read, empty.kept, stored(empty), list(check_capture(empty))) == (100, 0, [], [])
    assert ids(capture(query=query, sample_rate=0.3, seed=0)) == [
        f"r{n}" for n in range(100) if drawn(0, f"r{n}") < 0.3
    ]


@pytest.mark.parametrize("rate", ["1.5", "-0.1", "nan"])
def test_a_rate_that_is_no_share_is_refused(evh, rate):
    assert "from 0 to 1" in evh("capture", "--importer", "csv", f"--sample-rate={rate}", code=2).err


def test_the_manuals_sql_keeps_the_same_ids_in_duckdb(project):
    write_table("t.jsonl", [row | {"id": f"é{row['id']}"} for row in ledger(3000)])
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("CREATE TABLE records AS FROM read_ndjson('t.jsonl')")
    in_sql = [
        row[0] for row in database.execute(re.search(r"```sql\n(.*?)```", MANUAL.read_text(), re.S)[1]).fetchall()
    ]
    assert in_sql == ids(capture(query={"path": "t.jsonl"}, sample_rate=0.01, seed=7))
    assert in_sql


@settings(max_examples=30)
@given(
    st.permutations(ledger(60) + ledger(5)),
    st.sampled_from(FORMATS),
    st.integers(100, 3000),
    st.sampled_from([None, 0.2, 0.7]),
)
def test_what_is_kept_depends_on_neither_order_nor_shards_nor_workers(project, rows, suffix, size, rate):
    query = {"path": write_table(f"t.{suffix}", rows), "since": day(3)}
    with small_shards(size):
        made = [
            capture(query=query, name="c", force=True, sample_rate=rate, executor=executor)
            for executor in (LocalPool(1), LocalPool(3), Elsewhere())
        ]
    expected = {row["id"]: row for row in rows if row["created_at"] >= day(3) and drawn(0, row["id"]) < (rate or 1)}
    assert stored(made[-1]) == list(expected.values())
    assert len({each.hash for each in made}) == 1
    assert list(check_capture(made[-1])) == []
    assert len(list(made[-1].folder.iterdir())) == 2 + 2 * len(made[-1].files["records"])


@pytest.mark.parametrize("sort_from", [0, 1000])
def test_an_id_twice_is_kept_once_if_identical_and_else_refused(project, monkeypatch, sort_from):
    monkeypatch.setattr(duplicate_ids, "_SET_LIMIT", sort_from)
    rows = [{"id": "a", "body": {"x": 1, "y": 2}}, *ledger(50), {"id": "a", "body": {"y": 2, "x": 1}}]
    with small_shards(400):
        made = capture(query={"path": write_table("t.jsonl", rows)})
        assert (made.read, made.kept, made.counts) == (52, 51, {"repeated": 1})
        with pytest.raises(Refused, match="Two different records have the id 'a'"):
            capture(query={"path": write_table("t.jsonl", [*rows, {"id": "a", "body": "other"}])})


def test_rows_that_a_window_cannot_place_are_counted(evh):
    write_table("t.jsonl", [*ledger(3), {"id": "x", "body": "b"}])
    shown = evh("capture", "--query", "path=t.jsonl", f"since={day(2)}").out
    assert "kept 2 of 2" in shown
    assert "without time: 1" in shown


def test_a_record_of_many_megabytes_is_kept_whole(project):
    rows = [*ledger(2), {"id": "big", "body": "é\n" * 3_000_000}, *ledger(2, 2)]
    assert stored(capture(query={"path": write_table("t.jsonl", rows)})) == rows


def test_a_name_is_never_reused_without_force(evh, project):
    line = ["capture", "--query", f"path={write_table('t.jsonl', ledger(2))}", "--capture"]
    first = evh(*line, "c", "--json").json
    write_table("t.jsonl", ledger(3))
    assert "--force" in evh(*line, "c", code=2).err
    assert "cannot be the name" in evh(*line, "../x", code=2).err
    evh(*line, "c", "--force")
    assert (project.load(Capture, "c").kept, project.load(Capture, "c").supersedes) == (3, [first["hash"]])


def test_a_capture_in_a_batch_can_be_read_before_it_is_published(project):
    with project.batch():
        assert ids(capture(query={"path": write_table("t.csv", ledger(2))}, project=project)) == ["r0", "r1"]
        assert not project.data.exists()
    assert project.names(Capture) == ["t"]


def test_captures_are_listed_oldest_first(evh):
    assert "no captures yet" in evh("captures").out
    for name in ("b", "a"):
        capture(query={"path": write_table("t.jsonl", ledger(2))}, name=name)
    assert [each["name"] for each in evh("captures", "--json").json] == ["b", "a"]
    assert re.search(r"b +jsonl +2 +2 +2026-03-02", evh("captures").out)


def test_a_small_clean_file_loads_no_heavy_library(project):
    write_table("t.jsonl", ledger(100))
    code = "import sys; from evh.captures import capture; capture(query={'path': 't.jsonl'}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "msgspec" in loaded
    assert not loaded & {"numpy", "dateutil", "multiprocessing", "importlib.metadata", "charset_normalizer", "pyarrow"}
