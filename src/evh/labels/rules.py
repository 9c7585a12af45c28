"""The rule language, which turns what came of a record into a label."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec

from evh.datasets.filters import holds
from evh.importers.record import Record
from evh.importers.record_paths import record_reader
from evh.labels.sets import Accepts
from evh.project import Refused
from evh.project.embedded_json import parse_cell
from evh.project.errors import unknown
from evh.project.patterns import UserPattern
from evh.project.values import as_number, as_text, folded_key, is_blank, members
from evh.project.yaml_files import check_shape
from evh.tables.times import parse_time

Test = Callable[[Any], bool]

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(r"(\d{1,5}(?:\.\d+)?) *(m|min|minutes?|h|hours?|d|days?|w|weeks?)")
_MOST_SHARED = 256
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    when: dict[str, Any] = {}
    unless: dict[str, Any] = {}
    min_age: str | None = None
    label: Any = None
    label_from: str | None = None
    whole: bool = False  # a list is one answer, not several
    skip: str | None = None


@dataclass(frozen=True, slots=True)
class Rule:
    """A compiled rule, and the paths in a record that it reads."""

    decide: Callable[[Record], Accepts | None]  # None when it does not match; no answers when it skips
    paths: list[str]


def compile_rules(document: Any, where: str, read_at: datetime) -> list[Rule]:
    """Ages are measured at `read_at`, when the outcomes were captured, so that the result never depends on today."""
    if not isinstance(document, list) or not document:
        raise Refused(f"{where} must be a list of rules.", "For example:  - label_from: outcome.verdict")
    rules = []
    for number, entry in enumerate(document, 1):
        place = f"{where}, rule {number}"
        try:
            rules.append(_compile(check_shape(entry, _Written, place), place, read_at))
        except (ValueError, OverflowError) as error:
            raise Refused(f"{place}: {error}.") from None
    return rules


def _compile(rule: _Written, where: str, read_at: datetime) -> Rule:
    if [rule.label, rule.label_from, rule.skip].count(None) != 2:
        raise ValueError("it needs exactly one of label, label_from and skip")
    when = list(rule.when.items())
    if rule.min_age:
        when.append(("created_at", {"min_age": rule.min_age}))
    wanted = [(record_reader(path), _condition(test, where, read_at)) for path, test in when]
    excluded = [(record_reader(path), _condition(test, where, read_at)) for path, test in rule.unless.items()]
    answer = _answer(rule)

    def decide(record: Record) -> Accepts | None:
        if not all(test(read(record)) for read, test in wanted):
            return None
        return None if excluded and all(test(read(record)) for read, test in excluded) else answer(record)

    paths = [*rule.when, *rule.unless, *filter(None, [rule.label_from])]
    return Rule(decide if wanted or excluded else answer, paths)


def _answer(rule: _Written) -> Callable[[Record], Accepts | None]:
    def accepts(value: Any) -> Accepts | None:
        if type(value) is str and value.startswith(('["', "['")) and not rule.whole:  # a list in a CSV cell
            value = parse_cell(value)
        if type(value) is list and not rule.whole:
            return [each for each in value if not is_blank(each)] or None
        return None if is_blank(value) else [value]

    if rule.label_from:
        read = record_reader(rule.label_from)
        accepts_text = lru_cache(_MOST_SHARED)(accepts)  # Items of one class share a list.

        def from_record(record: Record) -> Accepts | None:
            value = read(record)
            return accepts_text(value) if type(value) is str else accepts(value)

        return from_record
    fixed = [] if rule.skip is not None else accepts(rule.label)
    if fixed is None:
        raise ValueError("its label is empty")
    return lambda _: fixed


def _condition(written: Any, where: str, read_at: datetime) -> Test:
    if written in ({}, []):
        raise ValueError("a condition is empty")
    if not isinstance(written, dict):
        wanted = frozenset(map(folded_key, members(written)))
        return lambda value: holds(value, wanted)
    tests = [_operator(name, argument, where, read_at) for name, argument in written.items()]
    return tests[0] if len(tests) == 1 else lambda value: all(test(value) for test in tests)


def _operator(name: str, argument: Any, where: str, read_at: datetime) -> Test:
    match name:
        case "matches":
            if not isinstance(argument, str):
                raise ValueError("matches takes one regular expression, in quotes, such as 'fixed|resolved'")
            found_in = UserPattern(argument).found_in
            return lambda value: not is_blank(value) and any(found_in(as_text(each)) for each in members(value))
        case "exists":
            if (wanted := _BOOLEANS.get(folded_key(argument))) is None:
                raise ValueError("exists takes true or false")
            return lambda value: (not is_blank(value) and value != []) == wanted
        case "min" | "max":
            return _bound(argument, at_least=name == "min")
        case "min_age":
            if not (age := _AGE.fullmatch(folded_key(argument))):
                raise ValueError(f"{argument!r} is not an age; write one such as 36h, 14d or 2w")
            latest = read_at - timedelta(**{_UNITS[age[2][0]]: float(age[1])})
            return lambda value: not is_blank(value) and parse_time(value) <= latest
        case "unless":
            excluded = _condition(argument, where, read_at)
            return lambda value: not excluded(value)
    raise unknown("condition", name, ["matches", "exists", "min", "max", "min_age", "unless"], where)


def _bound(argument: Any, *, at_least: bool) -> Test:
    """An inclusive limit on a number or a time. A date includes its whole day."""
    read: Callable[[Any], Any] = parse_time if re.match(r"\d{4}-\d\d", as_text(argument)) else as_number
    limit = read(argument)
    if not at_least and re.fullmatch(r"\d{4}-\d\d-\d\d", as_text(argument)):
        limit += timedelta(days=1) - timedelta.resolution
    return lambda value: not is_blank(value) and bool(read(value) >= limit if at_least else read(value) <= limit)
