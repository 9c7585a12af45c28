"""What-if: which recorded decisions another policy would change."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from evh.agent.gate.origins.arguments import effect_of
from evh.agent.gate.policy.context import Facts
from evh.agent.gate.policy.evaluation import Policy, PolicySource, read_policy
from evh.agent.journal.chain import TenantStore, start_of
from evh.agent.journal.events import Decided, Event, Planned, Proposed, Ruling, ToolInfo
from evh.agent.journal.traces import TOOLSET, open_tenant, runs
from evh.agent.stores import Address
from evh.project import ProjectLike
from evh.project.errors import Refused
from evh.project.progress import progress


class Change(msgspec.Struct):
    """The calls of one tool whose verdict one rule would change in one way."""

    tool: str
    rule: str  # the new policy's
    was: Ruling
    now: Ruling
    calls: int = 0
    trace_ids: list[str] = []  # newest first


class WhatIf(msgspec.Struct):
    """What another policy would have changed."""

    runs: int
    calls: int  # those that reached the policy
    changed: int
    changes: list[Change]
    untraced: dict[str, int] = {}  # by tool: calls whose origins the policy reads, recorded with no `targets` declared


def what_if(
    policy: PolicySource,
    *,
    tenant: str | None = None,
    agent: str | None = None,
    store: Address | None = None,
    project: ProjectLike = None,
) -> WhatIf:
    """Judge each recorded call again, with the arguments, time, totals and origins that it had then.

    The totals therefore include earlier calls that the new policy would have denied. A call that lacks something which
    a new rule reads is denied under the rule `error`.

    Args:
        policy: Cedar text, a Path, or a list of those.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        agent: Only this agent's runs.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        The decisions that would change, grouped by tool and rule.

    Raises:
        Refused: There are no such runs, or the policy does not fit the newest run's tools.

    Example:
        what_if(TRACED, store="journal.db").changed
    """
    tenant_store = open_tenant(store, project, tenant, decrypt=True)
    ids = [run.trace_id for run in runs(tenant=tenant_store.tenant, agent=agent, store=tenant_store.store)]
    if not ids:
        raise Refused(f"The tenant {tenant_store.tenant!r} has no runs of the agent {agent!r}.")
    policies = _Policies(policy, tenant_store)
    changes: dict[tuple[str, str, Ruling, Ruling], Change] = {}
    calls, untraced = 0, Counter[str]()
    with progress("Judging", len(ids), "runs") as task:
        for task.done, trace_id in enumerate(ids):
            events, _ = tenant_store.read(trace_id)
            start = start_of(events)
            fitted = policies.fit(start.toolset)
            for tool, was, seen in _judged(events):
                calls += 1
                # An older journal has a read where today's gateway would see a fetch.
                seen.effect = effect_of(fitted.tools[tool], seen.arguments or {}, seen.untrusted)
                if seen.effect != "read" and not _was_traced(fitted.tools[tool], seen):
                    untraced[tool] += 1
                new = fitted.decide(Facts.of(tenant_store.tenant, start, tool, seen))
                if new.verdict != was:
                    key = (tool, new.rule, was, new.verdict)
                    change = changes.setdefault(key, Change(*key))
                    change.calls += 1
                    if trace_id not in change.trace_ids[-1:]:
                        change.trace_ids.append(trace_id)
    ordered = sorted(changes.values(), key=lambda each: (-each.calls, each.tool, each.rule))
    changed = sum(each.calls for each in ordered)
    return WhatIf(len(ids), calls, changed, ordered, dict(untraced) if policies.read_origins() else {})


def _was_traced(tool: ToolInfo, seen: Decided) -> bool:
    """A fetch has targets without declaring them, unless 0.1 recorded it."""
    return bool(tool.targets) or any(origin.role == "target" for origin in seen.origins)


def decisions(events: list[Event]) -> Iterator[tuple[str, Decided]]:
    """Each of a run's decisions, with the name of its call's tool."""
    tools: list[str] = []
    for event in events:
        if isinstance(event, Planned):
            tools += [each.name for each in event.reply.tool_calls]
        elif isinstance(event, Proposed):
            tools.append(event.call.name)
        elif isinstance(event, Decided):
            yield tools[event.call - 1], event


def _judged(events: list[Event]) -> Iterator[tuple[str, Ruling, Decided]]:
    """Each call's first meeting with the policy: its tool, the verdict, and what the policy saw."""
    met: set[int] = set()
    for tool, decision in decisions(events):
        if decision.policy and decision.call not in met:
            met.add(decision.call)
            yield tool, decision.policy, decision


class _Policies:
    """The new policy, fitted to the tools of each run. Tools come and go, so it may name any that a run has had."""

    def __init__(self, source: PolicySource, tenant_store: TenantStore) -> None:
        self._tenant_store, self._source = tenant_store, source
        text = read_policy(source)
        ever = (tool for toolset in tenant_store.scan(TOOLSET, list[ToolInfo]) for tool in toolset)
        self._named = {tool.name: tool for tool in ever if f'"{tool.name}"' in text}
        self._fitted: dict[str, Policy] = {}

    def read_origins(self) -> bool:
        return any(policy.reads_origins() for policy in self._fitted.values())

    def fit(self, toolset: str) -> Policy:
        if toolset not in self._fitted:
            own = {tool.name: tool for tool in self._tenant_store.get(TOOLSET, toolset, list[ToolInfo]) or ()}
            tools = (self._named | own).values()
            # The newest run's tools validate it. An older call that lacks what a rule reads is an error, so a denial.
            self._fitted[toolset] = Policy(self._source, tools, validate=not self._fitted)
        return self._fitted[toolset]
