"""Anthropic's messages API."""

from typing import TYPE_CHECKING, Any

import msgspec

from evh.models.endpoint import Endpoint
from evh.models.interface import Message, Reply, ReplyStatus, Request, ToolCall, Usage
from evh.models.spec import ModelSpec
from evh.project.values import parse_json

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

PATH = "/v1/messages"
OPTIONS: dict[str, Any] = {"params": {}}
DEFAULT_MAX_TOKENS = 4096  # The API takes no request without a cap.
SAMPLING_VERSION = "2023-06-01"  # Later versions of the API reject the sampling settings.
_STATUSES: dict[str | None, ReplyStatus] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "pause_turn": "cut_off",
    "refusal": "refused",
}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: msgspec.Raw = msgspec.Raw(b"{}")


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(msgspec.Struct):
    content: list[_Block] | None
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None


_decode = msgspec.json.Decoder(_Message, strict=False).decode


def sdk_client(spec: ModelSpec, **options: Any) -> "AsyncAnthropic":
    from anthropic import AsyncAnthropic

    samples = (spec.temperature, spec.top_p) != (None, None) or {"temperature", "top_p", "top_k"} & spec.params.keys()
    headers = {"anthropic-version": SAMPLING_VERSION} if samples else {}
    # The SDK's own spans would count each call twice, and can be made to hold its text.
    return AsyncAnthropic(default_headers=headers, open_telemetry=False, **options)


def output_cap(spec: ModelSpec) -> int:
    return spec.max_tokens or DEFAULT_MAX_TOKENS


def settings(spec: ModelSpec, endpoint: Endpoint) -> dict[str, Any]:
    return {"max_tokens": output_cap(spec), "stop_sequences": [spec.stop] if isinstance(spec.stop, str) else spec.stop}


def write(request: Request) -> dict[str, Any]:
    turns: list[dict[str, Any]] = []
    for message in request.messages:
        if message.role != "system" and (blocks := _blocks(message)):
            role = "assistant" if message.role == "assistant" else "user"
            if turns and turns[-1]["role"] == role:  # The results of parallel calls must share one turn.
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
    body: dict[str, Any] = {"messages": turns}
    if system := "\n\n".join(message.content for message in request.messages if message.role == "system"):
        body["system"] = system
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    return body


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        return [{**result, "is_error": True} if message.is_error else result]
    # The API has no place for a speaker's name.
    text = f"{message.name}: {message.content}" if message.name and message.role == "user" else message.content
    blocks: list[dict[str, Any]] = [{"type": "text", "text": text}] if text.strip() else []
    for call in message.tool_calls:
        arguments = parse_json(call.arguments or "{}")
        if not isinstance(arguments, dict):  # Another model may have written them, and the API takes only an object.
            arguments = {"arguments": call.arguments}
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    return blocks


def read(body: bytes) -> Reply:
    """Raises ValueError if the body is not an answer."""
    message = _decode(body)
    blocks = [] if message.stop_reason == "schema_enforcement_failed" else message.content or []
    text = "".join(block.text for block in blocks if block.type == "text")
    status = _STATUSES.get(message.stop_reason, "ok")
    calls = tuple(
        ToolCall(block.id, block.name, bytes(block.input).decode())
        for block in blocks
        if block.type == "tool_use" and status == "ok"
    )
    return Reply(
        text=text,
        tool_calls=calls,
        status="empty" if status == "ok" and not calls and not text.strip() else status,
        model=message.model,
        usage=_usage(message.usage or _Usage()),
    )


def _usage(usage: _Usage) -> Usage | None:
    cache_read, cache_write = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    total = (usage.input_tokens or 0) + cache_read + cache_write
    if not total or usage.output_tokens is None:
        return None
    return Usage(total, usage.output_tokens, cache_read, cache_write)
