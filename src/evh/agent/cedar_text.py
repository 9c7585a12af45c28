"""Parsing Cedar safely. Its parser has no limit on nesting, and overflowing its stack ends the process."""

import json
import re
from typing import Any

import cedarpy

from evh.project.values import MAX_NESTING

MOST_OPERATORS = 2000  # in one rule; a chain of them nests too

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|//[^\r\n]*|&&|\|\||\b(?:if|when|unless)\b|[-+*.;()\[\]{}]', re.DOTALL)
_TOO_DEEP = "a rule is nested too deeply, or chains too many conditions; split it, or test a set with contains"


def parse_cedar(text: str) -> dict[str, Any]:
    """The JSON form of some rules. Raises ValueError."""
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
