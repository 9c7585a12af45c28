"""The scorer `number`: which of a reply's numbers is its answer, and whether that is the label's."""

import re
from typing import Any

from evh.project.values import as_text, example
from evh.scoring.built_in_interface import Mark, Measure, mark_for
from evh.scoring.final_answer import Statement, stated_answers
from evh.scoring.number_words import SCALE, has_an_amount, spelt_number
from evh.scoring.numbers import CURRENCY, LONGEST, NUMBER, Number, plain_notation, same_number, to_number
from evh.scoring.outputs import NoAnswer, Unscorable
from evh.scoring.spec import ScorerSpec

_LARGER_UNIT = r" ?(?:years?|weeks?|days?|hours?|hrs?|h|minutes?|mins?|feet|foot|ft|pounds?|lbs?|dollars?|euros?)"
_SMALLER_UNIT = r" ?(?:months?|days?|hours?|minutes?|mins?|seconds?|secs?|inch(?:es)?|ounces?|oz|cents?|pence)\b"
_UP_TO_LAST_DIGIT = re.compile(r".*[\d¼-¾⅐-⅞]", re.DOTALL)
# Up to the last place that is surely outside any number: not "1 and 3/4", "minus 8" or "2 million 500 thousand".
_UP_TO_LAST_BREAK = re.compile(
    rf".*(?:[\n>。，]|(?==)| (?=[a-z]{{2}}(?<!an)(?<!mi)(?<!ne))(?!{SCALE}|point \d|{_LARGER_UNIT}\b))", re.DOTALL
)
_SIMPLE = re.compile(r"\$?(\d{1,18})(?:\.?|\.?\s*\n.*)", re.DOTALL)
_LEAD = re.compile(r"(?i:[\s$~≈+\"']|about|approximately|approx\.|around|roughly|exactly|equal to)*")
_UNIT = re.compile(rf"(?:[\s$°²³./\"'!。]|{CURRENCY}|[^\W\dπ])*+")
_NOT_A_UNIT = re.compile(r"[a-fijnp-rt-z]\b|\s?(?:pi|sqrt|squared|cubed|factorial)\b|!!")  # as in 3x and 2 pi
_ALTERNATIVE = re.compile(r"[^\d.,;(]{0,15}?,? (?:or|to) |-")
_CONTINUES_AS_SUM = re.compile(r"\s*[-+*×x/÷^·]\s*[\d($]")
_ALGEBRA = re.compile(r"[<>≤≥]|\d!|\d[a-fijnp-rt-z]\b|\b[a-z] ?[-+*/] ?\d|\d ?[-+*/] ?[a-z]\b")
# A spreadsheet may write -8 as (8) or 8-. Neither (1, 5) nor (1,5) is one.
_ACCOUNTING_NEGATIVE = re.compile(rf"\(({CURRENCY}?\d+(?:,\d{{3}})*(?:\.\d+)?)\)|([\d,.]+)-")
_CITATION = re.compile(r"\[(?<!\[\[)\^?\d{1,2}\](?!\{)")
_PRECISION = re.compile(r"to \d\d? (?:decimal|significant\b|sig\.? fig|d\.?p\b|s\.?f\b)")
# What may be more of the same number, though evh cannot be sure: "2 million and 5", "3 point 5", "2 mil".
_MORE_BEFORE = re.compile(rf"(?:\d ?{SCALE}(?: and)?|\d point) $")
_MORE_AFTER = re.compile(r" point \d| ?mil\b| and (?:an?|one|two|three) (?:third|fourth|fifth|eighth|tenth|half)")
_IN_TWO_UNITS = re.compile(rf"\d+{_LARGER_UNIT}(?: and)? \d+{_SMALLER_UNIT}")  # as in "3 hours 30 minutes"
_DASH_OR_MINUS = re.compile(r"[ \t]*[-−–] \d")
_NEXT_NUMBER = re.compile(r"(?: and)? \d")
_EQUALS = re.compile(r"[=≈]")
_FORMULA_BEFORE = re.compile(
    r"(?:[\^√±]|sqrt|\\(?:[dt]?frac|pm|log|ln|sin|cos|tan)|[}\]]\{|(?:\\pi|π) ?/|\b[b-z] ?\+)[ ({]*$"
)
_FORMULA_AFTER = re.compile(r" ?(?:[\^√π]|\\(?:sqrt|pi|[dt]?frac)|\*? ?(?:sqrt|pi)\b)")
_FORMULA = re.compile(r"\\[A-Za-z]|[\^√π]|sqrt")
_TAIL = 40  # characters after the last digit, enough for a scale word or the end of a formula


def number_measure(spec: ScorerSpec) -> Measure:
    """Compare the number that an answer gives with those that its label accepts."""
    read = _only_number if spec.reads_a_part else final_number
    tolerance = spec.tolerance

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        labels = [number for number in map(label_number, accepts) if number is not None]
        if not labels:
            raise Unscorable(f"the label {example(accepts[0])} is not a number; for a formula, use the scorer math")
        text = answer if type(answer) is str else as_text(answer)
        given = read(text)
        for label in labels:
            if same_number(given, label, tolerance):
                return mark_for(True, str(given), text)
        if given.or_grouped is not None and any(given.or_grouped == label.value for label in labels):
            raise Unscorable(f"{float(given.value):.3f} may have a decimal point or a thousands separator")
        return mark_for(False, str(given), text)

    return measure


def label_number(label: Any) -> Number | None:
    """A label's number: all of the label, or all of the answer that it states, as in `... #### 18`."""
    if type(label) is int:
        return Number(label)
    text = label if type(label) is str else as_text(label)
    if text.isdecimal() and len(text) < LONGEST:
        return Number(int(text))
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text.strip()):
        return whole_number(f"-{negative[1] or negative[2]}")
    statements = stated_answers(text)
    return whole_number(statements[0].text if statements else text)


