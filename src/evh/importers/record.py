"""The record, and what an importer is."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol

import msgspec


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
