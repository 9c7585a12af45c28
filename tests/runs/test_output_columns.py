import pytest

from support.commands import write_jsonl

LONG = "x" * 200


@pytest.mark.parametrize(
    ("old", "new", "flags", "disagree"),
    [
        ('{"a": 1, "b": [2]}', '{"b":[2.0],"a":1}', (), 0),
        ('```json\n{"a": 1}\n```', {"a": 1}, (), 0),
        ({"a": 1}, {"a": True}, (), 1),
        (LONG, LONG, (), 0),
        (LONG, f"{LONG}y", (), 1),
        ({"a": None}, {"b": None}, ("--decision", "a"), 1),
    ],
)
def test_stored_decisions_differ_only_where_the_answers_do(evh, old, new, flags, disagree):
    write_jsonl("d.jsonl", [{"q": "q", "old": old, "new": new}])
    evh("eval", "d.jsonl", "--input", "q", "--output", "old", "new", *flags)
    assert evh("inspect", "--json").json["signals"]["disagree"] == disagree
