"""Reading a list of messages as turns."""

from typing import Any

from msgspec.structs import replace

from evh.messages.flattened import unflatten
from evh.messages.json_text import unwrap_json
from evh.messages.parts import call_fields, content_part, kind_of, read_call, read_hosted_call, reasoning_text
from evh.messages.shapes import CALL_LIST_KEYS, ID_KEYS, NOTE_KEYS, REASONING_KEYS, ROLES, TYPED_PARTS
from evh.messages.tags import calls_in_json, split_calls, tagged_results
from evh.messages.types import Call, Part, Turn
from evh.project.values import as_text, first, members

Message = dict[str, Any]  # as its source wrote it, but with a `role`

_CONTENT_KEYS = frozenset(("content", "contents", "parts", "tool_call_id", "refusal", *CALL_LIST_KEYS))
_KNOWN_KEYS = frozenset(("role", "is_error", *_CONTENT_KEYS, *REASONING_KEYS, *NOTE_KEYS))
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_LANGCHAIN_ROLES = ("human", "ai", "system", "tool", "function")
_SHAREGPT_CALLERS = ("function_call", "function-call")
_ITEM_KINDS = ("call", "hosted_call", "result", "reasoning")  # The Responses API lists these beside the turns.


def read_turns(value: Any) -> list[tuple[int, Turn]]:
    """Each turn, after the place in the list where it begins. Empty unless every member is a message."""
    placed: list[tuple[int, Turn]] = []
    follows_item = False
    for place, written in enumerate(value if isinstance(value, list) else ()):
        message = as_message(written)
        is_item = message is None and _is_item(written)
        if is_item:
            message = {"role": "assistant", "content": [written]}
        if message is None:
            return []
        for turn in read_message(message):
            # A reply that was written as several items is one turn.
            if (is_item or follows_item) and placed and placed[-1][1].role == turn.role == "assistant":
                start, earlier = placed.pop()
                placed.append((start, _merged(earlier, turn)))
            else:
                placed.append((place, turn))
        follows_item = is_item
    return placed


def join_split_replies(turns: list[Turn]) -> list[Turn]:
    """Undo what some tracers do to a response: a turn for its reasoning, one for its text, and one for each call."""
    joined: list[Turn] = []
    for turn in turns:
        earlier = joined[-1] if joined and joined[-1].role == turn.role == "assistant" else None
        if earlier and not (earlier.text and turn.text):
            joined[-1] = _merged(earlier, turn)
        else:
            joined.append(turn)
    return joined


def as_message(written: Any) -> Message | None:
    """A message of any shape with its role under `role`, or None if it is no message."""
    if isinstance(written, list):  # LangChain's pairs
        is_pair = len(written) == 2 and written[0] in (*_LANGCHAIN_ROLES, "user", "assistant")
        return {"role": written[0], "content": written[1]} if is_pair else None
    if not isinstance(written, dict):
        return None
    if isinstance(written.get("role"), str):
        return written if len(written) == 1 or not _CONTENT_KEYS.isdisjoint(written) else None
    if "from" in written:
        return _from_sharegpt(written)
    if "message.role" in written:  # OpenInference
        return as_message(unflatten(written))
    if written.keys() == {"message"} and isinstance(written["message"], dict):
        return as_message(written["message"])
    if written.keys() - {"role"} == {"parts"} and isinstance(written["parts"], list):  # Gemini's default role
        is_content = all(kind_of(part)[0] for part in written["parts"])
        return written | {"role": "user"} if is_content else None
    return _from_langchain(written)


def read_message(message: Message) -> list[Turn]:
    """A message's turn, with a turn for each tool's result that it holds."""
    role = message["role"].lower()
    role = ROLES.get(role, role)
    content = message.get("content")
    if len(message) == 2 and type(content) is str and "<tool_" not in content:  # Most are, so it pays to ask.
        return [Turn(role, content)]
    reader = _MessageReader(role)
    reader.read_content(message.get("parts") or message.get("contents") or content)
    reader.read_keys(message)
    return reader.turns(message)


