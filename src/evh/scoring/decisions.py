"""Finding the decision in an output."""

import re
from collections.abc import Callable
from typing import Any

from evh.project.values import MISSING, as_text, is_blank, lookup
from evh.scoring.spec import ScorerSpec

Reader = Callable[[Any], Any]


def decision_reader(spec: ScorerSpec, *, or_whole: bool = False) -> Reader | None:
    """Gives the part of a value at the scorer's `path` and `extract`, or MISSING. None if it names no part.

    With `or_whole`, as for labels, a value without that part is taken as it is.
    """
    steps: list[Reader] = []
    if path := spec.path:
        steps.append(lambda value: lookup(value, path))
    if spec.extract:
        steps.append(_last_match(re.compile(spec.extract)))

    def read(value: Any) -> Any:
        for step in steps:
            if not is_blank(part := step(value)):
                value = part
            elif not (or_whole or spec.or_whole):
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
