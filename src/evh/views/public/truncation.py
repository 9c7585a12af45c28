"""Cutting long values down, so that one huge record slows no page and floods no client."""

from itertools import islice
from typing import Any

import msgspec

# The keys under which users' own values lie. Elsewhere a list is a list of rows, runs or steps, and stays whole.
_USERS = frozenset(
    {"body", "output", "decision", "answer", "accepts", "decisions", "tool_calls", "validated", "documents", "query"}
)
_FIELDS = frozenset({"fields", "outcome"})


def truncate(value: Any, most: int, start: int = 0) -> Any:
    """Each text as at most `most` characters from `start`. The very same object if nothing had to go."""
    if type(value) is str:
        if len(value) <= most:
            return value
        return "…" * (start > 0) + value[start : start + most] + "… [cut]" * (len(value) > start + most)
    if type(value) is dict:
        made = {key: _under(key, each, most, start) for key, each in value.items()}
        return value if all(made[key] is each for key, each in value.items()) else made
    if type(value) in (list, tuple):
        items = [truncate(each, most, start) for each in value]
        return value if all(a is b for a, b in zip(items, value, strict=True)) else items
    return value


def _under(key: str, value: Any, most: int, start: int) -> Any:
    if type(value) not in (dict, list, tuple):
        return truncate(value, most, start) if type(value) is str else value
    if key in _FIELDS and type(value) is dict:
        made = {name[:most]: _under("body", each, most, start) for name, each in islice(value.items(), most)}
        return value if made == value else made
    if key == "scores":  # A scorer may have any name.
        made = {name: truncate(each, most, start) for name, each in value.items()}
        return value if made == value else made
    if key not in _USERS:
        return truncate(value, most, start)
    text = msgspec.json.encode(value).decode()
    if len(text) <= most:
        return value
    return [truncate(text, most, start)] if key in ("accepts", "decisions") else truncate(text, most, start)
