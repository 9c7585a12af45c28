import csv
import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.datasets import Dataset
from evh.project import Refused
from evh.tables import match_column, open_table, read_rows, read_text, table_format

from support.captures import small_shards

CSV = 'id,question,answer\n007,"Où, très loin?",a\nb,"say ""hi""",b\n'
ROWS = [{"id": "007", "question": "Où, très loin?", "answer": "a"}, {"id": "b", "question": 'say "hi"', "answer": "b"}]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def rows_of(name, data, **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return [row for _, row in read_rows(tmp_path / name, **options)]

    return rows_of


def rewritten(delimiter, before="", pad=()):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([*row, *pad] for row in csv.reader(io.StringIO(CSV)))
    return before + out.getvalue()


SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "windows": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16 crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "no last line break": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(
    ("name", "text"), [("t.csv", CSV), ("t.jsonl", JSONL), ("t.json", json.dumps(ROWS, indent=1, ensure_ascii=False))]
)
def test_a_file_reads_the_same_however_it_was_saved(read, name, text, how):
    assert read(name, SAVED[how](text)) == ROWS


@pytest.mark.parametrize("expect", [(), ["QUESTION"]])
@pytest.mark.parametrize(
    "text",
    [
        rewritten(";"),
        rewritten("\t"),
        rewritten("|"),
        rewritten(";", "sep=;\n"),
        rewritten(",", "Export, of March\n\n"),
        rewritten(",", "Question,,\n,,\n"),
        rewritten(";", "Report for March, April\n"),
        rewritten(",", pad=["", ""]),
        CSV + ",,\n,,\n",
        CSV.replace("\nb,", "\nid,question,answer\nb,"),
        "".join(f",{line}\n" for line in CSV.splitlines()),
        'id, question, answer\n007, "Où, très loin?", a\nb, "say ""hi""", b\n',
        CSV.replace("id,question", " id ,question "),
    ],
)
def test_a_spreadsheets_layout_does_not_change_its_rows(read, text, expect):
    assert read("t.csv", text, expect=expect) == ROWS


def test_the_public_csv_cases_read_as_their_json(public_data):
    files = sorted((public_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(files) > 10
    for path in files:
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_text())
        assert [row for _, row in read_rows(path)] == expected, path.name


def test_one_column_is_not_split_at_the_semicolons_in_its_text(read):
    assert read("t.csv", "q\na; b\nc; d\ne; f\n", expect=["q"]) == [{"q": "a; b"}, {"q": "c; d"}, {"q": "e; f"}]


def test_a_cell_that_equals_an_expected_name_does_not_become_the_header(read):
    assert read("t.csv", "a,b\n1,2\ntext,3\n", expect=["text"]) == [{"a": "1", "b": "2"}, {"a": "text", "b": "3"}]


def test_an_unnamed_column_that_holds_something_is_kept(read):
    assert read("t.csv", ",q\n0,a\n1,b\n") == [{"column_1": "0", "q": "a"}, {"column_1": "1", "q": "b"}]


def test_a_tsv_from_a_database_keeps_its_quotes(read):
    assert read("t.tsv", 'id\tq\n1\t"Stop" she said\n') == [{"id": "1", "q": '"Stop" she said'}]


@pytest.mark.parametrize("cell", ["a\0b", "a\u2028b\x85c\x0cd", "x" * 2**20, 'a 5" disk'], ids=lambda cell: cell[:3])
def test_odd_characters_and_large_cells_are_kept(read, cell):
    row = {"id": "1", "q": cell}
    assert read("t.csv", f"id,q\n1,{cell}\n") == read("t.jsonl", json.dumps(row, ensure_ascii=False)) == [row]


def test_json_keeps_every_digit_and_reads_nan_as_nothing(read):
    text = '{"n": 123456789012345678901234567890, "x": NaN}'
    assert read("t.jsonl", text) == read("t.json", f"[{text}]") == [{"n": 123456789012345678901234567890, "x": None}]
    assert read("t.jsonl", '{"n": 123456789012345678901234567890}') == [{"n": 123456789012345678901234567890}]


def test_windows_text_is_found_behind_a_long_plain_start(read):
    assert read("t.csv", ("q\n" + "plain\n" * 60_000 + "très\n").encode("cp1252"))[-1] == {"q": "très"}


def test_another_encoding_can_be_named(read):
    assert read("t.csv", "q\n日本\n".encode("shift_jis"), encoding="shift_jis") == [{"q": "日本"}]
    with pytest.raises(Refused, match="no encoding 'klingon'"):
        read("t.csv", "q\n1\n", encoding="klingon")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.jsonl", '{"a":1}\n\n{"a":\n', "line 3: it is not valid JSON"),
        ("t.jsonl", '{"a":1}\n[1]\n', "line 2: it is not a JSON object"),
        ("t.jsonl", '{"a":1} {"a":2}\n', "line 1: it is not valid JSON"),
        ("t.jsonl", '{"a":"\\ud83d"}\n', "line 1: it has half of a character"),
        ("t.jsonl", '{"a":' + "[" * 200 + "]" * 200 + "}", "line 1: .* 200 levels"),
        ("t.jsonl", '{"a":' + "[" * 100_000, "line 1: .* 200 levels"),
        ("t.json", '[{"a":1},\n{"a":}]', "line 2: it is not valid JSON"),
        ("t.json", '[{"a":1}, 2]', "row 2: it is not a JSON object"),
        ("t.csv", 'a,b\n"1\n1",2\n3,4,5\n6,7\n', "line 4: it has 3 cells, and the header names 2"),
        ("t.csv", 'a,b\n1,2\n3,"4\n5,6\n', "line 3: a quote is never closed"),
        ("t.csv", "a,a\n1,2\n", "more than one column named 'a'"),
        ("t.csv", "a,b\n1,très\n2,".encode() + b"\xff\n", "line 3: it is not UTF-8"),
        ("t.csv", b"PK\x03\x04\x14\x00", "workbook"),
        ("t.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-9], "damaged gzip"),
        ("t.parquet", b"not parquet", "cannot be read as Parquet"),
        ("t.docx", b"", "does not say what kind of table"),
        ("t.xlsx", b"PK", "cannot be read as a workbook"),
        ("t.arrow", b"not arrow", "cannot be read as Arrow"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(read, name, data, message):
    with pytest.raises(Refused, match=message):
        read(name, data)


def test_200_levels_of_nesting_are_read(read):
    assert len(read("t.jsonl", '{"a":' + "[" * 199 + "1" + "]" * 199 + "}")) == 1


@pytest.mark.parametrize(("name", "start"), [("t.jsonl", '{"q":1}\n{"q":"'), ("t.csv", 'q\n"')])
def test_a_record_past_64_mb_is_refused(read, name, start):
    with pytest.raises(Refused, match=r"line 2: .* 64 MB"):
        read(name, start + "x" * (2**26 + 10))


def test_rows_are_numbered_by_the_line_on_which_they_start(tmp_path):
    (tmp_path / "t.csv").write_text('Title\n\na,b\n"1\n1",2\n\n3,4\n')
    assert [line for line, _ in read_rows(tmp_path / "t.csv")] == [4, 7]


def test_parquet_values_become_json_values(tmp_path):
    time = datetime(2026, 3, 4, 10, tzinfo=UTC)
    full = {"at": time, "on": date(2026, 3, 4), "price": Decimal("1.10"), "raw": b"x", "turns": [{"at": time}, None]}
    table = pa.Table.from_pylist([full, {}, full]).append_column(
        "map", pa.array([[("k", 1)], None, [("k", 1)]], pa.map_(pa.string(), pa.int64()))
    )
    pq.write_table(table, tmp_path / "t.parquet")
    stamp = "2026-03-04T10:00:00Z"
    row = {"at": stamp, "on": "2026-03-04", "price": "1.10", "raw": "x", "turns": [{"at": stamp}, None]}
    row["map"] = {"k": 1}
    assert list(read_rows(tmp_path / "t.parquet")) == [(1, row), (2, dict.fromkeys(row)), (3, row)]


@given(st.lists(st.text('a,"\n\r é', max_size=150), min_size=1, max_size=30), st.integers(1, 600), st.booleans())
def test_shards_of_a_csv_hold_each_row_once_wherever_its_quotes_fall(tmp_path, cells, size, mark):
    out = io.StringIO()
    for at, cell in enumerate(cells):
        out.write(f'{at}" disk,')
        csv.writer(out).writerow([cell])
    (tmp_path / "t.csv").write_bytes(("\ufeff" * mark + '"id",q\n' + out.getvalue()).encode())
    with small_shards(size):
        table = open_table(tmp_path / "t.csv")
        rows = [row for shard in table.shards(size) for batch in table.read(shard) for row in batch.rows()]
    assert rows == [{"id": f'{at}" disk', "q": cell} for at, cell in enumerate(cells)]


def test_columns_match_exactly_or_else_ignoring_case():
    assert match_column("ID", ["id", "ID"]) == "ID"
    assert match_column("Id", ["id", "ID"]) is None
    assert match_column(" question", ["Question "]) == "Question "
    assert match_column("turns.0.Text", ["Turns"]) == "Turns.0.Text"
    assert match_column("a.b", ["A.B", "a"]) == "A.B"


def test_the_format_comes_from_the_suffix():
    assert [table_format(name) for name in ("a.CSV", "a.b.jsonl.gz", "a.ndjson")] == ["csv", "jsonl", "jsonl"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_text_file_reads_the_same_in_each_usual_encoding(tmp_path, encoding):
    (tmp_path / "t.txt").write_bytes("très €".encode(encoding))
    assert read_text(tmp_path / "t.txt") == "très €"


def test_a_folder_gives_its_rotated_logs_and_names_what_it_leaves_out(evh, project):
    Path("logs").mkdir()
    for name in ("app.jsonl", "app.jsonl.1", "app.jsonl-20260304", "old.json"):
        Path("logs", name).write_text(json.dumps({"body": name}))
    Path("logs/app.jsonl.2.gz").write_bytes(gzip.compress(b'{"body": "packed"}'))
    done = evh("capture", "--importer", "jsonl", "--query", "path=logs", "--json")
    assert (done.json["kept"], "old.json" in done.err) == (4, True)


def test_a_number_past_any_float_is_refused_and_not_lost(read):
    with pytest.raises(Refused, match=r"line 1: .*1e400 is too large"):
        read("t.jsonl", '{"a": 1e400}\n')


@pytest.mark.parametrize(
    ("kind", "stored", "read"),
    [
        (pa.binary(), [b"\xff\x00", b"a"], ["/wA=", "a"]),
        (pa.large_binary(), [b"hello", b""], ["hello", ""]),
        (pa.dictionary(pa.int32(), pa.binary()), [b"hello"], ["hello"]),
        (pa.time64("ns"), [1_500_000_001], ["00:00:01.500000"]),
        (pa.duration("ns"), [1_500_000_001], ["PT1.5S"]),
        (pa.float32(), [0.1, 0.7], [0.1, 0.7]),
        (pa.float64(), [1.0, 0.5, 1e300], [1, 0.5, 1e300]),
        (pa.list_(pa.float32(), 1), [[0.1]], [[0.1]]),
        (pa.map_(pa.int8(), pa.float32()), [[(1, 0.1)], [], [(2, None)]], [{"1": 0.1}, {}, {"2": None}]),
        (None, [{"x": 1}, {"y": b"\xff"}], [{"x": 1}, {"y": "/w=="}]),
    ],
)
def test_parquet_cells_read_as_they_were_meant(tmp_path, kind, stored, read):
    gap = [] if kind and pa.types.is_fixed_size_list(kind) else [None]
    pq.write_table(pa.table({"c": pa.array(stored + gap, kind)}), tmp_path / "t.parquet")
    assert repr([row["c"] for _, row in read_rows(tmp_path / "t.parquet")]) == repr(read + gap)


def test_a_partitioned_folder_keeps_its_partition_columns(evh, project):
    table = pa.table({"id": ["1", "2"], "q": ["a", "b"], "model": ["x/y", None], "day": ["mon", "tue"]})
    pq.write_to_dataset(table, "hive", partition_cols=["model", "day"])
    evh("dataset-create", "--dataset-id", "d", "--source", "hive", "--body", "q")
    found = {item.id: (item.fields.get("model"), item.fields["day"]) for item in project.load(Dataset, "d")}
    assert found == {"1": ("x/y", "mon"), "2": (None, "tue")}


@pytest.mark.parametrize("last", ["Total,,7", ',Grand total:,"1,200.5"', "Average,0.5,75%\n,,"])
def test_a_last_row_of_totals_is_refused_and_is_an_item_anywhere_else(read, last):
    with pytest.raises(Refused, match="line 3: it looks like a row of totals"):
        read("t.csv", f"q,a,b\nx,1,2\n{last}\n")
    assert len(read("t.csv", f"q,a,b\n{last}\nTotal,noun,2\n")) == 2
