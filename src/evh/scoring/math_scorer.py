"""The scorer `math`: which formula is a reply's answer, and whether it equals the label's."""

import re
from fractions import Fraction
from typing import Any

from evh.project.values import as_text, example
from evh.scoring.built_in_interface import Mark, Measure, mark_for
from evh.scoring.final_answer import stated_answers, without_emphasis, without_latex_text
from evh.scoring.math_process import compare
from evh.scoring.number_scorer import whole_number
from evh.scoring.numbers import Number, same_number
from evh.scoring.outputs import NoAnswer, Unscorable
from evh.scoring.spec import ScorerSpec

_FUNCTIONS = "sqrt|sinh?|cosh?|tanh?|sec|csc|cot|arcsin|arccos|arctan|log|ln|exp|pi|infty"
_SHORT_WORDS = "is|it|so|we|of|to|in|be|as|at|by|if|on|no|do|my|me|an|am|cm|mm|km|kg|ft"
_DELIMITED = r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$((?:\\\$|[^$\n])+)\$(?!\d)"
_DELIMITED_FORMULA = re.compile(_DELIMITED, re.DOTALL)
_JOINS = re.compile(r"\s*(?:,|,?\s*(?:and|or))\s*")
_PROSE = re.compile(
    rf"(?<![\\A-Za-z\d{{])(?!(?:{_FUNCTIONS}|and|or|inf|infinity)\b)"
    rf"(?:[A-Za-z']{{3,}}|(?i:{_SHORT_WORDS})|I(?= ))\b(?![^{{]{{0,80}}\}})"
    r"|[.:;?](?:\s|$)|\n|[\u3000-\u9fff，：]+"
)
_LOOSE_ENDS = re.compile(r"^(?:[\s,]|and\b|or\b)+|(?:[\s,.]|\band|\bor)+$")
_KEYBOARD_TO_LATEX = [
    (re.compile(pattern), latex)
    for pattern, latex in (
        (r"\*\*", "^"),
        (r"\^\(([^()]*)\)", r"^{\1}"),
        (r"\^(-?\d+)", r"^{\1}"),
        (r"²", "^{2}"),
        (r"³", "^{3}"),
        (r"(?:√|(?<!\\)sqrt)\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}"),
        (r"√(\d+|[a-z])", r"\\sqrt{\1}"),
        (r"(?<![\\A-Za-z])(?:inf(?:inity)?|oo)\b|∞", r"\\infty "),
        (rf"(?<![\\A-Za-z])({_FUNCTIONS})(?![A-Za-z])", r"\\\1 "),
        (r"°", ""),
        (r"[×·]", r"\\cdot "),
        (r",? (?:and|or) ", ", "),
    )
]
_LONGEST = 2000  # characters in a formula; earlier ones are never searched in a reply that states no answer
_UNREADABLE = {
    "bad_label": "the label {label} cannot be read as a formula",
    "bad_answer": "the answer {answer} cannot be read as a formula",
    "too_hard": "{answer} could not be compared with {label} in time",
}


def math_measure(_spec: ScorerSpec) -> Measure:
    """Right if the answer's formula equals a label's, by math-verify."""
    return _measure


def _measure(answer: Any, accepts: list[Any]) -> Mark:
    reply = as_text(answer)
    given = final_formula(reply)
    unreadable = None
    for label in map(_label_formula, accepts):
        outcome = _compare(given, label)
        if outcome == "equal":
            return mark_for(True, given, reply)
        if outcome in _UNREADABLE:
            unreadable = _UNREADABLE[outcome].format(answer=example(given), label=example(label))
    if unreadable:
        raise Unscorable(unreadable)
    if _is_words(given) and not any(_is_words(_label_formula(label)) for label in accepts):
        raise NoAnswer("no formula")
    return mark_for(False, given, reply)


def final_formula(reply: str) -> str:
    """The formula that a reply states as its answer, or else its last one. A reply with none is given back."""
    statements = stated_answers(reply)
    for statement in statements:
        if statement.enclosed:
            return statement.text
        if formulas := _formulas(statement.clause):
            return formulas[0]
    ending = without_emphasis(reply[-_LONGEST:])
    formulas = _formulas(ending)
    if formulas:
        return formulas[-1]
    return statements[0].clause if statements else ending.strip(" \n.")


def _label_formula(label: Any) -> str:
    """All of a label, or the answer that a worked solution states."""
    text = as_text(label).strip()
    if stated_answers(text):
        return final_formula(text)
    return _DELIMITED_FORMULA.sub(lambda found: found[found.lastindex or 0], text).strip()


def _formulas(text: str) -> list[str]:
    """The formulas in a text, in order: those between LaTeX's delimiters, and what is not prose between those."""
    if whole_number(text):
        return [text.strip(" \n.")]
    formulas: list[str] = []
    position = 0
    for found in _DELIMITED_FORMULA.finditer(text):
        between, formula = text[position : found.start()], found[found.lastindex or 0].strip(" \n.")
        if formulas and _JOINS.fullmatch(between):  # $x = 1$ or $x = 2$
            formulas[-1] += f", {formula}"
        else:
            formulas += [*_bare_formulas(between), formula]
        position = found.end()
    return [*formulas, *_bare_formulas(text[position:])]


def _bare_formulas(text: str) -> list[str]:
    pieces = (_LOOSE_ENDS.sub("", piece) for piece in _PROSE.split(text))
    return [piece for piece in pieces if re.search(r"[\d\\π∞√+=/^½-¾]|\bpi\b", piece)]


def _is_words(formula: str) -> bool:
    """To a parser of formulas, "Monday" is a product of six letters, and equal to "dynamo"."""
    text = without_latex_text(formula)
    return not _bare_formulas(text) and (not text.strip() or _PROSE.search(text) is not None)


def _compare(given: str, label: str) -> str:
    if _spelling(given) == _spelling(label):
        return "equal"
    if _is_words(given) or _is_words(label):
        return "equal" if _spelling(given).casefold() == _spelling(label).casefold() else "different"
    if max(len(given), len(label)) > _LONGEST:
        return "too_hard"
    given_number, label_number = _plain_number(given), _plain_number(label)
    if given_number and label_number:
        return "equal" if _same_or_rounded(given_number, label_number) else "different"
    return compare(_latex(given, given_number), _latex(label, label_number))


def _spelling(formula: str) -> str:
    return " ".join(without_latex_text(formula).split())


def _plain_number(formula: str) -> Number | None:
    """Here a letter or two after a number are variables, and `1,2` is two numbers."""
    if re.search(r"\d ?(?!cm|mm|km|kg|ft)[^\W\d]{1,2}\b(?<!\de)|\d,\d\d?(?![\d,])", formula):
        return None
    return whole_number(formula)


def _same_or_rounded(given: Number, label: Number) -> bool:
    """0.333333 is a third, as math-verify has it. But it would also round away all of 0.0000001."""
    if same_number(given, label):
        return True
    gap = abs(Fraction(given.value - label.value))
    repeats = any(10**30 % each.value.denominator for each in (given, label))
    return repeats and gap * 10**6 <= Fraction(1, 2) and gap * 10**5 <= abs(Fraction(label.value))


def _latex(formula: str, number: Number | None) -> str:
    if number:
        return str(number).replace("%", r"\%")
    for pattern, latex in _KEYBOARD_TO_LATEX:
        formula = pattern.sub(latex, formula)
    return " ".join(formula.split())
