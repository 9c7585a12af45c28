"""The commands over agents' runs."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from evh.agent.journal.calls_and_runs import SHORT_ID
from evh.cli.agents_text import (
    show_approvals,
    show_decided,
    show_replay,
    show_replays,
    show_settled,
    show_suggestion,
    show_what_if,
)
from evh.cli.options import Options
from evh.cli.traces_text import PREVIEW, show_next_step, show_trace, show_traces
from evh.project import Refused
from evh.project.login import login_name

Tenant = Annotated[str | None, Parameter(help="Whose runs. May be left out if the journal has only one tenant.")]
StoreAddress = Annotated[
    str | None,
    Parameter(help="The journal: a path or a postgresql:// address. Default: `store` in evh.toml, or journal.db."),
]
Person = Annotated[str | None, Parameter(help="Who decides. Default: your login name.")]


def traces(
    *,
    tenant: Annotated[str | None, Parameter(help="Whose runs. Default: every tenant's.")] = None,
    agent: str | None = None,
    status: str | None = None,
    verdict: str | None = None,
    rule: str | None = None,
    tool: str | None = None,
    since: str | None = None,
    until: str | None = None,
    search: str | None = None,
    limit: int = 20,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """List agent runs, newest first, with their cost by tenant and agent.

    Example: evh traces --store journal.db --verdict denied --since 7d

    Parameters
    ----------
    agent
        Only this agent's runs.
    status
        Only runs that are finished, stopped, failed, waiting, unknown, running, open, interrupted or unfinished.
    verdict
        Only runs with a call that was denied, asked or allowed; in shadow mode, would-deny or would-ask.
    rule
        Only runs with a call that this rule decided.
    tool
        Only runs that called this tool. With --verdict or --rule, in the same call.
    since
        Only runs that began at or after this time: 2026-03-01, 2026-03-01T09:30 (UTC), or 30m, 24h or 7d ago.
    until
        Only runs that began before this time.
    search
        Only runs that hold all these words, in the goal, the model's text, or a call's arguments or result.
    limit
        How many runs to list. The costs cover all of them.
    """
    from evh.agent.journal import traces
    from evh.agent.journal.trace_filter import TraceFilter

    filters: dict[str, Any] = {"tenant": tenant, "agent": agent, "status": status, "since": since, "until": until}
    filters |= {"verdict": verdict, "rule": rule, "tool": tool, "search": search}
    found = traces.traces(**filters, limit=limit, store=store, project=options.project)
    options.show(found, lambda _: show_traces(found, TraceFilter(**filters)))
    if found.runs and found.runs[0].mode == "shadow":
        options.suggest("policy-suggest", "--agent", found.runs[0].agent, *_where(found.runs[0].tenant, store))
    elif found.runs:
        options.suggest("trace", found.runs[0].trace_id[:SHORT_ID], *_where(found.runs[0].tenant, store))


def trace(
    trace_id: str,
    /,
    *,
    full: bool = False,
    tenant: Tenant = None,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """Show one agent run step by step.

    Example: evh trace 4bf92f3577b3 --store journal.db --tenant acme

    Parameters
    ----------
    trace_id
        The run's id, or its first characters.
    full
        Show long texts whole.
    """
    from evh.agent.journal import traces

    found = traces.trace(trace_id, tenant=tenant, store=store, project=options.project)
    run, needed = found.run, found.next_step
    where = _where(run.tenant, store)

    def show(_: object) -> None:
        show_trace(found, None if full else PREVIEW)
        if needed:
            show_next_step(needed, options.command(*needed.command, *where) if needed.command else None)

    options.show(found, show)
    if run.model and run.status in ("finished", "stopped"):
        options.suggest("replay", run.trace_id[:SHORT_ID], *where)


def approvals(
    *,
    grant: str | None = None,
    refuse: str | None = None,
    by: Person = None,
    note: str | None = None,
    all: bool = False,
    tenant: Tenant = None,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """List the calls that wait for a person, or grant or refuse one.

    Example: evh approvals --grant 9f2c41d07a55 --by dana --store journal.db

    Parameters
    ----------
    grant
        The id of an approval to grant. Whoever asked for the call cannot.
    refuse
        The id of an approval to refuse.
    note
        Why. The model is shown the note of a refusal.
    all
        Also list those that are granted, used, refused or expired.
    """
    from evh.agent.gate import human_decisions
    from evh.agent.journal import traces

    place: dict[str, Any] = {"tenant": tenant, "store": store, "project": options.project}
    if grant is not None and refuse is not None:
        raise Refused("Give --grant or --refuse, not both.")
    if (id := refuse if grant is None else grant) is not None:
        decide = human_decisions.refuse if grant is None else human_decisions.approve
        decided = decide(id, by=_person(by), note=note, **place)
        place["tenant"] = decided.tenant
        options.show(decided, lambda _: show_decided(decided, traces.trace(decided.trace_id, **place)))
        return
    every = human_decisions.approvals(decided=True, **place)
    found = [each for each in every if all or each.status == "pending"]
    options.show({"approvals": found}, lambda _: show_approvals(found))
    if not all and (unused := sum(each.status == "granted" for each in every)):
        options.advise(f"Granted and not yet used: {unused:,}. To list those too, add --all.")
    if pending := [each for each in found if each.status == "pending"]:
        options.advise("Grant only a call that you want. To stop one, give --refuse in place of --grant.")
        options.suggest("approvals", "--grant", pending[0].id, *_where(pending[0].tenant, store))


def resolve(
    trace_id: str,
    /,
    *,
    happened: bool = False,
    not_happened: bool = False,
    result: str = "",
    call: int | None = None,
    by: Person = None,
    tenant: Tenant = None,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """Settle a write whose outcome is unknown, once you have looked in the system that it wrote to.

    Example: evh resolve 4bf92f3577b3 --happened --result "order 81 placed"

    Parameters
    ----------
    trace_id
        The run's id, or its first characters.
    happened
        The write took effect. It is never made again.
    not_happened
        It did not. On resume it passes the gateway again.
    result
        What the model is told that the tool returned.
    call
        The call's number, if several are unknown.
    """
    from evh.agent.gate import human_decisions
    from evh.agent.journal import traces

    if happened == not_happened:
        raise Refused("Say what became of the write.", "Give one of --happened and --not-happened.")
    found = traces.trace(trace_id, tenant=tenant, store=store, project=options.project)
    place: dict[str, Any] = {"tenant": found.run.tenant, "store": store, "project": options.project}
    settled = human_decisions.resolve(trace_id, happened=happened, by=_person(by), result=result, call=call, **place)
    options.show(settled, lambda _: show_settled(settled, found))


def replay(
    trace_id: str | None = None,
    /,
    *,
    all: bool = False,
    tenant: Tenant = None,
    store: StoreAddress = None,
    options: Options = Options(),
) -> int | None:
    """Run today's loop against a recorded run, with no model or tool, and report the first difference.

    Example: evh replay --all --store journal.db --tenant acme

    Parameters
    ----------
    trace_id
        The run's id, or its first characters.
    all
        Replay all of the tenant's runs that are over.
    """
    from evh.agent.replays import replay

    if all == (trace_id is not None):
        raise Refused("Give a run's id or --all.", "List the runs with: evh traces")
    if trace_id is not None:
        one = replay.replay(trace_id, tenant=tenant, store=store, project=options.project)
        options.show(one, show_replay)
        return None if one.identical else 1
    many = replay.replay_all(tenant=tenant, store=store, project=options.project)
    options.show(many, show_replays)
    has_failed = many.different or not many.identical or any(each.edited for each in many.skips)
    return 1 if has_failed else None


def what_if(
    *,
    policy: Annotated[list[str], Parameter(consume_multiple=True, negative=())],
    agent: str | None = None,
    tenant: Tenant = None,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """Try a new policy on recorded calls, and list the decisions that would change.

    Example: evh what-if --policy new.cedar --store journal.db --tenant acme

    Parameters
    ----------
    policy
        Files of Cedar rules, which count together. The word `traced` stands for the ready policy.
    agent
        Only this agent's calls.
    """
    from evh.agent.gate.policy.built_in import BY_NAME
    from evh.agent.replays import what_if

    parts: list[str | Path] = [BY_NAME.get(each) or Path(each) for each in policy]
    found = what_if.what_if(parts, tenant=tenant, agent=agent, store=store, project=options.project)
    options.show(found, show_what_if)
    if found.changes:
        options.suggest("trace", found.changes[0].trace_ids[0][:SHORT_ID], *_where(tenant, store))


def policy_suggest(
    *,
    out: Path | None = None,
    force: bool = False,
    headroom: float = 1.5,
    agent: str | None = None,
    tenant: Tenant = None,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """Draft the tightest policy that an agent's recorded calls would pass, and show its what-if.

    The draft trusts whatever those runs did, so read it before you use it.

    Example: evh policy-suggest --store journal.db --out policy.cedar

    Parameters
    ----------
    out
        Also write the draft to this file.
    force
        Replace the file if it exists.
    headroom
        A daily cap is this many times the busiest day's total.
    agent
        Whose policy. May be left out if the tenant has only one agent.
    """
    from evh.agent.replays.suggest_policy import suggest_policy
    from evh.project.files import write_atomic

    if out and out.exists() and not force:
        raise Refused(f"{out} exists already.", "Name another file, or replace it with --force.")
    found = suggest_policy(tenant=tenant, agent=agent, headroom=headroom, store=store, project=options.project)
    if out:
        write_atomic(out, found.policy.encode())
    options.show(found, show_suggestion)
    if out:
        options.advise(f"Wrote {out}. To enforce it, make it the agent's policy and take out the shadow mode.")
    else:
        options.advise("To keep the draft, add: --out policy.cedar")


def _person(given: str | None) -> str:
    if (name := login_name() if given is None else given) is None:
        raise Refused("You have no login name here.", "Say who decides, with --by NAME.")
    return name


def _where(tenant: str | None, store: str | None) -> list[str]:
    from evh.project.urls import without_secrets

    shown = store and without_secrets(store)
    return [word for pair in (("--tenant", tenant), ("--store", shown)) if pair[1] for word in map(str, pair)]
