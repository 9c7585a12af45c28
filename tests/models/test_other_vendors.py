"""Vendors reached through pydantic-ai, each played by a loopback server and given a dummy key."""

import base64
import json
import os
import socket
import struct
import zlib

import pytest

from evh.models import Image, Message, ModelSpec, ModelUnusable, Request, ToolCall, Usage, open_model
from evh.models.apis import other_vendors, pydantic_ai_clients
from evh.project import Refused

from support import model_servers as answers
from support.model_calls import QUESTION, ask, no_vendor_variables, try_once  # noqa: F401
from support.model_servers import ModelServer

MODELS = {
    "google": "gemini-3.8-flash",
    "google-cloud": "gemini-3.8-flash",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "pydantic-ai": "openai-chat:gpt-4o",
}
each_provider = pytest.mark.parametrize("provider", MODELS)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("DUMMY_KEY", "dummy-key")
    with ModelServer() as running:
        yield running


def spec(provider, server, **settings):
    local = {"base_url": server.url, "api_key_env": "DUMMY_KEY", "retries": 0, "max_tokens": 100}
    return ModelSpec(provider=provider, model=MODELS[provider], **local | settings)


def says(provider, text="bug", ending=None):
    if provider == "pydantic-ai":
        return answers.says(text)
    if provider == "bedrock":
        output = {"message": {"role": "assistant", "content": [{"text": text}]}}
        usage = {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12}
        return answers.raw({"output": output, "stopReason": ending or "end_turn", "usage": usage})
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": ending or "STOP"}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 2, "totalTokenCount": 12}
    return answers.raw({"candidates": [candidate], "usageMetadata": usage})


@each_provider
def test_a_request_carries_its_key_cap_image_and_schema(server, provider):
    server.script = says(provider)
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(40))).decode()
    question = Message("user", "What is it?", images=(Image(f"data:image/png;base64,{data}"),))
    schema = {"type": "object", "properties": {"the_verdict": {"type": "string"}}, "required": ["the_verdict"]}
    reply = ask(spec(provider, server, max_tokens=4321), Request([question], response_schema=schema))
    assert (reply.text, reply.status, reply.usage, reply.state) == ("bug", "ok", Usage(10, 2), None)
    (seen,) = server.requests
    assert {"dummy-key", "Bearer dummy-key"} & set(seen.headers.values())
    sent = json.dumps(seen.body)
    assert all(word in sent for word in ("4321", "the_verdict", data[:40]))
    assert any(key in sent for key in ('"inlineData"', '"image"', '"image_url"'))


