"""Calls and results that open models write as tags in their text."""

import re

from evh.messages.json_text import unwrap_json
from evh.messages.parts import read_call
from evh.messages.reasoning import split_reasoning
from evh.messages.types import Call
from evh.project.embedded_json import python_literal
from evh.project.values import MISSING, members

# A server that stops at the closing tag leaves it out.
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_RESULT = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)
_NAME = re.compile(r"""\{\s*["']name["']\s*:\s*["']([^"']+)["']""")


def split_calls(text: str) -> tuple[list[Call], str, str]:
    """The calls in `<tool_call>` tags, the reasoning, and the rest. A tag that cannot be read stays in the rest."""
    reasoning, answer = split_reasoning(text)
    calls: list[Call] = []

    def take(tag: re.Match[str]) -> str:
        found = calls_in_json(tag[1].strip())
        calls.extend(found)
        return "" if found else tag[0]

    rest = _CALL.sub(take, answer).strip()
    return (calls, reasoning, rest) if calls else ([], "", text)


def calls_in_json(text: str) -> list[Call]:
    """The calls in a text that is known to be one call or a list of them. Empty unless all can be read."""
    value = unwrap_json(text)
    if value is text:
        value = python_literal(text)
    calls = [read_call(each) for each in members(value)]
    if all(calls):
        return list(filter(None, calls))
    # The model broke its own JSON. That is a call with bad arguments, as it would be on any vendor's wire.
    named = _NAME.match(text) if value is MISSING else None
    return [Call(named[1], text)] if named else []


def tagged_results(text: str) -> list[str]:
    """The results in a text that is nothing but `<tool_response>` tags."""
    if _RESULT.sub("", text).strip():
        return []
    return [result.strip() for result in _RESULT.findall(text)]
