"""Scorers that are live Python functions.

A scorecard holds only such a scorer's hash. The function is lent for the length of one call, so any other process
shows the scores that were stored, and can make no others.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from evh.datasets import Item
from evh.scoring.spec import ScorerSpec

UserScore = Callable[[Any, Any, Item], Any]  # of the answer, an accepted answer and the item

_lent: ContextVar[Mapping[str, UserScore]] = ContextVar("lent", default=MappingProxyType({}))


@contextmanager
def lending(functions: Mapping[str, UserScore]) -> Iterator[None]:
    """Let scorers of the type `function` be worked out inside the block. The keys are their specs' `code`."""
    token = _lent.set(functions)
    try:
        yield
    finally:
        _lent.reset(token)


def lent_function(spec: ScorerSpec) -> UserScore | None:
    """The scorer's function, if it has one and that is at hand."""
    return _lent.get().get(spec.code or "")


def is_out_of_reach(spec: ScorerSpec) -> bool:
    """Whether this is a function that lives in another process."""
    return spec.type == "function" and lent_function(spec) is None