@each_provider
def test_no_credential_in_the_environment_goes_to_another_base_url(server, provider, monkeypatch):
    for name in (
        "GOOGLE_API_KEY",
        "OPENAI_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ):
        monkeypatch.setenv(name, "canary")
    server.script = says(provider)
    assert ask(spec(provider, server, api_key_env=None)).text == "bug"
    assert "canary" not in repr(server.requests)


def test_bedrock_at_its_own_address_signs_with_the_accounts_credentials(server, monkeypatch):
    given = {"ACCESS_KEY_ID": "dummy-id", "SECRET_ACCESS_KEY": "dummy", "REGION": "eu-west-1"}
    for name, value in (given | {"ENDPOINT_URL_BEDROCK_RUNTIME": server.url}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server.script = says("bedrock")
    assert ask(spec("bedrock", server, base_url=None, api_key_env=None)).text == "bug"
    signature = server.requests[0].headers["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=dummy-id/")
    assert "/eu-west-1/bedrock/" in signature


@each_provider
@pytest.mark.parametrize(("status", "rate_limited", "billed"), [(429, True, False), (500, False, True)])
def test_no_sdk_retries_behind_the_wire(server, provider, status, rate_limited, billed):
    server.script = answers.raw({"error": {"code": status, "message": "Later."}}, status, {"retry-after": "3"})
    failure = try_once(spec(provider, server))
    assert (failure.kind, failure.rate_limited, failure.billed) == ("temporary", rate_limited, billed)
    assert (failure.retry_after, len(server.requests)) == (3, 1)


def aws_event(kind, payload):
    """One frame of AWS's binary event stream."""
    fields = {":event-type": kind, ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def test_claude_on_bedrock_is_streamed_when_it_has_no_cap_and_keeps_its_signature(server):
    thought = [{"reasoningContent": {"text": "Hm."}}, {"reasoningContent": {"signature": "c2lnbmVk"}}]
    events = [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta}) for delta in thought),
        ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": "bug"}}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", {"usage": {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12}}),
    ]
    server.script = answers.raw(b"".join(aws_event(*event) for event in events))
    uncapped = spec("bedrock", server, max_tokens=None)
    reply = ask(uncapped)
    assert (reply.text, reply.usage) == ("bug", Usage(10, 2))
    ask(uncapped, Request([*QUESTION.messages, reply.as_message(), Message("user", "Sure?")]))
    returned = server.requests[1].body["messages"][1]["content"][0]
    assert returned == {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2lnbmVk"}}}


def test_geminis_retry_delay_is_the_wait(server):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    error = {
        "code": 429,
        "status": "RESOURCE_EXHAUSTED",
        "message": "You exceeded your current quota",
        "details": details,
    }
    server.script = answers.raw({"error": error}, 429)
    failure = try_once(spec("google", server))
    assert (failure.kind, failure.rate_limited, failure.retry_after) == ("temporary", True, 37)


@each_provider
def test_a_bad_key_stops_the_work_and_is_not_repeated(server, provider):
    server.script = answers.raw({"error": {"code": 401, "message": "dummy-key is not valid"}}, 401)
    with pytest.raises(ModelUnusable, match="Check the key in DUMMY_KEY") as raised:
        ask(spec(provider, server))
    assert "dummy-key" not in str(raised.value)


@each_provider
def test_a_time_out_may_have_been_billed_and_a_closed_port_was_not(server, provider):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        failure = try_once(spec(provider, server, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}"))
    assert (failure.kind, failure.unreached, failure.billed) == ("temporary", True, False)
    server.script = answers.Answer(raw={}, delay=600)
    failure = try_once(spec(provider, server, timeout=0.3))
    assert (failure.kind, failure.unreached, failure.billed) == ("temporary", False, True)


@pytest.mark.parametrize(
    ("provider", "ending", "status", "malformed"),
    [
        ("google", "MAX_TOKENS", "cut_off", False),
        ("google", "MALFORMED_FUNCTION_CALL", "empty", True),
        ("bedrock", "max_tokens", "cut_off", False),
        ("bedrock", "guardrail_intervened", "refused", False),
        ("bedrock", "malformed_tool_use", "empty", True),
    ],
)
def test_a_bad_answer_gets_its_status(server, provider, ending, status, malformed):
    server.script = says(provider, ending=ending)
    reply = ask(spec(provider, server))
    assert (reply.status, reply.malformed, reply.usage) == (status, malformed, Usage(10, 2))


@each_provider
def test_malformed_arguments_do_not_spoil_the_next_request(server, provider):
    server.script = says(provider)
    called = Message("assistant", tool_calls=(ToolCall("a", "lookup", '{"id": '),))
    result = Message("tool", "Not JSON.", tool_call_id="a", is_error=True)
    assert ask(spec(provider, server), Request([*QUESTION.messages, called, result])).text == "bug"


@pytest.mark.parametrize("provider", ["google", "pydantic-ai"])
def test_a_reply_past_the_record_limit_fails_its_call(server, provider, monkeypatch):
    monkeypatch.setattr(pydantic_ai_clients, "MAX_RECORD_BYTES", 1000)
    server.script = says(provider, "x" * 2000)
    failure = try_once(spec(provider, server))
    assert (failure.kind, "larger than the limit" in failure.text) == ("failed", True)


def test_pydantic_ais_version_check_is_off(server, monkeypatch):
    monkeypatch.delenv("PYDANTIC_AI_NO_VERSION_CHECK", raising=False)
    open_model(spec("google", server)).check_key()
    assert "PYDANTIC_AI_NO_VERSION_CHECK" in os.environ


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("google:gemini-3.8-flash", "GOOGLE_API_KEY is not set"),
        ("bedrock:m", "AWS_REGION is not set"),
        ("pydantic-ai:nobody:m", "nobody cannot be used"),
        ("pydantic-ai:m", "VENDOR:MODEL"),
    ],
)
def test_what_is_missing_is_named_before_any_call(name, words):
    with pytest.raises(Refused, match=words):
        open_model(name).check_key()


def test_without_the_extra_the_error_says_what_to_install(server, monkeypatch):
    monkeypatch.setattr(other_vendors, "find_spec", lambda name: None)
    with pytest.raises(Refused, match=r"pip install '.\[vendors\]'"):
        open_model(spec("google", server)).check_key()
