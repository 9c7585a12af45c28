"""Reading numbers, exactly, as people and models write them.

That covers signs and currencies (`-$8`, `minus 8`), each country's separators (`1,234.5`, `1.234,5`, `2,00,000`),
fractions (`1 3/4`, `2½`), and scales and words (`2.5 million`, `45k`, `twenty-one`). `50%` equals both 0.5 and 50.
"3 or 4" is no answer. A formula or an unclear amount, such as "2 million and 5", is unscored.
"""

import re
import unicodedata
from fractions import Fraction

import msgspec

from evh.scoring.final_answer import without_emphasis, without_latex_text
from evh.scoring.number_words import SCALE, SCALES, joined_amounts

Exact = int | Fraction
LONGEST = 1000  # digits; a model that runs on can write more than Python will convert

_SCALE_LETTERS = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "b": 10**9, "B": 10**9}
_HAN_SCALES = {"百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}

CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥₠-⃀฿]|(?:USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|Rs\.?)(?![A-Za-z]))"
_SPACED_LETTER = r"[A-Za-zÀ-ԯ]"  # Chinese and Japanese set no space before a number, so their letters are not here.
NUMBER = re.compile(
    rf"""(?=[-\d.$¢-¥₠-⃀฿A-Zmn负])
    (?P<sign>(?<!{_SPACED_LETTER})(?<![\d)%-])-|\b(?i:minus|negative)[ ](?<!\d[ ]minus[ ])|负)?
    (?:(?P<currency>{CURRENCY})[ ]?(?P<late_sign>-)? | (?<!{_SPACED_LETTER})(?<!\d)(?<!{_SPACED_LETTER}/))
    (?:
        (?P<units>\d{{1,9}})(?:[ ](?:and[ ])?|-)(?P<part>\d{{1,2}})/(?P<parts>[1-9]\d?)(?![\d/])
      | (?P<code>\d{{4}}-\d\d-\d\d | \d+/\d+/\d+ | \d+(?::\d+)+)
      | (?:
            (?P<grouped>[1-9]\d{{0,2}}(?P<separator>[,'_ ])\d{{3}}(?:(?P=separator)\d{{3}})*
              | [1-9]\d?(?:,\d\d)+,\d{{3}}
              | [1-9]\d{{0,2}}(?:\.\d{{3}}){{2,}}
              | [1-9]\d{{0,2}}\.\d{{3}}(?=,\d|[ ]?(?:€|EUR|Euro))
            )(?!\d)(?:[.,](?P<decimals>\d+)(?![.,]?\d))?
          | (?P<version>\d+(?:\.\d+){{2,}})
          | (?P<digits>(?<!\d,)\d+,\d+(?![.,]?\d) | \d+(?:\.\d+)? | (?<![\w.])\.\d+)
        )
        (?:[eE](?P<power>[-+]?\d{{1,3}})\b | [ ]?[×x*·][ ]?10\^[{{(]?(?P<power_of_ten>[-+]?\d{{1,3}})(?!\d)[}})]?)?
        (?:[ ]?/[ ]?(?P<divisor>-?(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+)(?:\.\d+)?))?
    )
    (?:
        (?P<percent>[ ]?(?:%|(?i:per[ ]?cent)\b))
      | (?P<scales>(?:[ -]?{SCALE})+)
      | (?(currency)(?:[ ](?=[KMB]))?)(?P<letter>[kKmMbB]\b)
    )?""",
    re.VERBOSE,
)
_DOT_MAY_GROUP = re.compile(r"[1-9]\d{0,2}\.\d{3}")

_PLAIN_SIGNS = str.maketrans(
    dict.fromkeys("−–—‒‐‑﹣－➖", "-")
    | dict.fromkeys("\xa0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u200b\u200e\u200f\u2060", "")
    | {"’": "'", "．": ".", "٫": ".", "٬": ",", "⁄": "/", "／": "/", "％": "%", "٪": "%", "＄": "$", "￥": "¥"}
    | {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966, 0xFF10) for digit in range(10)}
)
_VULGAR_FRACTION = re.compile(r"(?:(\d) ?)?([¼-¾⅐-⅞])")
_SUPERSCRIPT = re.compile(r"(?<=\d)[⁻⁰¹²³⁴-⁹]+")
_HAN_NUMBER = re.compile(r"(?<![\d.,])(?:\d[\d,]{0,15}(?:\.\d{1,9})? ?[百千万萬亿億]{1,2})+(?:\d{3,4}(?!\d))?")
_HAN_FRACTION = re.compile(r"(\d{1,9})分[之の](\d+)")
_HAN_PART = re.compile(r"([\d,.]+) ?(\D*)")
_LATEX_FRACTION = re.compile(
    r"(?:(\d) ?)?\\[dtc]?frac\s*(?:\{\s*(-?[\d.,]+)\s*\}|(\d))\s*(?:\{\s*(-?[\d.,]+)\s*\}|(\d))"
)
_LATEX_SIGNS = {
    r"\$": "$", r"\%": "%", "{,}": ",", r",\!": ",", r"\!": "", r"\,": " ", r"\;": " ", "\\ ": " ", r"\times": "×",
    r"\cdot": "·", r"^\circ": "°", r"^{\circ}": "°", r"\approx": "≈", r"\left": "", r"\right": "", r"\displaystyle": "",
    r"\(- ": "-", r"\(": "", r"\)": "", r"\[": "", r"\]": "",
}  # fmt: skip
_LATEX_SIGN = re.compile("|".join(map(re.escape, _LATEX_SIGNS)))
_SPACED_MINUS = re.compile(r"(?:(?<=[=$({])|(?<== ))- (?=\d)")  # In a formula, it is no bullet or dash.
_UNIT_POWER = re.compile(r"(?:(?<=[A-Za-z]{2})|(?<=[\d /][ms]))\^\{?-?[123]\}?")  # as in cm^2 and m/s^2


