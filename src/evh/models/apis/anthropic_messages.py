"""Anthropic's messages API."""

from typing import Any

import msgspec

from evh.models.apis.anthropic_stream import join_events
from evh.models.apis.base import (
    Api,
    Connection,
    arguments_object,
    content_parts,
    counted_usage,
    final_status,
    inline_image,
    parts_with_speaker,
    system_text,
)
from evh.models.endpoint import Endpoint
from evh.models.interface import Image, Message, Reply, ReplyStatus, Request, ToolCall, Usage
from evh.models.spec import TIMEOUT, ModelSpec

DEFAULT_MAX_TOKENS = 4096  # The API takes no request without a cap.
MOST_UNSTREAMED_TOKENS = 8192  # A longer reply leaves the connection idle for so long that networks drop it.
SECONDS_A_TOKEN = 3600 / 128_000  # as Anthropic's SDK expects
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


class _CacheWrites(msgspec.Struct):
    ephemeral_1h_input_tokens: int | None = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheWrites | None = None
    service_tier: str | None = None


class _Message(msgspec.Struct):
    content: list[msgspec.Raw] | None
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Message, strict=False).decode
_decode_block = msgspec.json.Decoder(_Block, strict=False).decode


class AnthropicMessages(Api):
    """`POST /v1/messages`, through Anthropic's SDK."""

    name = "anthropic"
    path = "/v1/messages"

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        self.max_tokens = max_tokens = spec.max_tokens or DEFAULT_MAX_TOKENS
        self._timeout = max(TIMEOUT, max_tokens * SECONDS_A_TOKEN) if spec.timeout == TIMEOUT else spec.timeout
        self._settings = self.body_settings(
            max_tokens=max_tokens,
            stop_sequences=[spec.stop] if isinstance(spec.stop, str) else spec.stop,
            stream=max_tokens > MOST_UNSTREAMED_TOKENS or None,
        )

    def connect(self) -> Connection:
        from evh.models.apis.anthropic_sdk import SdkConnection

        samples = {"temperature", "top_p", "top_k"} & self._settings.keys()
        headers = {"anthropic-version": SAMPLING_VERSION} if samples else {}
        return SdkConnection(self.endpoint, self.path, headers, self._timeout, self.read)

    def write(self, request: Request) -> dict[str, Any]:
        body = {**self._settings, "messages": self._turns(request.messages)}
        if system := system_text(request):
            body["system"] = system
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        if request.response_schema is not None:
            output_format = {"type": "json_schema", "schema": _accepted_schema(request.response_schema)}
            body["output_config"] = {**body.get("output_config", {}), "format": output_format}
        return body

    def _turns(self, messages: list[Message]) -> list[dict[str, Any]]:
        turns: list[dict[str, Any]] = []
        for message in messages:
            blocks = self.state_of(message) or _blocks(message)
            if message.role == "system" or not blocks:
                continue
            role = "assistant" if message.role == "assistant" else "user"
            if turns and turns[-1]["role"] == role:  # The results of parallel calls must share one turn.
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
        return turns

    def read(self, body: bytes) -> Reply:
        """The reply in a successful response, whole or streamed. Raises ValueError if it holds no answer."""
        is_stream = body[:64].lstrip().startswith((b"event:", b"data:", b":"))
        message = _decode(join_events(body) if is_stream else body)
        if message.error:
            raise ValueError("the server failed part-way through it")
        content = [] if message.stop_reason == "schema_enforcement_failed" else message.content or []
        blocks = [_decode_block(block) for block in content]
        text = "".join(block.text for block in blocks if block.type == "text")
        status = _STATUSES.get(message.stop_reason, "ok")
        uses = [block for block in blocks if block.type == "tool_use"] if status == "ok" else []
        calls = tuple(ToolCall(use.id, use.name, bytes(use.input).decode()) for use in uses)
        status = final_status(status, text, calls)
        # Signed thinking must go back unchanged, and in its place among the other blocks.
        has_state = status == "ok" and any(block.type not in ("text", "tool_use") for block in blocks)
        returned = [
            raw for raw, block in zip(content, blocks, strict=True) if block.type != "text" or block.text.strip()
        ]
        usage = message.usage or _Usage()
        return Reply(
            text=text,
            tool_calls=calls,
            status=status,
            model=message.model,
            usage=_read_usage(usage),
            state=self.new_state(returned) if has_state else None,
            service_tier=usage.service_tier,
        )


def _accepted_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """With its objects closed, and the limits that the API rejects moved into descriptions."""
    from anthropic import transform_schema

    try:
        return transform_schema(schema)
    except (ValueError, TypeError, AttributeError, AssertionError):  # The server will say what it cannot take.
        return schema


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        parts = [_block(part) for part in content_parts(message.content, message.images)]
        content = parts if message.images else message.content
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": content}
        return [{**result, "is_error": True} if message.is_error else result]
    blocks = [_block(part) for part in parts_with_speaker(message)]
    for call in message.tool_calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call.arguments)})
    return blocks


def _block(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if inline := inline_image(part):
        media_type, data = inline
        return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
    return {"type": "image", "source": {"type": "url", "url": part.url}}


def _read_usage(usage: _Usage) -> Usage | None:
    cache_read, cache_write = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    one_hour = (usage.cache_creation or _CacheWrites()).ephemeral_1h_input_tokens
    input_tokens = (usage.input_tokens or 0) + cache_read + cache_write
    return counted_usage(input_tokens, usage.output_tokens, cache_read, cache_write, one_hour)
