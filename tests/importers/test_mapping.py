import json
from pathlib import Path
from urllib.parse import unquote

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.captures import capture
from evh.importers import safe_id
from evh.importers.rows import JsonlRows
from evh.project import Refused
from evh.project.ids import are_safe

from support.captures import FORMATS, day, ids, ledger, small_shards, stored, write_table

ROW = {"Key": "007", "q": "why?", "ctx": "c", "a": "so", "at": "2026-03-04 12:00+02:00", "url": "u", "tag": "x|y, z"}


@pytest.fixture
def mapped(project):
    def records(rows, suffix="jsonl", **query):
        return stored(capture(query={"path": write_table(f"t.{suffix}", rows), **query}))

    return records


@pytest.mark.parametrize("suffix", FORMATS)
def test_one_mapping_serves_every_format(mapped, suffix):
    query = {"id": "key", "body": "Q", "outcome": {"expected": "a"}, "created_at": "at", "source": "url"}
    assert mapped([ROW], suffix, labels="tag", **query) == [
        {
            "id": "007",
            "body": "why?",
            "fields": {"ctx": "c"},
            "created_at": "2026-03-04T10:00:00Z",
            "source": "u",
            "labels": ["x|y, z"],
            "outcome": {"expected": "so"},
        }
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [(["q"], "why?"), (["q", "CTX"], {"q": "why?", "CTX": "c"}), ("q,a", {"q": "why?", "a": "so"})],
)
def test_several_body_columns_make_an_object(mapped, body, expected):
    assert mapped([ROW], body=body)[0]["body"] == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["A"], {"A": 1}),
        ({"first": "m.turns.0", "last": "m.turns.-1"}, {"first": "x", "last": "y"}),
        (["m.turns.0", "q", "*"], {"m.turns.0": "x", "q": "?", "a": 1, "m": {"turns": ["x", "y"]}}),
        ("m", {"turns": ["x", "y"]}),
        ([], None),
    ],
)
def test_fields_are_those_named(mapped, fields, expected):
    assert (
        mapped([{"q": "?", "a": 1, "m": {"turns": ["x", "y"]}}], body="q", fields=fields)[0].get("fields") == expected
    )


def test_a_path_looks_into_json_in_a_cell(mapped):
    assert mapped([{"request": '{"text": "hi"}'}], "csv", body="request.text")[0]["body"] == "hi"


def test_records_need_only_a_path_in_any_format(mapped):
    record = {"id": "a", "body": "b", "fields": {"n": 1}, "labels": ["x", "y|z"], "outcome": {"ok": True}}
    flat = {key: value if isinstance(value, str) else json.dumps(value) for key, value in record.items()}
    assert mapped([record]) == mapped([record], "parquet") == mapped([flat], "csv") == [record]
    assert mapped([record | {"extra": 2}])[0]["fields"] == {"n": 1, "extra": 2}


@pytest.mark.parametrize("query", [{}, {"body": "body", "outcome": "outcome"}])
def test_a_column_that_only_a_late_row_has_is_found(mapped, query):
    with small_shards(400):
        records = mapped([*ledger(50), {"id": "z", "body": "b", "outcome": {"ok": 1}}], **query)
    assert "outcome" not in records[0]
    assert records[-1] == {"id": "z", "body": "b", "outcome": {"ok": 1}}


VALUES = st.recursive(st.none() | st.integers() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=2))
OBJECTS = st.dictionaries(st.text(max_size=2), VALUES, max_size=2)


@given(
    st.fixed_dictionaries(
        {"id": st.text("a/. é", min_size=1).filter(str.strip), "body": st.text(max_size=3) | OBJECTS},
        optional={
            "fields": OBJECTS,
            "outcome": OBJECTS,
            "labels": st.lists(st.text("a|[", max_size=2), max_size=2),
            "source": st.sampled_from(["", "u", None]),
            "created_at": st.sampled_from([day(1), "2026-03-01", "2026-03-01T02:00:00.5+02:00", "", None]),
        },
    )
)
def test_a_record_is_stored_the_same_whatever_rows_stand_beside_it(project, record):
    alone, beside = (
        next(JsonlRows().records({"path": str(write_table("t.jsonl", rows))}))
        for rows in ([record], [record, {"id": 1, "body": 2, "other": 3}])
    )
    assert msgspec.json.encode(alone) == msgspec.json.encode(beside)


