"""The filters `F:V`, `F!=V` and `F:LOW..HIGH`."""

import re
from collections.abc import Iterable
from typing import Any

from evh.project import Refused
from evh.project.values import folded_key

_FILTER = re.compile(r"(.+?)(!=|:)(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_RANGE = re.compile(rf"({_NUMBER.pattern})?\.\.({_NUMBER.pattern})?")


def holds(value: Any, wanted: frozenset[str]) -> bool:
    """Whether a value, or any member of a list, is one of the `folded` ones. A missing value is the empty text."""
    return any(folded_key(each) in wanted for each in value) if type(value) is list else folded_key(value) in wanted


def number_in(value: Any) -> float | None:
    """The number that a value is, or that a text plainly spells."""
    if type(value) is str:
        return _number(value) if _NUMBER.fullmatch(value.strip()) else None
    return value if type(value) in (int, float) else None


def _number(text: str) -> float:
    """A whole number stays one, as a float would lose the last digits of a long one."""
    is_whole = len(text) < 100 and text.strip().lstrip("+-").isdigit()
    return int(text) if is_whole else float(text)


class Where:
    """One filter, from its text FIELD:VALUE or FIELD!=VALUE. The value LOW..HIGH also stands for the numbers in it.

    Args:
        text: The filter.
        fields: The names that are known, as one may itself hold a colon.
    """

    def __init__(self, text: str, fields: Iterable[str] = ()) -> None:
        if not (found := _FILTER.fullmatch(text)):
            raise Refused(f"--where takes FIELD:VALUE or FIELD!=VALUE, not {text!r}.")
        named = [name for name in fields if text.startswith((f"{name}:", f"{name}!="))]
        written = max(named, key=len, default=found[1])
        self.field = written if named else written.strip()
        rest = text.removeprefix(written)
        self._equal = rest.startswith(":")
        self._wanted = folded_key(rest.removeprefix(":" if self._equal else "!="))
        self._range = _range(self._wanted)

    def passes(self, value: Any) -> bool:
        """Whether a row with this value of the field is kept. A missing value and an empty list are the empty text."""
        is_held = any(map(self._is_wanted, value or [None])) if type(value) is list else self._is_wanted(value)
        return is_held == self._equal

    def _is_wanted(self, value: Any) -> bool:
        if self._range and (number := number_in(value)) is not None:
            return self._range[0] <= number <= self._range[1]
        return folded_key(value) == self._wanted


def _range(text: str) -> tuple[float, float] | None:
    """Both ends are included, and one may be left out."""
    found = _RANGE.fullmatch(text)
    if not found or not any(found.groups()):
        return None
    return _number(found[1] or "-inf"), _number(found[2] or "inf")
