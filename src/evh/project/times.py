"""Reading times as people and programs write them. A time without a zone is UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal

DateOrder = Literal["dmy", "mdy"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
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
    return (time if time.tzinfo is None else time.astimezone(UTC)).isoformat().removesuffix("+00:00") + "Z"


def _read(value: object, order: DateOrder | None) -> datetime:
    if isinstance(value, str):
        text = value.strip()
        if re.fullmatch(r"\d{1,20}(\.\d+)?", text):
            return _from_number(float(text) if "." in text else int(text))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        return _from_words(text, order)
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


def _from_words(text: str, order: DateOrder | None) -> datetime:
    from dateutil.parser import ParserError, parse

    # dateutil reads GMT+2 as POSIX does, two hours behind, and takes no zone's name after an offset.
    plain = re.sub(r"\s*(?:GMT|UTC)?([+-]\d\d?(?::?\d\d)?)(?: \(.*\)| [A-Z]{3,4})$|(?:GMT|UTC)(?=[+-]\d)", r" \1", text)
    year_first = bool(re.match(r"\d{4}", plain))
    day_first = [False] if year_first else [order == "dmy"] if order else [False, True]
    try:
        # Two defaults, which differ in every part, show whether the text left a part out.
        first, check, *others = (
            parse(plain[:100], default=default, dayfirst=each, tzinfos=_zone)
            for each in day_first
            for default in (datetime(2004, 1, 1), datetime(2008, 3, 3))
        )
    except (ParserError, ArithmeticError):
        raise ValueError(f"{text!r:.80} is not a time; write it as 2026-03-04T15:00:00Z") from None
    if first != check:
        raise ValueError(f"{text!r} is not a whole date, with a year, a month and a day")
    if others and others[0] != first:
        raise AmbiguousDate(f"{text!r} could be {others[0]:%d %B} or {first:%d %B}")
    return first


def _zone(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONE_HOURS:
        raise ValueError(f"the zone {name!r} does not name one offset; write it as +02:00")
    return _ZONE_HOURS[name] * 3600
