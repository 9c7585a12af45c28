import json

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest
from anthropic.types.messages import MessageBatchIndividualResponse
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, message_to_dict
from langchain_core.outputs import ChatGeneration

from evh.messages import Unreadable, read_calls, read_conversation, read_reply, shapes, stored_calls, unwrap_json
from evh.messages.replies import ENVELOPES

from support import message_shapes
from support.message_shapes import REPLIES, chat_completion, response

CALLS = [("find", {"id": 1}), ("ping", {})]


def text_and_calls(value):
    reply = read_reply(value)
    return reply.text, [(call.name, call.arguments) for call in reply.calls]


@pytest.mark.parametrize("encodings", [0, 1, 2])
@pytest.mark.parametrize("shape", REPLIES)
def test_every_shape_gives_the_same_reply_however_often_it_was_encoded(shape, encodings):
    value = REPLIES[shape]("Found.", CALLS)
    for _ in range(encodings):
        value = json.dumps(value)
    assert text_and_calls(value) == ("Found.", CALLS)
    assert read_reply(value).status == "ok"


@pytest.mark.parametrize(
    ("sdk_type", "write"),
    [
        (openai.types.chat.ChatCompletion, chat_completion),
        (openai.types.responses.Response, response),
        (anthropic.types.Message, message_shapes.anthropic_message),
        (MessageBatchIndividualResponse, message_shapes.anthropic_batch_line),
    ],
)
def test_what_an_sdk_accepts_and_dumps_with_all_its_nulls_is_read(sdk_type, write):
    dumped = sdk_type.model_validate(write("Found.", CALLS)).model_dump_json()
    assert text_and_calls(dumped) == ("Found.", CALLS)
    assert len(stored_calls(read_reply(dumped).turns)) == len(CALLS)


def as_generations(message):
    return {"generations": [[dumpd(ChatGeneration(message=message))["kwargs"]]]}


@pytest.mark.parametrize("dump", [dumpd, message_to_dict, AIMessage.model_dump, as_generations])
def test_each_of_langchains_own_dumps_is_read(dump):
    listed = [{"name": name, "args": arguments, "id": name} for name, arguments in CALLS]
    repeated = {"type": "tool_use", "id": "find", "name": "find", "input": {"id": 1}}
    message = AIMessage([{"type": "text", "text": "Found."}, repeated], tool_calls=listed)
    assert text_and_calls(dump(message)) == ("Found.", CALLS)


@pytest.mark.parametrize("shape", ["OpenAI response", "Anthropic message", "Gemini", "Bedrock", "Inspect AI"])
def test_reasoning_is_kept_apart_from_the_text(shape):
    assert read_reply(REPLIES[shape]("Found.", [])).last.reasoning == "Hm."


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ({"custom_id": "a", "result": {"type": "expired"}}, "expired"),
        ({"type": "canceled"}, "canceled"),
        ({"type": "errored", "error": {"type": "error", "error": {"type": "api_error", "message": "Down"}}}, "Down"),
        ({"custom_id": "a", "response": None, "error": {"code": "batch_expired", "message": "Late"}}, "batch_expired"),
        ({"status_code": 429, "body": {"error": {"code": "rate_limit", "message": "Slow"}}}, "Slow"),
        ({"status_code": 502, "request_id": "r", "body": "Bad gateway"}, "502"),
        ({"key": "a", "error": {"code": 8, "message": "Quota"}}, "Quota"),
        ({"request": {}, "response": {}, "status": "Bad Request", "processed_time": "2026-03-01"}, "Bad Request"),
        ({"recordId": "a", "modelInput": {}, "error": {"errorCode": 400, "errorMessage": "Bad"}}, "400: Bad"),
        (response("", []) | {"status": "failed", "error": {"code": "server_error", "message": "Down"}}, "Down"),
        (response("", []) | {"status": "in_progress"}, "in_progress"),
        ({"model": "small", "choices": [], "error": "Timed out"}, "Timed out"),
    ],
)
def test_a_request_that_failed_or_expired_has_no_answer_and_says_why(value, said):
    reply = read_reply(value)
    assert (reply.status, reply.text) == ("failed", "")
    assert said in reply.error


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (chat_completion("It is", [], "length"), "cut_off"),
        (chat_completion("", [], "content_filter"), "refused"),
        ({"role": "assistant", "content": None, "refusal": "No."}, "refused"),
        (
            response("It", []) | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "cut_off",
        ),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "refused"),
        ({"candidates": [{"content": {"parts": [{"text": "It"}]}, "finish_reason": 2}]}, "cut_off"),
        ({"type": "ai", "content": "It", "response_metadata": {"stop_reason": "max_tokens"}}, "cut_off"),
    ],
)
def test_a_reply_that_was_cut_off_or_refused_says_so(value, status):
    assert read_reply(value).status == status


