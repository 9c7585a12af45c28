"""Looking into the JSON values that records hold, and reading them as text."""

import gc
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Final

import msgspec

from evh.project.hashing import canonical

MISSING: Final[Any] = msgspec.UNSET
MAX_RECORD_BYTES = 64 * 1024 * 1024
MAX_NESTING = 200
TOO_LARGE = f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MB a record"
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")

_LONGEST_EXAMPLE = 60  # characters
_INDEX = re.compile(r"-?\d{1,9}")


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


def first(source: dict[str, Any], *keys: str) -> Any:
    """The value under the first of these keys that has one."""
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None


def parse_json(text: str) -> Any:
    """The JSON value in a text, bare or in a Markdown code block, or MISSING, as it is past the nesting limit."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return MISSING
    return MISSING if len(text) > 2 * MAX_NESTING and too_deep([value]) else value


def parsed(value: Any) -> Any:
    """The JSON value in a text that holds one. Any other value stays as it is."""
    return found if isinstance(value, str) and (found := parse_json(value)) is not MISSING else value


def members(value: Any) -> list[Any]:
    """A list stands for each of its members, and any other value for itself."""
    return value if type(value) is list else [value]


def parts(value: Any) -> Iterator[Any]:
    """A value, and every value within it."""
    yield value
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from parts(each)


def as_list(names: str | Sequence[str] | None) -> list[str]:
    """Names from a caller, who may give one without a list around it."""
    return [names] if isinstance(names, str) else list(names or ())


def too_deep(values: list[Any]) -> bool:
    """Whether any of these JSON values is nested past the limit. It steps down a whole level at a time, in C."""
    for _ in range(MAX_NESTING):
        if not (values := gc.get_referents(*values)):
            return False
    return any(isinstance(value, dict | list) for value in values)


def as_text(value: Any, *, sort_keys: bool = True) -> str:
    """A text as it is, nothing as the empty text, and any other value as its JSON."""
    if type(value) is str:
        return value
    if value is None or value is MISSING:
        return ""
    return (canonical(value) if sort_keys else msgspec.json.encode(value)).decode()


def example(value: Any) -> str:
    """A value in quotes, short enough for a reason."""
    text = " ".join(as_text(value)[: 10 * _LONGEST_EXAMPLE].split())
    return f"'{text[:_LONGEST_EXAMPLE]}…'" if len(text) > _LONGEST_EXAMPLE else f"'{text}'"


def as_key(value: Any) -> str:
    """Text by which values are joined and grouped, the same for 3, 3.0 and " 3", as files spell them all."""
    text = as_text(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def folded_key(value: Any) -> str:
    """A key in which case does not count either."""
    return as_key(value).casefold()


def is_blank(value: Any) -> bool:
    """Whether a value is null, missing, or a text of nothing but spaces."""
    return value is None or value is MISSING or (type(value) is str and not value.strip())


def as_number(value: Any) -> float:
    """A finite number, also as spreadsheets write one (0,5 or 1,234.5 or $3 or 80%). Raises ValueError."""
    number = value
    if type(value) is str:
        text = value.translate(PLAIN_DIGITS).strip().strip("$€£ \xa0")
        scale = 100 if text.endswith("%") else 1
        text = re.sub(r"[ \xa0\u202f']", "", text.removesuffix("%"))
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise ValueError(f"{value!r} may have a decimal comma or a thousands comma; write it without the comma")
        if re.fullmatch(r"[-+]?\d{1,3}(,\d{3}){2,}|[-+]?\d{1,3}(,\d{3})+\.\d*", text):
            text = text.replace(",", "")
        elif re.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+,\d+", text):
            text = text.replace(".", "")
        with suppress(ValueError):
            number = float(text.replace(",", ".")) / scale
    if isinstance(number, int | float) and abs(number) < 1e300:
        return float(number)
    raise ValueError(f"{as_text(value)[:60]!r} is not a number")


def same_json(a: Any, b: Any) -> bool:
    """Equal as JSON values: 1 is 1.0, but true is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_json(value, b[key]) for key, value in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_json, a, b))
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)
