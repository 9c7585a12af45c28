"""Queries: what an importer is asked for, and the window of time that each one has."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from evh.project.errors import Refused, unknown
from evh.project.values import MAX_NESTING, parsed, too_deep
from evh.tables.times import format_time, parse_time

Q = TypeVar("Q", bound="Query")

_FORMS = "A query is a JSON object, @FILE, or KEY=VALUE words."


class Window(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The times from `since` up to, and without, `until`.

    Args:
        since: The first time in it. None leaves the start open.
        until: The first time after it. None leaves the end open.
    """

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, query: Mapping[str, Any]) -> "Window":
        """The window in a query's `since` and `until`. Raises `Refused` if they are not times, or are out of order."""
        ends = []
        for key in ("since", "until"):
            try:
                ends.append(None if query.get(key) is None else parse_time(query[key]))
            except ValueError as error:
                raise Refused(f"The query's {key}: {error}.", "Write a time as 2026-03-04T15:00:00Z.") from None
        since, until = ends
        if since and until and since > until:
            raise Refused(f"The query's since, {format_time(since)}, is after its until, {format_time(until)}.")
        return cls(since, until)

    @property
    def bounded(self) -> bool:
        """Whether it has a start or an end."""
        return self.since is not None or self.until is not None

    def contains(self, time: datetime) -> bool:
        """Whether a time, which must have a zone, is in it."""
        return (self.since is None or time >= self.since) and (self.until is None or time < self.until)

    def choose(self, times: list[datetime | None]) -> list[int]:
        """The places of the times that it contains."""
        since, until = self.since, self.until
        return [
            at for at, time in enumerate(times) if time and (not since or time >= since) and (not until or time < until)
        ]

    def __str__(self) -> str:
        ends = [f"{word} {format_time(end)}" for word, end in (("from", self.since), ("until", self.until)) if end]
        return " ".join(ends) or "all time"


class Query(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of each importer's query. A subclass's fields are the other keys that it takes.

    Args:
        since: The window's start, as a date or a time.
        until: The window's end, which is not in it.

    Example:
        class TicketQuery(Query, frozen=True, kw_only=True):
            queue: str
    """

    since: Any = None
    until: Any = None

    @property
    def window(self) -> Window:
        """`since` and `until`, read as times."""
        return Window.of({"since": self.since, "until": self.until})


def parse_query(query: Mapping[str, Any], shape: type[Q]) -> Q:
    """Check a query against its shape.

    Args:
        query: What an importer's `records` was given.
        shape: A subclass of `Query`.

    Returns:
        The query as that class. Texts from KEY=VALUE words become the numbers, booleans or lists that it wants.

    Raises:
        Refused: A key is unknown or missing, or a value is of the wrong type.

    Example:
        window = parse_query(query, TicketQuery).window
    """
    fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
    for key in query:
        if key not in fields:
            raise unknown("key", str(key), fields, "this importer's query")
    missing = [key for key, field in fields.items() if field.required and key not in query]
    if missing:
        raise Refused(f"The query needs {missing[0]!r}.", f"Add: --query {missing[0]}=VALUE")
    values = {key: _from_word(value, fields[key].type) for key, value in query.items()}
    Window.of(values)  # to refuse a bad window now
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"The query is wrong: {str(error).replace('$.', '')}.") from None


def _from_word(value: Any, annotation: Any) -> Any:
    if not isinstance(value, str) or annotation in (str, str | None, Any):
        return value
    wanted = inspect.type_info(annotation)
    kinds = {type(each) for each in getattr(wanted, "types", [wanted])}
    if kinds & {inspect.ListType, inspect.DictType} and value.startswith(("[", "{")):
        return parsed(value)
    if inspect.ListType in kinds and inspect.StrType not in kinds:
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def plain_query(query: Mapping[str, Any]) -> dict[str, Any]:
    """A query as importers get it and manifests store it: JSON values, with `since` and `until` in RFC 3339."""
    try:
        plain = msgspec.json.decode(msgspec.json.encode(dict(query), enc_hook=os.fspath), type=dict[str, Any])
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused(f"The query can hold only JSON values: {error}.") from None
    if too_deep([plain]):
        raise Refused(f"The query is nested deeper than the limit of {MAX_NESTING} levels.")
    ends = msgspec.structs.asdict(Window.of(plain))
    return plain | {key: format_time(end) for key, end in ends.items() if end}


def read_query(words: Iterable[str]) -> dict[str, Any]:
    """A query from the command line. A repeated KEY makes a list, and KEY.NAME=VALUE an object."""
    query: dict[str, Any] = {}
    values_by_key: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("@"):
            from evh.project.text import read_text

            query |= _object(read_text(os.path.expanduser(word[1:])), word[1:])
        elif word.lstrip().startswith("{"):
            query |= _object(word, "The query")
        elif found := re.fullmatch(r"([^=]+)=(.*)", word, re.DOTALL):
            values_by_key.setdefault(found[1].strip(), []).append(found[2])
        else:
            raise Refused(f"{word!r} is not a query.", _FORMS)
    for key, values in values_by_key.items():
        outer, _, inner = key.partition(".")
        value = values if len(values) > 1 else values[0]
        if inner and not isinstance(query.setdefault(outer, {}), dict):
            raise Refused(f"The query has both {outer} and {key}.", "Give one of them.")
        query[outer] = query[outer] | {inner: value} if inner else value
    return query


def _object(text: str, where: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refused(f"{where} is not a JSON object: {error}.", _FORMS) from None
