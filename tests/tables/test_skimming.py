"""Reading only some columns gives what reading everything does."""

import csv
import io
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.captures import capture
from evh.project import Refused, text
from evh.tables import csv_block, delimited, open_table
from evh.tables.csv_dialect import Dialect

from support.captures import ids, ledger, write_table

CELLS = st.text('ab,"\n\r é\0\\#\ufeff', max_size=4) | st.sampled_from(["NA", "null", "1.0"])
DAMAGE = [b'"', b",", b"\n", b"\r", b"\xff", b"\n\n", b"\nid,body,more\n", b"\n,,\n", b'x"y', b"\xef\xbb\xbf"]


def seen(batches):
    try:
        return [
            row
            for batch in batches
            for row in zip(
                [number + batch.shard.table.rows_before(batch.shard) for number in batch.numbers()],
                batch.rows(),
                *batch.cells(("id", "more", "absent")),
                *batch.cells(("body",)),
                strict=True,
            )
        ]
    except Refused as error:
        return error.message


@settings(max_examples=400)
@given(
    rows=st.lists(st.tuples(CELLS.map("r".__add__), CELLS, CELLS), min_size=3, max_size=20),
    damage=st.none() | st.tuples(st.floats(0, 1), st.sampled_from(DAMAGE)),
    ending=st.sampled_from(["\n", "\r\n"]),
    block=st.integers(20, 80),
    title=st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_a_skimmed_csv_has_the_same_rows_lines_and_refusals(tmp_path, rows, damage, ending, block, title):
    written = io.StringIO()
    csv.writer(written, lineterminator="\r\n").writerows(rows)
    data = written.getvalue().replace("\r\n", ending).encode()
    if damage:
        at = len(data[: int(damage[0] * len(data))].decode(errors="ignore").encode())
        data = data[:at] + damage[1] + data[at:]
    path = tmp_path / "t.csv"
    path.write_bytes(f"{title}id,body,more{ending}".encode() + "é,1,2\n".encode() * 60 + data)
    table = open_table(path, expect=["id"])
    whole = seen(table.batches())
    with (
        mock.patch.object(delimited, "LARGE_BYTES", 0),
        mock.patch.object(text, "BLOCK_BYTES", block),
        mock.patch.object(csv_block, "_GROUP_BYTES", 150),
    ):
        assert seen(table.skim(delimited.Shard(table), ["more"])) == whole
        assert seen(batch for shard in table.shards(100) for batch in table.skim(shard, ["more"])) == whole


@settings(max_examples=500)
@given(written=st.text('a,"\n ', max_size=40), spaced=st.booleans(), tail=st.integers(1, 30))
def test_the_last_row_found_from_a_blocks_end_is_the_one_found_from_its_start(written, spaced, tail):
    dialect = Dialect(",", spaced=spaced)
    with mock.patch("evh.tables.csv_dialect._TAIL_BYTES", ()):
        expected = list(dialect.whole_rows([written.encode()]))
    with mock.patch("evh.tables.csv_dialect._TAIL_BYTES", (tail,)):
        assert list(dialect.whole_rows([written.encode()])) == expected


def test_a_large_csv_is_sampled_without_parsing_the_rows_that_are_left_out(project, monkeypatch):
    write_table("log.csv", [row | {"body": 'a "b",\nc'} for row in ledger(3000)])
    expected = capture("csv", {"path": "log.csv"}, sample_rate=0.1)
    parsed, tidy = [], delimited.Header.tidy
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(
        delimited.Header, "tidy", lambda self, batch, hint: parsed.append(len(batch)) or tidy(self, batch, hint)
    )
    assert capture("csv", {"path": "log.csv"}, sample_rate=0.1).files == expected.files
    assert sum(parsed) < 1000


@pytest.mark.parametrize(
    ("name", "place"), [("log.jsonl", "line 3000"), ("log.json", "row 3000"), ("log.csv", "line 3001")]
)
def test_a_damaged_byte_is_refused_in_a_row_that_the_sample_leaves_out(project, monkeypatch, name, place):
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    path = write_table(name, ledger(3000))
    path.write_bytes(path.read_bytes().replace(b"text 2999", b"\xff").replace(b"text 1", "é".encode()))
    with pytest.raises(Refused, match=f"{place}: it is not UTF-8"):
        capture(None, {"path": name}, sample_rate=0)


def test_parquet_groups_outside_a_window_have_only_their_keys_decoded(project, monkeypatch):
    write_table("log.parquet", ledger(28))
    asked, real = [], pq.ParquetFile.iter_batches
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *a, **k: asked.append(a[2:]) or real(*a, **k))
    assert ids(capture("parquet", {"path": "log.parquet", "since": "2026-03-27"})) == ["r26", "r27"]
    assert [groups for groups, columns in asked if "body" in columns] == [[3]]


def test_parquet_batches_can_be_read_in_any_order_after_the_file_was_passed(tmp_path):
    rows = [{"a.b": at, "a": {"b": str(at)}} for at in range(5000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet", row_group_size=3000)
    batches = list(open_table(tmp_path / "t.parquet").batches())
    for batch in reversed(batches):
        assert batch.rows() == [rows[number - 1] for number in batch.numbers()]
        assert batch.take([1]).cells(("a.b", "absent")) == [[batch.numbers()[0]], [None]]
    assert sum(map(len, batches)) == 5000
