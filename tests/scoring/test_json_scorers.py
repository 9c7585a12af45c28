import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import Refused, patterns
from evh.scoring import parse_scorer, parse_scorers
from evh.scoring.json_scorers import MOST_FIELDS, with_field_scorers

from support.model_servers import ModelServer
from support.scoring import outcome, score

SURROUNDINGS = [
    "{right}",
    "```json\n{right}\n```",
    "Here it is:\n```\n{right}\n```\nAnything else?",
    "Sure [see 1]! {right} Hope that helps [2].",
    "<think>Maybe {other}</think>{right}",
    "A draft: {other}\nThe result:\n```JSON\r\n{right}\r\n```",
    "Not {other} but {right}.",
]
texts = st.text('ab {}[]"\\é', max_size=6)
objects = st.dictionaries(
    texts, st.recursive(texts | st.integers(), lambda inner: st.lists(inner, max_size=2)), max_size=3
)


@st.composite
def replies(draw, right, other):
    indent = draw(st.sampled_from([None, 2]))
    layout = {"indent": indent, "sort_keys": draw(st.booleans()), "ensure_ascii": draw(st.booleans())}
    return draw(st.sampled_from(SURROUNDINGS)).format(right=json.dumps(right, **layout), other=json.dumps(other))


@pytest.mark.parametrize("scorer", ["json", "fields", "schema"])
@given(st.data(), objects)
def test_right_json_is_right_whatever_surrounds_it_and_another_items_is_not(scorer, data, shared):
    right, other = shared | {"id": 1}, shared | {"id": 2}
    reply = data.draw(replies(right, other))
    labels = [{"const": each} for each in (right, other)] if scorer == "schema" else [right, other]
    assert [score(scorer, reply, label).right for label in labels] == [True, False]


@pytest.mark.parametrize(
    ("reply", "label", "wanted"),
    [
        ('{"a": 1.0}', {"a": 1}, 1),
        ('{"a": true}', {"a": 1}, 0),
        ('{"a": null}', "{'a': None}", 1),
        ("The list is [1, 2].", [1, 2], 1),
        ('{"outer": {"a": 1}, "b": ', {"a": 1}, "no_answer"),
        ('{outer: {"a": 1}}', {"a": 1}, "no_answer"),
        ('Draft: {"a": 1}\n```json\n{"a": 2,}\n```', {"a": 1}, "no_answer"),
        ("{'a': 1}", {"a": 1}, "no_answer"),
        ('{"a": "<think>x</think>"}', {"a": "<think>x</think>"}, 1),
        ("[" * 100_000, [], "no_answer"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_part_of_broken_json_is_not_the_answer(reply, label, wanted):
    assert outcome("json", reply, label) == wanted


def test_a_path_looks_into_json_amid_prose():
    assert outcome({"path": "kind"}, '<think>{"kind": "noise"}</think>It is {"kind": "bug"}.', "bug") == 1


INVOICE = {"vendor": "Acme", "total": 1200.5, "due": None, "buyer": {"zip": "01234"}, "lines": [{"sku": "a"}]}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"vendor": " ACME", "total": "$1,200.50", "extra": 1, "lines": [{"sku": "A"}]}, None),
        ({"total": 1200}, "wrong: total"),
        ({"due": "May", "vendor": None}, "wrong: vendor, due"),
        ({"buyer": {"zip": 1234}}, "wrong: buyer.zip"),
        ({"buyer": "01234"}, "wrong: buyer.zip"),
        ({"lines": []}, "wrong: lines"),
    ],
)
def test_fields_scores_the_share_that_is_right_and_names_the_rest(changes, reason):
    found = score("fields", INVOICE | changes, INVOICE)
    wrong = len(reason.split(",")) if reason else 0
    assert (found.score, found.reason) == ((5 - wrong) / 5, reason)


def test_one_field_is_scored_only_where_the_label_has_it():
    spec = {"type": "fields", "field": "total"}
    assert [outcome(spec, reply, INVOICE) for reply in ({"total": 1200.5}, {"vendor": "Acme"}, "No.")] == [
        1,
        0,
        "no_answer",
    ]
    assert {score(spec, "", {"vendor": "Acme"}, status=status).fault for status in ("ok", "empty")} == {"unlabelled"}
    assert outcome(spec, INVOICE, "Acme") == "unreadable"


