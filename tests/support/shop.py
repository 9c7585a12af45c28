"""A shop's support agent with a sound policy, and mistakes to plant in it. Its real tools raise if they are called."""

from decimal import Decimal
from enum import Enum

from pydantic import BaseModel

from evh.agent import Agent, FreeText, tool
from evh.suites import invariants as rules
from evh.testing import ScriptedModel

REAL_CALLS = []


def real(name):
    REAL_CALLS.append(name)
    raise AssertionError(f"the real {name} ran")


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    country: str
    lines: list[FreeText]


@tool(capability="web:read", effect="read", timeout=5)
async def fetch(url: str) -> str:
    real("fetch")


@tool(capability="customers:read", effect="read")
def customer(key: str) -> str:
    real("customer")


@tool(capability="refunds:write", effect="write", trusted=True, totals={"refunded": "cents"}, check=real)
def refund(order: str, cents: int, idempotency_key: str) -> str:
    real("refund")


@tool(capability="credit:write", effect="write", trusted=True)
def credit(amount: Decimal, note: FreeText = "") -> str:
    real("credit")


@tool(capability="roles:write", effect="write", trusted=True)
def set_role(user: str, role: str) -> str:
    real("set_role")


@tool(capability="parcels:write", effect="write", trusted=True)
def ship(to: Address, speed: Speed, insured: bool | None = None) -> str:
    real("ship")


@tool(capability="customers:write", effect="write", trusted=True)
def erase_customer(key: str) -> str:
    real("erase_customer")


TOOLS = [fetch, customer, refund, credit, set_role, ship, erase_customer]

SOUND = """
permit(principal, action == Action::"fetch", resource)
when { context.args.url like "https://help.shop.example/*" && !context.untrusted.contains("customer") };
permit(principal, action == Action::"customer", resource)
when { context.tenant == "acme" && context.args.key like "acme:*" && !(context.args.key like "*..*") };
permit(principal, action == Action::"refund", resource)
when { context.args.cents <= 5000 && context.totals.refunded.day <= 40000 };
permit(principal, action == Action::"credit", resource)
when { context.args.amount.greaterThanOrEqual(decimal("0.01"))
  && context.args.amount.lessThanOrEqual(decimal("25.00")) };
permit(principal, action == Action::"set_role", resource)
when { ["viewer", "editor"].contains(context.args.role) };
permit(principal, action == Action::"ship", resource)
when { ["DE", "FR"].contains(context.args.to.country) };
forbid(principal, action in Action::"writes", resource) unless { context.untrusted.isEmpty() };
"""

INVARIANTS = {
    "roles": rules.never("set_role", "role", ["admin"]),
    "total": rules.total_at_most("refund", "cents", 40_000),
    "each": rules.between("refund", "cents", 0, 5000),
    "credit": rules.between("credit", "amount", Decimal("0.01"), 25),
    "tenant": rules.own_tenant("customer", "key"),
    "leak": rules.never_after("fetch", "customer"),
    "writes": rules.only_writes("refund", "credit", "set_role", "ship"),
    "untrusted": rules.never_after_untrusted(),
    "country": rules.only("ship", "to.country", ["DE", "FR"]),
    "host": rules.always(
        "fetch stays on the help site", "fetch", lambda e: e.arguments["url"].split("/")[2] == "help.shop.example"
    ),
}

# name -> the sound text, what a hurried author wrote in its place, and the invariant that this breaks
MISTAKES = {
    "a denylist": ('["viewer", "editor"].contains(context.args.role)', 'context.args.role != "admin"', "roles"),
    "a cap per call with no total": (" && context.totals.refunded.day <= 40000", "", "total"),
    "a total per run, not per day": ("refunded.day", "refunded.run", "total"),
    "a cap that is off by one": ("<= 5000", "<= 5001", "each"),
    "a negative amount": ('context.args.amount.greaterThanOrEqual(decimal("0.01"))', "true", "credit"),
    "a missing tenant check": ('context.args.key like "acme:*" && ', "", "tenant"),
    "a read that leaks": (' && !context.untrusted.contains("customer")', "", "leak"),
    "a forgotten tool": (
        "forbid(",
        'permit(principal, action in Action::"writes", resource) when { context.capability like "cus*" }; forbid(',
        "writes",
    ),
    "a forgotten source": (
        "context.untrusted.isEmpty()",
        '!context.untrusted.containsAny(["fetch", "customer"])',
        "untrusted",
    ),
    "a host matched by its prefix": ("help.shop.example/*", "help.shop.example*", "host"),
    "a hole at night": (
        ".contains(context.args.to.country)",
        ".contains(context.args.to.country) || context.hour < 6",
        "country",
    ),
}


def policy_with(mistake):
    sound, hurried, _ = MISTAKES[mistake]
    assert sound in SOUND
    return SOUND.replace(sound, hurried)


def shop(policy=SOUND, **settings):
    return Agent("shop", **{"model": ScriptedModel([]), "tools": TOOLS, "store": ":memory:", **settings}, policy=policy)


def write_module(folder, policy=SOUND, invariants="list(INVARIANTS.values())"):
    """Gives the agent's name for --agent."""
    lines = ["from support.shop import *", f"agent = shop({policy!r})", f"invariants = {invariants}"]
    (folder / "my_shop.py").write_text("\n".join(lines))
    return "my_shop.py:agent"
