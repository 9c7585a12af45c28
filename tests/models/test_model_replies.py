# ruff: noqa: F811
import base64
import gzip
import json

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from evh.models import (
    Image,
    Message,
    ModelError,
    ModelSpec,
    Request,
    SchemaRejected,
    ToolCall,
    ToolSpec,
    Usage,
    open_model,
)
from evh.project import Refused
from evh.project.values import parts

from support import model_servers as answers
from support.model_calls import QUESTION, any_wire, ask, no_vendor_variables, sent_to, server  # noqa: F401
from support.model_servers import ModelServer

LOOKUP = ToolSpec("lookup", "Finds an order.", {"type": "object", "properties": {"id": {"type": "integer"}}})
VERDICT = {
    "type": "object",
    "properties": {"bug": {"type": "boolean"}},
    "required": ["bug"],
    "additionalProperties": False,
}
TOOL_TURNS = [
    Message("system", "Be brief."),
    Message("user", "Where are 1 and 2?"),
    Message("assistant", tool_calls=(ToolCall("a", "lookup", '{"id": 1}'), ToolCall("b", "lookup", "{oops"))),
    Message("tool", "Paris", tool_call_id="a"),
    Message("tool", "", tool_call_id="b"),
]


def read_as(provider, body):
    with ModelServer(answers.raw(body), provider) as running:
        return ask(running.spec())


def completion(message, finish="stop", **rest):
    return {"choices": [{"message": message, "finish_reason": finish}], **rest}


def walked(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: walked(each) for key, each in value.items()}
    return [walked(each) for each in value] if hasattr(value, "__iter__") and not isinstance(value, str) else value


def test_a_reply_has_its_text_usage_and_the_model_that_answered(server):
    server.script = answers.says("très bien\u2028", usage=(12, 3), model="test-model-0613")
    reply = ask(server.flag)
    assert (reply.text, reply.status, reply.model) == ("très bien\u2028", "ok", "test-model-0613")
    assert (reply.usage, reply.cost) == (Usage(12, 3), None)
    assert server.requests[0].path == {"openai": "/v1/chat/completions", "anthropic": "/v1/messages"}[server.provider]


@pytest.mark.parametrize(
    ("answer", "status", "text"),
    [
        (answers.null_content(), "empty", ""),
        (answers.says(" \n"), "empty", " \n"),
        (answers.refusal("No."), "refused", "No."),
        (answers.cut_off("The"), "cut_off", "The"),
        (answers.cut_off(""), "cut_off", ""),
        (answers.calls("lookup", {"id": 1}, ending="cut_off"), "cut_off", ""),
    ],
)
def test_a_bad_answer_gets_its_status_keeps_its_usage_and_is_not_retried(any_wire, answer, status, text):
    any_wire.script = answer
    reply = ask(any_wire.spec())
    assert (reply.status, reply.text, reply.tool_calls, reply.usage) == (status, text, (), Usage(10, 2))
    assert len(any_wire.requests) == 1


@pytest.mark.parametrize("usage", [None, (0, 0)])
def test_missing_or_zero_usage_is_unknown_and_so_is_its_cost(server, usage):
    server.script = answers.says("bug", usage=usage)
    reply = ask(server.spec(price={"input": 1, "output": 1}))
    assert (reply.status, reply.usage, reply.cost) == ("ok", None, None)


def test_a_tool_call_arrives_with_every_digit(any_wire):
    any_wire.script = answers.calls("lookup", {"id": 2**70 + 1})
    reply = ask(any_wire.spec())
    assert (reply.status, reply.tool_calls) == ("ok", (ToolCall("call_0", "lookup", f'{{"id": {2**70 + 1}}}'),))


def test_megabytes_of_text_go_both_ways_whole(server):
    server.script = lambda seen: seen.prompt
    text = 'é\0"{{ x }}\n' * 400_000
    assert ask(server.spec(), Request([Message("user", text)])).text == text


def test_text_that_cannot_be_encoded_fails_only_its_call(server):
    with pytest.raises(ModelError, match="surrogate"):
        ask(server.spec(), Request([Message("user", "\ud83d")]))


def test_a_compressed_reply_is_read():
    body = gzip.compress(json.dumps(completion({"content": "bug"})).encode())
    with ModelServer(answers.raw(body, headers={"content-encoding": "gzip"})) as running:
        assert ask(running.spec()).text == "bug"


