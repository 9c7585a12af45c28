"""The chat completions API, as OpenAI and the servers compatible with it speak it."""

import re
from typing import Annotated, Any

import msgspec

from evh.models.apis.base import arguments_json, content_parts, counted_usage, final_status, result_text
from evh.models.apis.openai_base import BilledUsage, OpenAiApi, all_output, named_schema
from evh.models.endpoint import Endpoint
from evh.models.failures import FAILED_ENDINGS
from evh.models.interface import Image, Message, OpaqueState, Reply, ReplyStatus, Request, ToolCall, Usage
from evh.models.spec import ModelSpec
from evh.project.values import as_text

_STATUSES: dict[str | None, ReplyStatus] = {"length": "cut_off", "model_length": "cut_off", "content_filter": "refused"}
# The keys of an assistant's turn that go back as they came: DeepSeek's, Groq's, OpenRouter's and Gemini's.
_STATE_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None
    extra_content: Any = None


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: Any = None
    extra_content: Any = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    error: Any = None


class _Cached(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(BilledUsage):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Cached | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    model: str | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None
    service_tier: str | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Completion, strict=False).decode


class ChatCompletions(OpenAiApi):
    """`POST /chat/completions`."""

    name = "chat"
    path = "/chat/completions"

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        # OpenAI's reasoning models reject the older name, and some other servers silently ignore the newer.
        by_openai = endpoint.is_openai or endpoint.is_azure
        cap_name = spec.max_tokens_field or ("max_completion_tokens" if by_openai else "max_tokens")
        self._settings = self.body_settings(**{cap_name: spec.max_tokens}, seed=spec.seed, stop=spec.stop)

    def write(self, request: Request) -> dict[str, Any]:
        body = {**self._settings, "messages": self._turns(request.messages)}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.response_schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": named_schema(request.response_schema)}
        return body

    def _turns(self, messages: list[Message]) -> list[dict[str, Any]]:
        turns: list[dict[str, Any]] = []
        # A tool's turn takes no image, and nothing may stand between results. A user's turn after them shows it.
        tool_images: list[dict[str, Any]] = []
        for message in messages:
            if tool_images and message.role != "tool":
                turns.append({"role": "user", "content": tool_images})
                tool_images = []
            turns.append(self._turn(message))
            if message.role == "tool" and message.images:
                tool_images += _parts(f"From the call {message.tool_call_id}:", _after_text(message.images))
        if tool_images:
            turns.append({"role": "user", "content": tool_images})
        if self.endpoint.host == "api.deepseek.com" or any("reasoning_content" in turn for turn in turns):
            # DeepSeek wants the key even beside a call that it did not write.
            for turn in turns:
                if "tool_calls" in turn:
                    turn.setdefault("reasoning_content", "")
        return turns

    def _turn(self, message: Message) -> dict[str, Any]:
        if message.role == "tool":
            return {"role": "tool", "content": result_text(message), "tool_call_id": message.tool_call_id}
        turn: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.images and message.role == "user":
            turn["content"] = _parts(message.content, message.images)
        if message.name:  # The API rejects a name with a space.
            turn["name"] = re.sub(r"[^\w-]", "_", message.name)
        if message.tool_calls:
            turn["tool_calls"] = [_written_call(call) for call in message.tool_calls]
        if state := self.state_of(message):
            turn |= state["turn"]
            for call, extra_content in zip(turn.get("tool_calls", ()), state["calls"], strict=False):
                if extra_content is not None:
                    call["extra_content"] = extra_content
        return turn

    def read(self, body: bytes) -> Reply:
        completion = _decode(body)
        choice = completion.choices[0]
        if completion.error or choice.error or choice.finish_reason in FAILED_ENDINGS:
            raise ValueError("the server failed part-way through it")
        message = choice.message
        text = message.content or ""
        if not isinstance(text, str):
            text = "".join(part.text for part in text if part.type == "text")
        status = "refused" if message.refusal else _STATUSES.get(choice.finish_reason, "ok")
        calls = _read_calls(message) if status == "ok" else ()
        usage = completion.usage or _Usage()
        return Reply(
            text=message.refusal or text,
            tool_calls=calls,
            status=final_status(status, text, calls),
            model=completion.model,
            usage=_read_usage(usage),
            cost=usage.reported_cost(),
            fingerprint=completion.system_fingerprint,
            state=self._read_state(message) if status == "ok" else None,
            service_tier=completion.service_tier,
            malformed="MALFORMED_FUNCTION_CALL" in (choice.finish_reason or "").upper(),
        )

    def _read_state(self, message: _Message) -> OpaqueState | None:
        turn = {key: getattr(message, key) for key in _STATE_KEYS if getattr(message, key) is not None}
        calls = [call.extra_content for call in message.tool_calls or ()]
        return self.new_state({"turn": turn, "calls": calls}) if turn or any(calls) else None


def _after_text(images: tuple[Image, ...]) -> tuple[Image, ...]:
    return tuple(Image(image.url, image.detail) for image in images)


def _parts(text: str, images: tuple[Image, ...]) -> list[dict[str, Any]]:
    return [_part(part) for part in content_parts(text, images)]


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    detail = {"detail": part.detail} if part.detail else {}
    return {"type": "image_url", "image_url": {"url": part.url, **detail}}


def _written_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_json(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _read_calls(message: _Message) -> tuple[ToolCall, ...]:
    calls = message.tool_calls or ([_Call(message.function_call)] if message.function_call else [])
    return tuple(
        ToolCall(call.id or f"call_{index}", call.function.name, as_text(call.function.arguments) or "{}")
        for index, call in enumerate(calls)
    )


def _read_usage(usage: _Usage) -> Usage | None:
    output_tokens = all_output(usage.prompt_tokens, usage.completion_tokens, usage.total_tokens)
    cached = usage.prompt_tokens_details or _Cached()
    return counted_usage(usage.prompt_tokens, output_tokens, cached.cached_tokens, cached.cache_write_tokens)
