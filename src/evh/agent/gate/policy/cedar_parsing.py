"""Parsing Cedar safely, and saying what to write where its own errors do not."""

import json
import re
from typing import Any

import cedarpy

from evh.project.values import MAX_NESTING

MOST_OPERATORS = 2000  # in one rule; a chain of them nests too

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|//[^\r\n]*|&&|\|\||\b(?:if|when|unless)\b|[-+*.;()\[\]{}]', re.DOTALL)
_TOO_DEEP = "a rule is nested too deeply, or chains too many conditions; split it, or test a set with contains"

_ADVICE = {  # by a pattern in Cedar's error
    r"\bdecimal\b|unexpected token `\d": 'Compare a Decimal or a float as X.lessThanOrEqual(decimal("100.0")), with'
    " the quotes and the point, or with lessThan, greaterThan, greaterThanOrEqual or ==."
    " Compare an int as X <= 100.",
    r"saw datetime|datetime (but|value|are)|types datetime": 'Compare a time as X < datetime("2026-03-01T09:00:00Z"),'
    ' X < datetime("2026-03-01") or X < context.now.offset(duration("30d")).',
    r"optional attribute|variable: null": "Test an optional argument first: context.args has X && context.args.X == 1.",
    r"AnyEntity": 'Test for one of several values with ["a", "b"].contains(X).',
}


def advice(error: str) -> list[str]:
    """What to write instead, for each known mistake that this error shows."""
    return [words for pattern, words in _ADVICE.items() if re.search(pattern, error)]


def parse_cedar(text: str) -> dict[str, Any]:
    """The JSON form of some rules. Raises ValueError.

    Cedar's parser has no limit on nesting, and overflowing its stack ends the process.
    """
    depth = operators = 0
    for found in _TOKEN.finditer(text):
        sign = text[found.start()]
        depth += (sign in "([{") - (sign in ")]}")
        operators = 0 if sign == ";" else operators + (sign not in '"/()]{}')
        if depth > MAX_NESTING or operators > MOST_OPERATORS:
            line = text.count("\n", 0, found.start()) + 1
            raise ValueError(f"at line {line}, {_TOO_DEEP}")
    try:
        parsed: dict[str, Any] = json.loads(cedarpy.policies_to_json_str(text))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    return parsed
