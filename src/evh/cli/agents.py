"""The commands over agents' runs."""

import getpass
import textwrap
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from cyclopts import Parameter

from evh.cli.options import Options
from evh.cli.terminal import count, say, show_table
from evh.project import Refused

if TYPE_CHECKING:
    from evh.agent import Approval, Call, Trace, Traces
    from evh.agent.reading import Step
    from evh.agent.replaying import Replay, Replays
    from evh.agent.whatif import WhatIf

Tenant = Annotated[str | None, Parameter(help="Whose runs. May be left out if the journal has only one tenant.")]
StoreAddress = Annotated[
    str | None, Parameter(help="The journal: a path or a postgresql:// address. Default: `store` in evh.toml.")
]
Person = Annotated[str | None, Parameter(help="Who decides. Default: your login name.")]

SHORT_ID = 12
PREVIEW = 300
EXAMPLES = 3


def traces(
    *,
    tenant: Annotated[str | None, Parameter(help="Whose runs. Default: every tenant's.")] = None,
    agent: str | None = None,
    status: str | None = None,
    limit: int = 20,
    store: StoreAddress = None,
    options: Options = Options(),
) -> None:
    """List agent runs, newest first, with their cost by tenant and agent.

    Example: evh traces --store journal.db --tenant acme --status waiting

    Parameters
    ----------
    agent
        Only this agent's runs.
    status
        Only runs that are running, waiting, unknown, failed, stopped or finished.
    limit
        How many runs to list. The costs cover all of them.
    """
    from evh.agent import reading

    found = reading.traces(tenant=tenant, agent=agent, status=status, limit=limit, store=store, project=options.project)
    options.show(found, _show_traces)
    if found.runs:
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
    from evh.agent import reading

    found = reading.trace(trace_id, tenant=tenant, store=store, project=options.project)
    options.show(found, lambda _: _show_trace(found, None if full else PREVIEW))
    run = found.run
    short, where = run.trace_id[:SHORT_ID], _where(run.tenant, store)
    if run.status == "waiting":
        options.suggest("approvals", *where)
    elif run.status == "unknown":
        options.suggest("resolve", "--help")
    elif run.model and run.status != "running":
        options.suggest("replay", short, *where)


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
        Also list those that are decided, used or expired.
    """
    from evh.agent import operating

    place: dict[str, Any] = {"tenant": tenant, "store": store, "project": options.project}
    if grant is not None and refuse is not None:
        raise Refused("Give --grant or --refuse, not both.")
    if (id := refuse if grant is None else grant) is not None:
        decide = operating.refuse if grant is None else operating.approve
        decided = decide(id, by=_person(by), note=note, **place)
        options.show(decided, _show_decided)
        return
    found = operating.approvals(decided=all, **place)
    options.show({"approvals": found}, lambda _: _show_approvals(found))
    if pending := [each for each in found if each.status == "pending"]:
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
    from evh.agent import operating

    if happened == not_happened:
        raise Refused("Say what became of the write.", "Give one of --happened and --not-happened.")
    place: dict[str, Any] = {"tenant": tenant, "store": store, "project": options.project}
    settled = operating.resolve(trace_id, happened=happened, by=_person(by), result=result, call=call, **place)
    outcome = "happened" if happened else "did not happen"
    options.show(settled, lambda _: say(f"Call {settled.number} ({settled.tool}) {outcome}. Now resume the run."))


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
    from evh.agent import replaying

    if all == (trace_id is not None):
        raise Refused("Give a run's id or --all.", "List the runs with: evh traces")
    if trace_id is not None:
        one = replaying.replay(trace_id, tenant=tenant, store=store, project=options.project)
        options.show(one, _show_replay)
        return None if one.identical else 1
    many = replaying.replay_all(tenant=tenant, store=store, project=options.project)
    options.show(many, _show_replays)
    return 1 if many.different or any(each.edited for each in many.skips) else None


def what_if(
    *,
    policy: Path,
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
        A file of Cedar rules.
    agent
        Only this agent's calls.
    """
    from evh.agent import whatif

    found = whatif.what_if(policy, tenant=tenant, agent=agent, store=store, project=options.project)
    options.show(found, _show_what_if)
    if found.changes:
        options.suggest("trace", found.changes[0].trace_ids[0][:SHORT_ID], *_where(tenant, store))


def _person(given: str | None) -> str:
    try:
        return getpass.getuser() if given is None else given
    except (KeyError, OSError):  # as in a container that runs under a bare user id
        raise Refused("You have no login name here.", "Say who decides, with --by NAME.") from None


def _where(tenant: str | None, store: str | None) -> list[str]:
    from evh.project.urls import without_secrets

    shown = store and without_secrets(store)
    return [word for pair in (("--tenant", tenant), ("--store", shown)) if pair[1] for word in map(str, pair)]


def _dollars(cost: Decimal | None) -> str:
    return "-" if cost is None else f"${cost:,.4f}"


def _field(label: str, value: str, most: int | None = None, indent: int = 0) -> None:
    """Every line after the first is indented, so that recorded text cannot pass for a line of ours."""
    if most is not None and len(value) > most:
        value = f"{value[:most]}… ({len(value) - most:,} more with --full)"
    lead = f"{' ' * indent}{label:<10}"
    say(lead + textwrap.indent(value, " " * len(lead), lambda _: True)[len(lead) :])


