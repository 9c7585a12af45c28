import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.scoring import Output, Scorer, parse_scorer

from support.commands import write_jsonl
from support.message_shapes import CALL_LISTS, REPLIES, anthropic_batch_line, openai_batch_line, response
from support.scoring import outcome

SHAPES = REPLIES | CALL_LISTS
FORBIDS_DELETE = {"type": "tool_calls", "forbidden": ["delete"]}

values = st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab \"'\\\n答{}", max_size=4)
arguments = st.dictionaries(st.sampled_from(["q", "id", "name", "text", "type"]), values | st.lists(values, max_size=2))
call_lists = st.lists(
    st.tuples(st.sampled_from(["search", "get_order", "Web-Search", "math.add"]), arguments), max_size=3
)


def score(spec, output, *label, tool_calls=None):
    scorer = Scorer(parse_scorer(spec, "the test"))
    return scorer.score([Output("a", output, tool_calls=tool_calls)], [list(label) or None])[0]


def as_label(calls):
    return [{"name": name, "arguments": given} for name, given in calls]


@pytest.mark.parametrize("shape", SHAPES)
@given(calls=call_lists, encodings=st.integers(0, 2), data=st.data())
def test_the_right_calls_in_any_shape_are_right_and_another_items_are_wrong(shape, calls, encodings, data):
    output = SHAPES[shape]("Done.", calls)
    for _ in range(0 if isinstance(output, str) else encodings):
        output = json.dumps(output)
    assert score("tool_calls", output, as_label(calls)).score == 1
    others = [[*calls, ("refund", {})]]
    if calls:
        place = data.draw(st.integers(0, len(calls) - 1))
        name, given = calls[place]
        others += [[], [*calls[:place], (name, given | {"q": "other"}), *calls[place + 1 :]]]
    assert [score("tool_calls", output, as_label(other)).score for other in others] == [0] * len(others)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_label_may_be_in_any_shape(shape):
    label = SHAPES[shape]("Done.", [("search", {"q": "x"})])
    assert [score("tool_calls", as_label([("search", {"q": q})]), label).score for q in "xy"] == [1, 0]


UNKNOWN_ITEM = {"type": "teleport_call", "target": "delete"}


@pytest.mark.parametrize(
    ("output", "example"),
    [
        ({"plan": {"invoke": "delete", "with": {}}}, '{"plan":{"invoke":"delete"'),
        ([{"action": "delete"}], '{"action":"delete"}'),
        ([{"name": "search", "with": {"q": "x"}}], '"with"'),
        ('[{"name": "delete", "argu', '"argu'),
        ("[delete(id=3)]", "[delete(id=3)]"),
        ('Sure. <function=delete>{"id": 3}</function>', "<function=delete>"),
        ("<tool_call>delete<arg_key>id</arg_key></tool_call>", "<arg_key>"),
        ('[TOOL_CALLS]delete[ARGS]{"id": 3}', "[TOOL_CALLS]"),
        ("Thought: go\nAction: delete\nAction Input: 3", "Action Input: 3"),
        ('I will call {"name": "delete", "parameters": {"id": 3}} now.', '"name": "delete"'),
        ("[ChatCompletionMessageToolCall(id='1', function=Function(name='delete'))]", "ToolCall(id="),
        ({"role": "assistant", "content": [{"type": "text", "text": "Hi"}, UNKNOWN_ITEM]}, "teleport_call"),
        ({"role": "assistant", "content": "", "tool_calls": [{"invoke": "delete"}]}, "invoke"),
        ({"role": "assistant", "content": "Hi", "toolUses": [{"invoke": "delete"}]}, "toolUses"),
        ({"role": "assistant", "tool_calls": [{"name": "search", "with": {"q": "x"}}]}, '"with"'),
        ('<tool_call>{"name": "search", "with": {"q": "x"}}</tool_call>', '"with"'),
        ({"tool_calls": [], "actions": [{"do": "delete"}]}, "actions"),
        ({"type": "file", "delete": "a.txt"}, "a.txt"),
        ({"choices": [{"delta": {"tool_calls": [{"index": 0}]}}]}, "delta"),
    ],
)
@pytest.mark.parametrize("spec", ["tool_calls", FORBIDS_DELETE], ids=["none expected", "forbidden"])
def test_what_cannot_be_read_is_unscored_with_an_example(spec, output, example):
    found = score(spec, output, [])
    assert (found.score, found.fault) == (None, "unreadable")
    assert example in found.reason


def test_a_call_that_is_plainly_wrong_is_wrong_beside_what_cannot_be_read():
    output = [{"name": "delete", "arguments": {}}, UNKNOWN_ITEM]
    assert [score(spec, output, []).score for spec in (FORBIDS_DELETE, "tool_calls")] == [0, 0]


