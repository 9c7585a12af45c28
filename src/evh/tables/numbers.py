"""Reading a column of numbers, whose cells must agree on what a point means."""

import re
from typing import Any

from evh.project.values import as_number

_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})\D*$|(?<!\d)0,\d|\.\d{3},\d")
_MAYBE_THOUSANDS = re.compile(r"[^\d.,]*[1-9]\d{0,2}\.\d{3}\D*")


class NumberColumn:
    """Reads one column's cells in turn. 2.500 is two and a half, unless another cell is written as 0,5 is."""

    def __init__(self) -> None:
        self._with_comma: str | None = None
        self._with_point: str | None = None

    def read(self, cell: Any) -> float:
        """A cell as a number. Raises ValueError if it is none, or if the column's cells contradict each other."""
        number = as_number(cell)
        if type(cell) is not str:
            return number
        if "," in cell and _DECIMAL_COMMA.search(cell):
            self._with_comma = cell
        elif _MAYBE_THOUSANDS.fullmatch(cell):
            self._with_point = cell
        if self._with_comma and self._with_point:
            raise ValueError(
                f"{self._with_comma!r} has a decimal comma, so {self._with_point!r} may mean thousands; "
                "write the column without thousands separators"
            )
        return number
