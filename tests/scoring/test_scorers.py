import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import Refused
from evh.scoring import parse_scorer, parse_scorers

from support.scoring import score

COSTS = {"type": "cost", "costs": {"42": {"other": 5, "near": 1}, "other": {"42": 2}}}
BUILT_IN = ["match", "exact", "number", "contains", "regex", "json", "f1", "tool_calls", COSTS]
every_scorer = pytest.mark.parametrize("spec", BUILT_IN, ids=lambda spec: parse_scorer(spec, "").type)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "function", "tool_calls", "a"]), inner)
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("spec", "answer", "accepts", "wanted"),
    [
        ("match", " BUG\n", ["noise", "bug"], 1),
        ("match", "bugs", ["bug"], 0),
        ("match", 3, ["3"], 1),
        ("match", "cafe\u0301", ["caf\xe9"], 1),
        ("match", ["a", "b"], ["a", "b"], 1),
        ("match", {"b": 1, "a": 2}, [{"a": 2, "b": 1}], 1),
        ("exact", "Bug", ["bug"], 0),
        ("exact", "bug ", ["bug"], 0),
        ("contains", "It is PARIS.", ["paris"], 1),
        ("contains", "anything", [" "], None),
        ("regex", "abc", ["^a.c$"], 1),
        ("regex", "abc", ["("], None),
        ({"type": "regex", "pattern": r"\d"}, "none", [], 0),
        ("match", "1", [1.0], 1),
        ("match", 1.0, [1], 1),
        ("match", "2.0", [2.0], 1),
        ("match", "2.0", ["2"], 0),
        ("exact", "1", [1.0], 0),
        ("json", '```json\n{"a": 1.0}\n```', [{"a": 1}], 1),
        ("json", '{"a": true}', [{"a": 1}], 0),
        ("f1", "the red fox", ["Red fox cub!", "dog"], 0.8),
        ("f1", {"city": "New York City"}, ["New York"], 2 / 3),
        ("f1", '["red","fox"]', ["fox red"], 1),
        ("f1", "東京都", ["東京"], 0.8),
        (COSTS, "near", ["42"], 1),
        (COSTS, "unheard of", ["42"], 5),
        (COSTS, "42", ["42"], 0),
        (COSTS, "42", ["no such row"], None),
        ({"extract": r"A: (\w+)"}, "A: x, no, A: y", ["so A: y"], 1),
        ({"extract": r"A: (\w+)"}, "A: y", ["y"], 1),
        ({"extract": r"A: (\w+)"}, "y", ["y"], 0),
        ({"path": "steps.-1"}, '{"steps": ["a", "b"]}', ["b"], 1),
        ({"path": "ok"}, {"ok": False}, ["false"], 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_scorer_gives_the_score_that_a_person_would(spec, answer, accepts, wanted):
    assert score(spec, answer, *accepts).score == wanted


@every_scorer
@pytest.mark.parametrize("status", ["empty", "cut_off", "refused"])
def test_a_bad_answer_is_wrong_even_if_it_holds_the_label(spec, status):
    found = score(spec, "42", "42", status=status)
    assert (found.score, found.right, found.fault) == (5 if spec is COSTS else 0, False, status)


@every_scorer
@pytest.mark.parametrize("text", ["I cannot help with that.", "", "null", "[]", "{}"])
def test_a_refusal_in_words_or_an_empty_value_is_wrong(spec, text):
    assert score(spec, text, "42").right is False


@every_scorer
def test_a_failure_of_ours_or_a_missing_label_is_unscored(spec):
    found = [score(spec, None, "42", status="failed"), score(spec, "42"), score(spec, "", status="empty")]
    assert [(each.score, each.fault) for each in found] == [
        (None, "failed"),
        (None, "unlabelled"),
        (None, "unlabelled"),
    ]


@every_scorer
@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(values, st.lists(values, min_size=1, max_size=3))
def test_any_output_gets_a_score_in_range_or_a_named_fault(spec, answer, accepts):
    found, (low, high) = score(spec, answer, *accepts), parse_scorer(spec, "").bounds
    assert found.fault == "unreadable" if found.score is None else low <= found.score <= high


@pytest.mark.parametrize("spec", ["match", "exact", "contains", "json", "f1"])
@given(st.text().filter(str.strip), st.text())
def test_an_accepted_answer_is_right_whatever_else_is_accepted(spec, answer, other):
    assert score(spec, answer, other, answer).score == 1


@given(st.text(), st.text())
def test_token_f1_is_symmetric(a, b):
    assert score("f1", a, b).score == score("f1", b, a).score


@given(values)
def test_json_ignores_layout(value):
    assert score("json", json.dumps([value], indent=2), [value]).score == 1


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("options", "made", "accepts", "reason"),
    [
        ({}, [call("b"), call("a"), call("c")], ["a", "b"], None),
        ({}, [call("a")], ["a", "a"], "did not call a"),
        ({}, "No need.", ["a"], "did not call a"),
        ({}, [call("b")], [["a"], ["b"]], None),
        ({}, [call("a", x=1), call("a", x=2)], ["a", call("a", x=1)], None),
        ({}, [call("a", x=1, y=2)], [call("a", x=1)], None),
        ({}, [call("a", x=2)], [call("a", x=1)], "called a with other arguments"),
        ({}, [{"function": {"name": "a", "arguments": '{"x": 1}'}}], [call("a", x=1)], None),
        ({}, [{"type": "tool_use", "name": "a", "input": {"x": 1}}], [call("a", x=1)], None),
        ({"arguments": False}, [call("a", x=2)], [call("a", x=1)], None),
        ({"order": True}, [call("b"), call("a")], ["a", "b"], "called b out of order"),
        ({"order": True}, [call("b"), call("a"), call("b")], ["a", "b"], None),
        ({"forbidden": ["c"]}, [call("a"), call("c")], [], "called c, which is forbidden"),
        ({"expected": []}, [call("a")], [], "called a, and no call was expected"),
    ],
)
def test_tool_calls_are_checked_with_a_reason(options, made, accepts, reason):
    found = score({"type": "tool_calls", **options}, made, *accepts)
    assert (found.score, found.reason) == (float(reason is None), reason)


USE = {"type": "tool_use", "id": "1", "name": "a", "input": {"x": 1}}
REPLY = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "a", "arguments": '{"x": 1}'}}]}


