"""Conversations as SDKs, frameworks and tracers write them, brought to one shape of JSON."""

from typing import Any

from evh.project.values import as_text, first, members

Turn = dict[str, Any]  # "role" and "content", with "tool_calls" and "tool_call_id" where they apply

_ROLES = {"human": "user", "developer": "system", "function": "tool"}
_ROLES |= dict.fromkeys(("ai", "model", "gpt"), "assistant")
_CONTENT_KEYS = ("content", "parts", "tool_calls", "tool_call_id", "function_call", "refusal")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")


def read_turns(value: Any) -> list[Turn] | None:
    """None if the value is no list of turns. Content is a text, or a list where it has images, files or data."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not _with_role(value[0]):
        value = value[0]  # LangChain sends a batch of one.
    if not isinstance(value, list) or not value:
        return None
    written = [_with_role(each) for each in value]
    return None if None in written else [turn for each in written if each for turn in _read(each)]


def text_of(content: str | list[Any]) -> str:
    """A turn's content as text. Data, and a part such as an image, is kept as its JSON."""
    if isinstance(content, str) or all(_text_in(part) is None for part in content):
        return as_text(content)
    return "\n".join(as_text(part) if (text := _text_in(part)) is None else text for part in content)


def _with_role(turn: Any) -> Turn | None:
    if isinstance(turn, list) and len(turn) == 2 and turn[0] in (*_LANGCHAIN_TYPES, "user", "assistant"):
        return {"role": turn[0], "content": turn[1]}
    if not isinstance(turn, dict):
        return None
    if isinstance(turn.get("role"), str):
        return turn if len(turn) == 1 or not turn.keys().isdisjoint(_CONTENT_KEYS) else None
    kind = turn.get("type")
    # LangChain wraps a message in two ways.
    if isinstance(inner := turn.get("kwargs" if kind == "constructor" else "data"), dict):
        turn, kind = inner, inner.get("type", kind)
    if kind in _LANGCHAIN_TYPES and "content" in turn:
        return {**turn, "role": kind}
    return {"role": "assistant", "content": [turn]} if kind in _CALLS or kind in _RESULTS else None


def _read(written: Turn) -> list[Turn]:
    """Each tool's result in it is a turn of its own."""
    role = _ROLES.get(role := written["role"].lower(), role)
    content = first(written, "content", "parts")
    requested = written.get("tool_calls") or written.get("function_call")
    calls = [_call(each) for each in members(requested) if isinstance(each, dict)] if requested else []
    results: list[Turn] = []
    if isinstance(content, list) and (content or role != "tool"):
        said = []
        for part in content:
            kind = part.get("type") if isinstance(part, dict) else None
            if kind in _CALLS:
                calls.append(_call(part))
            elif kind in _RESULTS:
                results.append(_result(part))
            elif kind not in _THOUGHTS:
                said.append(part)
        content = _joined(said, role)
    if not (content and isinstance(content, list)):
        content = as_text(content) or as_text(written.get("refusal"))
    turn = {"role": role, "content": content}
    if calls:
        turn["tool_calls"] = list({(call["id"] or at): call for at, call in enumerate(calls)}.values())
    if written.get("tool_call_id"):
        turn["tool_call_id"] = written["tool_call_id"]
    return results if results and not content and not calls else [*results, turn]


def _joined(parts: list[Any], role: str) -> str | list[Any]:
    """The text of some parts. With anything else among them they stay as they are, so that nothing is lost."""
    # A tool's list of texts is data. A model's parts may break in the middle of a sentence, as around a citation.
    texts = [part if type(part) is str and role != "tool" else _text_in(part) for part in parts]
    return parts if None in texts else ("" if role == "assistant" else "\n").join(map(str, texts))


def _text_in(part: Any) -> str | None:
    is_text = isinstance(part, dict) and (part.get("type") in _TEXTS if "type" in part else len(part) == 1)
    return text if is_text and isinstance(text := first(part, "text", "content", "refusal"), str) else None


def _call(part: dict[str, Any]) -> dict[str, str]:
    function = part["function"] if isinstance(part.get("function"), dict) else part
    return {
        "id": as_text(first(part, "call_id", "toolCallId", "id")),
        "name": as_text(first(function, "name", "toolName")),
        "arguments": as_text(first(function, "arguments", "args", "input")),
    }


def _result(part: dict[str, Any]) -> Turn:
    result = first(part, "response", "result", "output", "content")
    return {
        "role": "tool",
        "content": as_text(_joined(result, "tool") if isinstance(result, list) and result else result),
        "tool_call_id": as_text(first(part, "call_id", "toolCallId", "tool_use_id", "id")),
    }
