"""A stored conversation as the messages to send to a model."""

from typing import Any, Literal, cast

from evh.messages import Part, Turn, read_conversation
from evh.messages.shapes import STANDARD_ROLES
from evh.models.interface import Image, Message, ToolCall, ToolSpec
from evh.project.values import as_text, lookup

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
        text, images = _content(turn)
        if turn.role == "tool":
            # One that names no call answers the first still open, since the APIs insist on the link.
            answered = turn.call_id or next(iter(unanswered), None)
            unanswered = [each for each in unanswered if each != answered]
            messages.append(Message("tool", text, tool_call_id=answered, is_error=turn.is_error, images=images))
        else:
            unanswered = [call.id for call in calls] or unanswered
            speaker = as_text((turn.details or {}).get("name")) or None
            messages.append(Message(cast(Role, turn.role), text, calls, name=speaker, images=images))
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


def _content(turn: Turn) -> tuple[str, tuple[Image, ...]]:
    """A turn's text and images. A part that a message has no place for, such as a file, goes in the text as JSON."""
    if turn.role == "assistant" or all(part.kind in ("text", "data") for part in turn.parts):
        return turn.text, ()
    text, images = "", []
    for part in turn.parts:
        if part.kind == "image":
            images.append(Image(part.value, _detail(part), len(text)))
        else:
            piece = part.value if part.kind == "text" else as_text(part.written)
            text = f"{text}\n{piece}" if text else piece
    return text, tuple(images)


def _detail(image: Part) -> str | None:
    detail = image.written.get("detail") or lookup(image.written, "image_url.detail")
    return detail if isinstance(detail, str) else None
