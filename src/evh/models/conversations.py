"""Stored conversations, in OpenAI's, Anthropic's or OpenTelemetry's shape, as messages."""

from typing import Any

from evh.models.interface import Message, ToolCall
from evh.project.values import as_text

_ROLES: dict[str, Any] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CONTENT_KEYS = {"content", "parts", "tool_calls", "tool_call_id", "function_call", "refusal"}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_CALL_PARTS = ("tool_use", "tool_call")
_RESULT_PARTS = ("tool_result", "tool_call_response")
_SILENT_PARTS = (*_CALL_PARTS, *_RESULT_PARTS, "thinking", "redacted_thinking", "reasoning")


def to_messages(body: Any) -> list[Message] | None:
    """The messages in a list of turns, or in a request body with `messages`. None if the value is no conversation."""
    turns = body.get("messages") if isinstance(body, dict) else body
    if not isinstance(turns, list) or not turns or not all(map(_is_turn, turns)):
        return None
    system = _text(body.get("system")) if isinstance(body, dict) else ""
    messages = [Message("system", system)] if system else []
    unanswered: list[ToolCall] = []
    for turn in turns:
        for message in _read_turn(turn, len(messages)):
            if message.role == "tool":
                message = _answer(message, unanswered)
            unanswered = list(message.tool_calls) or unanswered
            messages.append(message)
    return messages


def _is_turn(turn: Any) -> bool:
    return isinstance(turn, dict) and str(turn.get("role")).lower() in _ROLES and not _CONTENT_KEYS.isdisjoint(turn)


def _read_turn(turn: dict[str, Any], position: int) -> list[Message]:
    role = _ROLES[turn["role"].lower()]
    content = turn.get("content", turn.get("parts"))
    if content is None or (content == [] and role != "tool"):
        content = turn.get("refusal")
    parts = _parts(content)
    results = [
        Message("tool", _text(part.get("content", part.get("response"))), (), _id(part, "tool_use_id", "id"))
        for part in parts
        if _kind(part) in _RESULT_PARTS
    ]
    listed = turn.get("tool_calls") or turn.get("function_call") or []
    written = [part for part in parts if _kind(part) in _CALL_PARTS] or (
        listed if isinstance(listed, list) else [listed]
    )
    calls = tuple(_call(call, f"call_{position}_{n}") for n, call in enumerate(written) if isinstance(call, dict))
    text = _text(content)
    if results and not text and not calls:
        return results
    return [*results, Message(role, text, calls, _id(turn, "tool_call_id") if role == "tool" else None)]


def _call(call: dict[str, Any], spare_id: str) -> ToolCall:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
    return ToolCall(_id(call, "id") or spare_id, as_text(function.get("name")), as_text(arguments) or "{}")


def _answer(result: Message, unanswered: list[ToolCall]) -> Message:
    """A result that names no call answers the first that is still open: both APIs insist on the link."""
    call_id = result.tool_call_id or (unanswered[0].id if unanswered else None)
    unanswered[:] = [call for call in unanswered if call.id != call_id]
    return Message("tool", result.content, (), call_id)


def _id(holder: dict[str, Any], *keys: str) -> str | None:
    return next((as_text(holder[key]) for key in keys if holder.get(key) is not None), None)


def _kind(part: Any) -> Any:
    return part.get("type", "text" if part.keys() == {"text"} else None) if isinstance(part, dict) else None


def _parts(content: Any) -> list[Any]:
    """Content as a list of parts. Data, such as the rows that a tool returned, is one part."""
    if isinstance(content, list) and any(_kind(part) in _TEXT_PARTS + _SILENT_PARTS for part in content):
        return content
    return [content]


def _text(content: Any) -> str:
    """The text of some content. A part of an unknown kind, such as an image, is kept as its JSON."""
    return "\n".join(
        as_text(part.get("text", part.get("content", part.get("refusal"))) if _kind(part) in _TEXT_PARTS else part)
        for part in _parts(content)
        if _kind(part) not in _SILENT_PARTS
    )
