"""The filters `F:V` and `F!=V`."""

import re
from typing import Any

from evh.project import Refused
from evh.project.values import folded_key

_FILTER = re.compile(r"(.+?)(!=|:)(.*)", re.DOTALL)


def holds(value: Any, wanted: frozenset[str]) -> bool:
    """Whether a value, or any member of a list, is one of the `folded` ones. A missing value is the empty text."""
    return any(folded_key(each) in wanted for each in value) if type(value) is list else folded_key(value) in wanted


class Where:
    """One filter, from its text FIELD:VALUE or FIELD!=VALUE."""

    def __init__(self, text: str) -> None:
        if not (found := _FILTER.fullmatch(text)):
            raise Refused(f"--where takes FIELD:VALUE or FIELD!=VALUE, not {text!r}.")
        self.field = found[1].strip()
        self._equal, self._wanted = found[2] == ":", frozenset([folded_key(found[3])])

    def passes(self, value: Any) -> bool:
        """Whether a row with this value of the field is kept."""
        return holds(value, self._wanted) == self._equal
