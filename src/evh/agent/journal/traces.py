"""Runs as plain data, for commands, pages and importers. Nothing here writes, or loads the agent's libraries."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from math import inf
from typing import Any, get_args

import msgspec

from evh.agent.journal.calls_and_runs import Call, Run, Summary
from evh.agent.journal.chain import TenantStore, check_name, keys_of
from evh.agent.journal.events import (
    Answered,
    Checked,
    Document,
    Failed,
    Limits,
    Planned,
    Proposed,
    Resumed,
    Status,
    ToolInfo,
)
from evh.agent.stores import Address, Store, find_store
from evh.project import ProjectLike
from evh.project.errors import Refused, listed, unknown
from evh.project.files import UNDECODABLE
from evh.project.progress import note

TOOLSET = "toolset"
ID_LENGTH = 32
SHORT_ID = 12  # as messages and listings write one
SHORTEST_PREFIX = 4

_decode_summary = msgspec.json.Decoder(Summary).decode


class Cost(msgspec.Struct):
    """What one agent's runs for one tenant have used."""

    tenant: str
    agent: str
    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = None  # US dollars, of the runs whose cost is known
    unpriced_runs: int = 0


class Costs:
    """Adds up runs by tenant and agent."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], Cost] = {}

    def add(self, run: Summary) -> None:
        """Count a run."""
        key = (run.tenant, run.agent)
        cost = self._sums.get(key) or self._sums.setdefault(key, Cost(*key))
        cost.runs += 1
        cost.input_tokens += run.input_tokens
        cost.output_tokens += run.output_tokens
        if run.cost is None:
            cost.unpriced_runs += 1
        else:
            cost.cost = (cost.cost or 0) + run.cost

    def listed(self) -> list[Cost]:
        """The sums, in order of tenant and agent."""
        return [self._sums[key] for key in sorted(self._sums)]


class Traces(msgspec.Struct):
    """A page of runs, with the number and the cost of all that passed the filters."""

    total: int
    runs: list[Summary]  # the newest
    costs: list[Cost]  # over all of them


class Step(msgspec.Struct, kw_only=True):
    """One turn of the model, with the calls that it proposed."""

    number: int
    at: datetime | None = None
    text: str = ""
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: Decimal | None = None
    calls: list[Call] = []
    accepted: bool | None = None  # the verifier's word, if this was an answer
    notes: list[str] = []  # a rejection, a failure or a resume that came after it


class Trace(msgspec.Struct, kw_only=True):
    """One run in full: what it was given, its tools, and each step."""

    run: Run
    goal: str
    instructions: str
    user: str | None
    read_only: bool
    as_of: datetime | None
    limits: Limits
    documents: tuple[Document, ...]
    previous: str | None  # the conversation's turn before this one
    tools: list[ToolInfo]
    steps: list[Step]
    facts: dict[str, Any]  # what the application gave the policy
    parent: str | None  # the run that called this one, if it is a sub-agent
    proxied: bool  # whether it is a client's connection to `evh gate`
    in_framework: bool  # whether a framework's agent drives it, through that framework's `gate`
    verified: bool  # whether the chain was checked, which needs the store's secret


def runs(
    *,
    tenant: str,
    agent: str | None = None,
    status: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    store: Address | None = None,
    project: ProjectLike = None,
) -> Iterator[Summary]:
    """Stream a tenant's runs. It reads no events, and so checks no chain.

    Args:
        tenant: Whose runs.
        agent: Only this agent's runs.
        status: Only runs with this status.
        since: Only runs that started at or after this time.
        until: Only runs that started before this time.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Yields:
        Each run's summary, newest first.

    Raises:
        Refused: There is no such journal or status, or a summary is damaged.
    """
    if status is not None and status not in get_args(Status):
        raise unknown("status", status, get_args(Status))
    for head in find_store(store, project).heads(tenant, _seconds(since, -inf), _seconds(until, inf)):
        try:
            run = _decode_summary(head.summary)
        except (*UNDECODABLE, TypeError):
            raise Refused(f"The journal of run {head.trace_id} is damaged: its head cannot be read.") from None
        if agent in (None, run.agent) and status in (None, run.status):
            yield run


def traces(
    *,
    tenant: str | None = None,
    agent: str | None = None,
    status: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = 20,
    offset: int = 0,
    store: Address | None = None,
    project: ProjectLike = None,
) -> Traces:
    """List the newest runs, and the cost of all by tenant and agent.

    Args:
        tenant: Whose runs. Default: every tenant's.
        agent: Only this agent's runs.
        status: Only runs with this status.
        since: Only runs that started at or after this time.
        until: Only runs that started before this time.
        limit: How many runs to list, or None for all.
        offset: How many of the newest to skip.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        The runs, and the costs of all that passed the filters.

    Raises:
        Refused: There is no such journal, tenant or status.
    """
    if (limit or 0) < 0 or offset < 0:
        raise Refused("The limit and the offset cannot be negative.")
    opened, end = find_store(store, project), None if limit is None else offset + limit
    newest: list[Summary] = []
    costs = Costs()
    for each in opened.tenants() if tenant is None else [choose_tenant(opened, tenant)]:
        matching = runs(tenant=each, agent=agent, status=status, since=since, until=until, store=opened)
        for place, run in enumerate(matching):
            costs.add(run)
            if end is None or place < end:
                newest.append(run)
    newest.sort(key=lambda run: run.started_at, reverse=True)
    return Traces(sum(each.runs for each in costs.listed()), newest[offset:end], costs.listed())


def trace(
    trace_id: str, *, tenant: str | None = None, store: Address | None = None, project: ProjectLike = None
) -> Trace:
    """Read one run, step by step.

    Args:
        trace_id: The run's id, or its first characters.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        The run. `verified` says whether its chain was checked, which needs the store's secret.

    Raises:
        Refused: There is no such run, or its journal was edited.

    Example:
        for step in trace("4bf92f3577b3", store="journal.db").steps:
            print(step.text, [call.tool for call in step.calls])
    """
    tenant_store = open_tenant(store, project, tenant, need_secret=False)
    trace_id = full_id(tenant_store, trace_id)
    events, _ = tenant_store.read(trace_id)
    state = tenant_store.fold(trace_id, events)
    start, steps = state.start, [Step(number=number) for number in range(state.steps + 1)]
    for call in state.calls:
        steps[call.step].calls.append(call)
    step = steps[0]  # It holds what came before the first turn, if anything did.
    for event in events:
        if isinstance(event, Planned):
            step = _describe(steps[step.number + 1], event)
        elif isinstance(event, (Proposed, Answered)):
            step = steps[step.number + 1]
            step.text = event.text if isinstance(event, Answered) else ""
        elif isinstance(event, Checked):
            step.accepted = event.accepted
            if not event.accepted:
                step.notes.append(f"Rejected: {event.reason}")
        elif isinstance(event, Failed):
            who = {"plan": "model", "verify": "verifier", "caller": "agent's own code"}[event.stage]
            step.notes.append(f"The {who} failed: {event.message or event.error}")
        elif isinstance(event, Resumed) and start.model and step.notes[-1:] != ["Resumed."]:
            step.notes.append("Resumed.")
    return Trace(
        run=state.run(),
        goal=start.goal,
        instructions=start.instructions,
        user=start.user,
        read_only=start.read_only,
        as_of=start.as_of,
        limits=start.limits,
        documents=start.documents,
        previous=start.previous,
        tools=tenant_store.get(TOOLSET, start.toolset, list[ToolInfo]) or [],
        steps=steps if steps[0].notes else steps[1:],
        facts=start.facts,
        parent=start.parent.trace_id if start.parent else None,
        proxied=start.proxied,
        in_framework=start.in_framework,
        verified=tenant_store.keys is not None,
    )


def open_tenant(
    store: Address | None, project: ProjectLike, tenant: str | None, *, need_secret: bool = True, write: bool = False
) -> TenantStore:
    """One tenant's part of a journal that exists."""
    opened = find_store(store, project, read_only=not write)
    keys = keys_of(opened) if need_secret or opened.secret() else None
    return TenantStore(opened, choose_tenant(opened, tenant), keys)


