"""JSON that was stored as text."""

import warnings
from typing import Any

import msgspec

from evh.project.values import MAX_NESTING, MISSING, too_deep

_OPENINGS = ("{", "[", '"')
_LONGEST_LITERAL = 1 << 20  # Python's parser takes a hundred times a text's size in memory.


def unwrap_json(value: Any) -> Any:
    """Take the object or list out of a text that is JSON, however many times it was encoded.

    Args:
        value: Any JSON value.

    Returns:
        The object or list, or else `value` as it is, so that `1.10` keeps its digits and a quotation its marks.
    """
    inner = value
    while type(inner) is str and inner.lstrip().startswith(_OPENINGS):
        length = len(inner)
        try:
            inner = msgspec.json.decode(inner)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            return value
        if length > 2 * MAX_NESTING and too_deep([inner]):
            return value
    return value if type(inner) is str else inner


def python_literal(text: str) -> Any:
    """The JSON value in a text that Python printed, as pandas does into a CSV cell, or MISSING."""
    import ast

    if len(text) > _LONGEST_LITERAL or not text.startswith(("{", "[")):
        return MISSING
    try:
        with warnings.catch_warnings(action="ignore"):
            return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return MISSING
