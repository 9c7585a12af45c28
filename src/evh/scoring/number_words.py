"""Numbers that are written in words, wholly or in part: "twenty-one", "half a million", "2 million 500 thousand"."""

import re
from fractions import Fraction

SCALES = {
    word: size
    for size, words in {
        12: "dozen",
        100: "hundred",
        10**3: "thousand tausend тыс",
        10**5: "lakh",
        10**6: "million mio mn mln millionen millón millone milhão milhõe milione milioni miljoen млн",
        10**7: "crore",
        10**9: "billion bn mrd milliard milliarde milliarden miliardo miliardi miljard млрд",
        10**12: "trillion",
    }.items()
    for word in words.split()  # Each may also end in s.
}
SCALE = rf"(?i:{'|'.join(SCALES)})s?\b"

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TEENS = "seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_PARTS = {"half": Fraction(1, 2), "quarter": Fraction(1, 4), "three quarters": Fraction(3, 4)}

_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{'|'.join(_ONES.split()[1:10])}))?|{'|'.join(_VALUES)})\b"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred\b(?:(?: and)? {_BELOW_100})?)?"
_LARGE = r" (?:thousand|lakh|million|crore|billion|trillion)\b"
_PART = "|".join(_PARTS)
_SPELT = re.compile(
    rf"""\b(?P<sign>minus |negative )?(?:(?P<part_of>{_PART})(?: of)? (?:a|one)\b|"""
    rf"""(?P<words>{_BELOW_1000}(?:{_LARGE}(?:,| and)? {_BELOW_1000}){{0,3}})(?: and (?:a )?(?P<part>{_PART})\b)?)"""
    rf"""(?P<scale>{_LARGE}| hundred\b| dozen\b)?"""
)
_A_SCALE = re.compile(rf"\ba(?={_LARGE}| hundred\b| dozen\b)")
_IS_PARTLY_READ = re.compile(
    rf"\b(?:point|half|halves|thirds?|quarters?|(?:four|fif|six|seven|eigh|nin|ten)ths?|{SCALE})\b"
)
_AMOUNT = re.compile(rf"(?<!per)(?:{_LARGE}| hundred\b)|\b(?:is|are|has|have|had|be|gets?) {_BELOW_100}\W*$")

_AND_A_PART = re.compile(rf"(?<=\d) and (?:a )?({_PART})\b")
_IN_STEPS = re.compile(
    rf"(?<![\d.,/])(?:\d{{1,3}}{_LARGE} ){{1,3}}(?:\d{{1,3}}{_LARGE}|\d{{1,3}}(?:,\d{{3}})+|\d{{3}})(?![.,/]?\d)"
)
_STEP = re.compile(r"([\d,]+) ?([a-z]*)")


def spelt_number(text: str) -> Fraction | None:
    """The number that a text spells out, if it spells exactly one. "One" counts only alone: "no one knows"."""
    text = _A_SCALE.sub("one", text.lower().strip(" .!"))
    found = [each for each in _SPELT.finditer(text) if each["scale"] or each["words"] not in (None, "one")]
    if text == "one" or text.startswith("one and "):
        found = list(_SPELT.finditer(text))
    if len(found) != 1:
        return None
    [number] = found
    if _IS_PARTLY_READ.search(f"{text[: number.start()]} {text[number.end() :]}"):
        return None
    total, group = 0, Fraction(0)
    for word in re.findall(r"[a-z]+", number["words"] or ""):
        if word == "hundred":
            group *= 100
        elif word in SCALES:
            total, group = total + int(group) * SCALES[word], Fraction(0)
        else:
            group += _VALUES.get(word, 0)
    group += _PARTS.get(number["part"] or number["part_of"], 0)
    value = total + group * SCALES.get((number["scale"] or "").strip(), 1)
    return -value if number["sign"] else value


def has_an_amount(text: str) -> bool:
    """Whether a text has words that may be its answer: "a million" or "she has twelve", but not "the two boxes"."""
    return bool(_AMOUNT.search(text))


def joined_amounts(text: str) -> str:
    """A text with "3 and a half" as `3 1/2`, and "2 million 500 thousand" as `2500000`."""
    if " and " in text:
        text = _AND_A_PART.sub(lambda found: f" {_PARTS[found[1]]}", text)
    return _IN_STEPS.sub(_sum_of_steps, text)


def _sum_of_steps(found: re.Match[str]) -> str:
    """Each step must be smaller than the scale before it, or these are several numbers."""
    total, limit = 0, None
    for digits, word in _STEP.findall(found[0]):
        scale = SCALES.get(word, 1)
        step = int(digits.replace(",", "")) * scale
        if limit is not None and step >= limit:
            return found[0]
        total, limit = total + step, scale
    return str(total)
