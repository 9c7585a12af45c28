"""Running totals, which the gateway keeps itself. They are read and reserved in one transaction."""

import time
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from evh.agent.gate.denial import Denied
from evh.agent.gate.policy.cedar_types import DECIMAL, LONG
from evh.agent.gate.policy.cedar_values import to_cedar
from evh.agent.journal.chain import TenantStore
from evh.agent.journal.events import Decided, Totals

if TYPE_CHECKING:
    from evh.agent.gate.tools import Tool

PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}  # in UTC, and shared by all of a tenant's runs
TOTAL = "total"


def amounts_of(tool: "Tool[..., Any]", arguments: dict[str, Any]) -> dict[str, Decimal]:
    """What a call would add to each total."""
    amounts = {}
    for name, source in tool.totals.items():
        amount = source(arguments) if callable(source) else arguments[source] if isinstance(source, str) else source
        if isinstance(source, str) and type(amount) is float:  # A JSON number, which stands for the digits written.
            amount = int(amount) if tool.info.totals[name] == "integer" else Decimal(str(amount))
        whole = tool.info.totals[name] == "integer"
        if not isinstance(amount, int if whole else (int, Decimal)):
            raise Denied("gateway_error", f"The total {name} needs an int, or a def with the return hint Decimal.")
        amounts[name] = Decimal(amount)
        check_amount(name, amounts[name])
        to_cedar(amount, LONG if whole else DECIMAL, name)  # It must stay comparable.
    return amounts


def check_amount(name: str, amount: Decimal) -> None:
    """Deny a negative amount, which would make room under a cap."""
    if amount < 0:
        raise Denied("invalid_arguments", f"A negative amount cannot be added to the total {name}.")


def totals_after(
    tenant_store: TenantStore,
    names: Iterable[str],
    run: Mapping[str, Decimal],
    amounts: Mapping[str, Decimal],
    now: float,
) -> Totals:
    """Every total as it would stand after this call."""
    totals = {}
    for name in names:
        sums = {"run": run.get(name, Decimal(0))}
        sums |= {window: _stored(tenant_store, key) for window, key in _keys(name, now).items()}
        totals[name] = {window: total + amounts.get(name, 0) for window, total in sums.items()}
    return totals


def put(tenant_store: TenantStore, name: str, sums: Mapping[str, Decimal], at: float) -> None:
    """Store a total's sums for the day and the month of `at`."""
    for window, key in _keys(name, at).items():
        tenant_store.put(TOTAL, key, sums[window])


def reserve(tenant_store: TenantStore, decision: Decided) -> None:
    """Count a call that is about to run."""
    for name in decision.amounts:
        put(tenant_store, name, decision.totals[name], decision.at)


def release(tenant_store: TenantStore, decision: Decided) -> None:
    """Give back, to the day on which it was reserved, what a call turned out not to spend."""
    for name, amount in decision.amounts.items():
        for key in _keys(name, decision.at).values():
            tenant_store.put(TOTAL, key, _stored(tenant_store, key) - amount)


def _stored(tenant_store: TenantStore, key: str) -> Decimal:
    return tenant_store.get(TOTAL, key, Decimal) or Decimal(0)


def _keys(name: str, at: float) -> dict[str, str]:
    day = time.gmtime(at)
    return {window: f"{name}/{time.strftime(pattern, day)}" for window, pattern in PERIODS.items()}
