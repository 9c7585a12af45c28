"""A stored conversation as the messages to send to a model."""

from typing import Any

from evh.messages.turns import SYSTEM_KEYS, read_turns, text_of, with_system
from evh.models.interface import Message, ToolCall, ToolSpec
from evh.project.values import as_text, first, members

_ROLES = ("system", "user", "assistant", "tool")
_ANY = {"type": "object"}


def to_messages(body: Any) -> list[Message] | None:
    """The messages in a list of turns, or in a request body with `messages`. None if the value is no conversation."""
    turns = read_turns(body.get("messages") if isinstance(body, dict) else body)
    if not turns or any(turn["role"] not in _ROLES for turn in turns):
        return None
    if isinstance(body, dict):
        turns = with_system(turns, *map(body.get, SYSTEM_KEYS))
    messages, unanswered = [], list[str]()
    for position, turn in enumerate(turns):
        calls = tuple(
            ToolCall(call["id"] or f"call_{position}_{number}", call["name"], call["arguments"] or "{}")
            for number, call in enumerate(turn.get("tool_calls", ()))
        )
        answers, name, failed = None, as_text(turn.get("name")) or None, False
        if turn["role"] == "tool":  # One that names no call answers the first still open: both APIs insist on the link.
            answers = as_text(turn.get("tool_call_id")) or next(iter(unanswered), None)
            name, failed = None, bool(turn.get("is_error"))
        unanswered = [call.id for call in calls] or [each for each in unanswered if each != answers]
        messages.append(Message(turn["role"], text_of(turn["content"]), calls, answers, name, failed))
    return messages


def to_tools(body: Any) -> tuple[ToolSpec, ...]:
    """The functions that a request body offers."""
    offered = members(first(body, "tools", "functions")) if isinstance(body, dict) else ()
    functions = [each.get("function", each) for each in offered if isinstance(each, dict)]
    return tuple(
        ToolSpec(each["name"], as_text(each.get("description")), first(each, "parameters", "input_schema") or _ANY)
        for each in functions
        if isinstance(each, dict) and "name" in each
    )
