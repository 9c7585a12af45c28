"""Looking into the JSON values that records hold, and reading them as text."""

import re
from collections.abc import Callable
from typing import Any, Final

import msgspec

MISSING: Final[Any] = msgspec.UNSET
MAX_RECORD_BYTES = 64 * 1024 * 1024
MAX_NESTING = 200

_INDEX = re.compile(r"-?\d{1,9}")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def lookup(value: Any, path: str) -> Any:
    """The part of `value` at a dotted path such as `turns.-1.text`, or MISSING.

    A key may hold dots itself, and text that is JSON is looked into, as in a CSV cell or a model's reply.
    """
    if isinstance(value, str):
        value = parse_json(value)
    if isinstance(value, dict):
        if path in value:
            return value[path]
        dot = -1
        while (dot := path.find(".", dot + 1)) >= 0:
            if path[:dot] in value and (found := lookup(value[path[:dot]], path[dot + 1 :])) is not MISSING:
                return found
    elif isinstance(value, list):
        step, _, rest = path.partition(".")
        if _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value):
            return lookup(value[int(step)], rest) if rest else value[int(step)]
    return MISSING


def getter(path: str) -> Callable[[dict[str, Any]], Any]:
    """`lookup` for one path in many objects."""
    if "." not in path:
        return lambda value: value.get(path, MISSING)
    return lambda value: lookup(value, path)


def parse_json(text: str) -> Any:
    """The JSON value in a text, bare or in a Markdown code block, or MISSING."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return MISSING


def as_text(value: Any) -> str:
    """A text as it is, nothing as the empty text, and any other value as its JSON with sorted keys."""
    if type(value) is str:
        return value
    return "" if value is None or value is MISSING else _sorted_json(value).decode()
