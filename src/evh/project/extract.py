"""Reading the part of a value that holds its decision."""

import re
from collections.abc import Callable
from typing import Any

from evh.project.values import MISSING, as_text, is_blank, lookup

Reader = Callable[[Any], Any]


def part_reader(path: str | None, extract: str | None, *, or_whole: bool) -> Reader | None:
    """Gives the part at `path` and then `extract`, or MISSING. None if neither is given.

    With `or_whole`, as for labels, a value without that part is taken as it is.
    """
    steps: list[Reader] = []
    if path:
        steps.append(lambda value: lookup(value, path))
    if extract:
        steps.append(_last_match(re.compile(extract)))

    def read(value: Any) -> Any:
        for step in steps:
            if not is_blank(part := step(value)):
                value = part
            elif not or_whole:
                return MISSING
        return value

    return read if steps else None


def _last_match(pattern: re.Pattern[str]) -> Reader:
    def read(value: Any) -> Any:
        if not (matches := pattern.findall(as_text(value))):
            return MISSING
        last = matches[-1]  # Of alternatives such as (a)|(b), the first group is the one that took part.
        return (last if type(last) is str else next(filter(None, last), "")).strip()

    return read
