"""The record, and what an importer is."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import msgspec

# What no file system minds. The percent sign is left out, so that encoding can be undone.
_UNSAFE = re.compile(r"[^\w.~+=@,:-]+|\A\.")


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that production did."""

    id: str  # safe as a file name
    body: Any  # what production was given: a text, or any JSON value
    fields: dict[str, Any] = {}
    created_at: str | None = None  # RFC 3339
    source: str | None = None  # a link
    labels: list[str] = []  # the source's own tags
    outcome: dict[str, Any] = {}  # what came of it


class Importer(Protocol):
    """A class built with its options as keywords. A capture's sample rule arrives as the option `sample`.

    One that samples at the source or skips things may say so in an attribute `counts: dict[str, int]`, where "read" is
    the number of records in the window before sampling. `details: dict[str, str]` says how they were read.
    """

    def records(self, query: Mapping[str, Any]) -> Iterable[Record | Mapping[str, Any]]:
        """The records in the query's window, `[since, until)`."""


def safe_id(text: str) -> str:
    """Percent-encode what could not stand in a file's name. `urllib.parse.unquote` gives the text back."""
    return _UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
