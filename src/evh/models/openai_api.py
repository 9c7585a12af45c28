"""The chat completions API, as OpenAI and the servers compatible with it speak it."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from evh.models.endpoint import Endpoint
from evh.models.interface import Message, Reply, ReplyStatus, Request, ToolCall, Usage
from evh.models.spec import ModelSpec
from evh.project.values import as_text

if TYPE_CHECKING:
    from openai import AsyncOpenAI

PATH = "/chat/completions"
OPTIONS = {"params": {}, "security": {"bearer_auth": True}}  # Left out, the SDK deep-copies them for each call.
_STATUSES: dict[str | None, ReplyStatus] = {"length": "cut_off", "model_length": "cut_off", "content_filter": "refused"}


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Cached(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Cached | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    model: str | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None


_decode = msgspec.json.Decoder(_Completion, strict=False).decode


def sdk_client(spec: ModelSpec, **options: Any) -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    return AsyncOpenAI(**options)


def output_cap(spec: ModelSpec) -> int | None:
    return spec.max_tokens


def settings(spec: ModelSpec, endpoint: Endpoint) -> dict[str, Any]:
    # OpenAI's reasoning models reject the older name, and some other servers silently ignore the newer.
    by_openai = endpoint.host.endswith(("api.openai.com", ".openai.azure.com"))
    field = spec.max_tokens_field or ("max_completion_tokens" if by_openai else "max_tokens")
    return {field: spec.max_tokens, "seed": spec.seed, "stop": spec.stop}


def write(request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": [_turn(message) for message in request.messages]}
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    return body


def _turn(message: Message) -> Message | dict[str, Any]:
    if message.is_error:  # The API has no flag for it.
        message = Message("tool", f"Error: {message.content}", tool_call_id=message.tool_call_id)
    if message.name:  # It rejects a name with a space.
        message = msgspec.structs.replace(message, name=re.sub(r"[^\w-]", "_", message.name))
    if not message.tool_calls:
        return message if message.content else {**msgspec.to_builtins(message), "content": ""}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    return {**msgspec.to_builtins(message), "content": message.content, "tool_calls": calls}


def read(body: bytes) -> Reply:
    """Raises ValueError if the body is not an answer."""
    completion = _decode(body)
    choice = completion.choices[0]
    if choice.finish_reason == "error":
        raise ValueError("the server failed part-way through it")
    message = choice.message
    text = message.content or ""
    if not isinstance(text, str):
        text = "".join(part.text for part in text if part.type == "text")
    status = "refused" if message.refusal else _STATUSES.get(choice.finish_reason, "ok")
    calls = _tool_calls(message) if status == "ok" else ()
    return Reply(
        text=message.refusal or text,
        tool_calls=calls,
        status="empty" if status == "ok" and not calls and not text.strip() else status,
        model=completion.model,
        usage=_usage(completion.usage),
        fingerprint=completion.system_fingerprint,
    )


def _tool_calls(message: _Message) -> tuple[ToolCall, ...]:
    calls = message.tool_calls or ([_Call(message.function_call)] if message.function_call else [])
    return tuple(
        ToolCall(call.id or f"call_{index}", call.function.name, as_text(call.function.arguments) or "{}")
        for index, call in enumerate(calls)
    )


def _usage(usage: _Usage | None) -> Usage | None:
    # No prompt has zero tokens: a server that says so has not counted.
    if usage is None or not usage.prompt_tokens or usage.completion_tokens is None:
        return None
    cached = usage.prompt_tokens_details or _Cached()
    return Usage(
        usage.prompt_tokens, usage.completion_tokens, cached.cached_tokens or 0, cached.cache_write_tokens or 0
    )