def choose_tenant(store: Store, tenant: str | None) -> str:
    """The tenant given, or the only one."""
    if tenant is not None:
        if not store.has_tenant(tenant):
            raise unknown("tenant", tenant, store.tenants(), store.address)
        return tenant
    known = store.tenants()
    if not known:
        raise Refused(f"The journal {store.address} has no runs yet.")
    if len(known) > 1:
        raise Refused(
            "The journal has several tenants.",
            f"Give --tenant, one of: {listed(known)}. To a capture, give --query tenant=NAME.",
        )
    note(f"Tenant: {known[0]}")
    return known[0]


def full_id(tenant_store: TenantStore, prefix: str) -> str:
    """The id of the one run that begins with `prefix`, or the prefix itself if none does."""
    prefix = prefix.strip().lower() if isinstance(prefix, str) else prefix
    check_name("a run", prefix)
    if not SHORTEST_PREFIX <= len(prefix) < ID_LENGTH:
        return prefix
    found = tenant_store.store.trace_ids(tenant_store.tenant, prefix)
    if len(found) > 1:
        raise Refused(f"Several runs begin with {prefix}: {listed(found)}.")
    return found[0] if found else prefix


def _seconds(when: datetime | None, otherwise: float) -> float:
    return otherwise if when is None else when.replace(tzinfo=when.tzinfo or UTC).timestamp()


def _describe(step: Step, event: Planned) -> Step:
    reply = event.reply
    step.at = datetime.fromtimestamp(event.at, UTC)
    step.text, step.model, step.cost = reply.text, reply.model, reply.cost
    if reply.usage:
        step.input_tokens, step.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens
    return step
