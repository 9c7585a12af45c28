"""Keeping a reply small enough for a model to read, and exact enough for a JavaScript client."""

from typing import Any

import msgspec

from evh.project import Refused
from evh.views.public import Json
from evh.views.public.truncation import truncate

MOST_BYTES = 80_000
PREVIEW = 300  # characters of a text in a list; more than any id has
EXACT_INTEGERS = 2**53


def paged(reply: Json, key: str, offset: int, total: int, most: int | None = PREVIEW) -> Json:
    """As many of the entries under `key` as fit, and where the next page starts."""
    entries = reply[key] if most is None else truncate(reply[key], most)
    room, kept = MOST_BYTES - size(reply | {key: []}) - 100, 0
    while kept < len(entries) and ((room := room - size(entries[kept]) - 1) >= 0 or not kept):
        kept += 1
    return reply | {key: entries[:kept], "next_offset": offset + kept if kept and offset + kept < total else None}


def fitted(reply: Json, start: int) -> Json:
    """With its texts as long as will fit. `next_start` is where those that are cut go on."""
    for most in (40_000, 10_000, 2_000, PREVIEW):
        if size(short := truncate(reply, most, start)) <= MOST_BYTES - 1000:
            break
    return {**short, "next_start": None if truncate(reply, start + most) is reply else start + most}


def finished(reply: Json) -> tuple[Json, str]:
    """The reply as structured content, and as text."""
    exact: Json = _exact(reply)
    if len(text := msgspec.json.encode(exact)) > MOST_BYTES:
        raise Refused(f"The reply would be over {MOST_BYTES:,} bytes.", "Name fewer runs, or leave out `by`.")
    return exact, text.decode()


def size(value: Any) -> int:
    """How many bytes a value takes in a reply."""
    return len(msgspec.json.encode(_exact(value)))


def _exact(value: Any) -> Any:
    """JavaScript would change the last digits of a long integer, so it goes as text."""
    if isinstance(value, dict):
        return {key: _exact(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_exact, value))
    return str(value) if type(value) is int and abs(value) >= EXACT_INTEGERS else value
