"""JSON that was stored as text."""

from typing import Any

import msgspec

from evh.project.values import MAX_NESTING, too_deep

_OPENINGS = ("{", "[", '"')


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
