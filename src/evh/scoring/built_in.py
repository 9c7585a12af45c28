"""The built-in ways to measure an answer against what a label accepts."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple
from unicodedata import normalize

from evh.project.values import BAD_PATTERN, as_key, as_text, parse_json, parsed, same_json
from evh.scoring.numbers import close, number_in
from evh.scoring.outputs import NoAnswer, Unscorable
from evh.scoring.spec import ScorerSpec
from evh.scoring.tool_calls import check_calls


class Mark(NamedTuple):
    score: float
    right: bool
    reason: str | None = None


Measure = Callable[[Any, list[Any]], Mark]

RIGHT, WRONG = Mark(1.0, True), Mark(0.0, False)


def normalized_text(value: Any) -> str:
    """The text that `match` compares."""
    return normalize("NFC", (value if type(value) is str else as_text(value)).strip().casefold())


def _equality(form: Callable[[Any], str]) -> Measure:
    def measure(answer: Any, accepts: list[Any]) -> Mark:
        if answer == accepts[0] and type(answer) is str:
            return RIGHT
        given = form(answer)
        # A list in a file reads as several accepted answers, but an arm may be meant to give that very list.
        whole = parse_json(answer) if type(answer) is str and answer.startswith("[") else answer
        if given in map(form, accepts) or (type(whole) is list and form(whole) == form(accepts)):
            return RIGHT
        for each in accepts if form is normalized_text else ():
            # A data frame turns 1 into 1.0 when its column has a gap. Two texts, such as versions, stay apart.
            if (type(each) is float or type(answer) is float) and as_key(each) == as_key(answer):
                return RIGHT
        return WRONG

    return measure


def _number(spec: ScorerSpec) -> Measure:
    only = spec.reads_a_part  # The part that was singled out as the answer must be one number.

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        wanted = [number for each in accepts if (number := number_in(each, only=only)) is not None]
        if not wanted:
            raise Unscorable("the label is not a number")
        if (given := number_in(answer, only=only)) is None:
            raise NoAnswer("not one number" if only else "no number")
        mark = RIGHT if any(close(given, each, spec.tolerance) for each in wanted) else WRONG
        return mark if str(given) == answer else mark._replace(reason=f"read as {given}")

    return measure


def _contains(answer: Any, accepts: list[Any]) -> Mark:
    text, wanted = normalized_text(answer), list(filter(None, map(normalized_text, accepts)))
    if not wanted:
        raise Unscorable("the label is empty, and every text contains that")
    return RIGHT if any(each in text for each in wanted) else WRONG


def _regex(spec: ScorerSpec) -> Measure:
    def measure(answer: Any, accepts: list[Any]) -> Mark:
        try:
            patterns = [spec.pattern] if spec.pattern else map(as_text, accepts)
            return RIGHT if any(re.search(pattern, as_text(answer)) for pattern in patterns) else WRONG
        except BAD_PATTERN as error:
            raise Unscorable(f"the label is not a regular expression: {error}") from None

    return measure


def _json(spec: ScorerSpec) -> Measure:
    def measure(answer: Any, accepts: list[Any]) -> Mark:
        given = parsed(answer)
        if any(same_json(given, parsed(each)) for each in accepts) or same_json(given, accepts):
            return RIGHT
        if given is answer and type(answer) is str and not spec.path:
            raise NoAnswer("not JSON")
        return WRONG

    return measure


# Chinese and Japanese have no spaces, so each of their characters is a token.
_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s!-/:-@\[-`{-~\u2010-\u2027\u3000-\u30ff\u3400-\u9fff，！？]+")


def _token_f1(answer: Any, accepts: list[Any]) -> Mark:
    given, best = Counter(_TOKEN.findall(normalized_text(answer))), 0.0
    for each in accepts:
        wanted = Counter(_TOKEN.findall(normalized_text(each)))
        size = given.total() + wanted.total()
        best = max(
            best,
            2 * (given & wanted).total() / size if size else float(normalized_text(each) == normalized_text(answer)),
        )
    return Mark(best, best == 1)


class Costs:
    """A cost matrix. An accepted answer that it leaves out costs nothing; any other costs the worst in its row."""

    def __init__(self, spec: ScorerSpec) -> None:
        rows = (spec.costs or {}).items()
        self._rows = {
            normalized_text(label): {normalized_text(answer): cost for answer, cost in row.items()}
            for label, row in rows
        }
        self._worst = {label: max(row.values(), default=0.0) for label, row in self._rows.items()}

    def __call__(self, answer: Any, accepts: list[Any]) -> Mark:
        given, labels = normalized_text(answer), self._labels(accepts)
        cost = min(self._rows[label].get(given, 0.0 if given == label else self._worst[label]) for label in labels)
        listed = given in labels or any(given in self._rows[label] for label in labels)
        return Mark(cost, given in labels, None if listed else "not in the cost matrix, so it costs the worst")

    def worst(self, accepts: list[Any]) -> float:
        return max(self._worst[label] for label in self._labels(accepts))

    def _labels(self, accepts: list[Any]) -> list[str]:
        labels = list(map(normalized_text, accepts))
        for label in labels:
            if label not in self._rows:
                raise Unscorable(f"the cost matrix has no row for the label {label!r}")
        return labels


def _tool_calls(spec: ScorerSpec) -> Measure:
    def measure(answer: Any, accepts: list[Any]) -> Mark:
        reason = check_calls(spec, answer, accepts)
        return Mark(0.0, False, reason) if reason else RIGHT

    return measure


MEASURES: dict[str, Callable[[ScorerSpec], Measure]] = {
    "match": lambda _: _equality(normalized_text),
    "exact": lambda _: _equality(as_text),
    "number": _number,
    "contains": lambda _: _contains,
    "regex": _regex,
    "json": _json,
    "f1": lambda _: _token_f1,
    "cost": Costs,
    "tool_calls": _tool_calls,
}
