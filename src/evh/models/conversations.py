"""A stored conversation as the messages to send to a model."""

from typing import Any

from evh.models.interface import Message, ToolCall
from evh.models.turns import read_turns, text_of
from evh.project.values import as_text

_ROLES = ("system", "user", "assistant", "tool")


def to_messages(body: Any) -> list[Message] | None:
    """The messages in a list of turns, or in a request body with `messages`. None if the value is no conversation."""
    turns = read_turns(body.get("messages") if isinstance(body, dict) else body)
    if not turns or any(turn["role"] not in _ROLES for turn in turns):
        return None
    if isinstance(body, dict) and body.get("system"):
        turns[:0] = read_turns([{"role": "system", "content": body["system"]}]) or ()
    messages, unanswered = [], list[str]()
    for position, turn in enumerate(turns):
        calls = tuple(
            ToolCall(call["id"] or f"call_{position}_{number}", call["name"], call["arguments"] or "{}")
            for number, call in enumerate(turn.get("tool_calls", ()))
        )
        answers = None
        if turn["role"] == "tool":  # One that names no call answers the first still open: both APIs insist on the link.
            answers = as_text(turn.get("tool_call_id")) or next(iter(unanswered), None)
        unanswered = [call.id for call in calls] or [each for each in unanswered if each != answers]
        messages.append(Message(turn["role"], text_of(turn["content"]), calls, answers))
    return messages
