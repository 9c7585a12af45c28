import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.importers.conversations import split_conversation
from evh.models import Message, Request, ToolCall, anthropic_api, openai_api, to_messages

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


@pytest.mark.parametrize("api", [openai_api, anthropic_api])
def test_a_request_in_either_shape_reads_back_as_it_was_written(api):
    assert to_messages(json.loads(msgspec.json.encode(api.write(Request(CONVERSATION))))) == CONVERSATION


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
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "See"}, {"type": "image", "url": "u"}]
    assert to_messages([{"role": "User", "content": parts}]) == [Message("user", 'See\n{"type":"image","url":"u"}')]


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
