"""What a run imposes on every model call that is made for it, by an arm, a judge or an agent."""

import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from typing import NamedTuple, Protocol, TypeVar

from evh.models.pacing import Pacer

T = TypeVar("T")


class Spending(Protocol):
    """Where each try's cost is written down. `evh.runs.cost_cap` has the one that runs use."""

    @property
    def capped(self) -> bool:
        """Whether each try must be reserved before it is sent."""

    async def reserve(self, most: Decimal) -> None:
        """Count a try at the most that it could cost. Waits for room, and raises `Stopped` if there will be none."""

    def settle(self, reserved: Decimal | None, cost: Decimal | None) -> None:
        """Put a try's real cost in place of what was reserved. With an unknown cost, that stays spent."""


class RunLimits(NamedTuple):
    """A run's cost cap and its pace."""

    spending: Spending
    pacer: Pacer


run_limits: ContextVar[RunLimits | None] = ContextVar("run_limits", default=None)

_waits: ContextVar[list[float] | None] = ContextVar("waits", default=None)


@contextmanager
def timing_waits() -> Iterator[list[float]]:
    """Collects the seconds for which the block's calls wait: for the pace, the cap or a retry."""
    waits: list[float] = []
    token = _waits.set(waits)
    try:
        yield waits
    finally:
        _waits.reset(token)


async def timed_wait(wait: Awaitable[T]) -> T:
    """Await one such wait."""
    waits, start = _waits.get(), time.perf_counter()
    try:
        return await wait
    finally:
        if waits is not None:
            waits.append(time.perf_counter() - start)
