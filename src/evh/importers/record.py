"""The record, and what an importer is."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

import msgspec

from evh.project.hashing import hash_value

ID_BYTES = 255
_HASH_DIGITS = 32
# What no file system minds. The percent sign is left out, so that encoding can be undone.
_UNSAFE = re.compile(r"[^\w.~+=@,:-]+|\A\.")
_PLAIN = bytes(byte for byte in range(128) if not _UNSAFE.search(f"a{byte:c}"))


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that production did.

    Args:
        id: Unique in its source, and safe as a file name: see `safe_id`.
        body: What production was given: a text, or any JSON value.
        fields: Whatever else is known, such as `output`, `model` and `cost`.
        created_at: When it happened, in RFC 3339.
        source: A link to it.
        labels: The source's own tags.
        outcome: What came of it, such as how a ticket was closed.

    Example:
        Record(id="17", body="Where is my order?", fields={"output": "On its way."})
    """

    id: str
    body: Any
    fields: dict[str, Any] = {}
    created_at: str | None = None
    source: str | None = None
    labels: list[str] = []
    outcome: dict[str, Any] = {}


class RecordBatch(msgspec.Struct):
    """The records kept from a stretch of a source, and what was passed over on the way."""

    records: list[Record] = []
    read: int = 0  # in the window, before sampling
    newest: datetime | None = None  # among those read
    without_time: int = 0  # rows that a window could not place


class Importer(Protocol):
    """A class built with its options as keywords. A capture's sample rule arrives as the option `sample`.

    One that samples at the source or skips things may say so in an attribute `counts: dict[str, int]`, where "read" is
    the number of records in the window before sampling. `details: dict[str, str]` says how they were read.
    """

    def records(self, query: Mapping[str, Any]) -> Iterable[Record | Mapping[str, Any]]:
        """Read the source.

        Args:
            query: JSON values. `since` and `until`, if they are there, are RFC 3339 times.

        Returns:
            The records from `since` up to, and without, `until`, as `Record`s or dictionaries with the same keys.
        """


def safe_id(text: str) -> str:
    """Percent-encode what could not stand in a file's name.

    Args:
        text: An id as the source has it.

    Returns:
        An id for a record, from which `urllib.parse.unquote` gives the text back. Only one too long to name a file
        cannot be given back: its end is replaced by its hash.

    Example:
        >>> safe_id("shop/17")
        'shop%2F17'
    """
    safe = _UNSAFE.sub(_percent_encoded, text)
    if len(safe.encode()) <= ID_BYTES:
        return safe
    start = safe.encode()[: ID_BYTES - _HASH_DIGITS - 1].decode(errors="ignore")
    return f"{start}~{hash_value(text)[:_HASH_DIGITS]}"


def _percent_encoded(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode())


def are_safe(ids: list[Any]) -> bool:
    """A quick test of many ids at once. True means that each is a text, not empty, which `safe_id` leaves alone."""
    try:
        plain = not "".join(ids).encode().translate(None, _PLAIN)
    except TypeError:
        return False
    # The empty text, and one that starts with a dot, sort before the slash.
    return plain and min(ids, default="/") >= "/" and max(map(len, ids), default=0) <= ID_BYTES
