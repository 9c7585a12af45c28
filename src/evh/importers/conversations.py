"""Splitting a recorded conversation into what production was given and what it answered."""

from typing import Any

from evh.importers.traces.messages import tool_call
from evh.models.turns import read_turns, text_of
from evh.project.values import parsed


def split_conversation(value: Any) -> tuple[list[Any], dict[str, Any]]:
    """The turns before the last assistant turn, as written, and that turn as the fields `output` and `tool_calls`."""
    turns = parsed(value)
    read = [read_turns([turn]) for turn in turns] if isinstance(turns, list) else []
    if not read or None in read:
        raise ValueError("is not a list of turns, each with a role and content")
    replies = [(at, each[-1]) for at, each in enumerate(read) if each and each[-1]["role"] == "assistant"]
    if not replies:
        return turns, {}
    last, reply = replies[-1]
    if last == 0:
        raise ValueError("has no turn before the assistant's")
    calls = [tool_call(call["name"], call["arguments"] or None) for call in reply.get("tool_calls", ())]
    return turns[:last], {"output": text_of(reply["content"])} | ({"tool_calls": calls} if calls else {})
