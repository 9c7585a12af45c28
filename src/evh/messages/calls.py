"""Finding every tool call in an output or a label, and saying so when a part of it cannot be read."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from evh.messages.conversations import read_conversation
from evh.messages.json_text import unwrap_json
from evh.messages.parts import kind_of, read_call
from evh.messages.reasoning import without_reasoning
from evh.messages.replies import read_reply
from evh.messages.shapes import CALL_LIST_KEYS
from evh.messages.tags import split_calls
from evh.messages.turns import read_message, read_turns
from evh.messages.types import Call, Turn
from evh.project.embedded_json import python_literal
from evh.project.values import MISSING, as_text, parse_json

UNREADABLE = "(unreadable)"

_EXAMPLE_LENGTH = 120
_TOOL_NAME = re.compile(r"[\w.:/-]+(?: [\w.:/-]+){0,5}")
_ONE_WORD_NAME = re.compile(r"[\w.:/-]+")
_TITLE_WORD = r"[A-Z][\w.:/-]*"
_SURELY_A_NAME = re.compile(rf"{_ONE_WORD_NAME.pattern}|{_TITLE_WORD}(?: {_TITLE_WORD}){{1,5}}")  # as in "Web Search"
_NAME_LIST = re.compile(r"\s*+\[?[\w.:/-]++(?: *+[,;|\n]\s*+[\w.:/-]++)*+\]?\s*+")
_KEY_OF_CALLS = re.compile(r"tool|function|call|action|invo[kc]", re.IGNORECASE)
# How models and programs write calls in text, other than as JSON or in `<tool_call>` tags. Each pattern begins with
# a fixed text, which is sought many times faster than a choice of them.
_SIGNS_OF_A_CALL = (
    r"<[|｜]?(?:\w+:)?(?:tool[_▁-]?(?:calls?|use|code)|function(?:_?calls?)?|invoke|python_tag)(?![a-z])",
    r"\[TOOL_(?:CALLS|REQUEST)\]",
    r"=functions\.",
    r"```tool_(?:code|call)",
    r"Action Input:",
    r"Tool(?:Call|UseBlock)\w{0,20}\(",
    r"FunctionCall\(",
    r"_calls=\[[^\]]",
    r'"(?:arguments|tool_calls|tool_input|action_input|function_call)\\?"\s*:',
    r"'(?:arguments|tool_calls|tool_input|action_input|function_call)'\s*:",
    r'"(?:name|tool|tool_name)"\s*:\s*"[^"\n]{1,100}"\s*,\s*"(?:args|parameters|input)"\s*:',
    r"'(?:name|tool|tool_name)'\s*:\s*'[^'\n]{1,100}'\s*,\s*'(?:args|parameters|input)'\s*:",
)
_PYTHON_CALL = re.compile(r"""\[?\s*[\w.]{1,100}\((?:\s*\w+\s*=|\s*["'{]|\))""")
_BROKEN_JSON = re.compile(r"""\[?\s*\{\s*["']""")


class Unreadable(Exception):
    """A part of a value may be a tool call, and is in no known shape.

    Attributes:
        example: The start of that part.
        calls: The calls that could be read.
    """

    def __init__(self, part: Any, calls: list[Call]) -> None:
        self.example = _example(part)
        self.calls = calls
        super().__init__(f"tool calls cannot be read from {self.example}")


def read_calls(value: Any, names: Collection[str] = ()) -> list[Call]:
    """Find the tool calls in a call, a list of them, a text, a message, a conversation or a whole response.

    Args:
        value: A JSON value, or a text that holds one. A word or a title in a list is a tool's name.
        names: Tools that are known to exist. A phrase could be any answer, and so could `"search"` and
            `{"search": {...}}` outside a list, so they are calls only of these.

    Returns:
        The calls, in order. Empty only if the value plainly makes none, as prose does.

    Raises:
        Unreadable: A part of the value is in no known shape, so it may hide a call.

    Example:
        >>> read_calls('<tool_call>{"name": "search", "arguments": {"q": "x"}}</tool_call>')[0].arguments
        {'q': 'x'}
    """
    finder = _CallFinder(names)
    finder.read(value)
    if finder.unread:
        raise Unreadable(finder.unread[0], finder.calls)
    return finder.calls


def possible_names(value: Any) -> list[str]:
    """The texts in a list that are short enough to be tools' names, for a list that is known to hold no prose."""
    listed = _data_in(value) if isinstance(value, str) else value
    if not isinstance(listed, list):
        return []
    return [each for each in listed if isinstance(each, str) and _TOOL_NAME.fullmatch(each)]


def stored_calls(turns: Iterable[Turn]) -> list[dict[str, Any]]:
    """List the calls of some turns as records and outputs store them.

    Args:
        turns: The assistant's turns.

    Returns:
        `{"name", "arguments"}` for each call. A part in no known shape is listed too, under the name `(unreadable)`,
        so that `read_calls` still finds the list unreadable once the turns are gone.
    """
    finder = _CallFinder(())
    for turn in turns:
        finder.read_structure(turn)
    unread = [{"name": UNREADABLE, "example": _example(part)} for part in finder.unread]
    return [call.as_json() for call in finder.calls] + unread


class _CallFinder:
    """Gathers the calls in a value, and the parts of it that could not be read."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names
        self.calls: list[Call] = []
        self.unread: list[Any] = []

    def read(self, value: Any, *, in_list: bool = False) -> None:
        """Take in any value."""
        if isinstance(value, str):
            self._read_text(value, in_list)
        elif isinstance(value, list):
            # Each member is read alone, so that one of an unknown kind hides no other.
            for member in value:
                self.read(member, in_list=True)
        elif isinstance(value, dict) and value:
            self._read_object(value, in_list)
        elif in_list:
            self.unread.append(value)

    def _read_text(self, text: str, in_list: bool) -> None:
        data = _data_in(text)
        if data is not MISSING:
            self.read(data, in_list=in_list)
        elif text.strip() in self.names or (in_list and _SURELY_A_NAME.fullmatch(text)):
            self.calls.append(Call(text.strip()))
        elif names := self._listed_names(text):
            self.calls += map(Call, names)
        elif "<tool_call>" in text:
            calls, _, rest = split_calls(text)
            self.calls += calls
            self._check_prose(rest)
        else:
            answer = without_reasoning(text)
            if answer != text:
                self._read_text(answer, in_list)
            elif in_list or _BROKEN_JSON.match(text.lstrip()):
                self.unread.append(text)
            else:
                self._check_prose(text)

    def _listed_names(self, text: str) -> list[str]:
        """The names in a text such as `search, refund`, if it is only names and one of them is known."""
        if not _NAME_LIST.fullmatch(text):
            return []
        names = _ONE_WORD_NAME.findall(text)
        return names if any(name in self.names for name in names) else []

    def _check_prose(self, text: str) -> None:
        answer = without_reasoning(text).strip()
        sign = _sign_of_a_call(answer)
        if sign:
            line_start = answer.rfind("\n", 0, sign.start()) + 1
            self.unread.append(answer[max(line_start, sign.start() - 40) :])

    def _read_object(self, value: dict[str, Any], in_list: bool) -> None:
        if value.keys() == {"name", "arguments"} and isinstance(value["name"], str):  # as outputs store them
            self.calls.append(Call(value["name"], value["arguments"]))
        elif value.get("name") == UNREADABLE:
            self.unread.append(value.get("example"))
        elif len(value) == 1 and next(iter(value)) in self.names and (keyed := _keyed_call(value)):
            self.calls.append(keyed)
        elif turns := read_turns([value]):
            self._read_turns(turn for _, turn in turns)
        elif reply := read_reply(value):
            self._read_turns(reply.turns)
            if reply.status == "failed":
                self.unread.append(value)
        elif conversation := read_conversation(value):
            self._read_turns(conversation.turns)
            self._read_own_keys(conversation.details)
        elif "name" not in value and not value.keys().isdisjoint(CALL_LIST_KEYS):
            self._read_own_keys(value)
        elif _is_part(value, in_list):
            self._read_turns(read_message({"role": "assistant", "content": [value]}))
        elif call := read_call(value) or _wrapped_call(value, in_list):
            self.calls.append(call)
        else:
            self.unread.append(value)

    def _read_own_keys(self, keys: dict[str, Any]) -> None:
        for key, value in keys.items():
            if value and key in CALL_LIST_KEYS:
                self.read(value, in_list=True)
            elif value and isinstance(value, dict | list) and _KEY_OF_CALLS.search(key):
                self.unread.append({key: value})

    def _read_turns(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            if turn.role in ("system", "user", "tool"):
                continue
            self.read_structure(turn)
            if not turn.calls and not any(part.kind == "data" for part in turn.parts):
                self._read_message_text(turn.text)

    def read_structure(self, turn: Turn) -> None:
        """Take in all of a turn but its text."""
        self.calls += turn.calls
        for part in turn.parts:
            if part.kind == "data":
                self._read_data_part(part.written)
        if turn.details and not turn.calls:
            self._read_own_keys(turn.details)
        if turn.calls and "<tool_call>" in turn.text:  # one that was left beside those that could be read
            self._check_prose(turn.text)

    def _read_data_part(self, written: Any) -> None:
        call = None
        if isinstance(written, dict):
            call = read_call(written) or _wrapped_call(written, in_list=True)
        if call:
            self.calls.append(call)
        else:
            self.unread.append(written)

    def _read_message_text(self, text: str) -> None:
        """A message says which calls it makes, so JSON in its text is an answer, unless it is plainly a call."""
        if "<tool_call>" in text or _sign_of_a_call(text.lstrip()):
            self._read_text(text, in_list=False)


def _sign_of_a_call(text: str) -> re.Match[str] | None:
    if found := _PYTHON_CALL.match(text):
        return found
    for first_character, pattern in _compiled_signs():
        if first_character in text and (found := pattern.search(text)):
            return found
    return None


@cache
def _compiled_signs() -> list[tuple[str, re.Pattern[str]]]:
    return [(sign.lstrip("\\")[0], re.compile(sign)) for sign in _SIGNS_OF_A_CALL]


def _example(part: Any) -> str:
    text = " ".join(as_text(part, sort_keys=False)[: 4 * _EXAMPLE_LENGTH].split()) or "null"
    return text if len(text) <= _EXAMPLE_LENGTH else f"{text[:_EXAMPLE_LENGTH]}…"


def _data_in(text: str) -> Any:
    """The object or list that a whole text spells, as JSON or as Python prints it, or MISSING."""
    text = text.strip()
    if not text.startswith(("{", "[", '"', "```")):
        return MISSING
    data = unwrap_json(parse_json(text))
    if data is MISSING:
        data = python_literal(text)
    return data if isinstance(data, dict | list) else MISSING


def _wrapped_call(value: dict[str, Any], in_list: bool) -> Call | None:
    """An object with one key, which is the tool's name or else wraps a whole call."""
    if len(value) != 1:
        return None
    (inner,) = value.values()
    call = read_call(inner)
    if call and call.written_arguments is not None:
        return call
    return _keyed_call(value) if in_list or isinstance(inner, str) else None


def _keyed_call(value: dict[str, Any]) -> Call | None:
    ((name, written),) = value.items()
    is_call = isinstance(unwrap_json(written), dict) and _TOOL_NAME.fullmatch(name)
    return Call(name, written) if is_call else None


def _is_part(value: dict[str, Any], in_list: bool) -> bool:
    """Whether it is one part of a message. Outside a list, `{"type": "file"}` or `{"text": …}` could be any answer."""
    kind, _ = kind_of(value)
    return kind in ("call", "hosted_call", "call_and_result") or (kind is not None and in_list)