def whole_number(text: str) -> Number | None:
    """The number that a text is, with at most a currency and a unit beside it."""
    text = plain_notation(text).strip()
    found = _opening_number(text)
    if found is None or not _UNIT.fullmatch(text, found.end()) or _NOT_A_UNIT.match(text, found.end()):
        return None
    return to_number(found)


def final_number(reply: str) -> Number:
    """The number that a reply states as its answer, or else its last number.

    Raises:
        NoAnswer: If it has no number, or states several.
        Unscorable: If its answer is a formula.
    """
    if reply.isdecimal() and len(reply) < LONGEST:
        return Number(int(reply))
    statements = stated_answers(reply)
    for statement in statements:
        if not statement.enclosed and _DASH_OR_MINUS.match(reply, statement.position):  # "The answer is - 5"
            raise _unclear(statement.text)
        if number := _stated_number(statement):
            return number
    for statement in statements:  # "Answer: after 3 days she has 7 left."
        is_denial = statement.text.lower().startswith("not ")
        if not is_denial and (number := _last_number(statement.clause)):
            return number
    without_asides = _PRECISION.sub("", _CITATION.sub("", reply) if "]" in reply else reply)
    if without_asides != reply and (number := _last_number(without_asides)):
        return number
    if number := _last_number(reply):
        return number
    spelt = spelt_number(plain_notation(reply))
    if spelt is not None:
        return Number(spelt)
    if has_an_amount(reply):
        raise _unclear(reply)
    raise NoAnswer("no number")


def _only_number(text: str) -> Number:
    """The part that was singled out as the answer must be one number."""
    if text.isdecimal() and len(text) < LONGEST:
        return Number(int(text))
    if stated_answers(text):
        return final_number(text)
    plain = plain_notation(text)
    if _FORMULA.search(plain) and not whole_number(text):
        raise _a_formula(text)
    if len(NUMBER.findall(plain)) > 1:
        raise NoAnswer("not one number")
    return final_number(text)


def _stated_number(statement: Statement) -> Number | None:
    """The number that a statement opens with, or that its sum comes to."""
    if simple := _SIMPLE.fullmatch(statement.text):
        return Number(int(simple[1]))
    if statement.enclosed:
        result = _EQUALS.split(plain_notation(f"={statement.text}"))[-1].strip()
        if _ALGEBRA.search(result):
            raise _a_formula(result)
        return _only_number(result)
    clause = plain_notation(statement.clause)
    found = _opening_number(clause)
    if found is None:
        spelt = None if _UP_TO_LAST_DIGIT.match(clause) else spelt_number(clause)
        return None if spelt is None else Number(spelt)
    if _CONTINUES_AS_SUM.match(clause, found.end()) and _EQUALS.search(clause):
        return _last_number(clause)
    number = _checked(found)
    alternative = _ALTERNATIVE.match(clause, found.end())
    other = alternative and NUMBER.match(clause[alternative.end() :])
    if other and not same_number(_checked(other), number):  # "0.5, or 50%" is one answer, and "3 or 4" is none.
        raise NoAnswer("not one number")
    if _CONTINUES_AS_SUM.match(clause, found.end()):
        raise _a_formula(clause)
    return number


def _opening_number(text: str) -> re.Match[str] | None:
    lead = _LEAD.match(text)
    assert lead is not None
    return NUMBER.match(text) or NUMBER.match(text, lead.end())


def _last_number(text: str) -> Number | None:
    """Only the few words around the last digit are parsed, so a long reply costs little more than a short one."""
    end = len(text)
    while digit := _UP_TO_LAST_DIGIT.match(text, 0, end):
        before = _UP_TO_LAST_BREAK.match(text, 0, digit.end())
        start = before.end() if before else 0
        words = text[start : min(digit.end() + _TAIL, end)]
        if "}" in words:  # The break may be inside a LaTeX command, such as \text{ cm}^2.
            start = text.rfind("\n", 0, start) + 1
            words = text[start : min(digit.end() + _TAIL, end)]
        found = list(NUMBER.finditer(plain_notation(words)))
        if found:
            last = found[-1]
            if has_an_amount(last.string[last.end() :] + text[digit.end() + _TAIL : end]):
                raise _unclear(text[start:])
            return _checked(last)
        end = max(start - 1, 0)
    return None


def _checked(found: re.Match[str]) -> Number:
    text, start = found.string, found.start()
    if _FORMULA_AFTER.match(text, found.end()) or _FORMULA_BEFORE.search(text, max(0, start - 10), start):
        raise _a_formula(text[max(0, start - 20) :])
    goes_on = _MORE_AFTER.match(text, found.end()) or (found["scales"] and _NEXT_NUMBER.match(text, found.end()))
    if goes_on or _MORE_BEFORE.search(text, max(0, start - 20), start):
        raise _unclear(text[max(0, start - 20) :])
    nearby = _IN_TWO_UNITS.finditer(text, max(0, start - 20), found.end() + 30)
    if amount := next((each for each in nearby if each.start() < found.end() <= each.end()), None):
        raise _unclear(amount[0])
    number = to_number(found)
    if number is None:
        raise NoAnswer(f"{example(found[0])} is not a number")
    return number


def _unclear(text: str) -> Unscorable:
    return Unscorable(f"it is not clear which number {example(text)} means")


def _a_formula(text: str) -> Unscorable:
    return Unscorable(f"the answer {example(text)} is a formula; use the scorer math")
