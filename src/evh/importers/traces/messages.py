"""Inputs and outputs as SDKs write them, brought to one shape. What is not a conversation stays as it is."""

from typing import Any

import msgspec

from evh.project.values import as_text

Message = dict[str, Any]

REDACTED = "__REDACTED__"
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_TEXTS = ("text", "input_text", "output_text")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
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


def first(source: dict[str, Any], *keys: str) -> Any:
    """The value under the first of these keys that has one."""
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None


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
    messages = conversation(turns)
    if messages is None:
        return None if _is_blank(turns) else value
    if any(message["content"] == REDACTED for message in messages):
        return None
    if not any(message["content"] for message in messages if message["role"] != "system"):
        return None
    if system and messages[0]["role"] != "system":
        return [*_turn({"role": "system", "content": system}), *messages]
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
    replies = [message for message in conversation(turns) or () if message["role"] == "assistant"]
    if not replies:
        return value, []
    reply = replies[0 if from_model else -1]  # A model lists its choices, and an agent its turns.
    calls = [tool_call(call["name"], call["arguments"]) for call in reply.get("tool_calls", ())]
    return None if reply["content"] == REDACTED else reply["content"] or calls or "", calls


def tool_call(name: str, arguments: Any) -> Message:
    if arguments is None or arguments == REDACTED:
        return {"name": name}
    return {"name": name, "arguments": unpacked(arguments)}


def conversation(value: Any) -> list[Message] | None:
    """A list of {"role", "content"}, with "tool_calls" and "tool_call_id" where they apply, or None."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not _with_role(value[0]):
        value = value[0]  # LangChain sends a batch of one.
    if not isinstance(value, list) or not value:
        return None
    turns = [_with_role(each) for each in value]
    return None if None in turns else [message for turn in turns if turn for message in _turn(turn)]


def _with_role(turn: Any) -> Message | None:
    if isinstance(turn, list) and len(turn) == 2 and turn[0] in (*_LANGCHAIN_TYPES, "user", "assistant"):
        return {"role": turn[0], "content": turn[1]}
    if not isinstance(turn, dict):
        return None
    if isinstance(turn.get("role"), str):
        is_message = len(turn) == 1 or not turn.keys().isdisjoint(("content", "parts", "tool_calls"))
        return turn if is_message else None
    kind = turn.get("type")
    # LangChain wraps a message in two ways.
    if isinstance(inner := turn.get("kwargs" if kind == "constructor" else "data"), dict):
        turn, kind = inner, inner.get("type", kind)
    if kind in _LANGCHAIN_TYPES and "content" in turn:
        return {**turn, "role": kind}
    return {"role": "assistant", "content": [turn]} if kind in _CALLS or kind in _RESULTS else None


def _turn(turn: Message) -> list[Message]:
    """One turn as messages. Each tool's result in it is a message of its own."""
    role = turn["role"].lower()
    content = first(turn, "content", "parts")
    requested = turn.get("tool_calls")
    calls = [_call(each) for each in requested if isinstance(each, dict)] if isinstance(requested, list) else []
    results: list[Message] = []
    if isinstance(content, list):
        said = []
        for part in content:
            kind = part.get("type") if isinstance(part, dict) else None
            if kind in _CALLS:
                calls.append(_call(part))
            elif kind in _RESULTS:
                results.append(_result(part))
            elif kind not in _THOUGHTS:
                said.append(part)
        content = _joined(said)
    message = {"role": _ROLES.get(role, role), "content": content if isinstance(content, list) else as_text(content)}
    if calls:
        message["tool_calls"] = list({(call["id"] or at): call for at, call in enumerate(calls)}.values())
    if turn.get("tool_call_id"):
        message["tool_call_id"] = turn["tool_call_id"]
    return results if results and not content and not calls else [*results, message]


def _joined(parts: list[Any]) -> str | list[Any]:
    """The text of some parts. With an image or a file among them they stay as they are, so that nothing is lost."""
    texts = [
        first(part, "text", "content") if isinstance(part, dict) and part.get("type", "text") in _TEXTS else part
        for part in parts
    ]
    if REDACTED in texts:
        return REDACTED
    return "\n".join(texts) if all(isinstance(text, str) for text in texts) else parts


def _call(part: Message) -> Message:
    function = part["function"] if isinstance(part.get("function"), dict) else part
    return {
        "id": as_text(first(part, "call_id", "toolCallId", "id")),
        "name": as_text(first(function, "name", "toolName")),
        "arguments": as_text(first(function, "arguments", "args", "input")),
    }


def _result(part: Message) -> Message:
    result = first(part, "response", "result", "output", "content")
    return {
        "role": "tool",
        "content": as_text(_joined(result) if isinstance(result, list) and result else result),
        "tool_call_id": as_text(first(part, "call_id", "toolCallId", "tool_use_id", "id")),
    }


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value == REDACTED or not value.strip()
    # Langfuse's decorator writes the last for a function without arguments.
    return value is None or value in ([], {}, {"args": [], "kwargs": {}})
