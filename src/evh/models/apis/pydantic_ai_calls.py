"""One try at a call through pydantic-ai: evh's request in its terms, and its response or exception in evh's."""

import asyncio
import base64
import json
from contextlib import AsyncExitStack
from typing import Any, cast

from pydantic import TypeAdapter
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from evh.models.apis.base import (
    Api,
    EncodedRequest,
    arguments_object,
    counted_usage,
    final_status,
    inline_image,
    parts_with_speaker,
)
from evh.models.apis.pydantic_ai_clients import ReplyTooLarge, open_vendor_model
from evh.models.failures import REPLY_TOO_LARGE, Failure, Kind, names_schema, read_error, timed_out
from evh.models.interface import Image, Message, OpaqueState, Reply, ReplyStatus, Request, ToolCall
from evh.project.values import MAX_RECORD_BYTES

_STATUSES: dict[str | None, ReplyStatus] = {"length": "cut_off", "content_filter": "refused"}
_MALFORMED_ENDINGS = {"malformed_function_call", "unexpected_tool_call", "malformed_tool_use", "malformed_model_output"}
_LASTING_ERRORS: dict[type[Exception], Kind] = {
    exceptions.ModelAuthenticationError: "key",
    exceptions.ModelNotFoundError: "address",
}
_RESPONSE = TypeAdapter(ai.ModelResponse)


class PydanticAiConnection:
    """One event loop's pydantic-ai model."""

    def __init__(self, api: Api, settings: dict[str, Any]) -> None:
        self._api = api
        self._closing = AsyncExitStack()
        self._model = open_vendor_model(api.spec, api.endpoint, self._closing)
        self._settings = cast(ModelSettings, dict(settings))
        if hasattr(getattr(self._model, "client", None), "max_retries"):  # An SDK that would retry by itself.
            self._settings["max_retries"] = 0

    async def send(self, encoded: EncodedRequest) -> Reply | Failure:
        """Make exactly one try."""
        request, timeout = encoded.request, self._api.spec.timeout
        try:
            async with asyncio.timeout(timeout):
                response = await model_request(
                    self._model,
                    self._history(request.messages),
                    model_settings=self._settings,
                    model_request_parameters=_parameters(request),
                    instrument=False,  # Its spans would count each call twice, and hold its text and its reasoning.
                )
        except TimeoutError:
            return timed_out(timeout)
        except Exception as error:  # Whatever a vendor's SDK raises fails this call alone.
            return _read_exception(error)
        return self._read(response)

    async def close(self) -> None:
        """Close its sockets."""
        await self._closing.aclose()

    def _history(self, messages: list[Message]) -> list[ai.ModelMessage]:
        history: list[ai.ModelMessage] = []
        tool_names: dict[str | None, str] = {}
        for message in messages:
            if message.role == "assistant":
                tool_names |= {call.id: call.name for call in message.tool_calls}
                state = self._api.state_of(message)
                history.append(_RESPONSE.validate_json(json.dumps(state)) if state else _response(message))
                continue
            part = _request_part(message, tool_names)
            if history and isinstance(history[-1], ai.ModelRequest):
                history[-1].parts = [*history[-1].parts, part]
            else:
                history.append(ai.ModelRequest([part]))
        return history

    def _read(self, response: ai.ModelResponse) -> Reply | Failure:
        details = response.provider_details or {}
        ending = str(details.get("finish_reason"))
        malformed = ending.lower() in _MALFORMED_ENDINGS
        if response.finish_reason == "error" and not malformed:
            return Failure("failed", f"a reply that ended in {ending}", billed=True)
        text = "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))
        if len(text) > MAX_RECORD_BYTES:
            return REPLY_TOO_LARGE
        status = "empty" if malformed else _STATUSES.get(response.finish_reason, "ok")
        asked = response.tool_calls if status == "ok" else []
        calls = tuple(ToolCall(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in asked)
        status = final_status(status, text, calls)
        usage = response.usage
        cached = (usage.cache_read_tokens, usage.cache_write_tokens, usage.cache_write_1h_tokens)
        return Reply(
            text=text,
            tool_calls=calls,
            status=status,
            model=response.model_name,
            usage=counted_usage(usage.input_tokens, usage.output_tokens, *cached),
            state=self._read_state(response) if status == "ok" else None,
            service_tier=details.get("service_tier"),
            malformed=malformed,
        )

    def _read_state(self, response: ai.ModelResponse) -> OpaqueState | None:
        if not any(isinstance(part, ai.ThinkingPart) or part.provider_details for part in response.parts):
            return None
        kept = {"parts", "model_name", "provider_name", "canonical_system"}
        return self._api.new_state(_RESPONSE.dump_python(response, mode="json", include=kept))


def _parameters(request: Request) -> ModelRequestParameters:
    tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in request.tools
    ]
    if request.response_schema is None:
        return ModelRequestParameters(function_tools=tools)
    output = OutputObjectDefinition(request.response_schema, name="result")
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)


def _response(message: Message) -> ai.ModelResponse:
    said = [ai.TextPart(message.content)] if message.content else []
    calls = [ai.ToolCallPart(call.name, arguments_object(call.arguments), call.id) for call in message.tool_calls]
    return ai.ModelResponse([*said, *calls])


def _request_part(message: Message, tool_names: dict[str | None, str]) -> ai.ModelRequestPart:
    if message.role == "system":
        return ai.SystemPromptPart(message.content)
    parts = [part if isinstance(part, str) else _image(part) for part in parts_with_speaker(message)]
    if message.role == "user":
        return ai.UserPromptPart(parts or "")
    return ai.ToolReturnPart(
        tool_names.get(message.tool_call_id, "tool"),
        parts if message.images else message.content,
        message.tool_call_id or "",
        outcome="failed" if message.is_error else "success",
    )


def _image(image: Image) -> ai.BinaryContent | ai.ImageUrl:
    if inline := inline_image(image):
        media_type, data = inline
        return ai.BinaryContent(base64.b64decode(data), media_type=media_type)
    return ai.ImageUrl(image.url)


def _read_exception(error: Exception) -> Reply | Failure:
    if isinstance(error, ReplyTooLarge) or isinstance(error.__cause__, ReplyTooLarge):
        return REPLY_TOO_LARGE
    if isinstance(error, exceptions.ContentFilterError):
        return Reply(status="refused")
    for error_class, kind in _LASTING_ERRORS.items():
        if isinstance(error, error_class):
            return Failure(kind, str(error))
    if isinstance(error, exceptions.ModelHTTPError):
        body = error.body
        if isinstance(body, dict) and "ResponseMetadata" in body:  # as boto3 rewrites it
            body = {"message": body.get("Error", {}).get("Message")}
        return read_error(error.status_code, error.headers or {}, json.dumps(body, default=str))
    if isinstance(error, exceptions.ModelConnectionError):
        sent = error.phase not in ("pool", "connect")
        waited = sent and isinstance(error, exceptions.ModelTimeoutError)
        return Failure("temporary", str(error), unreached=not waited, billed=sent)
    if isinstance(error, exceptions.UserError):
        return Failure("setting", str(error), about_schema=names_schema(str(error)))
    return Failure("failed", f"{type(error).__name__}: {error}", billed=True)
