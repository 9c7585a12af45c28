"""Splitting a recorded conversation into what production was given and what it answered."""

from typing import Any

from evh.importers.traces.messages import tool_call
from evh.messages.turns import Turn, placed_turns, text_of
from evh.project.values import is_blank, parsed


def split_conversation(value: Any) -> tuple[Any, dict[str, Any]]:
    """The turns before the last assistant turn, as written, and that turn as the fields `output` and `tool_calls`."""
    if is_blank(whole := parsed(value)) or whole == []:
        raise ValueError("is empty, so there is no conversation to read")
    turns: Any = whole.get("messages") if isinstance(whole, dict) else whole
    if not (placed := placed_turns(turns)):
        raise ValueError("is not a list of turns, each with a role and content")
    replies = [(at, turn) for at, turn in placed if turn["role"] == "assistant"]
    asked = next((at for at, turn in placed if turn["role"] == "user"), 0)
    end, answer = len(turns), {}
    if replies and replies[-1][0] >= asked:  # A greeting before the user's first turn answers nothing.
        end, answer = replies[-1][0], _fields(replies[-1][1])
    if end == 0:
        raise ValueError("has only the assistant's turn, and nothing that it answers")
    return whole | {"messages": turns[:end]} if isinstance(whole, dict) and len(whole) > 1 else turns[:end], answer


def _fields(reply: Turn) -> dict[str, Any]:
    calls = [tool_call(call["name"], call["arguments"] or None) for call in reply.get("tool_calls", ())]
    return {"output": text_of(reply["content"])} | ({"tool_calls": calls} if calls else {})
