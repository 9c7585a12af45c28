"""Drafting the tightest policy that an agent's recorded calls would pass."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, Decimal

import msgspec

from evh.agent.gate.policy.cedar_types import CedarType
from evh.agent.gate.policy.context import arguments_type
from evh.agent.gate.setting_checks import require
from evh.agent.journal.chain import TenantStore, start_of
from evh.agent.journal.events import Decided, ToolInfo
from evh.agent.journal.traces import TOOLSET, open_tenant, runs
from evh.agent.replays.seen_values import SeenValues, decimal_limit, literal
from evh.agent.replays.what_if import WhatIf, decisions, what_if
from evh.agent.stores import Address
from evh.project import ProjectLike
from evh.project.errors import Refused, listed, unknown
from evh.project.progress import progress

HEADROOM = 1.5
LARGEST_WHOLE = 2**63 - 1  # in Cedar
CAUTION = "The draft trusts whatever these runs did, even an attack or a mistake. Read it before you use it."


class Suggestion(msgspec.Struct):
    """A drafted policy, and what it would have changed in the runs that it was drafted from."""

    agent: str
    policy: str  # Cedar text
    calls: int  # those that ran, and so shaped it
    unrestricted: list[str]  # each TOOL.ARGUMENT that no rule limits
    what_if: WhatIf
    caution: str = CAUTION


def suggest_policy(
    *,
    tenant: str | None = None,
    agent: str | None = None,
    headroom: float = HEADROOM,
    store: Address | None = None,
    project: ProjectLike = None,
) -> Suggestion:
    """Draft a policy that permits the tools used, with the values and ranges seen, and caps each daily total.

    It learns from every call that ran, so it trusts whatever those runs did.

    Each limit is a `forbid`, so it still holds beside `TRACED`:

    - A tool, or an optional argument, that was never used is denied.
    - A number must be in the range that was seen.
    - Text must be one of the values that were seen, if there were at most 20 and each had at most three words. Failing
      that, it is held to their domains or their folder.
    - Prose, dates, maps and other values get no rule.

    Args:
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        agent: Whose policy. It may be left out if the tenant has only one agent.
        headroom: A daily cap is this many times the busiest day's total.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        The draft, for the tools of the agent's newest run, and its what-if.

    Raises:
        Refused: The agent is not clear, or none of its calls ran.

    Example:
        Path("policy.cedar").write_text(suggest_policy(store="journal.db").policy)
    """
    require(isinstance(headroom, int | float) and 1 <= headroom < math.inf, "headroom", "a number from 1 up")
    tenant_store = open_tenant(store, project, tenant)
    agent, trace_ids = _runs_of(tenant_store, agent)
    used = _read_use(tenant_store, trace_ids)
    calls = sum(each.calls for each in used)
    if not calls:
        raise Refused(f"No call of the agent {agent!r} has run yet.", 'Run it on real work, with mode="shadow".')
    header = f"// Drafted from the journal. Runs: {len(trace_ids):,}. Calls that ran: {calls:,}.\n// {CAUTION}"
    rules = [*_tool_rules(used), *(rule for each in used for rule in each.rules()), *_caps(used, headroom)]
    policy = "\n\n".join([header, *rules]) + "\n"
    unrestricted = [name for each in used for name in each.unrestricted()]
    changes = what_if(policy, tenant=tenant_store.tenant, agent=agent, store=tenant_store.store)
    return Suggestion(agent, policy, calls, unrestricted, changes)


class _ToolUse:
    """What the calls of one tool that ran have held."""

    def __init__(self, tool: ToolInfo) -> None:
        self.tool, self.calls = tool, 0
        self.busiest_day: dict[str, Decimal] = {}  # by total
        self._arguments = list(_leaves(arguments_type(tool), (), ()))

    def add(self, decision: Decided) -> None:
        self.calls += 1
        for seen, _ in self._arguments:
            seen.add(decision.arguments)
        for name in decision.amounts.keys() & self.tool.totals.keys():
            self.busiest_day[name] = max(self.busiest_day.get(name, Decimal(0)), decision.totals[name]["day"])

    def rules(self) -> Iterator[str]:
        """Each is a `forbid`, so that it still holds beside another policy's permits."""
        for name, condition in self._conditions().items():
            if condition:
                reason = f"{name} is outside what this agent has used before."
                yield _forbid(name, reason, [self.tool.name], f"\nunless {{ {condition} }}")

    def unrestricted(self) -> list[str]:
        return [name for name, condition in self._conditions().items() if condition is None]

    def _conditions(self) -> dict[str, str | None]:
        arguments = self._arguments if self.calls else []
        return {".".join((self.tool.name, *seen.path)): seen.condition(optional) for seen, optional in arguments}


