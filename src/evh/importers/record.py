"""The record, and what an importer is."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

import msgspec

from evh.project.hashing import hash_value

ID_BYTES = 255
# What no file system minds. The percent sign is left out, so that encoding can be undone.
_UNSAFE = re.compile(r"[^\w.~+=@,:-]+|\A\.")
_PLAIN = bytes(byte for byte in range(128) if not _UNSAFE.search(f"a{byte:c}"))


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that production did."""

    id: str  # safe as a file name
    body: Any  # what production was given: a text, or any JSON value
    fields: dict[str, Any] = {}
    created_at: str | None = None  # RFC 3339
    source: str | None = None  # a link
    labels: list[str] = []  # the source's own tags
    outcome: dict[str, Any] = {}  # what came of it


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
        """The records in the query's window, `[since, until)`."""


def safe_id(text: str) -> str:
    """Percent-encode what could not stand in a file's name. `urllib.parse.unquote` gives the text back.

    Only an id too long to name a file cannot be given back: its end is replaced by its hash.
    """
    safe = _UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
    if len(safe.encode()) <= ID_BYTES:
        return safe
    return f"{safe.encode()[: ID_BYTES - 33].decode(errors='ignore')}~{hash_value(text)[:32]}"


def are_safe(ids: list[Any]) -> bool:
    """A quick test of many ids at once. True means that each is a text, not empty, which `safe_id` leaves alone."""
    try:
        plain = not "".join(ids).encode().translate(None, _PLAIN)
    except TypeError:
        return False
    # The empty text, and one that starts with a dot, sort before the slash.
    return plain and min(ids, default="/") >= "/" and max(map(len, ids), default=0) <= ID_BYTES