def _is_item(written: Any) -> bool:
    if not isinstance(written, dict) or not isinstance(written.get("type"), str):
        return False
    return TYPED_PARTS.get(written["type"]) in _ITEM_KINDS or written["type"] == "mcp_list_tools"


def _from_sharegpt(written: dict[str, Any]) -> Message | None:
    speaker = as_text(written["from"]).lower()
    if speaker not in ROLES or "value" not in written:
        return None
    message = {key: value for key, value in written.items() if key not in ("from", "value")} | {"role": speaker}
    return message | {"tool_calls" if speaker in _SHAREGPT_CALLERS else "content": written["value"]}


def _from_langchain(written: dict[str, Any]) -> Message | None:
    kind, fields = written.get("type"), written
    if kind == "constructor" and isinstance(written.get("kwargs"), dict):
        fields = written["kwargs"]
        path = members(written.get("id")) or [None]
        kind = fields.get("type") or path[-1]  # In JS, only the class's name tells.
    elif isinstance(written.get("data"), dict):
        fields = written["data"]
    if isinstance(fields.get("role"), str) and "content" in fields:
        return fields
    role = as_text(kind).lower().removesuffix("chunk").removesuffix("message")
    return fields | {"role": role} if role in _LANGCHAIN_ROLES and "content" in fields else None


def _merged(earlier: Turn, later: Turn) -> Turn:
    parts: tuple[Part, ...] = ()
    if earlier.parts or later.parts:
        parts = _all_parts(earlier) + _all_parts(later)
    return replace(
        later,
        text="\n".join(filter(None, (earlier.text, later.text))),
        parts=parts,
        reasoning="\n\n".join(filter(None, (earlier.reasoning, later.reasoning))),
        calls=earlier.calls + later.calls,
        is_refusal=earlier.is_refusal or later.is_refusal,
        details=(earlier.details or {}) | (later.details or {}) or None,
    )


def _all_parts(turn: Turn) -> tuple[Part, ...]:
    if turn.parts or not turn.text:
        return turn.parts
    return (Part("text", {"type": "text", "text": turn.text}, turn.text),)


