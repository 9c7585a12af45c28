"""Runs as plain data, for commands, pages and importers. Nothing here writes, or loads the agent's libraries."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from evh.agent.journal import search as searching
from evh.agent.journal.calls_and_runs import Summary
from evh.agent.journal.chain import Clock, TenantStore, check_name, keys_of
from evh.agent.journal.events import ToolInfo
from evh.agent.journal.listing import Traces as Traces
from evh.agent.journal.listing import from_events, read_summary, select, stored_runs
from evh.agent.journal.liveness import read_current
from evh.agent.journal.next_step import next_step
from evh.agent.journal.secret_arguments import SecretArguments
from evh.agent.journal.steps import Trace as Trace
from evh.agent.journal.steps import find_sub_agents, lay_out
from evh.agent.journal.trace_filter import TraceFilter
from evh.agent.stores import Address, Store, find_store
from evh.project import ProjectLike
from evh.project.errors import Refused, listed, unknown
from evh.project.progress import note

TOOLSET = "toolset"
ID_LENGTH = 32
SHORTEST_PREFIX = 4

Shown = Callable[[Summary], dict[str, Any]]  # a run's trace as JSON values, as far as the reader may see it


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
    """Stream a tenant's runs. It reads the events only of those that have not ended, and checks no chain.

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
    wanted = TraceFilter(status=status, since=since, until=until)
    if fault := wanted.fault():
        raise fault
    opened = find_store(store, project)
    for head in opened.heads(tenant, *wanted.window()):
        run = read_summary(head.summary)
        if run is None:
            raise Refused(f"The journal of run {head.trace_id} is damaged: its head cannot be read.")
        if run.status == "running":
            run = from_events(TenantStore(opened, tenant, None), run)
        if agent in (None, run.agent) and status in (None, run.status):
            yield run


def traces(
    *,
    tenant: str | None = None,
    agent: str | None = None,
    status: str | None = None,
    verdict: str | None = None,
    rule: str | None = None,
    tool: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    search: str | None = None,
    limit: int | None = 20,
    offset: int = 0,
    store: Address | None = None,
    project: ProjectLike = None,
) -> Traces:
    """List the newest runs, and the cost of all by tenant and agent.

    `verdict`, `rule` and `tool` must hold of one and the same call.

    Args:
        tenant: Whose runs. Default: every tenant's.
        agent: Only this agent's runs.
        status: Only runs with this status. One whose process has died is `interrupted`.
        verdict: Only runs with a call that was `denied`, `asked` about or `allowed`, or that shadow mode let through
            and otherwise `would-deny` or `would-ask` about.
        rule: Only runs with a call that this rule decided, or this check, such as `invalid_arguments`.
        tool: Only runs in which the gate decided on a call of this tool.
        since: Only runs that started at or after this time: a datetime, ISO text, or a time ago such as `24h`.
        until: Only runs that started before this time.
        search: Only runs that hold all these words, in the goal, the model's text, or a call's arguments or result.
        limit: How many runs to list, or None for all.
        offset: How many of the newest to skip.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        The runs, and the costs of all that passed the filters.

    Raises:
        Refused: There is no such journal, tenant, status, verdict or time.

    Example:
        for run in traces(verdict="denied", since="7d", store="journal.db").runs:
            print(run.trace_id, run.verdicts)
    """
    if (limit or 0) < 0 or offset < 0:
        raise Refused("The limit and the offset cannot be negative.")
    wanted = TraceFilter(
        tenant=tenant,
        agent=agent,
        status=status,
        verdict=verdict,
        rule=rule,
        tool=tool,
        since=since,
        until=until,
        search=search,
    )
    opened = find_store(store, project)
    return list_traces(
        opened, wanted, slice(offset, None if limit is None else offset + limit), partial(_whole, opened)
    )


