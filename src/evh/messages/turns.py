"""Conversations as SDKs, frameworks and tracers write them, brought to one shape of JSON."""

from typing import Any

from evh.project.values import MISSING, as_text, first, members

Turn = dict[str, Any]  # "role" and "content", with "tool_calls", "tool_call_id" and its own keys where it has any

SYSTEM_KEYS = ("system", "system_instructions", "instructions")
REQUEST_KEYS = frozenset(
    {"messages", "model", "tools", "tool_choice", "functions", "response_format", "stream", *SYSTEM_KEYS}
    | {"temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed", "n"}
)

_ROLES = {"human": "user", "developer": "system", "function": "tool"}
_ROLES |= dict.fromkeys(("ai", "model", "gpt"), "assistant")
_CONTENT_KEYS = ("content", "parts", "tool_calls", "tool_call_id", "function_call", "refusal")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_ITEMS = (*_CALLS, *_RESULTS, *_THOUGHTS)  # The Responses API lists these beside the turns.
# Gemini and Bedrock give a part no type, and put it under a key that tells its kind.
_KEYED = dict.fromkeys(("functionCall", "function_call", "toolUse"), _CALLS[0])
_KEYED |= dict.fromkeys(("functionResponse", "function_response", "toolResult"), _RESULTS[0])
_KEYED |= dict.fromkeys(("thought", "reasoningContent"), _THOUGHTS[0])
_SIGNATURES = ("thoughtSignature", "thought_signature")
_NAME_KEYS = ("name", "toolName", "tool_name", "tool")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "tool_input")
_ID_KEYS = ("call_id", "toolCallId", "toolUseId", "tool_use_id", "id")
# What is read from a turn, and what SDKs note about one. Any other key is the application's own.
_KNOWN_KEYS = frozenset(
    {"role", *_CONTENT_KEYS, "contents", "type", "id", "index", "status", "finish_reason", "cache_control"}
    | {"model", "usage", "stop_reason", "stop_sequence", "reasoning", "reasoning_content", "thinking_blocks"}
    | {"additional_kwargs", "response_metadata", "usage_metadata", "example", "invalid_tool_calls"}
)


def read_turns(value: Any) -> list[Turn] | None:
    """None if the value is no list of turns. Content is a text, or a list where it has images, files or data."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not _with_role(value[0]):
        value = value[0]  # LangChain sends a batch of one.
    return [turn for _, turn in placed_turns(value)] or None


def placed_turns(value: Any) -> list[tuple[int, Turn]]:
    """Each turn, after the place in the list where it begins. A reply written as several items is one turn."""
    placed: list[tuple[int, Turn]] = []
    after_item = False
    for at, each in enumerate(value if isinstance(value, list) else ()):
        if (written := _with_role(each)) is None:
            return []
        is_item = written is not each and isinstance(each, dict) and each.get("type") in _ITEMS
        for turn in _read(written):
            if (is_item or after_item) and placed and placed[-1][1]["role"] == turn["role"] == "assistant":
                _extend(placed[-1][1], turn)
            else:
                placed.append((at, turn))
        after_item = is_item
    return placed


def with_system(turns: list[Turn], *instructions: Any) -> list[Turn]:
    """The turns after the instructions that were given apart from them, less any that they repeat."""
    for given in instructions[::-1]:
        if given:
            held = [turn["content"] for turn in turns if turn["role"] == "system"]
            turns = [new for new in _read({"role": "system", "content": given}) if new["content"] not in held] + turns
    return turns


def reply_turns(value: Any) -> list[Turn] | None:
    """The turns in an answer: a turn, a list of turns or of parts, or an API's whole response."""
    if isinstance(value, list):
        has_parts = any(_part(each)[0] in _CALLS for each in value)
        return read_turns(value) or (_read({"role": "assistant", "content": value}) if has_parts else None)
    if not isinstance(value, dict):
        return None
    if choices := first(value, "choices", "candidates"):
        return reply_turns(members(choices)[0])
    return read_turns([value]) or reply_turns(first(value, "messages", "message", "output", "content", "parts"))


def read_call(part: dict[str, Any]) -> tuple[str, Any]:
    """A call's name, and its arguments or MISSING."""
    function = part["function"] if isinstance(part.get("function"), dict) else part
    arguments = first(function, *_ARGUMENT_KEYS)
    return as_text(first(function, *_NAME_KEYS)), MISSING if arguments is None else arguments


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
    return {"role": "assistant", "content": [turn]} if kind in _ITEMS else None


def _extend(reply: Turn, more: Turn) -> None:
    said = [each["content"] for each in (reply, more) if each["content"]]
    calls = [*reply.get("tool_calls", ()), *more.get("tool_calls", ())]
    reply |= more | ({"tool_calls": calls} if calls else {})
    reply["content"] = said[0] if len(said) == 1 else "\n".join(map(text_of, said))


def _read(written: Turn) -> list[Turn]:
    """Each tool's result in it is a turn of its own."""
    role = _ROLES.get(role := written["role"].lower(), role)
    if len(written) == 2 and type(content := written.get("content")) is str:  # Most turns are, so it pays to ask.
        return [{"role": role, "content": content}]
    content = first(written, "content", "parts")
    requested = written.get("tool_calls") or written.get("function_call")
    calls = [_call(each) for each in members(requested) if isinstance(each, dict)] if requested else []
    results: list[Turn] = []
    if isinstance(content, list) and (content or role != "tool"):
        said = []
        for each in content:
            kind, part = _part(each)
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
    if not _KNOWN_KEYS.issuperset(written):
        turn |= {key: own for key, own in written.items() if key not in _KNOWN_KEYS and own not in (None, "", [], {})}
    return results if results and not content and not calls else [*results, turn]


def _part(part: Any) -> tuple[Any, Any]:
    """Its kind, and what it holds."""
    if not isinstance(part, dict):
        return None, part
    if "type" not in part:
        for key, inner in part.items():
            if key in _KEYED and (isinstance(inner, dict) or (key == "thought" and inner is True)):
                return _KEYED[key], inner
    return part.get("type"), part


def _joined(parts: list[Any], role: str) -> str | list[Any]:
    """The text of some parts. With anything else among them they stay as they are, so that nothing is lost."""
    # A tool's list of texts is data. A model's parts may break in the middle of a sentence, as around a citation.
    texts = [part if type(part) is str and role != "tool" else _text_in(part) for part in parts]
    return parts if None in texts else ("" if role == "assistant" else "\n").join(map(str, texts))


def _text_in(part: Any) -> str | None:
    if not isinstance(part, dict):
        return None
    if "type" in part:
        is_text = part["type"] in _TEXTS
    else:  # Gemini may sign a text, and its SDK writes the keys of every other kind as null.
        is_text = sum(value not in (None, False) and key not in _SIGNATURES for key, value in part.items()) == 1
    return text if is_text and isinstance(text := first(part, "text", "content", "refusal"), str) else None


def _call(part: dict[str, Any]) -> dict[str, str]:
    name, arguments = read_call(part)
    return {"id": as_text(first(part, *_ID_KEYS)), "name": name, "arguments": as_text(arguments)}


def _result(part: dict[str, Any]) -> Turn:
    result = first(part, "response", "result", "output", "content")
    failed = first(part, "is_error", "isError") or part.get("status") == "error"
    return {
        "role": "tool",
        "content": as_text(_joined(result, "tool") if isinstance(result, list) and result else result),
        "tool_call_id": as_text(first(part, *_ID_KEYS)),
    } | ({"is_error": True} if failed else {})
