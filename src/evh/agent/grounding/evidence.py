"""What supports an answer's figures: the run's results and instructions, the user's words, and arithmetic on them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any

from evh.agent.gate.verifier import Attempt
from evh.agent.grounding.counts import Counts
from evh.agent.grounding.figures import Figure, FigureIndex, Value, figures, numbers_among, plain_text, values_in
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.transcript import dated_text
from evh.project.values import parsed, parts

# Each operand lets more wrong figures pass for a result, so only the nearest few count.
MOST_OPERANDS = 12
MOST_SUMS = 4
MOST_RESULTS = 8
LONGEST_SUM = 8
YEARS = frozenset(range(1900, 2100))

_ARITHMETIC = re.compile(
    r"=|\b(?:totals?|subtotal|totall?ing|sum|altogether|overall|combined|together|in all|difference|additional|extra"
    r"|remain\w*|left|more|less|fewer|net|sav(?:e|es|ings?)|refund\w*|balance|owed?|due|short|for (?:all|both))\b",
    re.IGNORECASE,
)


class Evidence:
    """All that one answer's figures may rest on."""

    def __init__(self, attempt: Attempt, answer: str) -> None:
        self._attempt, self._answer = attempt, answer
        from_user = values_in("\n".join([*attempt.earlier_goals, attempt.goal]))
        seen = values_in(attempt.instructions)
        for document in attempt.documents:
            seen |= values_in(dated_text(document))
        for call in attempt.calls:
            seen |= _shown_by(call, from_user)
        # Earlier answers passed this check, so their sums may be repeated. What they quoted from the user is no fact.
        for earlier in attempt.earlier_answers:
            seen |= values_in(plain_text(earlier)) - from_user
        # A date, a time or a reference names what the user asked about. A number of theirs may be a wrong guess.
        seen |= {each for each in from_user if isinstance(each, str) or each in YEARS}
        self._seen, self._from_user = FigureIndex(seen), FigureIndex(from_user)
        self._worked_out: set[Value] = set()

    def unsupported(self, sentence: str, *, may_quote_user: bool) -> Iterator[str]:
        """The figures of the answer's next sentence that nothing supports, as they are written."""
        miscounted = self._counted.contradicted(sentence) - self._list_lengths
        for figure in figures(sentence):
            is_seen = figure in self._seen and figure.value not in miscounted
            if is_seen or figure.value in self._worked_out:
                continue
            if may_quote_user and figure in self._from_user:
                continue
            if figure.value in self._column_sums or (_ARITHMETIC.search(sentence) and self._follows(figure)):
                self._worked_out.add(figure.value)
                continue
            yield figure.written

    def _follows(self, figure: Figure) -> bool:
        """Whether it is a sum, a difference or a multiple of the supported numbers that are stated near it."""
        if isinstance(figure.value, str):
            return False
        nearby = self._operands_near(figure)
        alike = numbers_among(each.value for each in nearby if each.is_money == figure.is_money)
        counts = {*map(Decimal, self._list_lengths), *numbers_among(each.value for each in nearby if not each.is_money)}
        terms = {*alike, *(self._column_sums[-MOST_SUMS:] if figure.is_money else ())}
        results = {*_sums_of_neighbours(alike)}
        results |= {term * count for term in terms for count in counts}
        results |= {result for a, b in combinations(terms, 2) for result in (a + b, abs(a - b))}
        return figure._replace(value=abs(figure.value)) in FigureIndex(set[Value](results))

    def _operands_near(self, result: Figure) -> list[Figure]:
        """The supported numbers that are stated nearest to it, in their order."""
        numbers = self._stated_numbers
        place = next((at for at, each in enumerate(numbers) if each.value == result.value), len(numbers))
        supported = [at for at, each in enumerate(numbers) if each in self._seen or each.value in self._worked_out]
        nearest = sorted(supported, key=lambda at: abs(at - place))[:MOST_OPERANDS]
        return [numbers[at] for at in sorted(nearest)]

    @cached_property
    def _stated_numbers(self) -> list[Figure]:
        """In the last answer and in this one."""
        text = "\n".join([*map(plain_text, self._attempt.earlier_answers[-1:]), self._answer])
        return [each for each in figures(text) if isinstance(each.value, Decimal) and each.value not in YEARS]

    @cached_property
    def _lists(self) -> list[list[Any]]:
        latest = [call for call in self._attempt.calls if call.status == "ok"][-MOST_RESULTS:]
        return [each for call in latest for each in parts(parsed(call.visible or "")) if isinstance(each, list)]

    @cached_property
    def _list_lengths(self) -> set[int]:
        return {len(each) for each in self._lists if each}

    @cached_property
    def _counted(self) -> Counts:
        attempt = self._attempt
        results = [call.visible or call.message or "" for call in attempt.calls]
        written = [call.arguments for call in attempt.calls if (call.effect, call.status) == ("write", "ok")]
        documents = [each.text for each in attempt.documents]
        return Counts([attempt.instructions, *results, *written, *documents, *map(plain_text, attempt.earlier_answers)])

    @cached_property
    def _column_sums(self) -> list[Decimal]:
        return [total for rows in self._lists if len(rows) > 1 for total in _column_sums(rows)]


def _shown_by(call: Call, from_user: set[Value]) -> set[Value]:
    if call.status == "denied" and call.code == "policy":
        return values_in(call.message or "")  # The rule's own reason, such as the cap.
    shown = values_in(call.visible or "") | set(map(Decimal, _outer_lengths(call.visible or "")))
    given = values_in(call.arguments)
    if call.status == "ok" and call.effect == "write":
        return shown | given
    # A result that echoes a made-up argument is no support. But what was found for a date may be told with that date.
    dates = {each for each in given if isinstance(each, str) and "/" in each} if call.status == "ok" else set()
    return (shown - (given - from_user)) | dates


def _outer_lengths(result: str) -> list[int]:
    """An answer may say "3 orders" with no 3 in the result."""
    value = parsed(result)
    members = value.values() if isinstance(value, dict) else [value]
    return [len(each) for each in members if isinstance(each, list)]


def _column_sums(rows: list[Any]) -> list[Decimal]:
    """The total of a list of numbers, or of each numeric field in a list of records."""
    totals = defaultdict[str, Decimal](Decimal)
    for row in rows:
        for name, number in _numeric_fields(row):
            totals[name] += Decimal(str(number))
    return list(totals.values())


def _numeric_fields(value: Any, path: str = "") -> Iterator[tuple[str, float]]:
    if type(value) in (int, float):
        yield path, value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _numeric_fields(inner, f"{path}.{name}")


def _sums_of_neighbours(numbers: list[Decimal]) -> Iterator[Decimal]:
    for start in range(len(numbers)):
        yield from accumulate(numbers[start : start + LONGEST_SUM])
