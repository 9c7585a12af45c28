"""The record, and what an importer is."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import msgspec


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
    """A class built with its options as keywords. A capture's sample rule arrives as the option `sample`."""

    def records(self, query: Mapping[str, Any]) -> Iterable[Record | Mapping[str, Any]]:
        """The records in the query's window, `[since, until)`."""
