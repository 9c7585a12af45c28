"""Reading the part of a value that holds its decision."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from evh.project.embedded_json import find_json
from evh.project.patterns import PatternTimeout, UserPattern
from evh.project.values import MISSING, as_list, as_text, is_blank, lookup

Reader = Callable[[Any], Any]


def part_reader(
    path: str | None, extract: str | Sequence[str] | None, *, or_whole: bool, raise_timeouts: bool = False
) -> Reader | None:
    """Make a function that gives the part of a value at `path` and then `extract`, or MISSING.

    Args:
        path: A dotted path into a structured value, or into the JSON that a text holds.
        extract: Regular expressions, tried in order. The first that matches gives the first group of its last match.
        or_whole: Take a value without that part as it is, as labels are taken.
        raise_timeouts: Let the function raise PatternTimeout, in place of finding nothing.

    Returns:
        The function, or None if there is neither a path nor a pattern.
    """
    steps: list[Reader] = []
    if path:
        steps.append(partial(_at_path, path))
    if extract:
        patterns = [UserPattern(pattern) for pattern in as_list(extract)]
        steps.append(partial(_first_extracted, patterns, raise_timeouts))

    def read(value: Any) -> Any:
        for step in steps:
            part = step(value)
            if part is None or not is_blank(part):  # A path may lead to null, which is an answer like any other.
                value = part
            elif not or_whole:
                return MISSING
        return value

    return read if steps else None


def _at_path(path: str, value: Any) -> Any:
    return lookup(find_json(value) if type(value) is str else value, path)


def _first_extracted(patterns: list[UserPattern], raise_timeouts: bool, value: Any) -> Any:
    text = as_text(value)
    try:
        for pattern in patterns:
            found = pattern.last_match(text)
            if found and not found.isspace():
                return found.strip()
    except PatternTimeout:
        if raise_timeouts:
            raise
    return MISSING
