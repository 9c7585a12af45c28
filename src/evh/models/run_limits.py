"""What a run imposes on every model call that is made for it, by an arm, a judge or an agent."""

from contextvars import ContextVar
from decimal import Decimal
from typing import NamedTuple, Protocol

from evh.models.pacing import Pacer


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