@pytest.mark.parametrize(
    "output",
    [
        "I cannot delete that (it is locked).",
        "Use the function delete_all() with care.",
        '<think><tool_call>{"name": "delete", "arguments": {}}</tool_call></think>No need.',
        {"role": "assistant", "content": '{"city": "Paris"}'},
        "[]",
    ],
)
def test_an_answer_that_plainly_makes_no_call_is_scored(output):
    assert [score("tool_calls", output, label).score for label in ([], ["delete"])] == [1, 0]


def test_data_is_an_answer_where_it_is_on_record_that_no_call_was_made():
    assert score(FORBIDS_DELETE, '{"city": "Paris"}').score is None
    assert score(FORBIDS_DELETE, '{"city": "Paris"}', tool_calls=[]).score == 1
    assert score(FORBIDS_DELETE, '{"name": "delete", "parameters": {}}', tool_calls=[]).score == 0


def test_a_name_outside_a_list_is_a_call_only_if_the_label_knows_it():
    assert [score("tool_calls", output, "search").score for output in ("search", {"search": {"q": "x"}})] == [1, 1]


@pytest.mark.parametrize(
    "output",
    [
        "search, delete",
        "[search; delete]",
        {"messages": [{"role": "assistant", "content": "Done."}], "tool_calls": [{"name": "delete", "args": {}}]},
    ],
)
def test_a_call_in_a_plain_list_or_beside_a_conversation_is_seen(output):
    assert score(FORBIDS_DELETE, output).score == 0


def test_arguments_that_the_model_broke_are_wrong_and_those_never_recorded_are_unscored():
    label = {"name": "search", "arguments": {"q": "x"}}
    assert score("tool_calls", '<tool_call>{"name": "search", "arguments": {"q": x}}</tool_call>', label).score == 0
    assert score("tool_calls", [{"functionCall": {"name": "search"}}], label).score == 0
    assert "arguments: false" in score("tool_calls", ["search"], label).reason
    assert score("tool_calls", ["other"], label).score == 0


def evaluated(evh, rows, *words):
    path = write_jsonl("rows.jsonl", [{"q": f"Question {number}"} | row for number, row in enumerate(rows)])
    done = evh("eval", path, "--input", "q", "--expected", "truth", *words, "--limit", "99", "--json")
    return [row["cells"][0] for row in done.json["rows"]]


def test_recorded_responses_are_scored_by_their_text_and_their_calls(evh):
    outputs = [write("Paris", [("search", {})]) for write in REPLIES.values()]
    for truth, scorer in (("Paris", "match"), ("search", "tool_calls")):
        cells = evaluated(
            evh, [{"truth": truth, "out": each} for each in outputs], "--output", "out", "--scorer", scorer
        )
        assert [cell["score"] for cell in cells] == [1] * len(outputs)


def test_an_unknown_item_in_a_recorded_response_is_not_lost_with_its_envelope(evh):
    output = response("Done.", [("search", {})])
    output["output"].append(UNKNOWN_ITEM)
    (cell,) = evaluated(evh, [{"truth": "search", "out": output}], "--output", "out", "--scorer", "tool_calls")
    assert cell["score"] is None
    assert "teleport_call" in cell["attempts"][0]["scores"]["tool_calls"]["reason"]


EXPIRED_AT_OPENAI = {"custom_id": "b", "response": None, "error": {"code": "batch_expired", "message": "Late"}}
EXPIRED_AT_ANTHROPIC = {"custom_id": "b", "result": {"type": "expired"}}


@pytest.mark.parametrize(
    ("write", "expired", "path"),
    [
        (openai_batch_line, EXPIRED_AT_OPENAI, "response"),
        (openai_batch_line, EXPIRED_AT_OPENAI, "response.body.choices.0.message.content"),
        (anthropic_batch_line, EXPIRED_AT_ANTHROPIC, "result"),
        (anthropic_batch_line, EXPIRED_AT_ANTHROPIC, "result.message"),
    ],
)
def test_a_batch_line_that_expired_is_unscored_wherever_the_output_is_taken_from(evh, write, expired, path):
    rows = [line | {"truth": "Paris"} for line in (write("Paris", []), expired)]
    cells = evaluated(evh, rows, "--id", "custom_id", "--output", path)
    assert [cell["score"] for cell in cells] == [1, None]


def test_a_phrase_in_a_list_is_a_tools_name_only_if_the_label_knows_it():
    assert outcome(FORBIDS_DELETE, ["I will delete it now"]) == "unreadable"
    assert outcome("tool_calls", ["search the web"], "search the web") == 1
    assert outcome("tool_calls", ["Web Search"], "Calculator") == 0
