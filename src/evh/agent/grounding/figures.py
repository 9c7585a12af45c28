"""Finding the figures in a text: numbers, dates, times and references."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
POWERS = {"k": 3, "thousand": 3, "m": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "trillion": 12}

Value = Decimal | str  # a number, or the one spelling of a date, a time or a reference

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_ORDINAL = r"(?:st|nd|rd|th)"
_FIGURE = re.compile(
    r"(?P<iso>\b\d{4}-\d\d-\d\d)(?!\d)T?"
    rf"|\b(?P<day>\d\d?{_ORDINAL}? (?:of )?{_MONTH}|{_MONTH}\.? \d\d?{_ORDINAL}?\b(?![.,:]\d)"
    rf"(?:(?: and | or | to | ?- ?)\d\d?{_ORDINAL}\b)?)"
    r"|(?<![\d:])(?P<time>\d\d?:\d\d(?::\d\d)?(?: ?[ap]\.?m\b)?|\d\d? ?[ap]\.?m\b)"
    r"|\b(?P<reference>(?:[a-z]{1,20}_){0,3}[a-z]{1,20}[-_]?\d[a-z\d]{0,60}(?:[-_.]\d[a-z\d]{0,60}){0,9}"
    r"|(?-i:(?=[A-Z\d]{5,60}\b)\d+[A-Z]+(?:\d[A-Z\d]*|[A-Z]{3})\b))"
    r"|(?P<ending>\bend(?:s|ing) (?:in|with) \d{3,30})\b"
    r"|(?P<hedge>(?:\b(?:about|around|roughly|approximately|nearly|almost|over|under|some) |~)[$€£]?)?"
    r"(?P<minus>(?<![\w.])[-−][$€£]?)?(?P<number>\d{1,3}(?:,\d{3}){1,9}(?!\d)(?:\.\d{1,30})?|\d{1,30}(?:\.\d{1,30})?)"
    r"(?:(?P<scale>[kmb]|bn| (?:thousand|million|billion|trillion))\b|(?P<percent> ?%| per ?cent\b))?",
    re.IGNORECASE | re.ASCII,
)
_CURRENCY = re.compile("[$€£]")
_SERIAL = re.compile(r"(?<=[a-z]_)\d{4,30}\b")
_JSON_ESCAPE = re.compile(r"\\[nrt]|\\u[0-9a-f]{4}")
# The numbers that only put things in order: "2." before an entry, and "Option 2:" as its title.
_NUMBERING = re.compile(
    r"^[ #]{0,12}(?:\d{1,2}[.)] |(?:- )?[A-Z][a-z]+ \d:)|\b(?:[Oo]ption|[Ss]tep) \d\b", re.MULTILINE
)


class Figure(NamedTuple):
    """One figure, as it was written and as it is compared."""

    written: str
    value: Value
    slack: Decimal = Decimal(0)  # how far rounding could have moved it
    percent: bool = False
    is_money: bool = False
    is_ending: bool = False  # the last digits of a longer number, as of a card


def plain_text(answer: str) -> str:
    """An answer without its emphasis and numbering."""
    return _NUMBERING.sub("", answer.replace("’", "'").replace("*", ""))


def figures(text: str) -> Iterator[Figure]:
    """Each figure in a text. A date with a year gives two: the year, and the day."""
    for found in _FIGURE.finditer(text):
        written = found[0].lower()
        parts = [int(each) for each in re.findall(r"\d+", written)]
        if found["iso"]:
            yield Figure(found["iso"], Decimal(parts[0]))
            yield Figure(found["iso"], f"{parts[1]}/{parts[2]}")
        elif found["day"]:
            month = next(number for number, name in enumerate(MONTHS, 1) if name in written)
            yield from (Figure(found[0], f"{month}/{day}") for day in parts)
        elif found["time"]:
            hour = parts[0]
            if "m" in written and hour <= 12:
                hour = hour % 12 + (12 if "p" in written else 0)
            minute = parts[1] if parts[1:] else 0
            yield Figure(found[0], f"{hour}:{minute}")
        elif found["reference"]:
            yield Figure(found[0], re.sub(r"[-_]", "", written))
        elif found["ending"]:
            yield Figure(found[0], written.split()[-1], is_ending=True)
        else:
            yield _number(found)


def values_in(text: str) -> set[Value]:
    """The values of a source's figures. One that speaks of cents gives its numbers as dollars too."""
    text = _JSON_ESCAPE.sub(" ", text)
    values = {each.value for each in figures(text)}
    values |= set(map(Decimal, _SERIAL.findall(text)))  # invoice_20417 may be told as "invoice 20417"
    if "cents" in text.lower():
        values |= {each / 100 for each in numbers_among(values)}
    return values


def numbers_among(values: Iterable[Value]) -> list[Decimal]:
    """Those of the values that are numbers, in their order."""
    return [each for each in values if isinstance(each, Decimal)]


def _number(found: re.Match[str]) -> Figure:
    """Its last digit is taken as rounded. After a word such as "about", so are its trailing zeros."""
    number = Decimal(found["number"].replace(",", ""))
    last_place = int((number.normalize() if found["hedge"] else number).as_tuple().exponent)
    power = POWERS.get((found["scale"] or "").strip().lower(), 0)
    value = number.scaleb(power) * (-1 if found["minus"] else 1)
    slack = Decimal("0.5").scaleb(last_place + power)
    is_money = bool(_CURRENCY.search(found.string, max(0, found.start("number") - 1), found.start("number")))
    return Figure(found[0], value, slack, bool(found["percent"]), is_money)


class FigureIndex:
    """A set of values, searched by what each could be rounded to."""

    def __init__(self, values: set[Value]) -> None:
        self._texts = {each for each in values if isinstance(each, str)}
        numbers = set(numbers_among(values))
        self._numbers = sorted(numbers | set(map(abs, numbers)))  # -2.5 may be told as "down 2.5"

    def __contains__(self, figure: Figure) -> bool:
        value, slack = figure.value, figure.slack
        if isinstance(value, Decimal):
            return self._has_near(value, slack) or (figure.percent and self._has_near(value / 100, slack / 100))
        if figure.is_ending:
            return any(str(each).endswith(value) for each in (*self._texts, *self._numbers))
        return value in self._texts

    def _has_near(self, value: Decimal, slack: Decimal) -> bool:
        at = bisect_left(self._numbers, value - slack)
        return at < len(self._numbers) and self._numbers[at] <= value + slack
