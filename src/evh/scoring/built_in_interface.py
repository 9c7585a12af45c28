"""What a built-in scorer is: a function from an answer and its accepted answers to a mark."""

from collections.abc import Callable
from typing import Any

import msgspec


class Mark(msgspec.Struct, frozen=True, gc=False):
    """How one answer did."""

    score: float
    right: bool
    reason: str | None = None
    answer: Any = None  # what was read, when that is not all that the measure was given


# It raises NoAnswer for an output that plainly holds none, and Unscorable for what it cannot read.
Measure = Callable[[Any, list[Any]], Mark]

RIGHT, WRONG = Mark(1.0, True), Mark(0.0, False)


def mark_for(right: bool, read: Any, given: Any) -> Mark:
    """Right or wrong, showing what was `read` unless that is just what was `given`."""
    return Mark(1.0 if right else 0.0, right, None, None if read == given else read)
