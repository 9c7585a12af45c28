"""A span's input as a record's body, and its output as an answer. What is not a conversation stays as it is."""

from typing import Any, NamedTuple

import msgspec

from evh.messages.turns import REQUEST_KEYS, SYSTEM_KEYS, read_turns, with_system
from evh.project.values import parts

Message = dict[str, Any]

REDACTED = "__REDACTED__"


class Answer(NamedTuple):
    said: Any  # of one that only asks for tools, those
    calls: list[Message]
    details: Message | None = None  # the reply's own keys, such as a confidence


def unpacked(value: Any) -> Any:
    """The object or list in a text that is JSON. Any other text stays a text, so that 1.10 keeps its digits."""
    if type(value) is str and value.lstrip()[:1] in ("{", "["):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            pass
    return value


def body_of(value: Any, system: Any = None) -> Any:
    """An input as a record's body, or None if it holds nothing."""
    if _is_blank(value):
        return None
    turns, instructions = value, [system]
    # A model's request is its conversation. An object with other keys too is the application's own input.
    if isinstance(value, dict) and "messages" in value and value.keys() <= REQUEST_KEYS:
        turns, instructions = value["messages"], [system, *map(value.get, SYSTEM_KEYS)]
    elif system and isinstance(value, str):
        turns = [{"role": "user", "content": value}]
    messages = read_turns(turns)
    if messages is None:
        return None if _is_blank(turns) else value
    if any(_is_redacted(message["content"]) for message in messages):
        return None
    if not any(message["content"] for message in messages if message["role"] != "system"):
        return None
    return with_system(messages, *instructions)


def answer_of(value: Any, from_model: bool) -> Answer:
    """What an output says, and the tools that it asks for."""
    if value is None or value == REDACTED:
        return Answer(None, [])
    turns = value
    if isinstance(value, dict):
        choices = value.get("choices")
        if from_model and isinstance(choices, list) and choices and isinstance(choices[0], dict):
            turns = [choices[0].get("message")]
        elif value.keys() == {"messages"}:
            turns = value["messages"]
        elif "role" in value or from_model:
            turns = [value]
    replies = [message for message in read_turns(turns) or () if message["role"] == "assistant"]
    if not replies:
        return Answer(value, [])
    reply = replies[0 if from_model else -1]  # A model lists its choices, and an agent its turns.
    calls = [tool_call(call["name"], call["arguments"]) for call in reply.get("tool_calls", ())]
    details = {key: own for key, own in reply.items() if key not in ("role", "content", "tool_calls")}
    return Answer(None if _is_redacted(reply["content"]) else reply["content"] or calls or "", calls, details or None)


def tool_call(name: str, arguments: Any) -> Message:
    if arguments is None or arguments == REDACTED:
        return {"name": name}
    return {"name": name, "arguments": unpacked(arguments)}


def _is_redacted(content: str | list[Any]) -> bool:
    """Whether any part of a turn was."""
    if isinstance(content, list):
        return REDACTED in parts(content)
    return REDACTED in content and REDACTED in content.split("\n")


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value == REDACTED or not value.strip()
    # Langfuse's decorator writes the last for a function without arguments.
    return value is None or value in ([], {}, {"args": [], "kwargs": {}})
