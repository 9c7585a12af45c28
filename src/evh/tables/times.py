"""Reading times as people and programs write them. A time without a zone is UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

import msgspec

from evh.project.values import is_blank

DateOrder = Literal["dmy", "mdy"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = datetime.max.replace(tzinfo=UTC)  # The end of 9999 in a western zone lies beyond it.
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_OPTIONAL_TIMES = list[datetime | None]
_NUMBER = re.compile(r"\d{1,20}(\.\d+)?")
_SHORT_DATE = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:]),?(.*)")
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}


class AmbiguousDate(ValueError):
    """A date such as 03/04/2026, which reads in two ways."""


def parse_time(value: object, order: DateOrder | None = None) -> datetime:
    """A time in UTC, from a text, a Unix time in any usual unit, or a spreadsheet's day number.

    `order` settles dates such as 03/04/2026. Anything unreadable raises ValueError, with the cause.
    """
    try:
        time = _read(value, order)
        return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)
    except OverflowError:
        raise ValueError(f"{value!r} is out of the range of times") from None


def format_time(time: datetime) -> str:
    """RFC 3339, in UTC."""
    return (time if time.tzinfo is None else min(time, _LAST).astimezone(UTC)).isoformat().removesuffix("+00:00") + "Z"


def parse_times(values: list[Any], order: DateOrder | None = None) -> list[datetime | None]:
    """`parse_time` for a column, with None for a blank."""
    with suppress(msgspec.ValidationError, OverflowError, TypeError):
        return _parse_rfc_3339(values)
    return [None if is_blank(value) else parse_time(value, order) for value in values]


def _parse_rfc_3339(values: list[Any]) -> list[datetime | None]:
    """A whole column at once. It raises unless all its times have a zone, or all are texts without one."""
    times: list[Any] = msgspec.convert(values, _OPTIONAL_TIMES)
    zones = [time.tzinfo for time in filter(None, times)]
    if zones.count(UTC) == len(zones):
        return times
    if None not in zones:
        return [time and time.astimezone(UTC) for time in times]
    in_utc = [value and value + "Z" for value in values]  # Parsing again is quicker than `datetime.replace`.
    return msgspec.convert(in_utc, _OPTIONAL_TIMES)


def format_times(times: list[datetime | None]) -> list[str | None]:
    """`format_time` for a column of times in UTC."""
    stamps: list[str | None] = msgspec.to_builtins(times)
    return stamps


def is_short_date(value: object) -> bool:
    """Whether a value is a date with the year last, such as 25/03/2026."""
    return isinstance(value, str) and bool(_SHORT_DATE.fullmatch(value.strip()))


def date_order_of(values: Iterable[object]) -> DateOrder | None:
    """The order of day and month that a column shows, by its first date that reads in only one way."""
    for value in values:
        found = _SHORT_DATE.fullmatch(value.strip()) if isinstance(value, str) else None
        if found and max(int(found[1]), int(found[3])) > 12:
            return "dmy" if int(found[1]) > 12 else "mdy"
    return None


def _read(value: object, order: DateOrder | None) -> datetime:
    if isinstance(value, str):
        text = value.strip()
        if _NUMBER.fullmatch(text):
            return _from_number(float(text) if "." in text else int(text))
        if found := _SHORT_DATE.fullmatch(text):
            return _from_short_date(found, order)
        return _from_text(text, text)
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _from_number(value)
    raise ValueError(f"{value!r:.80} is not a time")


def _from_number(number: float) -> datetime:
    digits = str(number)
    if re.fullmatch(r"(19|20)\d{6}(\d{4}|\d{6})?", digits):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
    if 20_000 <= number < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if not (number >= 1e8 or number == 0):
        raise ValueError(f"{number} is neither a date nor a Unix time; write it as 2026-03-04")
    per_second = next((unit for unit in (1, 10**3, 10**6) if number < 1e11 * unit), 10**9)
    scaled = number * 10**6
    return EPOCH + timedelta(microseconds=scaled // per_second if isinstance(scaled, int) else scaled / per_second)


def _from_short_date(found: re.Match[str], order: DateOrder | None) -> datetime:
    text, first, second, year = found[0], int(found[1]), int(found[3]), int(found[4])
    year += 0 if year > 99 else 2000 if year < 70 else 1900
    order = order or date_order_of([text])
    if order is None and first != second and first and second:
        raise AmbiguousDate(f"{text!r} could be {date(year, second, first):%d %B} or {date(year, first, second):%d %B}")
    day, month = (first, second) if order == "dmy" else (second, first)
    if month > 12:
        raise ValueError(f"{text!r} has no month {month} in the order {order}")
    return _from_text(f"{year:04}-{month:02}-{day:02}{found[5]}", text)


def _from_text(text: str, written: str) -> datetime:
    if len(text) > len("2026-03-04T15:00:00.000000"):
        with suppress(msgspec.ValidationError):  # Nanoseconds must round as they do in a column.
            return msgspec.convert(text, datetime)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import ParserError, parse

    # dateutil reads GMT+2 as POSIX does, two hours behind, and takes no zone's name after an offset.
    plain = re.sub(r"(?:GMT|UTC)?([+-]\d\d:?\d\d)(?: \(.*\)| [A-Z]{3,4})$|(?:GMT|UTC)(?=[+-]\d)", r" \1", text[:100])
    try:
        time = parse(plain, default=datetime(2004, 1, 1), tzinfos=_zone)
        # A part that equals the default's may have been left out, which another default shows.
        sure = time.year != 2004 and time.month != 1 and time.day != 1
        whole = sure or time == parse(plain, default=datetime(2008, 3, 3), tzinfos=_zone)
    except (ParserError, ArithmeticError):
        raise ValueError(f"{written!r:.80} is not a time; write it as 2026-03-04T15:00:00Z") from None
    if not whole:
        raise ValueError(f"{written!r} is not a whole date, with a year, a month and a day")
    if _SHORT_DATE.search(re.sub(r"\d{4}[./-]\d\d?[./-]\d\d?", "", text)):  # dateutil would guess its order.
        raise ValueError(f"{written!r} does not start with its date; write it as 2026-03-04T15:00:00Z")
    return time


def _zone(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONE_HOURS:
        raise ValueError(f"the zone {name!r} does not name one offset; write it as +02:00")
    return _ZONE_HOURS[name] * 3600