class _MessageReader:
    """Sorts the pieces of one message into content, reasoning, calls and results."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.text = ""
        self.parts: list[Part] = []
        self.reasoning: list[str] = []
        self.calls: list[Call] = []
        self.results: list[Turn] = []
        self.is_refusal = False

    def read_content(self, content: Any) -> None:
        if not isinstance(content, list) or (not content and self.role == "tool"):
            self.text = as_text(content)
            return
        for written in content:
            self._read_part(written)
        worded = [part for part in self.parts if part.kind in ("text", "data")]
        if all(part.kind == "text" for part in worded):
            # A model's parts may break in the middle of a sentence, as around a citation.
            self.text = ("" if self.role == "assistant" else "\n").join(part.value for part in worded)
        elif all(part.kind == "data" for part in worded):
            self.text = as_text([part.written for part in worded])
        else:
            self.text = "\n".join(part.value if part.kind == "text" else as_text(part.written) for part in worded)
        if all(part.kind == "text" for part in self.parts):
            self.parts = []

    def _read_part(self, written: Any) -> None:
        if isinstance(written, str) and self.role != "tool":  # A tool's list of texts is data.
            self.parts.append(Part("text", written, written))
            return
        if isinstance(written, dict) and written.keys() == {"message_content"}:  # OpenInference
            written = written["message_content"]
        kind, inner = kind_of(written)
        if kind == "reasoning":
            self.reasoning.append(reasoning_text(inner))
        elif kind == "result":
            self.results.append(_result(inner))
        elif kind in ("call", "call_and_result"):
            self._read_call(inner)
        elif kind != "marker":
            if kind == "hosted_call":
                self.calls.append(read_hosted_call(inner))
            self.is_refusal |= kind == "refusal"
            self.parts.append(content_part(kind, inner, written))

    def _read_call(self, written: Any) -> None:
        call = read_call(written)
        if call is None:
            self.parts.append(Part("data", written))
            return
        # A message leaves out the arguments of a call that has none.
        self.calls.append(replace(call, written_arguments="") if call.written_arguments is None else call)
        fields = call_fields(written)
        if fields.get("state") in ("result", "output-available", "output-error"):  # Vercel AI's UI keeps both in one.
            self.results.append(_result(fields))

    def read_keys(self, message: Message) -> None:
        extra = message.get("additional_kwargs")
        sources = [message, extra] if isinstance(extra, dict) else [message]
        # A source may list the same calls and reasoning in the content, under a key, and in the vendor's own form.
        for source in sources:
            listed = [source[key] for key in CALL_LIST_KEYS if source.get(key)]
            if listed:
                self._read_listed_calls(listed)
                break
        if not any(self.reasoning):
            texts = (reasoning_text(source[key]) for source in sources for key in REASONING_KEYS if key in source)
            self.reasoning = [next(filter(None, texts), "")]
        refusal = message.get("refusal") or sources[-1].get("refusal")
        if refusal and not self.text:
            self.text, self.is_refusal = as_text(refusal), True

    def _read_listed_calls(self, lists: list[Any]) -> None:
        in_content = {(call.id, call.name) for call in self.calls}
        for listed in lists:
            for written in members(unwrap_json(listed)):
                if isinstance(written, str):
                    self._read_call_text(written)
                    continue
                call = read_call(written)
                if call is None or (call.id, call.name) not in in_content:
                    self._read_call(written)
        if self.parts and self.text and all(part.kind == "data" for part in self.parts):
            self.parts.insert(0, Part("text", self.text, self.text))

    def _read_call_text(self, text: str) -> None:
        calls = calls_in_json(text)
        self.calls += calls
        if not calls:
            self.parts.append(Part("data", {"tool_call": text}))

    def turns(self, message: Message) -> list[Turn]:
        if "<tool_" in self.text and not self.parts:
            self._read_tags()
        details = None
        if not _KNOWN_KEYS.issuperset(message):
            details = {key: own for key, own in message.items() if key not in _KNOWN_KEYS and own not in _EMPTY}
        turn = Turn(
            self.role,
            self.text,
            tuple(self.parts),
            "\n\n".join(filter(None, self.reasoning)),
            tuple(self.calls),
            as_text(message.get("tool_call_id")),
            self.role == "tool" and _is_error(message),
            self.is_refusal,
            details or None,
        )
        if not self.results:
            return [turn]
        if self.calls:
            return self._with_own_results(turn)
        return [*self.results, turn] if self.text or self.parts else self.results

    def _with_own_results(self, turn: Turn) -> list[Turn]:
        """A message that holds both calls and their results is a whole exchange, whose text is the answer."""
        calling = Turn(self.role, reasoning=turn.reasoning, calls=turn.calls)
        answer = [replace(turn, reasoning="", calls=())] if turn.text or turn.parts else []
        return [calling, *self.results, *answer]

    def _read_tags(self) -> None:
        if self.role == "assistant" and not self.calls:
            self.calls, reasoning, self.text = split_calls(self.text)
            self.reasoning.append(reasoning)
        elif self.role in ("user", "tool") and (results := tagged_results(self.text)):
            self.results += [Turn("tool", result) for result in results]
            self.text = ""


def _result(part: dict[str, Any]) -> Turn:
    value = first(part, "response", "result", "output", "content", "errorText")
    is_error = _is_error(part)
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # Vercel AI
        is_error |= as_text(value["type"]).startswith("error")
        value = value["value"]
    reader = _MessageReader("tool")
    reader.read_content(value)
    if reader.calls or reader.results or reader.reasoning:  # Data that only looks like parts stays whole.
        reader.text, reader.parts = as_text(value), []
    has_media = any(each.kind in ("image", "attachment") for each in reader.parts)
    parts = tuple(reader.parts) if has_media else ()
    return Turn("tool", reader.text, parts, call_id=as_text(first(part, *ID_KEYS)), is_error=is_error)


def _is_error(result: dict[str, Any]) -> bool:
    return bool(first(result, "is_error", "isError", "error", "errorText")) or result.get("status") == "error"