@pytest.mark.parametrize(
    ("body", "status", "text"),
    [
        (completion({"content": "bug"}, None), "ok", "bug"),
        (completion({"content": "bug"}, "a_new_reason"), "ok", "bug"),
        (completion({"content": "", "reasoning_content": "It is a bug"}), "empty", ""),
        (completion({"content": None}, "content_filter"), "refused", ""),
        (completion({"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "bug"}]}), "ok", "bug"),
    ],
)
def test_the_quirks_of_compatible_servers_are_read(body, status, text):
    reply = read_as("openai", body)
    assert (reply.status, reply.text) == (status, text)


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ({"tool_calls": [{"function": {"name": "f", "arguments": '{"a": '}}]}, '{"a": '),
        ({"tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}, '{"a":1}'),
        ({"function_call": {"name": "f", "arguments": ""}}, "{}"),
    ],
)
def test_odd_tool_calls_reach_the_caller(message, arguments):
    assert read_as("openai", completion(message)).tool_calls == (ToolCall("call_0", "f", arguments),)


def test_openai_usage_details_are_parts_of_the_totals():
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": None},
        "completion_tokens_details": {"reasoning_tokens": 15},
    }
    reply = read_as("openai", completion({"content": "x"}, usage=usage, system_fingerprint="fp_1"))
    assert (reply.usage, reply.fingerprint) == (Usage(100, 20, 60), "fp_1")


def test_anthropic_text_blocks_are_joined_and_input_counts_summed():
    blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "b"}, {"type": "text", "text": "ug"}]
    usage = {"input_tokens": 5, "output_tokens": 9, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 35}
    reply = read_as("anthropic", {"content": blocks, "stop_reason": "a_new_reason", "usage": usage})
    assert (reply.text, reply.status, reply.usage) == ("bug", "ok", Usage(100, 9, 60, 35))


@pytest.mark.parametrize(
    ("reason", "status", "text"),
    [
        ("schema_enforcement_failed", "empty", ""),
        ("model_context_window_exceeded", "cut_off", "{"),
        ("pause_turn", "cut_off", "{"),
    ],
)
def test_an_unfinished_anthropic_reply_offers_no_tool_call(reason, status, text):
    blocks = [{"type": "text", "text": "{"}, {"type": "tool_use", "id": "a", "name": "refund", "input": {}}]
    reply = read_as("anthropic", {"content": blocks, "stop_reason": reason})
    assert (reply.status, reply.text, reply.tool_calls) == (status, text, ())


def test_no_setting_is_sent_unless_configured():
    assert sent_to("openai").body.keys() == {"model", "messages"}
    assert sent_to("anthropic").body.keys() == {"model", "messages", "max_tokens"}


def test_settings_are_sent_even_at_zero():
    body = sent_to("openai", temperature=0, seed=0, stop="END", max_tokens=5, params={"reasoning_effort": "low"}).body
    del body["messages"], body["model"]
    assert body == {"temperature": 0, "seed": 0, "stop": "END", "max_tokens": 5, "reasoning_effort": "low"}
    assert sent_to("anthropic", stop="END").body["stop_sequences"] == ["END"]


def test_the_output_cap_goes_under_the_name_that_the_endpoint_knows():
    assert sent_to("openai", max_tokens=5, max_tokens_field="max_completion_tokens").body["max_completion_tokens"] == 5
    unsent = open_model(ModelSpec(provider="openai", model="gpt-5.1", max_tokens=5)).wire.encode(QUESTION).body
    assert json.loads(unsent).keys() == {"model", "messages", "max_completion_tokens"}


def test_anthropic_sampling_settings_ask_for_the_api_version_that_takes_them():
    assert sent_to("anthropic").headers["anthropic-version"] >= "2026-10-21"
    assert sent_to("anthropic", temperature=0).headers["anthropic-version"] == "2023-06-01"
    assert sent_to("anthropic", params={"top_k": 1}).headers["anthropic-version"] == "2023-06-01"


def test_a_tool_conversation_is_what_the_openai_sdk_describes():
    body = sent_to("openai", Request(TOOL_TURNS, (LOOKUP,))).body
    adapter = TypeAdapter(CompletionCreateParamsNonStreaming)
    assert walked(adapter.validate_python(body)) == body
    assert body["messages"][-1] == {"role": "tool", "tool_call_id": "b", "content": ""}
    assert body["tools"][0]["function"]["parameters"] == LOOKUP.parameters


