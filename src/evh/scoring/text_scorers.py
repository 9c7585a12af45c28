"""The scorers that compare texts: `match`, `exact`, `contains`, `regex`, `f1` and `cost`."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from evh.project.embedded_json import parse_cell
from evh.project.patterns import BadPattern, UserPattern
from evh.project.values import MISSING, as_key, as_text, example, parse_json, parsed
from evh.scoring.built_in_interface import RIGHT, WRONG, Mark, Measure, mark_for
from evh.scoring.final_answer import stated_answers, without_emphasis, without_latex_text
from evh.scoring.outputs import Unscorable
from evh.scoring.spec import ScorerSpec

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = frozenset(("a", "an", "the"))
_HAN_OR_KANA = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_MOST_PATTERNS = 1024  # kept compiled, where labels are patterns


def normalized_text(value: Any) -> str:
    """The text that `match` compares."""
    text = (value if type(value) is str else as_text(value)).strip().casefold()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def final_texts(answer: Any) -> Iterator[str]:
    """How a reply's answer reads without what surrounds it, the fullest reading first. A bare answer has none."""
    if type(answer) is not str or (answer.isalnum() and answer.isascii()):
        return
    if answer.startswith(("{", "[")) and parse_json(answer) is not MISSING:  # Data is compared whole, or by a path.
        return
    statements = stated_answers(answer)
    if not statements:
        line = answer.strip()
        plain = line if "\n" in line else without_emphasis(line)
        if plain != line:
            yield plain
        return
    line = statements[0].text
    yield line
    if not line.isalnum():
        yield line.removesuffix(".")
        clause = statements[0].clause
        yield clause
        yield without_latex_text(clause).strip("\"'“”$ ")


def match_measure(answer: Any, accepts: list[Any]) -> Mark:
    """Right if the texts are equal, apart from case, outer space and what surrounds a stated answer."""
    labels = list(map(normalized_text, accepts))
    if normalized_text(answer) in labels or _is_the_whole_list(answer, accepts, normalized_text):
        return RIGHT
    for label in accepts:
        # A data frame turns 1 into 1.0 when its column has a gap. Two texts, such as versions, stay apart.
        if (type(label) is float or type(answer) is float) and as_key(label) == as_key(answer):
            return RIGHT
    reading = None
    for reading in final_texts(answer):
        if normalized_text(reading) in labels:
            return mark_for(True, reading, answer)
    return WRONG if reading is None else mark_for(False, reading, answer)


def exact_measure(answer: Any, accepts: list[Any]) -> Mark:
    """Right if the texts are equal, character for character."""
    if as_text(answer) in map(as_text, accepts):
        return RIGHT
    return RIGHT if _is_the_whole_list(answer, accepts, as_text) else WRONG


def _is_the_whole_list(answer: Any, accepts: list[Any], form: Callable[[Any], str]) -> bool:
    """A list in a file reads as several accepted answers, but an arm may be meant to give that very list."""
    whole = parse_cell(answer) if type(answer) is str and answer.startswith("[") else answer
    return type(whole) is list and form(whole) == form(accepts)


def contains_measure(answer: Any, accepts: list[Any]) -> Mark:
    """Right if a label occurs anywhere in the answer."""
    labels = list(filter(None, map(normalized_text, accepts)))
    if not labels:
        raise Unscorable("the label is empty, and every text contains that")
    text = normalized_text(answer)
    for label in labels:
        if label in text or label in without_emphasis(text):
            return RIGHT
    return WRONG


def regex_measure(spec: ScorerSpec) -> Measure:
    """Right if the scorer's pattern, or else a label as a pattern, is found in the answer."""
    compiled = lru_cache(_MOST_PATTERNS)(UserPattern)

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        text = as_text(answer)
        for pattern in [spec.pattern] if spec.pattern else accepts:
            try:
                if compiled(as_text(pattern)).found_in(text):
                    return RIGHT
            except BadPattern as error:
                raise Unscorable(f"the label {error}") from None
        return WRONG

    return measure


def f1_measure(answer: Any, accepts: list[Any]) -> Mark:
    """The F1 of the words shared with the closest label, for the whole answer or the one that it states."""
    whole = as_text(answer)
    if whole in accepts:
        return RIGHT
    best, best_reading = 0.0, whole
    labels = [(label, _words(label)) for label in accepts]
    for reading in dict.fromkeys([whole, *final_texts(answer)]):
        given = _words(reading)
        for label, wanted in labels:
            size = given.total() + wanted.total()
            if size:
                score = 2 * (given & wanted).total() / size
            else:  # "A" and "?" both have no words, and are not the same answer.
                score = float(normalized_text(label) == normalized_text(reading))
            if score > best:
                best, best_reading = score, reading
    return Mark(best, best == 1, None, None if best_reading == whole else best_reading)


def _words(value: Any) -> Counter[str]:
    """As in SQuAD's script: no case, punctuation or articles. Other scripts' punctuation goes too."""
    is_json_text = type(value) is str and value.lstrip().startswith(("{", "["))
    text = normalized_text(_spaced(parsed(value) if is_json_text else value)).translate(_ASCII_PUNCTUATION)
    if not text.isascii():
        text = "".join(each for each in text if not unicodedata.category(each).startswith("P"))
        text = _HAN_OR_KANA.sub(r" \g<0> ", text)  # They have no spaces, so each character is a word.
    return Counter([word for word in text.split() if word not in _ARTICLES])


def _spaced(value: Any) -> str:
    """Compact JSON has only punctuation between its keys and values, which would run together into one word."""
    if isinstance(value, dict):
        return " ".join(f"{key} {_spaced(each)}" for key, each in value.items())
    if isinstance(value, list):
        return " ".join(map(_spaced, value))
    return as_text(value)


class CostMatrix:
    """The scorer `cost`. An accepted answer that the matrix leaves out is free; any other costs its row's worst."""

    def __init__(self, spec: ScorerSpec) -> None:
        self._rows: dict[str, dict[str, float]] = {}
        for label, row in (spec.costs or {}).items():
            self._rows[normalized_text(label)] = {normalized_text(answer): cost for answer, cost in row.items()}
        self._worst = {label: max(row.values(), default=0.0) for label, row in self._rows.items()}

    def __call__(self, answer: Any, accepts: list[Any]) -> Mark:
        labels = self._labels(accepts)
        for reading in (answer, *final_texts(answer)):
            given = normalized_text(reading)
            if given in labels or any(given in self._rows[label] for label in labels):
                cost = min(self._cost(label, given) for label in labels)
                return Mark(cost, given in labels, None, None if reading is answer else reading)
        return Mark(min(self._worst[label] for label in labels), False, "not in the cost matrix, so it costs the worst")

    def worst(self, accepts: list[Any]) -> float:
        """What it costs to give no answer."""
        return max(self._worst[label] for label in self._labels(accepts))

    def _cost(self, label: str, given: str) -> float:
        return self._rows[label].get(given, 0.0 if given == label else self._worst[label])

    def _labels(self, accepts: list[Any]) -> list[str]:
        labels = list(map(normalized_text, accepts))
        for label in labels:
            if label not in self._rows:
                raise Unscorable(f"the cost matrix has no row for the label {example(label)}")
        return labels