def test_each_field_in_the_labels_gets_a_scorer_once():
    labels = [[{"a": 1}], None, ['{"b": {"c d": 1}, "a": 2}'], [{"b": {"c-d": 1}}], ["no object"]]
    specs = with_field_scorers(parse_scorers(["fields", "json"], "the test"), labels)
    assert [(each.name, each.field) for each in specs[2:]] == [
        ("fields.a", "a"),
        ("fields.b.c-d", "b.c d"),
        ("fields.b.c-d_2", "b.c-d"),
    ]
    assert with_field_scorers(specs, labels) == specs


def test_labels_with_endless_keys_do_not_make_endless_scorers():
    labels = [[{"common": 1, f"key{number}": 1}] for number in range(100)]
    specs = with_field_scorers([parse_scorer("fields", "the test")], labels)
    assert [each.field for each in specs] == [None, "common"]
    wide = [[{f"key{number}": 1 for number in range(100)}]] * 2
    assert len(with_field_scorers(specs[:1], wide)) == 1 + MOST_FIELDS


def test_the_scorers_of_fields_follow_the_scorer_that_they_came_from():
    labels = [[{"a": 1}]]
    before = with_field_scorers(parse_scorers(["fields", "json"], "the test"), labels)
    moved = parse_scorer({"type": "fields", "path": "result"}, "the test")
    after = with_field_scorers([moved, *before[1:]], labels, before)
    assert [(each.name, each.path) for each in after] == [("fields", "result"), ("json", None), ("fields.a", "result")]
    assert with_field_scorers(before[1:], labels, before) == [before[1]]


PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


def test_a_schema_needs_no_labels_and_says_where_an_answer_breaks_it():
    found = [score({"schema": PERSON}, reply) for reply in ('{"age": 3}', '{"age": "3"}', "Three.")]
    assert [(each.score, each.reason) for each in found] == [
        (1, None),
        (0, "at $.age, '3' is not of type 'integer'"),
        (0, "not JSON"),
    ]


def test_a_schema_is_read_from_a_file(tmp_path):
    (tmp_path / "person.json").write_text(json.dumps(PERSON, indent="\t"), encoding="utf-8-sig")
    assert parse_scorer("schema:person.json", "the test", tmp_path).schema == PERSON


@pytest.mark.parametrize(("name", "cause"), [("s.json", "not valid JSON"), ("s.yaml", "holds no JSON Schema")])
def test_an_empty_schema_file_is_refused(tmp_path, name, cause):
    (tmp_path / name).touch()
    with pytest.raises(Refused, match=cause):
        parse_scorer(f"schema:{name}", "the test", tmp_path)


@pytest.mark.parametrize("schema", [{"type": "objekt"}, {"age": 3}])
def test_what_is_no_schema_is_refused_as_an_option_and_unscored_as_a_label(schema):
    with pytest.raises(Refused, match="JSON Schema"):
        parse_scorer({"schema": schema}, "the config")
    assert outcome("schema", '{"age": 3}', schema) == "unreadable"


def test_a_schemas_reference_is_never_fetched():
    with ModelServer("{}") as server:
        found = score({"schema": {"$ref": f"{server.url}/person.json"}}, "{}")
    assert (found.fault, server.requests) == ("unreadable", [])


def test_a_schemas_pattern_has_the_time_limit(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.01)
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a|aa)+$", "items": {"$ref": "#"}}
    found = [outcome({"schema": schema}, [text]) for text in ("aa", "b", "a" * 60 + "!")]
    assert found == [1, 0, "scorer_failed"]


@pytest.mark.parametrize("closed_by", ["additionalProperties", "unevaluatedProperties"])
def test_patterns_of_keys_are_checked_within_the_time_limit(monkeypatch, closed_by):
    monkeypatch.setattr("evh.project.patterns.TIME_LIMIT", 0.05)
    by_key = {"^(a|aa)+$": {"type": "integer"}, "^a": {"minimum": 1}, "^\\p{Lu}": {"type": "string"}}
    spec = {"schema": {"items": {closed_by: False, "patternProperties": by_key}}}
    values = [{"aa": 1, "É": "x"}, {"aa": "x"}, {"aa": 0}, {"b": 1}, {"a" * 60 + "!": 1}]
    assert [outcome(spec, [value]) for value in values] == [1, 0, 0, 0, "scorer_failed"]