def test_without_an_id_repeats_are_numbered_and_none_is_dropped(mapped):
    records = mapped([{"q": "a", "n": 1}, {"q": "b", "n": 2}, {"q": "a", "n": 1}, {"q": "a", "n": 4}], body="q")
    first = records[0]["id"]
    assert [record["id"] for record in records] == [first, records[1]["id"], f"{first}-2", f"{first}-3"]
    assert [record.id for record in JsonlRows().records({"path": "t.jsonl", "body": "q"})] == [r["id"] for r in records]
    assert mapped([{"q": "a"}], "csv", body="q")[0]["id"] == first
    assert mapped([{"q": "a", "created_at": day(1)}], body="q")[0]["id"] != first


def test_repeats_without_an_id_are_sampled_together(project):
    write_table("t.jsonl", [{"q": f"text {at % 40}"} for at in range(120)])
    with small_shards(300):
        made = capture(query={"path": "t.jsonl", "body": "q"}, sample_rate=0.5)
    bodies = [record["body"] for record in stored(made)]
    assert 0 < made.kept == len(set(ids(made))) < made.read == 120
    assert {bodies.count(body) for body in bodies} == {3}


def test_columns_named_id_and_created_at_are_used_unless_the_query_says_no(mapped):
    rows = [{"ID": 2**70, "q": "a", "created_at": day(1)}]
    assert mapped(rows, body="q") == [{"id": str(2**70), "body": "a", "created_at": day(1)}]
    assert mapped(rows, body="q", id="", created_at=None)[0]["fields"] == {"ID": 2**70, "created_at": day(1)}


@given(st.lists(st.text(max_size=15) | st.sampled_from([".", "..", "a.b", "-a"]), max_size=4))
def test_ids_are_made_safe_and_can_be_given_back(texts):
    assert not are_safe(texts) or (all(texts) and texts == list(map(safe_id, texts)))
    for text, safe in zip(texts, map(safe_id, texts), strict=True):
        assert unquote(safe) == text
        assert Path(safe).name == safe
        assert "\0" not in safe


def test_ids_too_long_for_a_file_name_stay_distinct():
    one, two = safe_id("é" * 300 + "1"), safe_id("é" * 300 + "2")
    assert one != two
    assert len(one.encode()) <= 255


def test_a_conversation_is_split_at_its_last_assistant_turn(mapped):
    said = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    calls = [{"function": {"name": "f"}}]
    blocks = [{"type": "text", "text": "ok"}, {"type": "tool_use", "name": "f"}]
    endings = [{"content": "done"}, {"content": None, "tool_calls": calls}, {"content": blocks}]
    rows = [
        {"m": [*said, {"role": "assistant", **ending}, {"role": "user", "content": "thanks"}]} for ending in endings
    ]
    records = mapped([*rows, {"m": said[:2]}], messages="m")
    assert [record["body"] for record in records] == [said, said, said, said[:2]]
    assert [record.get("fields") for record in records] == [
        {"output": "done"},
        {"output": "", "tool_calls": [{"name": "f", "arguments": {}}]},
        {"output": "ok", "tool_calls": [{"name": "f", "arguments": {}}]},
        None,
    ]


def test_the_order_of_day_and_month_comes_from_the_column_or_the_query(mapped):
    rows = [{"body": "a", "created_at": "03/04/2026"}]
    with pytest.raises(Refused, match=r"(?s)line 2: .*03 April or 04 March.*date_order=dmy"):
        mapped(rows, "csv")
    assert mapped(rows, "csv", date_order="mdy")[0]["created_at"] == day(4)
    assert mapped([*rows, {"body": "b", "created_at": "03/25/2026"}], "csv")[0]["created_at"] == day(4)


