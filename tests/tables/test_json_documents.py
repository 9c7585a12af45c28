import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import Refused
from evh.tables import open_table, read_rows

from support.captures import small_shards

ROWS = [{"q": "1+1", "turns": [{"q": "inner"}, {"q": "too"}]}, {"q": "très", "turns": []}]


@pytest.fixture
def read(tmp_path):
    def rows_of(text, name="t.json", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return [row for _, row in read_rows(tmp_path / name, **options)]

    return rows_of


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_with_one_list_of_rows_is_those_rows(read, indent):
    document = {"model": "m", "tags": ["a"], "errors": [], "run": {"seed": 1, "outputs": ROWS}, "after": 1.5}
    assert read(json.dumps(document, indent=indent)) == ROWS


def test_several_lists_are_listed_and_one_can_be_chosen(read):
    text = json.dumps({"train": [{"q": "other"}], "split": {"a.b": ROWS}})
    with pytest.raises(Refused, match=r"several lists of rows: train, split\.a\.b\.\n.*--rows train"):
        read(text)
    assert read(text, rows="split.a.b") == ROWS
    with pytest.raises(Refused, match="Did you mean 'train'"):
        read(text, rows="trian")


def test_a_single_row_that_holds_a_list_stays_a_row(read):
    row = {"q": "1+1", "turns": [{"text": "a"}]}
    assert read(json.dumps(row), "t.jsonl") == read(json.dumps(row, indent=1), expect=["q"]) == [row]


def test_a_key_beside_the_rows_that_is_named_as_their_column_does_not_hide_them(read):
    assert read(json.dumps({"q": "the template", "results": ROWS}), expect=["q"]) == ROWS


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
def test_objects_that_follow_one_another_are_rows_whatever_the_file_is_called(read, name, indent):
    assert read("\n".join(json.dumps(row, indent=indent) for row in ROWS), name) == ROWS


@pytest.mark.parametrize("table", [{"q": {"0": "a", "1": "b"}, "a": {"0": 1, "1": 2}}, {"q": ["a", "b"], "a": [1, 2]}])
def test_an_object_of_columns_is_not_taken_for_one_row(read, table):
    with pytest.raises(Refused, match='orient="records"'):
        read(json.dumps(table), expect=["q"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"rows": [\n{"a": 1},\n{"a": 2}', "line 3: .*ends too soon"),
        ('[{"a": 1},\n{"a": "cut', "line 2: .*ends too soon"),
        ('[{"a": 1},\n]', "line 2: it is not valid JSON"),
        ('[{"a": 1}\n{"a": 2}]', "line 2: it is not valid JSON"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 2: .*more follows the array"),
        ('{"rows": [{"a": 1}],\n oops}', "line 2: it is not valid JSON"),
        ("[" + '{"a": 1},\n' * 60_000 + "{oops}]", "line 60001: it is not valid JSON"),
        ("[" * 100_000, "200 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_document_is_refused_with_its_line(read, text, message):
    with pytest.raises(Refused, match=message):
        read(text)


TEXTS = st.lists(st.sampled_from([',{"a"', ', {"a"', "}", "]", "\\", '"', "é", "😀", "x" * 90]), max_size=5).map(
    "".join
)
VALUES = st.recursive(
    TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


@given(
    st.lists(st.fixed_dictionaries({"a": VALUES}), min_size=1, max_size=40),
    st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}]),
    st.integers(1, 900),
    st.booleans(),
)
def test_streaming_gives_the_rows_of_decoding_at_once_wherever_the_chunks_end(tmp_path, rows, style, size, wrapped):
    document = {"n": 10**30, "rows": rows, "z": "z"} if wrapped else rows
    (tmp_path / "t.json").write_text(json.dumps(document, **style), "utf-8")
    with small_shards(size):
        table = open_table(tmp_path / "t.json")
        assert [row for batch in table.batches() for row in batch.rows()] == rows
        assert [row for shard in table.shards(size) for batch in table.read(shard) for row in batch.rows()] == rows


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_array_on_one_line_is_never_held_whole(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"rows": [{"q": "x" * 1000}] * 30_000}))
    counts = []
    assert peak_bytes(lambda: counts.extend(map(len, open_table(tmp_path / "t.json").batches()))) < 5 << 20
    assert sum(counts) == 30_000


@pytest.mark.parametrize(
    ("name", "start", "filling"),
    [
        ("t.jsonl.gz", b'{"q":1}\n{"q":"', b"x"),
        ("t.csv.gz", b"q\n", b"x"),
        ("t.csv.gz", b'q\n"', b"x" * 63 + b"\n"),
        ("t.json.gz", b'[{"q":1},\n{"q":"', b"x"),
        ("t.json.gz", b'{"rows": [\n{"q":[', b"{}, "),
    ],
)
def test_a_gzip_record_past_the_limit_is_refused_without_unpacking_the_rest(tmp_path, name, start, filling):
    megabyte = gzip.compress(filling * (2**20 // len(filling)))
    (tmp_path / name).write_bytes(gzip.compress(start) + megabyte * 200 + b"reaching this would be another error")

    def cut():
        with pytest.raises(Refused, match=r"line 2: .*64 MB"):
            list(open_table(tmp_path / name).shards(16 << 20))

    assert peak_bytes(cut) < 450 << 20


def test_a_gzip_trace_file_that_is_one_huge_document_is_refused(evh):
    Path("t.json.gz").write_bytes(gzip.compress(b'{"resourceSpans": "') + gzip.compress(b"x" * 2**20) * 1000)
    assert "128 MB a document" in evh("capture", "--importer", "otlp", "--query", "path=t.json.gz", code=2).err
