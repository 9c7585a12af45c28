"""Splitting a recorded conversation into what production was given and what it answered."""

from typing import Any

from evh.project.values import as_text, parse_json

_ASSISTANT = ("assistant", "ai", "model", "gpt")


def split_conversation(value: Any) -> tuple[list[Any], dict[str, Any]]:
    """The turns before the last assistant turn, and that turn as the fields `output` and `tool_calls`."""
    turns = parse_json(value) if isinstance(value, str) else value
    if not isinstance(turns, list) or not turns or not all(type(turn) is dict and "role" in turn for turn in turns):
        raise ValueError("is not a list of turns, each with a role and content")
    last = max((at for at, turn in enumerate(turns) if str(turn["role"]).lower() in _ASSISTANT), default=None)
    if last is None:
        return turns, {}
    if last == 0:
        raise ValueError("has no turn before the assistant's")
    content, calls = turns[last].get("content"), turns[last].get("tool_calls")
    if isinstance(content, list) and all(type(part) is dict and "type" in part for part in content):
        calls = calls or [part for part in content if part["type"] in ("tool_use", "tool_call")]
        content = "".join(as_text(part.get("text")) for part in content if part["type"] in ("text", "output_text"))
    return turns[:last], {"output": as_text(content)} | ({"tool_calls": calls} if calls else {})
