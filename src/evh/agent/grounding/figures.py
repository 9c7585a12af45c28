"""The figures in an answer (numbers, dates, times and references), and the results that could support them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from evh.agent.gate.verifier import Attempt
from evh.agent.journal.transcript import dated_text

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
POWERS = {"k": 3, "thousand": 3, "m": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "trillion": 12}

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_FIGURE = re.compile(
    r"(?P<iso>\b\d{4}-\d\d-\d\d)(?!\d)T?"
    rf"|\b(?P<day>\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?\b(?![.,:]\d))"
    r"|(?<![\d:])(?P<time>\d\d?:\d\d(?::\d\d)?(?: ?[ap]\.?m\b)?|\d\d? ?[ap]\.?m\b)"
    r"|\b(?P<reference>[a-z]{1,20}[-_]?\d[a-z\d]{0,60}(?:[-_.]\d[a-z\d]{0,60}){0,9})"
    r"|(?P<hedge>(?:\b(?:about|around|roughly|approximately|nearly|almost|over|under|some) |~)[$€£]?)?"
    r"(?P<minus>(?<![\w.])[-−][$€£]?)?(?P<number>\d{1,3}(?:,\d{3}){1,9}(?!\d)(?:\.\d{1,30})?|\d{1,30}(?:\.\d{1,30})?)"
    r"(?:(?P<scale>[kmb]|bn| (?:thousand|million|billion|trillion))\b|(?P<percent> ?%| per ?cent\b))?",
    re.IGNORECASE | re.ASCII,
)


class Figure(NamedTuple):
    written: str
    value: Decimal | str  # text is compared exactly
    slack: Decimal = Decimal(0)  # how far rounding could have moved it
    percent: bool = False


def figures(text: str) -> Iterator[Figure]:
    for found in _FIGURE.finditer(text):
        written = found[0].lower()
        parts = [int(each) for each in re.findall(r"\d+", written)]
        if found["iso"]:
            yield Figure(found["iso"], Decimal(parts[0]))
            yield Figure(found["iso"], f"{parts[1]}/{parts[2]}")
        elif found["day"]:
            month = next(place for place, name in enumerate(MONTHS, 1) if name in written)
            yield Figure(found[0], f"{month}/{parts[0]}")
        elif found["time"]:
            hour = parts[0] % 12 + 12 * ("p" in written) if "m" in written else parts[0]
            yield Figure(found[0], f"{hour}:{parts[1] if parts[1:] else 0}")
        elif found["reference"]:
            yield Figure(found[0], re.sub(r"[-_]", "", written))
        else:
            yield _number(found)


def _number(found: re.Match[str]) -> Figure:
    """Its last digit is taken as rounded. After a word such as "about", so are its trailing zeros."""
    number = Decimal(found["number"].replace(",", ""))
    last_place = int((number.normalize() if found["hedge"] else number).as_tuple().exponent)
    power = POWERS.get((found["scale"] or "").strip().lower(), 0)
    value = number.scaleb(power) * (-1 if found["minus"] else 1)
    return Figure(found[0], value, Decimal("0.5").scaleb(last_place + power), bool(found["percent"]))


class FigureIndex:
    """A set of figures, searched by what each could be rounded to."""

    def __init__(self, values: set[Decimal | str]) -> None:
        self._texts = {each for each in values if isinstance(each, str)}
        numbers = {each for each in values if isinstance(each, Decimal)}
        self._numbers = sorted(numbers | set(map(abs, numbers)))  # -2.5 may be told as "down 2.5"

    def __contains__(self, figure: Figure) -> bool:
        if isinstance(figure.value, str):
            return figure.value in self._texts
        value, slack = figure.value, figure.slack
        return self._has_near(value, slack) or (figure.percent and self._has_near(value / 100, slack / 100))

    def _has_near(self, value: Decimal, slack: Decimal) -> bool:
        at = bisect_left(self._numbers, value - slack)
        return at < len(self._numbers) and self._numbers[at] <= value + slack


class Evidence:
    def __init__(self, attempt: Attempt) -> None:
        asked, seen = _values(attempt.goal), set[Decimal | str]()
        for document in attempt.documents:
            seen |= _values(dated_text(document))
        for call in attempt.calls:
            found = _values(call.visible or "") | set(map(Decimal, _counts(call.visible or "")))
            if call.status == "denied" and call.code == "policy":
                found = _values(call.message or "")  # The rule's own reason, such as the cap.
            elif (call.effect, call.status) != ("write", "ok"):
                found -= _values(call.arguments) - asked  # A result that echoes a made-up argument is no support.
            seen |= found
        self._seen, self._asked = FigureIndex(seen), FigureIndex(asked)

    def unsupported(self, sentence: str, *, may_quote_goal: bool) -> Iterator[str]:
        for figure in figures(sentence):
            if figure not in self._seen and not (may_quote_goal and figure in self._asked):
                yield figure.written


def _values(text: str) -> set[Decimal | str]:
    text = re.sub(r"\\[nrt]|\\u[0-9a-f]{4}", " ", text)  # JSON's escapes
    values = {each.value for each in figures(text)}
    if "cents" in text.lower():
        values |= {each / 100 for each in values if isinstance(each, Decimal)}
    return values


def _counts(text: str) -> list[int]:
    """The lengths of a result's lists, since "3 orders" needs no 3 in it."""
    with suppress(msgspec.DecodeError, RecursionError):
        result: Any = msgspec.json.decode(text)
        parts = result.values() if isinstance(result, dict) else [result]
        return [len(each) for each in parts if isinstance(each, list)]
    return []