@pytest.mark.parametrize(
    "answer",
    [
        "Paris",
        '"Paris"',
        {"output": "Paris"},
        {"content": "Paris", "message": "Hi"},
        {"choices": ["a", "b"]},
        {"choices": [{"text": "a"}]},
        {"candidates": [{"name": "Ada", "content": "A CV"}]},
        {"role": "manager", "content": "Runs the team"},
        {"role": "assistant", "name": "Ada"},
        {"error": "not found"},
        {"error": {"line": 3}},
        {"type": "expired", "card": "1234"},
        {"from": "Paris", "value": 3},
        {"messages": [{"role": "assistant", "content": "Hi"}], "plan": "gold"},
        [{"text": "Paris"}, {"text": "Rome"}],
        [{"text": "Paris", "type": "city"}],
        [["ai", "artificial intelligence"]],
    ],
)
def test_an_answer_that_only_resembles_an_envelope_stays_whole(answer):
    assert read_reply(answer) is None


@pytest.mark.parametrize("text", ["1.10", '"A quotation"', "[unclosed", "null", "[" * 300 + "]" * 300])
def test_only_objects_and_lists_within_the_limits_are_unwrapped(text):
    assert unwrap_json(text) is text


def exchanges(public_data):
    for path in sorted((public_data / "vendors").glob("*.json")):
        for exchange in json.loads(path.read_text())["exchanges"]:
            yield path.stem, exchange


def test_real_responses_are_read_and_agree_with_the_requests_that_repeat_them(public_data):
    statuses, repeated, previous = [], 0, (None, None)
    for name, exchange in exchanges(public_data):
        conversation, reply = read_conversation(exchange["request"]), read_reply(exchange["response"])
        assert conversation.details == {}, name
        assert (reply.status == "failed") == (exchange["status"] != 200), name
        assert reply.status != "ok" or reply.text or reply.calls, name
        if previous[0] == name and previous[1].calls:
            sent_back = [(call.name, call.arguments) for turn in conversation.turns for call in turn.calls]
            assert all((call.name, call.arguments) in sent_back for call in previous[1].calls), name
            assert conversation.tools, name
            repeated += 1
        statuses.append(reply.status)
        previous = name, reply
    assert [statuses.count(each) for each in ("ok", "failed", "refused")] == [27, 4, 1]
    assert repeated >= 10


KEYS = {key for keys, _ in ENVELOPES for key in keys} | set(shapes.KEYED_PARTS) | set(shapes.REQUEST_KEYS)
KEYS |= {*shapes.CALL_LIST_KEYS, *shapes.NAME_KEYS, *shapes.ARGUMENT_KEYS, *shapes.INSTRUCTION_KEYS}
KEYS |= {"parts", "text", "value", "id", "kwargs", "data", "status", "object", "source", "tools", "custom_id", "body"}
WORDS = {*shapes.ROLES, *shapes.TYPED_PARTS, "response", "constructor", "<tool_call>{", "[1]", ""}
ANY_JSON = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(sorted(WORDS)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(sorted(KEYS)), inner, max_size=4),
    max_leaves=12,
)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@given(st.sampled_from(sorted(REPLIES)), st.integers(0, 1000), ANY_JSON)
def test_a_reply_with_any_value_in_any_place_never_crashes_a_reader(shape, number, odd):
    value = REPLIES[shape]("Found.", json.loads(json.dumps(CALLS)))
    every_place = list(places(value))
    holder, key = every_place[number % len(every_place)]
    holder[key] = odd
    reply, conversation = read_reply(value), read_conversation(value)
    for turn in (*(reply.turns if reply else ()), *(conversation.turns if conversation else ())):
        assert isinstance(turn.text, str)
        assert json.loads(json.dumps(turn.as_json()))["role"] == turn.role
    try:
        calls = read_calls(value)
    except Unreadable as error:
        calls = error.calls
    assert all(isinstance(call.name, str) for call in calls)
