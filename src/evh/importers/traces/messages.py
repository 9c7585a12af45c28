"""A span's input as a record's body, and its output as an answer. What is not a conversation stays as it is."""

from typing import Any, NamedTuple

from evh.messages import Call, Turn, read_conversation, read_reply, read_tools, unwrap_json
from evh.project.values import parts

Message = dict[str, Any]

REDACTED = "__REDACTED__"


class Answer(NamedTuple):
    said: Any  # of one that only asks for tools, those
    calls: list[Message]
    details: Message | None = None  # the reply's own keys, such as a confidence


def body_of(value: Any, system: Any = None) -> Any:
    """An input as a record's body, or None if it holds nothing."""
    if _is_blank(value) or (isinstance(value, dict) and value.get("messages") == [] and "model" in value):
        return None
    is_prompt = system and isinstance(value, str)
    conversation = read_conversation([{"role": "user", "content": value}] if is_prompt else value, system)
    # An object with keys that no request has is the application's own input.
    if conversation is None or conversation.details:
        return value
    turns = [turn for turn in conversation.turns if not _is_definition(turn)]
    if any(_is_redacted(turn) for turn in turns if turn.role != "system"):
        return None
    if not any(turn.content for turn in turns if turn.role != "system"):
        return None
    return None if any(map(_is_redacted, turns)) else [turn.as_json() for turn in turns]


def answer_of(value: Any, from_model: bool) -> Answer:
    """What an output says, and the tools that it asks for."""
    if value is None or value == REDACTED:
        return Answer(None, [])
    reply = read_reply(value) if not isinstance(value, str) or not from_model else None
    if reply is None:
        return Answer(value, [])
    if reply.status == "failed":
        return Answer(None, [])
    turn = reply.turns[0] if from_model and reply.turns else reply.last  # A model lists choices, an agent turns.
    calls = [tool_call(call.name, call.written_arguments) for call in turn.calls]
    return Answer(None if _is_redacted(turn) else turn.text or calls or turn.content, calls, turn.details)


def tool_call(name: str, arguments: Any) -> Message:
    return Call(name, None if arguments == REDACTED else arguments).as_json()


def _is_definition(turn: Turn) -> bool:
    """Langfuse's handler for LangChain lists the tools on offer as turns."""
    return (
        turn.role == "tool"
        and not turn.call_id
        and '"function"' in turn.text
        and bool(read_tools(unwrap_json(turn.text)))
    )


def _is_redacted(turn: Turn) -> bool:
    """Whether any part of a turn was."""
    if turn.parts:
        return REDACTED in parts(turn.content)
    return REDACTED in turn.text and REDACTED in turn.text.split("\n")


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value == REDACTED or not value.strip()
    # Langfuse's decorator writes the last for a function without arguments.
    return value is None or value in ([], {}, {"messages": []}, {"args": [], "kwargs": {}})
