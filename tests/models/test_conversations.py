import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.importers.conversations import split_conversation
from evh.models import Message, Request, ToolCall, open_model, to_messages
from evh.models.interface import Image

CONVERSATION = [
    Message("system", "Be brief."),
    Message("user", "Where are 1 and 2?"),
    Message("assistant", "Looking.", (ToolCall("a", "find", '{"id":1}'), ToolCall("b", "find", '{"id":2}'))),
    Message("tool", "Paris", tool_call_id="a"),
    Message("tool", "", tool_call_id="b"),
    Message("user", "Thanks."),
]
KEYS = [
    "role",
    "content",
    "parts",
    "tool_calls",
    "function",
    "function_call",
    "type",
    "text",
    "id",
    "messages",
    "input",
]
WORDS = ["user", "assistant", "tool", "text", "tool_use", "tool_result"]
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


def written(provider, request):
    return json.loads(open_model(f"{provider}:m@http://127.0.0.1/v1").wire.encode(request).body)


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_request_in_either_shape_reads_back_as_it_was_written(api):
    assert to_messages(written(api, Request(CONVERSATION))) == CONVERSATION


def test_stored_messages_read_back():
    assert to_messages(json.loads(msgspec.json.encode(CONVERSATION))) == CONVERSATION


def test_opentelemetry_parts_are_read():
    turns = [
        {"role": "user", "parts": [{"type": "text", "content": "Hi"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "find", "arguments": {"id": 1}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": {"at": "Paris"}}]},
    ]
    assert to_messages(turns) == [
        Message("user", "Hi"),
        Message("assistant", "", (ToolCall("a", "find", '{"id":1}'),)),
        Message("tool", '{"at":"Paris"}', tool_call_id="a"),
    ]


def test_calls_and_results_without_ids_are_linked():
    _, asked, result = to_messages(
        [
            {"role": "developer", "content": "Be brief."},
            {"role": "assistant", "content": None, "function_call": {"name": "find", "arguments": "{}"}},
            {"role": "function", "name": "find", "content": [{"type": "order", "id": 1}]},
        ]
    )
    assert result == Message("tool", '[{"id":1,"type":"order"}]', tool_call_id=asked.tool_calls[0].id)


def test_thinking_is_left_out_and_no_other_part_is_lost():
    image = {"type": "image_url", "image_url": {"url": "https://a.example/b.png", "detail": "low"}}
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "See"}, image, {"type": "file", "id": 1}]
    assert to_messages([{"role": "User", "content": parts}]) == [
        Message("user", 'See\n{"id":1,"type":"file"}', images=(Image("https://a.example/b.png", "low", 3),))
    ]


@pytest.mark.parametrize(
    "value",
    [
        "hello",
        '[{"role": "user", "content": "text that looks like turns"}]',
        None,
        [],
        ["hello"],
        {"messages": 3},
        [{"role": "admin", "content": "x"}],
        [{"role": "user", "name": "Ada"}],
        [{"role": "user", "content": "x"}, 1],
    ],
)
def test_other_values_are_not_conversations(value):
    assert to_messages(value) is None


@given(st.sampled_from(WORDS[:3]), VALUES, VALUES)
def test_any_turn_gives_well_typed_messages(role, content, calls):
    messages = to_messages([{"role": role, "content": content, "tool_calls": calls}])
    assert msgspec.convert(msgspec.to_builtins(messages), list[Message]) == messages


@pytest.mark.parametrize(
    "turns",
    [
        [{"role": "human", "content": "Hi"}, {"role": "gpt", "content": "Hello"}, {"role": "human", "content": "Bye"}],
        [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Hello"}, {"type": "human", "content": "Bye"}],
        [["user", "Hi"], ["assistant", [{"text": "Hel"}, {"type": "text", "text": "lo"}]], ["user", "Bye"]],
    ],
)
def test_whatever_can_be_split_as_a_conversation_is_sent_with_its_roles(turns):
    body, fields = split_conversation([*turns, turns[1]])
    assert to_messages(body) == [Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "Bye")]
    assert fields == {"output": "Hello"}


@pytest.mark.parametrize("rows", [[], ["a", "b"], [{"id": 1, "text": "a"}]])
def test_a_list_that_a_tool_returned_stays_data(rows):
    assert json.loads(to_messages([{"role": "tool", "content": rows}])[0].content) == rows


ASKED = {"role": "user", "content": "Hi"}
THOUGHT = {"type": "reasoning", "id": "r", "summary": []}
F, G = ({"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "fg")


def test_the_items_of_one_response_are_one_turn():
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]}
    reply = [THOUGHT, said, F, G]
    results = [{"type": "function_call_output", "call_id": name, "output": "ok"} for name in "fg"]
    calls = [{"name": name, "arguments": {}} for name in "fg"]
    assert split_conversation([ASKED, *reply]) == ([ASKED], {"output": "Wait.", "tool_calls": calls})
    body, fields = split_conversation([ASKED, *reply, *results, THOUGHT, said])
    assert fields == {"output": "Wait."}
    assert to_messages(body)[1:] == [
        Message("assistant", "Wait.", (ToolCall("f", "f", "{}"), ToolCall("g", "g", "{}"))),
        *(Message("tool", "ok", tool_call_id=name) for name in "fg"),
    ]


@pytest.mark.parametrize(
    ("key", "thought", "call", "result"),
    [
        (
            "parts",
            {"text": "hm", "thought": True},
            {"functionCall": {"name": "f", "args": {"x": 1}}, "thoughtSignature": "s"},
            {"functionResponse": {"name": "f", "response": "r"}},
        ),
        (
            "content",
            {"reasoningContent": {"reasoningText": {"text": "hm"}}},
            {"toolUse": {"toolUseId": "1", "name": "f", "input": {"x": 1}}},
            {"toolResult": {"toolUseId": "1", "content": [{"text": "r"}]}},
        ),
    ],
)
def test_geminis_and_bedrocks_parts_are_read(key, thought, call, result):
    said = {"text": "Wait.", "thoughtSignature": "s", "function_call": None}
    asked, answered = to_messages([{"role": "model", key: [thought, said, call]}, {"role": "user", key: [result]}])
    assert asked == Message("assistant", "Wait.", (ToolCall(answered.tool_call_id, "f", '{"x":1}'),))
    assert (answered.role, answered.content) == ("tool", "r")


def test_a_tools_failure_and_a_speakers_name_reach_both_apis():
    failure = {"type": "tool_result", "tool_use_id": "f", "content": "boom", "is_error": True}
    request = Request(to_messages([ASKED | {"name": "Al B"}, F, {"role": "user", "content": [failure]}]))
    first, _, last = written("openai", request)["messages"]
    assert (first["name"], last) == ("Al_B", {"role": "tool", "content": "Error: boom", "tool_call_id": "f"})
    first, _, last = written("anthropic", request)["messages"]
    assert (first["content"][0]["text"], last["content"]) == ("Al B: Hi", [failure])


def test_a_conversation_in_an_object_is_split_and_keeps_the_other_keys():
    whole = {"messages": [ASKED, {"role": "assistant", "content": "Yes?"}]}
    assert split_conversation(whole) == ([ASKED], {"output": "Yes?"})
    assert split_conversation(whole | {"system": "S"})[0] == {"messages": [ASKED], "system": "S"}


def test_a_greeting_is_no_answer():
    turns = [{"role": "assistant", "content": "Welcome"}, ASKED]
    assert split_conversation(turns) == (turns, {})
    for value, said in [(turns[:1], "only the assistant's turn"), (None, "is empty"), ("[]", "is empty")]:
        with pytest.raises(ValueError, match=said):
            split_conversation(value)
