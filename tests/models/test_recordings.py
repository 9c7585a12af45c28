"""Real exchanges with vendors, played from loopback: each response is read, and each request is built again."""

import asyncio
import json
import re
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from evh.models import ModelError, ModelSpec, Request, ToolSpec, Usage, open_model, to_messages

from support import model_servers as answers
from support.model_calls import no_vendor_variables  # noqa: F401
from support.model_servers import ModelServer

RATE_LIMITED = ("rate limited", None, [], None)
# For each exchange: the status, the start of the text, the tools called and the usage.
EXPECTED = {
    "anthropic-cache": [
        ("ok", "# What is Python?", [], Usage(1114, 406, 1111)),
        ("ok", "Python is a beginner-friendly", [], Usage(1532, 33, 1111, 418)),
    ],
    "anthropic-thinking-tools": [
        ("ok", "I'll help you find", ["get_user_country"], Usage(398, 155)),
        ("ok", "Based on the information", [], Usage(566, 126)),
    ],
    "azure-chat": [("ok", "The capital of France", [], Usage(14, 9))],
    "bedrock-thinking-tools": [
        ("ok", "I'll need to check", ["get_user_country"], Usage(397, 130)),
        ("ok", "Based on your location", [], Usage(539, 106)),
    ],
    "deepseek-thinking-tools": [
        ("ok", "Let me load the dice", ["load_capability"], Usage(563, 116, 512)),
        ("ok", "Let me get your name", ["get_player_name", "roll_dice"], Usage(875, 79)),
        ("ok", "🎉 **Congratulations", [], Usage(976, 61, 896)),
    ],
    "gemini-openai-wire": [
        ("ok", "", ["get_current_time"], Usage(35, 74)),
        ("ok", "The current time is Noon.", [], Usage(66, 34)),
    ],
    "gemini-safety-block": [("refused", "", [], Usage(14, 0))],
    "gemini-thought-signatures": [
        ("ok", "", ["generate_topic"] * 3, Usage(83, 220)),
        ("ok", "", ["generate_topic"], Usage(348, 50)),
        ("ok", "", ["generate_topic"], Usage(415, 115)),
        ("ok", "", ["generate_topic"], Usage(546, 116)),
        ("ok", "", ["final_result"], Usage(679, 300)),
    ],
    "groq-tool-use-failed": [
        ("ok", "", ["get_something_by_name"], None),
        ("ok", "", ["get_something_by_name"], Usage(301, 52)),
        ("ok", "The first call failed", [], Usage(336, 96, 256)),
    ],
    "openai-chat-structured": [
        ("ok", "", ["get_user_country"], Usage(71, 12)),
        ("ok", '{"city":"Mexico City"', [], Usage(92, 15)),
    ],
    "openai-chat-tools-image": [
        ("ok", "", ["get_image"], Usage(46, 11)),
        ("ok", "The image shows a potato.", [], Usage(503, 8)),
    ],
    "openai-responses-reasoning-tools": [
        ("ok", "", ["update_plan"], Usage(124, 1926)),
        ("ok", "Softly old fountains", [], Usage(2087, 124, 2048)),
    ],
    "openrouter-cost": [
        ("ok", "Brief summary", [], Usage(17, 1515)),
        ("ok", "Here’s a concise", [], Usage(17, 2177)),
    ],
    "openrouter-rate-limited": [RATE_LIMITED] * 3,
}
# What the recording's author chose, as a config would say it.
BODY_PARAMS = ("cache_control", "thinking", "reasoning", "usage")
MODEL_SETTINGS = {
    "safetySettings": "google_safety_settings",
    "additionalModelRequestFields": "bedrock_additional_model_requests_fields",
}
# What the recording's client sent of its own accord, and no server needs.
DEFAULTS = [
    ("allowedFunctionNames", ["generate_topic", "final_result"]),  # all that it offers
    ("stream", False),
    ("n", 1),
    ("is_error", False),
    ("tool_choice", "auto"),
    ("tool_choice", {"type": "auto"}),
]


@pytest.fixture(autouse=True)
def dummy_key(monkeypatch):
    monkeypatch.setenv("DUMMY_KEY", "dummy-key")


def spec_for(exchange, server):
    address, body = urlsplit(exchange["url"]), exchange["request"]
    origin = f"http://127.0.0.1:{server.server_port}"
    local = {"base_url": origin, "api_key_env": "DUMMY_KEY", "retries": 0}
    settings = {name: body[key] for key, name in MODEL_SETTINGS.items() if key in body}
    if found := re.search(r"/models/(.+):generateContent", address.path):
        settings |= {"tool_choice": "required"} if "toolConfig" in body else {}
        return ModelSpec(provider="google", model=found[1], params=settings, **local)
    if found := re.search(r"/model/(.+)/converse", address.path):
        model = found[1].replace("%3A", ":")
        return ModelSpec(provider="bedrock", model=model, params=settings, **local)
    return ModelSpec(
        provider="anthropic" if "anthropic" in address.netloc else "openai",
        model=body["model"],
        base_url=f"{origin}{address.path}?{address.query}",
        params={key: body[key] for key in BODY_PARAMS if key in body},
        response_schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
        retries=0,
    )


def tools_of(body):
    offered = body.get("tools") or body.get("toolConfig", {}).get("tools", [])
    for entry in offered:
        for tool in entry.get("functionDeclarations") or [entry.get("function") or entry.get("toolSpec") or entry]:
            schemas = (tool.get(key) for key in ("parameters", "input_schema", "parameters_json_schema"))
            schema = next(filter(None, schemas), None) or tool["inputSchema"]["json"]
            yield ToolSpec(tool["name"], tool.get("description") or "", schema)


