"""A span's input as a record's body, and its output as an answer. What is not a conversation stays as it is."""

from typing import Any

import msgspec

from evh.models.turns import read_turns
from evh.project.values import first, parts

Message = dict[str, Any]

REDACTED = "__REDACTED__"
_SYSTEM = ("system", "system_instructions", "instructions")
_REQUEST_KEYS = frozenset(
    {"messages", "model", "tools", "tool_choice", "functions", "response_format", "stream", *_SYSTEM}
    | {"temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed", "n"}
)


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
    turns = value
    # A model's request is its conversation. An object with other keys too is the application's own input.
    if isinstance(value, dict) and "messages" in value and value.keys() <= _REQUEST_KEYS:
        turns, system = value["messages"], first(value, *_SYSTEM) or system
    elif system and isinstance(value, str):
        turns = [{"role": "user", "content": value}]
    messages = read_turns(turns)
    if messages is None:
        return None if _is_blank(turns) else value
    if any(_is_redacted(message["content"]) for message in messages):
        return None
    if not any(message["content"] for message in messages if message["role"] != "system"):
        return None
    if system and messages[0]["role"] != "system":
        return [*(read_turns([{"role": "system", "content": system}]) or ()), *messages]
    return messages


def answer_of(value: Any, from_model: bool) -> tuple[Any, list[Message]]:
    """What an output says, and the tools that it asks for. One that only asks for tools says those."""
    if value is None or value == REDACTED:
        return None, []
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
        return value, []
    reply = replies[0 if from_model else -1]  # A model lists its choices, and an agent its turns.
    calls = [tool_call(call["name"], call["arguments"]) for call in reply.get("tool_calls", ())]
    return None if _is_redacted(reply["content"]) else reply["content"] or calls or "", calls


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
