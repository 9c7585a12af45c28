"""A stored conversation as the messages to send to a model."""

from typing import Any, Literal, cast

from evh.messages import Turn, read_conversation
from evh.messages.shapes import STANDARD_ROLES
from evh.models.interface import Message, ToolCall, ToolSpec
from evh.project.values import as_text

Role = Literal["system", "user", "assistant", "tool"]


def to_messages(body: Any) -> list[Message] | None:
    """Turn a conversation into messages for a `Request`.

    Args:
        body: A list of turns or a whole request, in any shape that `evh.messages` reads.

    Returns:
        The messages, or None if the value is no conversation or has a role that models do not take.
    """
    conversation = read_conversation(body)
    if conversation is None or any(turn.role not in STANDARD_ROLES for turn in conversation.turns):
        return None
    messages: list[Message] = []
    unanswered: list[str] = []
    for position, turn in enumerate(conversation.turns):
        calls = _calls(turn, position)
        if turn.role == "tool":
            # One that names no call answers the first still open, since the APIs insist on the link.
            answered = turn.call_id or next(iter(unanswered), None)
            unanswered = [each for each in unanswered if each != answered]
            messages.append(Message("tool", _text(turn), tool_call_id=answered, is_error=turn.is_error))
        else:
            unanswered = [call.id for call in calls] or unanswered
            speaker = as_text((turn.details or {}).get("name")) or None
            messages.append(Message(cast(Role, turn.role), _text(turn), calls, name=speaker))
    return messages


def to_tools(body: Any) -> tuple[ToolSpec, ...]:
    """The functions that a request offers."""
    conversation = read_conversation(body) if isinstance(body, dict) else None
    tools = conversation.tools if conversation else ()
    return tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools)


def _calls(turn: Turn, position: int) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(call.id or f"call_{position}_{number}", call.name, as_text(call.written_arguments) or "{}")
        for number, call in enumerate(turn.calls)
        if not call.hosted
    )


def _text(turn: Turn) -> str:
    """The turn's text, with the JSON of each part that a message has no place for."""
    others = [as_text(part.written) for part in turn.parts if part.kind in ("image", "attachment")]
    if not others or turn.role == "assistant":
        return turn.text
    return "\n".join(filter(None, (turn.text, *others)))