class Number(msgspec.Struct, gc=False):
    """A number that was read."""

    value: Exact  # as it is written: 50 for 50%
    percent: bool = False
    or_unit: Exact | None = None  # its value if the letter after it is a unit, as the K of 300K may be
    or_grouped: Exact | None = None  # its value if its dot separates thousands, as that of 1.234 may

    def __str__(self) -> str:
        value = self.value
        ends_soon = value.denominator > 1 and 10**9 % value.denominator == 0
        text = str(float(value)) if ends_soon and 1e-4 <= abs(Fraction(value)) < 10**6 else str(value)
        return f"{text}%" if self.percent else text


def plain_notation(text: str) -> str:
    """A text with the numbers in its LaTeX, Markdown and Unicode written as on a keyboard."""
    text = without_emphasis(text)
    if not text.isascii():
        text = text.translate(_PLAIN_SIGNS)
        text = _VULGAR_FRACTION.sub(_plain_vulgar_fraction, text)
        text = _SUPERSCRIPT.sub(_plain_power, text)
        text = _HAN_FRACTION.sub(r"\2/\1", text)
        text = _HAN_NUMBER.sub(_plain_han_number, text)
    if "\\" in text or "{" in text:
        text = _LATEX_SIGN.sub(lambda sign: _LATEX_SIGNS[sign[0]], without_latex_text(text))
        text = _LATEX_FRACTION.sub(_plain_latex_fraction, text).replace("--", "")
    if "- " in text:
        text = _SPACED_MINUS.sub("-", text)
    if " " in text:
        text = joined_amounts(text)
    return _UNIT_POWER.sub("", text) if "^" in text else text


def to_number(found: re.Match[str]) -> Number | None:
    """The value of a match of NUMBER. A date, a time, a version and a division by zero have none."""
    if found.lastgroup == "digits" and found[0].isdecimal() and len(found[0]) < LONGEST:
        return Number(int(found[0]))
    if found["code"] or found["version"] or len(found[0]) >= LONGEST:
        return None
    value = _magnitude(found)
    if value is None:
        return None
    if found["sign"] or found["late_sign"]:
        value = -value
    for word in (found["scales"] or "").lower().replace("-", " ").split():
        value *= SCALES.get(word.removesuffix("s"), 1)
    number = Number(value, percent=bool(found["percent"]))
    letter = found["letter"]
    if letter and (found["currency"] or letter not in "mb"):  # 5m is five metres, and $5m five million.
        number.value = value * _SCALE_LETTERS[letter]
        number.or_unit = None if found["currency"] else value
    elif found["digits"] and _DOT_MAY_GROUP.fullmatch(found["digits"]):
        number.or_grouped = value * 1000
    return number


def same_number(answer: Number, label: Number, tolerance: float | None = None) -> bool:
    """Whether an answer is the label's number. 50% is both 0.5 and 50, unless the other is a percentage too."""
    if _close(answer.value, label.value, tolerance):
        return True
    if answer.percent != label.percent:
        given, wanted = (Fraction(each.value, 100) if each.percent else each.value for each in (answer, label))
        return _close(given, wanted, tolerance)
    if answer.or_unit is None and label.or_unit is None:
        return False
    given, wanted = (each.value if each.or_unit is None else each.or_unit for each in (answer, label))
    return (answer.or_unit is None or label.or_unit is None) and _close(given, wanted, tolerance)


def _close(answer: Exact, label: Exact, tolerance: float | None) -> bool:
    """Whole numbers must be equal. Others may differ as floats do, in the tenth digit."""
    if answer == label:
        return True
    if tolerance is None and answer.denominator == label.denominator == 1:
        return False
    gap = abs(Fraction(answer - label))
    if tolerance is not None:
        return gap <= Fraction(str(tolerance))
    return gap * 10**9 <= min(abs(Fraction(label)), Fraction(10**6))


def _magnitude(found: re.Match[str]) -> Exact | None:
    if found["units"]:
        return int(found["units"]) + Fraction(int(found["part"]), int(found["parts"]))
    if found["grouped"]:
        value = _decimal(re.sub(r"\D", "", found["grouped"]), found["decimals"])
    else:
        whole, _, decimals = found["digits"].replace(",", ".").partition(".")
        value = _decimal(whole, decimals)
    if power := found["power"] or found["power_of_ten"]:
        value *= Fraction(10) ** int(power)
    if found["divisor"]:
        divisor = Fraction(found["divisor"].replace(",", ""))
        return value / divisor if divisor else None
    return value


def _decimal(whole: str, decimals: str | None) -> Exact:
    if not decimals or not decimals.strip("0"):
        return int(whole or 0)
    return Fraction(int(whole + decimals), 10 ** len(decimals))


def _plain_vulgar_fraction(found: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", found[2]).replace("⁄", "/")
    return f"{found[1]} {fraction}" if found[1] else fraction


def _plain_power(found: re.Match[str]) -> str:
    return "^" + unicodedata.normalize("NFKC", found[0]).replace("−", "-")


def _plain_han_number(found: re.Match[str]) -> str:
    """3万5000 as 35000."""
    total = Fraction(0)
    for digits, scales in _HAN_PART.findall(found[0]):
        value = Fraction(digits.replace(",", ""))
        for scale in scales:
            value *= _HAN_SCALES[scale]
        total += value
    return str(total)


def _plain_latex_fraction(found: re.Match[str]) -> str:
    units, above, below = found[1], found[2] or found[3], found[4] or found[5]
    return f"{units} {above}/{below}" if units else f"{above}/{below}"