def test_a_tool_conversation_is_what_the_anthropic_sdk_describes():
    body = sent_to("anthropic", Request(TOOL_TURNS, (LOOKUP,))).body
    adapter = TypeAdapter(MessageCreateParamsNonStreaming)
    assert walked(adapter.validate_python(body)) == body
    _, asked, results = body["messages"]
    assert body["system"] == "Be brief."
    assert [block["input"] for block in asked["content"]] == [{"id": 1}, {"arguments": "{oops"}]
    assert [block["tool_use_id"] for block in results["content"]] == ["a", "b"]


def test_a_tool_conversation_is_what_the_openai_sdk_describes_for_responses():
    body = sent_to("openai", Request(TOOL_TURNS, (LOOKUP,)), api="responses", max_tokens=50).body
    adapter = TypeAdapter(ResponseCreateParamsNonStreaming)
    assert walked(adapter.validate_python(body)) == body
    assert (body["instructions"], body["store"], body["max_output_tokens"]) == ("Be brief.", False, 50)
    assert [item.get("call_id") for item in body["input"]] == [None, "a", "b", "a", "b"]


PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(40))).decode()
WITH_IMAGES = [
    Message(
        "user",
        "Before: After: Which?",
        images=(Image(f"data:image/png;base64,{PNG}", position=7), Image("https://example.org/b.png", "low", 14)),
    ),
    TOOL_TURNS[2],
    Message("tool", "A chart.", tool_call_id="a", images=(Image(f"data:image/png;base64,{PNG}"),)),
    TOOL_TURNS[4],
]


@pytest.mark.parametrize(
    ("provider", "settings", "shape", "kinds"),
    [
        ("openai", {}, CompletionCreateParamsNonStreaming, ("text", "image_url")),
        ("openai", {"api": "responses"}, ResponseCreateParamsNonStreaming, ("input_text", "input_image")),
        ("anthropic", {}, MessageCreateParamsNonStreaming, ("text", "image")),
    ],
)
def test_images_are_sent_as_images_in_their_places(provider, settings, shape, kinds):
    body = sent_to(provider, Request(WITH_IMAGES, response_schema=VERDICT), **settings).body
    adapter = TypeAdapter(shape)
    assert walked(adapter.validate_python(body)) == body
    first = (body.get("messages") or body["input"])[0]["content"]
    assert [part["type"] for part in first] == [*kinds, *kinds, kinds[0]]
    assert [part["text"] for part in first[::2]] == ["Before:", " After:", " Which?"]
    assert sum(part.get("type") == kinds[1] for part in parts(body) if isinstance(part, dict)) == 3


def test_a_tools_image_follows_all_the_results_on_the_chat_wire():
    roles = [turn["role"] for turn in sent_to("openai", Request(WITH_IMAGES)).body["messages"]]
    assert roles == ["user", "assistant", "tool", "tool", "user"]


def test_a_response_schema_is_asked_for_on_each_wire():
    named = {"name": "result", "schema": VERDICT, "strict": True}
    assert sent_to("openai", response_schema=VERDICT).body["response_format"]["json_schema"] == named
    body = sent_to("openai", api="responses", response_schema=VERDICT, params={"verbosity": "low"}).body
    assert body["text"] == {"verbosity": "low", "format": {"type": "json_schema", **named}}
    body = sent_to("anthropic", response_schema=VERDICT, params={"output_config": {"effort": "low"}}).body
    assert body["output_config"] == {"effort": "low", "format": {"type": "json_schema", "schema": VERDICT}}


def test_a_loose_schema_is_sent_in_a_form_that_each_vendor_takes():
    loose = {"type": "object", "properties": {"score": {"type": "integer", "minimum": 1}}}
    request = Request(QUESTION.messages, response_schema=loose)
    to_openai = sent_to("openai", request, response_schema=VERDICT).body["response_format"]["json_schema"]
    assert (to_openai["schema"], to_openai["strict"]) == (loose, False)
    to_anthropic = sent_to("anthropic", request).body["output_config"]["format"]["schema"]
    assert (to_anthropic["additionalProperties"], "minimum" in to_anthropic["properties"]["score"]) == (False, False)


@given(st.text() | st.sampled_from(["", "[1]", '{"a": ', "```json\n{}\n```", '{"a":' * 5000]))
def test_whatever_a_model_wrote_as_arguments_goes_back_as_an_object(arguments):
    request = Request([Message("assistant", tool_calls=(ToolCall("a", "f", arguments),))])
    chat, responses = (
        json.loads(open_model(ModelSpec(provider="openai", model="m", api=api)).wire.encode(request).body)
        for api in ("chat", "responses")
    )
    assert type(json.loads(chat["messages"][0]["tool_calls"][0]["function"]["arguments"])) is dict
    assert type(json.loads(responses["input"][0]["arguments"])) is dict


