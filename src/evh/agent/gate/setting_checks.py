"""Checks of what a programmer passes in, so that a mistake shows where it was made and not in the middle of a run."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from evh.agent.journal.events import Document
from evh.project.errors import Refused

LONGEST_SECONDS = 10**9
YEAR_9999 = 253_370_764_800


def require(holds: bool, setting: str, wanted: str) -> None:
    """Refuse a setting unless `holds`, saying what it must be."""
    if not holds:
        raise Refused(f"`{setting}` must be {wanted}.")


def require_seconds(value: object, setting: str) -> None:
    """Refuse what is not a positive number of seconds."""
    holds = isinstance(value, (int, float)) and 0 < value <= LONGEST_SECONDS
    require(holds, setting, f"a number of seconds, above 0 and up to {LONGEST_SECONDS:,}")


def require_clock(clock: object) -> None:
    """Refuse what is not a function that gives Unix time."""
    now = clock() if callable(clock) else None
    holds = isinstance(now, (int, float)) and 0 <= now < YEAR_9999
    require(holds, "clock", "a function that gives Unix time in seconds, as time.time does")


def read_facts(facts: Mapping[str, Any] | None) -> dict[str, Any]:
    """The application's facts as JSON values, which is how a resume and a what-if will find them."""
    require(isinstance(facts, Mapping | None), "facts", 'a dict, such as {"role": "admin"}')
    try:
        plain: dict[str, Any] = msgspec.to_builtins(dict(facts or {}), str_keys=True)
    except TypeError as error:
        raise Refused(f"`facts` must hold JSON values, Decimals or dates: {error}.") from None
    return plain


def read_documents(documents: Iterable[Document | str], notes: Iterable[Document | str] = ()) -> tuple[Document, ...]:
    """The untrusted texts that a run is given."""
    as_notes = [Document(each.text, each.date, "note") for each in _as_documents(notes)]
    return (*_as_documents(documents), *as_notes)


def _as_documents(given: Iterable[Document | str]) -> list[Document]:
    items = [given] if isinstance(given, (str, Document)) else given or ()
    return [each if isinstance(each, Document) else Document(each) for each in items]