@pytest.mark.parametrize(
    "made",
    [
        {"role": "assistant", "content": [USE]},
        [{"type": "text", "text": "Wait."}, USE],
        [{"role": "user", "content": "Hi"}, REPLY, {"role": "assistant", "content": "Done."}],
        {"messages": [REPLY]},
        {"choices": [{"message": REPLY}]},
        {"output": [{"type": "reasoning"}, {"type": "function_call", **call("a", x=1)}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"functionCall": {"name": "a", "args": {"x": 1}}}]}}]},
        {"output": {"message": {"role": "assistant", "content": [{"toolUse": {"name": "a", "input": {"x": 1}}}]}}},
        [{"tool": "a", "parameters": {"x": 1}}],
    ],
)
def test_calls_are_found_in_every_shape_of_output_and_label(made):
    assert score({"type": "tool_calls", "forbidden": ["a"]}, made).score == 0
    assert score("tool_calls", made, call("a", x=1)).score == 1
    assert [score("tool_calls", [call("a", x=x)], made).score for x in (1, 2)] == [1, 0]


def test_an_item_of_an_unknown_kind_hides_no_call():
    assert score({"type": "tool_calls", "forbidden": ["a"]}, [{"type": "web_search_call"}, REPLY]).score == 0


@pytest.mark.parametrize("label", [{"action": "a"}, {"name": "a", "with": {"x": 1}}, [None]])
def test_a_label_that_is_no_call_is_unscored(label):
    found = score("tool_calls", [call("a", x=2)], label)
    assert (found.score, found.fault) == (None, "unreadable")


def test_a_whole_list_as_a_label_may_be_empty_or_hold_alternatives():
    assert [score("tool_calls", made, []).score for made in ("No need.", ["a"])] == [1, 0]
    assert score("tool_calls", ["b"], [["a"], ["b"]]).score == 1


@pytest.mark.parametrize("returned", [None, float("nan"), "good", [1], 11, (1, 2, 3)])
def test_an_adapters_score_that_is_no_number_in_range_is_unscored(returned):
    found = score({"type": "adapter", "range": [1, 10]}, "x", "y", user=lambda *_: returned)
    assert (found.score, found.fault) == (None, "scorer_failed")


@pytest.mark.parametrize(("lower", "best", "worst"), [(False, 3, 1), (True, 2, 10)])
def test_an_adapters_score_takes_the_best_label_and_a_bad_answer_the_worst_of_its_range(lower, best, worst):
    spec = {"type": "adapter", "range": [1, 10], "lower_is_better": lower}
    found = [score(spec, "x", 2, 3, status=each, user=lambda _, label, __: label).score for each in ("ok", "empty")]
    assert found == [best, worst]


JUDGE = {"model": "openai:m", "rubric": "Good?"}


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("mach", "Did you mean 'match'"),
        (["match", "match"], "two scorers named"),
        ([{"type": "match", "tolerance": 1}], "option of the number scorer"),
        ([{"type": "number", "tolerance": -1}], "negative"),
        ([{"type": "number", "tolerance": float("inf")}], "finite"),
        ([{"type": "adapter", "range": [5, 1]}], "LOWEST, HIGHEST"),
        ([{"costs": {"a": {}}}], "needs `costs`"),
        ([{"extract": "("}], "not a regular expression"),
        ("judge", "needs a `model` and a `rubric`"),
        ([JUDGE | {"model": "m"}], "PROVIDER:MODEL"),
        ([JUDGE | {"choices": {"yes": 1}}], "two different scores"),
        ([JUDGE | {"choices": {"Yes": 1, "yes": 0}}], "different words"),
        ([JUDGE | {"choices": {"a": 1, "b": 0}, "against": "x"}], "takes no `choices`"),
    ],
)
def test_a_scorer_that_makes_no_sense_is_refused(written, said):
    with pytest.raises(Refused, match=said):
        parse_scorers(written, "the config")
