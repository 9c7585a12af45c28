"""The number in an answer."""

import re
from fractions import Fraction
from typing import Any

from evh.project.values import PLAIN_DIGITS, as_text

_NUMBER = re.compile(
    r"""(?:(?<![\w)])(?P<sign>[-−])[$€£]?|(?<![\w.])|(?<=[^\W\da-zA-Z_]))
    (?P<digits>\d{1,3}(?:[,\xa0\u202f]\d{3})+(?!\d)(?:\.\d+)? | \d+(?:\.\d+)?(?:[eE][-+]?\d{1,3}\b)? | \.\d+)
    (?:/(?P<over>[1-9]\d*))?
    (?:\ (?P<scale>thousand|million|billion|trillion)\b)?""",
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d{3}|\d{1,3}(\.\d{3})+,\d+)")
_SCALES = {None: 1, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_LONGEST = 1000  # digits; a model that runs on can write more than Python will convert


def number_in(value: Any, *, only: bool) -> Fraction | int | None:
    """The last number in a text, exactly. With `only`, a text with several numbers has none."""
    text = as_text(value).translate(PLAIN_DIGITS).strip()
    if text.isdecimal() and len(text) < _LONGEST:
        return int(text)
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    found = list(_NUMBER.finditer(text))
    if not found or (only and len(found) > 1) or len(found[-1][0]) > _LONGEST:
        return None
    last = found[-1]
    number = Fraction(re.sub(r"[,\xa0\u202f]", "", last["digits"])) / int(last["over"] or 1) * _SCALES[last["scale"]]
    return -number if last["sign"] else number


def close(answer: Fraction | int, label: Fraction | int, tolerance: float | None) -> bool:
    """Whole numbers must be equal. Others may differ as floats do, in the tenth digit."""
    gap = max(answer - label, label - answer)
    if tolerance is not None:
        return gap <= Fraction(str(tolerance))
    whole = answer.denominator == label.denominator == 1
    return not gap or (not whole and gap * 10**9 <= min(max(label, -label), 10**6))
