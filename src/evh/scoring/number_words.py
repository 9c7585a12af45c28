"""Whole numbers spelt out in English."""

import re

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TEENS = "seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}

_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{'|'.join(_ONES.split()[1:10])}))?|{'|'.join(_VALUES)})\b"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred\b(?:(?: and)? {_BELOW_100})?)?"
_SCALE = rf" (?:{'|'.join(_SCALES)})\b"
_SPELT = re.compile(
    rf"\b(?P<sign>minus |negative )?(?P<words>{_BELOW_1000}(?:{_SCALE}(?:,| and)? {_BELOW_1000}){{0,3}}(?:{_SCALE})?)"
)
_NOT_WHOLE = re.compile(r"\b(?:point|half|halves|thirds?|quarters?|(?:four|fif|six|seven|eigh|nin|ten)ths?|dozen)\b")


def spelt_number(text: str) -> int | None:
    """The number that a text spells out, if it spells exactly one. "One" counts only alone: "no one knows"."""
    text = text.lower().strip(" .!")
    found = [each for each in _SPELT.finditer(text) if each[0] != "one" or text == "one"]
    if len(found) != 1 or _NOT_WHOLE.search(text):
        return None
    total = group = 0
    for word in re.findall(r"[a-z]+", found[0]["words"]):
        if word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif word == "hundred":
            group *= 100
        else:
            group += _VALUES.get(word, 0)
    return -(total + group) if found[0]["sign"] else total + group