def _leaves(
    shape: CedarType, path: tuple[str, ...], optional: tuple[int, ...]
) -> Iterator[tuple[SeenValues, tuple[int, ...]]]:
    """Each argument, or field of a nested one, with the depths along its path at which a name may be absent."""
    for name, field in shape.get("attributes", {}).items():
        absent_at = (*optional, len(path)) if "required" in field else optional
        if field["type"] == "Record":
            yield from _leaves(field, (*path, name), absent_at)
        else:
            yield SeenValues((*path, name), field), absent_at


def _runs_of(tenant_store: TenantStore, agent: str | None) -> tuple[str, list[str]]:
    """The agent, and its runs' ids, newest first."""
    by_agent: dict[str, list[str]] = {}
    for run in runs(tenant=tenant_store.tenant, store=tenant_store.store):
        by_agent.setdefault(run.agent, []).append(run.trace_id)
    if agent is None and len(by_agent) != 1:
        raise Refused("A policy is for one agent.", f"Give --agent, one of: {listed(sorted(by_agent))}.")
    if agent is not None and agent not in by_agent:
        raise unknown("agent", agent, sorted(by_agent), f"the tenant {tenant_store.tenant!r}")
    agent = agent or next(iter(by_agent))
    return agent, by_agent[agent]


def _read_use(tenant_store: TenantStore, trace_ids: list[str]) -> list[_ToolUse]:
    newest = start_of(tenant_store.read(trace_ids[0])[0])
    used = {each.name: _ToolUse(each) for each in tenant_store.get(TOOLSET, newest.toolset, list[ToolInfo]) or ()}
    with progress("Reading", len(trace_ids), "runs") as task:
        for task.done, trace_id in enumerate(trace_ids):
            for tool, decision in decisions(tenant_store.read(trace_id)[0]):
                if decision.verdict == "allow" and decision.arguments is not None and tool in used:
                    used[tool].add(decision)
    return list(used.values())


def _tool_rules(used: list[_ToolUse]) -> Iterator[str]:
    called = [each.tool.name for each in used if each.calls]
    yield f'@id("used-tools")\npermit(principal, {_actions(called)}, resource);'
    if never_called := [each.tool.name for each in used if not each.calls]:
        yield _forbid("unused-tools", "This agent has not used this tool before.", never_called)


def _caps(used: list[_ToolUse], headroom: float) -> Iterator[str]:
    for name in sorted({name for each in used for name in each.busiest_day}):
        adding = [each for each in used if name in each.busiest_day]
        busiest = max(each.busiest_day[name] for each in adding)
        cap, total = busiest * Decimal(str(headroom)), f"context.totals.{name}.day"
        if adding[0].tool.totals[name] == "integer":
            is_over = f"{total} > {min(math.ceil(cap), LARGEST_WHOLE)}"
        else:
            is_over = f"{total}.greaterThan({decimal_limit(cap, ROUND_CEILING)})"
        tools, reason = [each.tool.name for each in adding], f"This would pass the daily limit on {name}."
        rule = _forbid(f"{name}-per-day", reason, tools, f"\nwhen {{ {is_over} }}")
        yield f"// The busiest day's total was {busiest:,}.\n{rule}"


def _forbid(id: str, reason: str, tools: list[str], condition: str = "") -> str:
    return f"@id({literal(id)}) @reason({literal(reason)})\nforbid(principal, {_actions(tools)}, resource){condition};"


def _actions(tools: list[str]) -> str:
    names = [f"Action::{literal(each)}" for each in tools]
    return f"action == {names[0]}" if len(names) == 1 else f"action in [{', '.join(names)}]"