def _show_traces(found: "Traces") -> None:
    if not found.total:
        say("No runs.")
        return
    rows = [
        (e.trace_id[:SHORT_ID], f"{e.started_at:%m-%d %H:%M}", e.tenant, e.agent, e.status, e.steps, _dollars(e.cost))
        for e in found.runs
    ]
    show_table(["run", "began (UTC)", "tenant", "agent", "status", "steps", "cost"], rows, right=["steps", "cost"])
    if len(found.runs) < found.total:
        say(f"The newest {len(found.runs):,} of {count(found.total, 'run')}.")
    say()
    numbers = ["runs", "tokens in", "tokens out", "cost", "unpriced runs"]
    costs = [
        (
            e.tenant,
            e.agent,
            f"{e.runs:,}",
            f"{e.input_tokens:,}",
            f"{e.output_tokens:,}",
            _dollars(e.cost),
            f"{e.unpriced_runs:,}",
        )
        for e in found.costs
    ]
    show_table(["tenant", "agent", *numbers], costs, right=numbers)


def _show_trace(found: "Trace", most: int | None) -> None:
    run = found.run
    _field("Run", run.trace_id)
    _field("Agent", f"{run.agent}, for {run.tenant}" + (f", asked by {found.user}" if found.user else ""))
    reason = "or its process died, and it needs a resume" if run.status == "running" else run.reason
    _field("Status", run.status + (f" ({reason})" if reason else ""))
    _field("Began", f"{run.started_at:%Y-%m-%d %H:%M:%S} UTC, and ran for {run.seconds:,.1f} s")
    if run.model:
        cost = "cost unknown" if run.cost is None else _dollars(run.cost)
        _field("Model", f"{run.model}, {count(run.input_tokens + run.output_tokens, 'token')}, {cost}")
    if found.read_only or found.as_of:
        limits = ["read-only"] * found.read_only + ([f"as of {found.as_of:%Y-%m-%d %H:%M} UTC"] if found.as_of else [])
        _field("Held to", ", ".join(limits))
    if found.previous:
        _field("Follows", f"{found.previous}, in the conversation {run.conversation}")
    if not found.verified:
        _field("Chain", "not checked, as the journal's secret is not to hand")
    _field("Goal", found.goal, most)
    for step in found.steps:
        _show_step(step, most)


def _show_step(step: "Step", most: int | None) -> None:
    say(f"\nStep {step.number}" if step.number else "\nBefore the first step")
    if step.text:
        _field("says" if step.calls else "answers", step.text, most, 2)
    for call in step.calls:
        _field(f"call {call.number}", f"{call.tool} {call.arguments}", most, 2)
        _field(call.status, _outcome(call), most, 2)
    for note in step.notes:
        _field("note", note, most, 2)


def _outcome(call: "Call") -> str:
    facts = [
        f"rule {call.rule}" if call.rule and call.rule != call.code else None,
        call.approval and f"approval {call.approval}",
        call.settled_by and f"settled by {call.settled_by}",
        None if call.code == "policy" else call.code,
    ]
    result = "\n".join(each.text for each in call.documents) if call.documents else call.result
    lead = f"({', '.join(filter(None, facts))})" if any(facts) else None
    return " ".join(filter(None, [lead, result or call.message]))


def _show_approvals(found: "list[Approval]") -> None:
    if not found:
        say("Nothing waits for approval.")
    for place, each in enumerate(found):
        if place:
            say()
        _field("Approval", f"{each.id}, {each.status}")
        _show_request(each)


def _show_request(each: "Approval") -> None:
    # Whole, and in ASCII: a person must see all that they approve, look-alike letters included.
    arguments = msgspec.json.format(msgspec.json.encode(each.arguments), indent=0).decode()
    _field("Call", f"{each.tool} {arguments.encode('ascii', 'backslashreplace').decode()}")
    _field("Asked by", each.agent + (f", for {each.requester}" if each.requester else "") + f", in run {each.trace_id}")
    _field("Rule", f"{each.rule}" + (f": {each.reason}" if each.reason else ""))
    if each.decided_by:
        _field("Decided", f"by {each.decided_by}" + (f": {each.note}" if each.note else ""))
    else:
        _field("Expires", f"{each.expires_at:%Y-%m-%d %H:%M} UTC")


def _show_decided(decided: "Approval") -> None:
    _show_approvals([decided])
    say("\nNow resume the run.")


def _show_replay(one: "Replay") -> None:
    if one.difference is None:
        say(f"Run {one.trace_id} replays identically: {count(one.steps, 'step')}.")
        return
    what = "what the model is shown" if one.difference.kind == "shown" else "what the loop does"
    say(f"Run {one.trace_id} differs at step {one.difference.step}, in {what}.")
    _field("recorded", one.difference.recorded, indent=2)
    _field("replayed", one.difference.replayed[: PREVIEW * 4], indent=2)


def _show_replays(many: "Replays") -> None:
    for one in many.differences[:EXAMPLES]:
        _show_replay(one)
    for skip in sorted(many.skips, key=lambda each: not each.edited)[:EXAMPLES]:
        say(skip.reason)
    if max(many.different, many.skipped) > EXAMPLES:
        say("The rest are listed by --json.")
    say(f"{many.identical:,} identical, {many.different:,} different, {many.skipped:,} skipped.")


def _show_what_if(found: "WhatIf") -> None:
    say(f"{found.changed:,} of {count(found.calls, 'decision')} in {count(found.runs, 'run')} would change.")
    rows = []
    for each in found.changes:
        ids = [id[:SHORT_ID] for id in each.trace_ids[:EXAMPLES]]
        rest = [f"and {len(each.trace_ids) - EXAMPLES:,} more"] * (len(each.trace_ids) > EXAMPLES)
        rows.append((each.tool, each.rule, each.was, each.now, f"{each.calls:,}", "\n".join(ids + rest)))
    if rows:
        say()
        show_table(["tool", "new rule", "was", "would be", "calls", "runs"], rows, right=["calls"])
