"""OpenAI's Responses API. Nothing is stored at the vendor, so each request carries the whole conversation."""

from typing import Any

import msgspec

from evh.models.apis.base import (
    arguments_json,
    content_parts,
    counted_usage,
    final_status,
    parts_with_speaker,
    result_text,
    system_text,
)
from evh.models.apis.openai_base import BilledUsage, OpenAiApi, all_output, named_schema
from evh.models.endpoint import Endpoint
from evh.models.interface import Image, Message, Reply, ReplyStatus, Request, ToolCall, ToolSpec, Usage
from evh.models.spec import ModelSpec
from evh.project.errors import Refused
from evh.project.values import as_text, members

FEWEST_OUTPUT_TOKENS = 16  # OpenAI rejects a lower cap on this API.
_CHAT_ONLY_PARAMS = {
    "audio", "frequency_penalty", "function_call", "functions", "logit_bias", "logprobs", "modalities", "prediction",
    "presence_penalty", "response_format", "seed", "stop", "web_search_options",
}  # fmt: skip
_READ_ITEMS = ("message", "function_call")
_RENAMED_PARAMS = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_MODELS_WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt-", "ft:gpt-3", "ft:gpt-4")  # They reject a request for it.


class _Part(msgspec.Struct):
    type: str
    text: str = ""
    refusal: str = ""


class _Item(msgspec.Struct):
    type: str
    content: list[_Part] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None


class _Cached(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(BilledUsage):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: _Cached | None = None


class _Incomplete(msgspec.Struct):
    reason: str | None = None


class _Response(msgspec.Struct):
    output: list[dict[str, Any]]
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None
    model: str | None = None
    usage: _Usage | None = None
    service_tier: str | None = None


_decode = msgspec.json.Decoder(_Response, strict=False).decode


def chat_only_setting(spec: ModelSpec) -> str | None:
    """The first of a model's settings that chat completions take and this API does not."""
    given = [name for name in ("seed", "stop", "max_tokens_field") if getattr(spec, name) is not None]
    given += sorted(_CHAT_ONLY_PARAMS & spec.params.keys())
    tool_settings = [spec.params.get("tool_choice"), *members(spec.params.get("tools"))]
    if any(isinstance(setting, dict) and "function" in setting for setting in tool_settings):
        given.append("a tool under the key `function`")
    return given[0] if given else None


class Responses(OpenAiApi):
    """`POST /responses`."""

    name = "responses"
    path = "/responses"

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        for group in ("reasoning", "text"):
            if not isinstance(spec.params.get(group, {}), dict):
                raise Refused(f"In params, {group} takes keys of its own.", "For example: reasoning: {effort: low}")
        include = None if spec.model.startswith(_MODELS_WITHOUT_REASONING) else ["reasoning.encrypted_content"]
        settings = self.body_settings(max_output_tokens=spec.max_tokens, store=False, include=include)
        for name, (group, key) in _RENAMED_PARAMS.items():
            if name in settings:
                settings[group] = {key: settings.pop(name), **settings.get(group, {})}
        self._settings = settings

    def write(self, request: Request) -> dict[str, Any]:
        body = dict(self._settings)
        body["input"] = [item for message in request.messages for item in self._items(message)]
        instructions = system_text(request)
        if not body["input"]:  # The API takes no request without input.
            body["input"] = [{"role": "system", "content": instructions}]
        elif instructions:
            body["instructions"] = instructions
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.response_schema is not None:
            text_format = {"type": "json_schema", **named_schema(request.response_schema)}
            body["text"] = {**body.get("text", {}), "format": text_format}
        return body

    def _items(self, message: Message) -> list[dict[str, Any]]:
        if message.role == "system":
            return []
        if message.role == "user":
            return [{"role": "user", "content": _content(parts_with_speaker(message))}]
        if message.role == "tool":
            output = _content(list(content_parts(result_text(message), message.images)))
            return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": output}]
        if items := self.state_of(message):
            return [_returned_item(item) for item in items]
        said = [{"role": "assistant", "content": message.content}] if message.content else []
        return said + [_written_call(call) for call in message.tool_calls]

    def read(self, body: bytes) -> Reply:
        response = _decode(body)
        if response.error or response.status not in (None, "completed", "incomplete"):
            raise ValueError(f"its status is {response.status}")
        items = [msgspec.convert(item, _Item) for item in response.output if item.get("type") in _READ_ITEMS]
        messages = [item for item in items if item.type == "message"]
        answers = [item for item in messages if item.phase != "commentary"] or messages
        parts = [part for item in answers for part in item.content or ()]
        text = "".join(part.text for part in parts if part.type == "output_text")
        refusal = "".join(part.refusal for part in parts)
        status = "refused" if refusal else _status(response)
        calls = _read_calls(items) if status == "ok" else ()
        # A reasoning item must go back with the very items that followed it.
        has_state = len(items) < len(response.output) or any(item.phase for item in messages)
        status = final_status(status, text, calls)
        usage = response.usage or _Usage()
        return Reply(
            text=refusal or text,
            tool_calls=calls,
            status=status,
            model=response.model,
            usage=_read_usage(usage),
            cost=usage.reported_cost(),
            state=self.new_state(response.output) if has_state and status == "ok" else None,
            service_tier=response.service_tier,
        )


def _tool(tool: ToolSpec) -> dict[str, Any]:
    # Left to itself, this API makes a schema strict, and so every optional parameter required.
    return {"type": "function", **msgspec.structs.asdict(tool), "strict": False}


def _content(parts: list[str | Image]) -> str | list[dict[str, Any]]:
    if all(isinstance(part, str) for part in parts):
        return "".join(map(str, parts))
    return [_part(part) for part in parts]


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}


def _written_call(call: ToolCall) -> dict[str, Any]:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_json(call.arguments)}


def _returned_item(item: dict[str, Any]) -> dict[str, Any]:
    returned = {key: value for key, value in item.items() if value is not None}
    if item.get("type") == "function_call":
        returned["arguments"] = arguments_json(as_text(item.get("arguments")))
    return returned


def _status(response: _Response) -> ReplyStatus:
    if response.status != "incomplete":
        return "ok"
    details = response.incomplete_details or _Incomplete()
    return "refused" if details.reason == "content_filter" else "cut_off"


def _read_calls(items: list[_Item]) -> tuple[ToolCall, ...]:
    calls = [item for item in items if item.type == "function_call"]
    return tuple(
        ToolCall(call.call_id or f"call_{index}", call.name or "", as_text(call.arguments) or "{}")
        for index, call in enumerate(calls)
    )


def _read_usage(usage: _Usage) -> Usage | None:
    cached = usage.input_tokens_details or _Cached()
    output_tokens = all_output(usage.input_tokens, usage.output_tokens, usage.total_tokens)
    return counted_usage(usage.input_tokens, output_tokens, cached.cached_tokens, cached.cache_write_tokens)
