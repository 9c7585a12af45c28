import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import files
from evh.project.files import Appender, LineFinder, PartWriter, read_appended, read_parts
from evh.project.hashing import hash_file
from evh.project.values import MISSING, as_number, lookup

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)


@given(st.lists(st.lists(values, min_size=1), min_size=1, max_size=3), st.data())
def test_any_lines_read_back_in_order_and_by_number(tmp_path_factory, groups, data):
    folder, parts = tmp_path_factory.mktemp("parts"), []
    for number, group in enumerate(groups):
        with PartWriter(folder, f"p{number}") as writer:
            writer.write(group)
            parts.append(writer.finish())
    every = [value for group in groups for value in group]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK_BYTES", data.draw(st.integers(1, 64)))
        assert [value for batch in read_parts(folder, parts, object) for value in batch] == every
        finder = LineFinder(folder, parts)
        for lines in data.draw(st.lists(st.lists(st.integers(0, len(every) - 1)), max_size=3)):
            assert finder.take(lines, object) == [every[line] for line in lines]
        start, stop = (data.draw(st.integers(0, len(every))) for _ in range(2))
        assert finder.take(range(start, stop), object) == every[start:stop]


def test_an_appended_file_cut_at_any_byte_keeps_its_whole_lines_and_can_grow(tmp_path):
    path, whole = tmp_path / "log.jsonl", '{"a":"é"}\n{"a":"\u2028"}\n'.encode()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        before = read_appended(path, dict)
        assert before == [{"a": "é"}, {"a": "\u2028"}][: whole[:length].count(b"}")]
        with Appender(path) as log:
            log.add([{"a": 3}])
        assert read_appended(path, dict) == [*before, {"a": 3}]


@pytest.mark.parametrize(
    ("path", "found"),
    [("a.b", 1), ("a.c.-1", 3), ("a.c.2", MISSING), ("x.y.z", 4), ("json.k", 5), ("a.b.c", MISSING), ("", MISSING)],
)
def test_a_dotted_path_goes_through_lists_dotted_keys_and_json_text(path, found):
    assert lookup({"a": {"b": 1, "c": [2, 3]}, "x.y": {"z": 4}, "json": '{"k": 5}'}, path) == found


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("0,5", 0.5),
        ("0,125", 0.125),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("$3", 3),
        ("80%", 0.8),
        ("−1e3", -1000),
    ],
)
def test_a_number_is_read_as_spreadsheets_write_it(text, number):
    assert as_number(text) == number


@pytest.mark.parametrize("text", ["1,234", "nan", "inf", "", "1,2,3", "three", None])
def test_what_is_not_surely_a_number_is_refused(text):
    with pytest.raises(ValueError, match=r"not a number|comma"):
        as_number(text)


def test_a_file_of_many_buffers_is_stored_in_order_and_a_failed_write_is_raised(tmp_path, monkeypatch):
    monkeypatch.setattr("evh.project.files.BUFFER_BYTES", 100)
    with PartWriter(tmp_path, "numbers") as writer:
        for number in range(2000):
            writer.write([number])
        part = writer.finish()
    assert [number for batch in read_parts(tmp_path, [part], int) for number in batch] == list(range(2000))
    assert part.sha256 == hash_file(tmp_path / part.file)

    with PartWriter(tmp_path, "lost") as writer:
        store, failures = writer._store, [OSError("No space left on device")]

        def fail_once(blocks):
            if failures:
                raise failures.pop()
            store(blocks)

        writer._store = fail_once
        writer.write(["x" * 200])
        with pytest.raises(OSError, match="No space"):
            writer.finish()
    assert [path.name for path in tmp_path.glob("*lost*")] == []