def list_traces(store: Store, wanted: TraceFilter, page: slice, shown: Shown) -> Traces:
    """What `traces` gives. A search counts a run only if its words are in what is `shown` of it."""
    if fault := wanted.fault():
        raise fault
    words = searching.words_of(wanted.search)

    def search(passed: list[Summary]) -> Iterator[Summary]:
        for run in searching.candidates(store, passed, words):
            with suppress(Refused):  # A damaged run shows no text.
                if searching.holds(run.trace_id, searching.texts_in(shown(run)), words):
                    yield run

    damaged: list[str] = []
    known = store.tenants()
    tenants = known if wanted.tenant is None else [choose_tenant(store, wanted.tenant)]
    every = chain.from_iterable(stored_runs(store, tenant, wanted, damaged) for tenant in tenants)
    found = select(every, wanted, page, search if words else None)
    found.damaged = sorted(damaged)
    for place, run in enumerate(found.runs):
        if run.verdicts is None:
            found.runs[place] = from_events(TenantStore(store, run.tenant, None), run)
        with suppress(Refused):
            if run.status == "waiting" and (state := awaited_approval(_whole(store, run))):
                found.approvals[run.trace_id] = state
    listed_names = select(found.runs, TraceFilter(), slice(0)).names  # Those of evh 0.1 are known only now.
    found.names.tools = sorted({*found.names.tools, *listed_names.tools})
    found.names.rules = sorted({*found.names.rules, *listed_names.rules})
    found.names.tenants = known
    return found


def awaited_approval(shown: dict[str, Any]) -> str | None:
    """The state of the approval that a trace waits for. Of several, that of one which still needs a person."""
    calls = (call for step in shown["steps"] for call in step["calls"])
    asked = [call["asked"] for call in calls if call["status"] == "waiting" and call.get("asked")]
    return min(asked, key=lambda each: each["status"] != "pending")["state"] if asked else None


def _whole(store: Store, run: Summary) -> dict[str, Any]:
    return dict(msgspec.to_builtins(trace(run.trace_id, tenant=run.tenant, store=store)))


def trace(
    trace_id: str,
    *,
    tenant: str | None = None,
    store: Address | None = None,
    project: ProjectLike = None,
    clock: Clock = time.time,
) -> Trace:
    """Read one run, step by step.

    Args:
        trace_id: The run's id, or its first characters.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.
        clock: Gives the time, as `time.time` does. Approvals expire by it.

    Returns:
        The run. `verified` says whether its chain was checked, which needs the store's secret.

    Raises:
        Refused: There is no such run, or its journal was edited.

    Example:
        for step in trace("4bf92f3577b3", store="journal.db").steps:
            print(step.text, [call.tool for call in step.calls])
    """
    tenant_store = open_tenant(store, project, tenant, need_secret=False)
    current = read_current(tenant_store, full_id(tenant_store, trace_id))
    start, sub_agents = current.state.start, find_sub_agents(tenant_store, current)
    found = Trace(
        run=current.run,
        goal=start.goal,
        instructions=start.instructions,
        user=start.user,
        read_only=start.read_only,
        as_of=start.as_of,
        limits=start.limits,
        documents=start.documents,
        previous=start.previous,
        tools=tenant_store.get(TOOLSET, start.toolset, list[ToolInfo]) or [],
        steps=lay_out(tenant_store, current, sub_agents, clock()),
        facts=start.facts,
        parent=start.parent.trace_id if start.parent else None,
        proxied=start.proxied,
        in_framework=start.in_framework,
        verified=tenant_store.keys is not None,
        sub_agents=sub_agents,
    )
    found.next_step = next_step(found)
    return found


def open_tenant(
    store: Address | None,
    project: ProjectLike,
    tenant: str | None,
    *,
    need_secret: bool = True,
    write: bool = False,
    decrypt: bool = False,
) -> TenantStore:
    """One tenant's part of a journal that exists. Secret arguments are read as their masks, unless `decrypt`."""
    opened = find_store(store, project, read_only=not write)
    keys = keys_of(opened) if need_secret or opened.secret() else None
    return TenantStore(opened, choose_tenant(opened, tenant), keys, SecretArguments() if decrypt else None)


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