@pytest.mark.parametrize(
    ("settings", "api"),
    [
        ({}, "responses"),
        ({"base_url": "https://eu.api.openai.com/v1"}, "responses"),
        ({"max_tokens": 16, "params": {"reasoning_effort": "low"}}, "responses"),
        ({"base_url": "https://example.org/v1/responses"}, "responses"),
        ({"api": "chat"}, "chat"),
        ({"seed": 0}, "chat"),
        ({"max_tokens": 15}, "chat"),
        ({"params": {"response_format": {"type": "json_object"}}}, "chat"),
        ({"params": {"tool_choice": {"type": "function", "function": {"name": "f"}}}}, "chat"),
        ({"base_url": "https://api.openai.com/v1/chat/completions"}, "chat"),
        ({"base_url": "https://example.org/v1"}, "chat"),
    ],
)
def test_responses_is_the_default_at_openai_for_the_settings_that_it_takes(settings, api):
    assert open_model(ModelSpec(provider="openai", model="gpt-5", **settings)).wire.api.name == api


def test_a_setting_that_responses_does_not_take_is_refused_and_one_that_it_renames_is_renamed():
    with pytest.raises(Refused, match="does not take stop"):
        open_model(ModelSpec(provider="openai", model="gpt-5", api="responses", stop="END"))
    body = sent_to("openai", api="responses", params={"reasoning_effort": "low", "reasoning": {"summary": "auto"}}).body
    assert (body["reasoning"], "reasoning_effort" in body) == ({"effort": "low", "summary": "auto"}, False)


def test_a_param_of_the_wrong_shape_is_refused_with_an_example():
    with pytest.raises(Refused, match="reasoning takes keys"):
        open_model(ModelSpec(provider="openai", model="gpt-5", params={"reasoning": "high"}))


@pytest.mark.parametrize("schema", [{"type": "object", "required": True, "properties": 3}, {"type": "objekt"}, {}])
def test_a_faulty_schema_is_left_for_the_server_to_judge(any_wire, schema):
    any_wire.script = answers.error(400, "Invalid schema for response_format 'result'.")
    with pytest.raises(SchemaRejected, match="Invalid schema"):
        ask(any_wire.spec(response_schema=schema))


def test_a_responses_commentary_is_not_part_of_its_answer():
    def said(text, phase):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    with ModelServer(
        answers.raw({"output": [said("Let me see. ", "commentary"), said("bug", "final_answer")]})
    ) as made:
        assert ask(made.spec(api="responses")).text == "bug"


def test_only_a_reply_that_may_be_long_is_streamed_from_anthropic():
    assert "stream" not in sent_to("anthropic", max_tokens=8192).body
    assert sent_to("anthropic", max_tokens=8193).body["stream"] is True


def test_a_streamed_reply_is_the_same_as_a_whole_one():
    answer = answers.Answer("très\u2028bien\n", (("lookup", {"id": 1}),), thought="Look it up.", usage=(12, 30))
    with ModelServer(answer, "anthropic") as running:
        whole, streamed = ask(running.spec()), ask(running.spec(max_tokens=32_000))
    assert json.loads(streamed.state.data) == json.loads(whole.state.data)
    assert replace(streamed, state=None) == replace(whole, state=None)


@pytest.mark.parametrize("count", [10**400, -1])
def test_a_count_that_cannot_be_true_is_unknown(any_wire, count):
    any_wire.script = answers.says("bug", usage=(10, count))
    reply = ask(any_wire.spec(price={"input": 1, "output": 1}))
    assert (reply.text, reply.usage, reply.cost) == ("bug", None, None)


@pytest.mark.parametrize(
    ("provider", "given", "path"),
    [
        ("openai", "/v1/", "/v1/chat/completions"),
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai", "/d?api-version=1", "/d/chat/completions?api-version=1"),
        ("anthropic", "/v1", "/v1/messages"),
    ],
)
def test_a_base_url_works_as_people_paste_it(provider, given, path):
    with ModelServer(provider=provider) as running:
        ask(running.spec(base_url=running.url.removesuffix("/v1") + given))
    assert running.requests[0].path == path