def request_for(body, replies):
    """The recorded conversation, with each of the model's turns replaced by what evh kept of that reply."""
    turns = body.get("messages") or body.get("input") or body["contents"]
    system = body.get("system") or body.get("instructions") or body.get("systemInstruction")
    messages, unused, ids = [], list(replies), {}
    for message in to_messages({"messages": turns, "system": system or None}):
        names = [call.name for call in message.tool_calls]
        if message.role == "assistant" and unused and names == [call.name for call in unused[0].tool_calls]:
            own = unused.pop(0).as_message()
            ids |= {old.id: new.id for old, new in zip(message.tool_calls, own.tool_calls, strict=True)}
            message = own
        elif message.role == "tool":
            result = re.sub(r'^\{"return_value": ?"(.*)"\}$', r"\1", message.content)
            message = type(message)("tool", result, tool_call_id=ids.get(message.tool_call_id, message.tool_call_id))
        messages.append(message)
    return Request(messages, tuple(tools_of(body)))


def play(public_data, name):
    """Each exchange, with what evh made of its response and the request that evh sent for it."""
    exchanges = json.loads((public_data / "vendors" / f"{name}.json").read_text())["exchanges"]
    played, replies = [], []
    with ModelServer([answers.raw(each["response"], each["status"]) for each in exchanges]) as server:
        for exchange in exchanges:
            model = open_model(spec_for(exchange, server))
            try:
                outcome = asyncio.run(model.complete(request_for(exchange["request"], replies)))
                replies.append(outcome)
            except ModelError as error:
                outcome = error
            played.append((exchange, outcome, server.requests[-1]))
    assert len(server.requests) == len(exchanges)
    return played


def plain(value, key=None):
    """One spelling for what a server reads alike."""
    if isinstance(value, dict):
        if thought := re.fullmatch(r"<think>\n(.*)\n</think>", str(value.get("content")), re.DOTALL):
            value = {**value, "content": None, "reasoning": thought[1]}  # Groq takes either.
        kept = {name: plain(each, name) for name, each in value.items() if (name, each) not in DEFAULTS}
        return {name: each for name, each in kept.items() if each not in (None, [], {}) or name == "input"}
    if isinstance(value, list):
        is_text = key == "content" and len(value) == 1 and value[0].get("type") == "text"
        return value[0]["text"] if is_text else [plain(each) for each in value]
    if key == "arguments":
        return json.dumps(json.loads(value))
    if key == "thoughtSignature":
        return value.replace("-", "+").replace("_", "/")
    return None if value == "" and key != "reasoning_content" else value


def missing(recorded, sent, place=""):
    """The places at which the recorded request has something that the sent one lacks."""
    if isinstance(recorded, dict) and isinstance(sent, dict):
        return [found for key in recorded for found in missing(recorded[key], sent.get(key), f"{place}.{key}")]
    if isinstance(recorded, list) and isinstance(sent, list) and len(recorded) == len(sent):
        return [
            found for n, pair in enumerate(zip(recorded, sent, strict=True)) for found in missing(*pair, f"{place}.{n}")
        ]
    invented_id = str(recorded).startswith("pyd_ai_") and sent
    a_tools_strictness = place.startswith(".tools") and place.endswith(".strict")  # evh's gate checks arguments.
    return [] if recorded == sent or invented_id or a_tools_strictness else [f"{place}: {recorded!r} became {sent!r}"]


def test_every_recording_is_covered(public_data):
    assert {path.stem for path in (public_data / "vendors").glob("*.json")} == EXPECTED.keys()
    assert sum(map(len, EXPECTED.values())) == 32


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recorded_response_is_read_rightly(public_data, name):
    for (_, outcome, _), expected in zip(play(public_data, name), EXPECTED[name], strict=True):
        if expected is RATE_LIMITED:
            assert (type(outcome), "HTTP 429" in str(outcome)) == (ModelError, True)
            continue
        status, start, called, usage = expected
        text = outcome.text[: len(start)] if start else outcome.text
        assert (outcome.status, text, [call.name for call in outcome.tool_calls]) == (status, start, called)
        assert outcome.usage == usage


@pytest.mark.parametrize("name", EXPECTED)
def test_the_request_for_each_turn_has_what_the_recorded_one_had(public_data, name):
    for exchange, _, seen in play(public_data, name):
        assert urlsplit(seen.path)[2:4] == urlsplit(exchange["url"])[2:4]
        assert missing(plain(exchange["request"]), plain(seen.body)) == []


def test_the_cost_that_openrouter_reports_is_used(public_data):
    unreported, reported = (reply for _, reply, _ in play(public_data, "openrouter-cost"))
    assert (unreported.cost, reported.cost, reported.priced_as) == (None, Decimal("0.00435825"), "server")


def test_geminis_signature_goes_back_on_the_openai_wire_though_the_recording_left_it_out(public_data):
    (first, _, _), (_, _, seen) = play(public_data, "gemini-openai-wire")
    signed = first["response"]["choices"][0]["message"]["extra_content"]
    _, called, result = seen.body["messages"]
    assert (called["extra_content"], called["tool_calls"][0]["id"]) == (signed, result["tool_call_id"])


def test_only_the_call_that_groq_rejected_is_marked_malformed(public_data):
    assert [reply.malformed for _, reply, _ in play(public_data, "groq-tool-use-failed")] == [True, False, False]
