# ruff: noqa: F811
import gzip
import json
import pickle
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.models import ModelError, ModelSpec, Reply, Request, SchemaRejected, ToolCall, open_model
from evh.models.apis import http
from evh.models.failures import Failure, read_response

from support import model_servers as answers
from support.model_calls import QUESTION, any_wire, ask, no_vendor_variables, try_once  # noqa: F401
from support.model_servers import ModelServer

RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37.5s"}
# The fault, and then its kind, whether it is a rate limit, the wait, and whether it may have been billed.
FAULTS = {
    "429": (answers.rate_limited(7), "temporary", True, 7, False),
    "429 for an hour": (answers.rate_limited(3600), "failed", True, 3600, False),
    "Gemini's 429": (answers.raw([{"error": {"details": [{}, RETRY_INFO]}}], 429), "temporary", True, 37.5, False),
    "402 with a wait": (answers.error(402, headers={"retry-after": "2"}), "temporary", True, 2, False),
    "429 in a 200": (answers.raw({"error": {"code": 429}}), "temporary", True, None, False),
    "402": (answers.error(402), "quota", False, None, False),
    "quota": (answers.quota_exhausted(), "quota", False, None, False),
    "too large for any minute": (answers.error(429, "Request too large for gpt-4o"), "failed", False, None, False),
    "400": (answers.error(400), "failed", False, None, False),
    "529": (answers.overloaded(), "temporary", False, 0, False),
    "504": (answers.error(504), "temporary", False, None, True),
    "dropped": (answers.dropped(), "temporary", False, None, True),
    "not an answer": (answers.not_json(), "failed", False, None, True),
}


def summary(failure):
    return failure.kind, failure.rate_limited, failure.retry_after, failure.billed


@pytest.mark.parametrize("name", FAULTS)
def test_a_failed_try_says_what_it_means_and_is_not_repeated(any_wire, name):
    any_wire.script, *expected = FAULTS[name]
    failure = try_once(any_wire.spec())
    assert (summary(failure), len(any_wire.requests)) == (tuple(expected), 1)
    assert pickle.loads(pickle.dumps(failure)) == failure


def test_a_try_that_timed_out_may_have_been_billed(any_wire):
    any_wire.script = answers.hangs()
    assert summary(try_once(any_wire.spec(timeout=0.2))) == ("temporary", False, None, True)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_try_that_never_connected_was_not_billed(provider):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        failure = try_once(f"{provider}:m@http://127.0.0.1:{unused.getsockname()[1]}")
    assert (failure.unreached, failure.billed) == (True, False)


def part_of_a_reply(**choice):
    return {"choices": [{"message": {"content": "bu"}, **choice}]}


UPSTREAM = {"code": 502, "message": "Provider returned error"}
SAID = {"type": "message", "content": [{"type": "output_text", "text": "bu"}]}


@pytest.mark.parametrize(
    ("api", "body", "kind"),
    [
        ("chat", part_of_a_reply(finish_reason="abort"), "temporary"),
        ("chat", part_of_a_reply(finish_reason="error"), "temporary"),
        ("chat", part_of_a_reply(error=UPSTREAM), "temporary"),
        ("chat", part_of_a_reply() | {"error": UPSTREAM}, "temporary"),
        ("chat", part_of_a_reply() | {"error": {"code": 429}}, "temporary"),
        ("chat", part_of_a_reply() | {"error": "It broke."}, "failed"),
        ("responses", {"output": [SAID], "status": "failed", "error": {"code": "server_error"}}, "temporary"),
        ("responses", {"output": [SAID], "status": "cancelled"}, "failed"),
    ],
)
def test_a_200_with_part_of_a_reply_is_a_failure_that_may_have_been_billed(api, body, kind):
    with ModelServer(answers.raw(body)) as server:
        failure = try_once(server.spec(api=api))
    assert (failure.kind, failure.billed, "HTTP 200" in failure.text) == (kind, True, True)


@pytest.mark.parametrize("ending", [[], [{"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}]])
def test_a_stream_that_ends_early_or_in_an_error_is_a_failure_that_may_have_been_billed(ending):
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    message |= {"content": [{"type": "text", "text": "a bug"}], "usage": {"input_tokens": 1, "output_tokens": 2}}
    stream = answers.event_stream(answers.anthropic_events(message)[:-2] + ending)
    with ModelServer(answers.raw(stream), "anthropic") as server:
        assert summary(try_once(server.spec(max_tokens=32_000))) == ("temporary", False, None, True)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_reply_past_the_record_limit_fails_that_call_alone(any_wire, monkeypatch, compressed):
    monkeypatch.setattr(http, "MAX_RECORD_BYTES", 100_000)
    body = b" " * 200_000
    large = answers.raw(gzip.compress(body), headers={"content-encoding": "gzip"}) if compressed else answers.raw(body)
    any_wire.script = [large, "bug"]
    with pytest.raises(ModelError, match="larger than the limit") as raised:
        ask(any_wire.spec())
    assert (raised.type, ask(any_wire.spec()).text, len(any_wire.requests)) == (ModelError, "bug", 2)


@pytest.mark.parametrize(
    "fault",
    [
        answers.error(400, "This response_format type is unavailable now"),
        answers.error(400, "output_config.format: this model does not support it"),
        answers.raw({"error": {"code": "unsupported_parameter", "param": "text.format", "message": "No."}}, 400),
        answers.raw({"detail": "Unsupported fields in the request: {'response_format'}"}, 422),
    ],
)
def test_a_server_that_rejects_the_schema_says_so(any_wire, fault):
    any_wire.script = fault
    with pytest.raises(SchemaRejected, match="Change response_schema"):
        ask(any_wire.spec(), Request(QUESTION.messages, response_schema={"type": "object"}))
    assert try_once(any_wire.spec()).kind != "schema"


def test_another_fault_is_not_blamed_on_the_schema(any_wire):
    any_wire.script = answers.error(400, "The prompt is too long.")
    assert try_once(any_wire.spec(response_schema={"type": "object"})).kind == "failed"


@pytest.mark.parametrize(
    ("generation", "status", "calls"),
    [
        ('{"name": "f", "arguments": {"town": 7}}', "ok", (ToolCall("call_0", "f", '{"town":7}'),)),
        ('<function=f{"town"</function>', "empty", ()),
    ],
)
def test_a_tool_call_that_the_vendor_rejects_is_the_models_answer(generation, status, calls):
    rejection = answers.raw({"error": {"code": "tool_use_failed", "failed_generation": generation}}, 400)
    with ModelServer(rejection) as server:
        reply = ask(server.spec())
    assert (reply.malformed, reply.status, reply.tool_calls) == (True, status, calls)


KEYS = "choices message content error code details retryDelay usage output type text finish_reason tool_calls cost"
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "text", "message", "error", "tool_use_failed"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from([200, 400, 402, 429]), ANY_JSON)
def test_any_json_is_a_reply_or_a_failure(status, document):
    for given_settings in (
        {"provider": "anthropic"},
        *({"provider": "openai", "api": api} for api in ("chat", "responses")),
    ):
        api = open_model(ModelSpec(model="m", **given_settings)).wire.api
        for body in (json.dumps(document), f"data: {json.dumps(document)}"):
            assert isinstance(read_response(status, {}, body.encode(), api.read), Reply | Failure)