@pytest.mark.parametrize(
    ("rows", "query", "message"),
    [
        ([ROW], {}, r"(?s)which column .* is the body.*Key, q, ctx"),
        ([ROW], {"body": "qq"}, r"(?s)no column 'qq'.*Known: Key, q"),
        ([{"q": {"text": 1}}], {"body": "q.txt"}, r"Did you mean 'q.text'"),
        ([ROW], {"body": "q", "outcome": ["answer"]}, "no column 'answer'"),
        ([ROW], {"bdy": "q"}, "Did you mean 'body'"),
        ([ROW], {"body": 3}, "query is wrong"),
        ([ROW], {"body": "q", "messages": "a"}, "both body and messages"),
        ([ROW], {"messages": "a"}, "line 1: 'a' is not a list of turns"),
        ([ROW], {"body": "q", "since": day(1)}, "window needs the time"),
        ([ROW], {"body": "q", "since": "whenever"}, "query's since"),
        ([ROW], {"body": "q", "since": day(2), "until": day(1)}, "is after its until"),
        ([ROW], {"body": "q", "created_at": "a"}, "line 1: in 'a', 'so' is not a time"),
        ([ROW, {"Key": "b"}], {"body": "q"}, "line 2: it has nothing in 'q'"),
        ([ROW, {"q": "b", "Key": " "}], {"body": "q", "id": "Key"}, "line 2: it has no id in 'Key'"),
        ([], {}, "is empty"),
    ],
)
def test_a_wrong_mapping_is_refused_and_nothing_is_written(mapped, project, rows, query, message):
    with pytest.raises(Refused, match=message):
        mapped(rows, **query)
    assert [path.name for path in project.root.iterdir()] == ["t.jsonl"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_bad_row_in_a_late_shard_is_named_by_its_place_in_the_file(mapped, suffix):
    rows = ledger(100)
    rows[89]["created_at"] = "never"
    place = "row 90" if suffix in ("json", "parquet") else "line 90" if "jsonl" in suffix else "line 91"
    with small_shards(400), pytest.raises(Refused, match=place):
        mapped(rows, suffix)


@pytest.mark.parametrize("path", ["logs", "logs/**/*.csv*", ["logs/a.csv", "logs/b"]])
def test_a_folder_or_a_glob_is_read_in_the_order_of_its_names(project, path):
    Path("logs/b").mkdir(parents=True)
    write_table("logs/b/c.csv.gz", [{"ID": "r2", "Body": "x"}])
    write_table("logs/a.csv", ledger(2))
    Path("logs/b/empty.csv").touch()
    Path("logs/notes.txt").write_text("not a table")
    assert ids(capture("csv", {"path": path})) == ["r0", "r1", "r2"]


def test_the_public_tables_give_their_figures(project, public_data):
    trials = stored(capture(query={"path": public_data / "tau-bench/outcomes.csv", "body": "task_id"}))
    assert (len(trials), len({trial["body"] for trial in trials})) == (200, 50)
    assert sum(float(trial["fields"]["reward"]) for trial in trials) == 84
    query = {"path": public_data / "gsm8k/example_model_solutions.jsonl", "body": "question"}
    solved = stored(capture(query=query | {"outcome": {"right": "175b_verification.is_correct"}}))
    assert (len(solved), sum(record["outcome"]["right"] for record in solved)) == (1319, 742)


@pytest.mark.parametrize(
    "time", ["2026-03-01T23:59:59.9999996Z", "2026-03-02 01:59:59.9999996+02:00", "2026-03-01T23:59:59.9999996"]
)
@pytest.mark.parametrize("other", [day(1), "1 March 2026"])
def test_a_window_sees_the_very_time_that_is_stored(mapped, time, other):
    rows = [{"id": "a", "body": "b", "created_at": time}, {"id": "b", "body": "b", "created_at": other}]
    assert mapped(rows, since=day(2)) == mapped(rows)[:1] == [{"id": "a", "body": "b", "created_at": day(2)}]
