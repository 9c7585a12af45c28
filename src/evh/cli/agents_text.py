"""Agents' runs in the terminal: traces, approvals, replays and what-ifs."""

import textwrap
from typing import TYPE_CHECKING

import msgspec

from evh.agent.journal.traces import SHORT_ID
from evh.cli.terminal import say, show_table
from evh.views.formatting import count, dollars

if TYPE_CHECKING:
    from evh.agent import Approval, Call, Origin, Summary, Trace, Traces
    from evh.agent.journal.traces import Step
    from evh.agent.replays.replay import Replay, Replays
    from evh.agent.replays.suggest_policy import Suggestion
    from evh.agent.replays.what_if import WhatIf

PREVIEW = 300
EXAMPLES = 3


def _field(label: str, value: str, most: int | None = None, indent: int = 0) -> None:
    """Every line after the first is indented, so that recorded text cannot pass for a line of ours."""
    if most is not None and len(value) > most:
        value = f"{value[:most]}… ({len(value) - most:,} more with --full)"
    lead = f"{' ' * indent}{label:<10}"
    say(lead + textwrap.indent(value, " " * len(lead), lambda _: True)[len(lead) :])


def show_traces(found: "Traces") -> None:
    """The runs, then their cost by tenant and agent."""
    if not found.total:
        say("No runs.")
        return
    rows = [
        (e.trace_id[:SHORT_ID], f"{e.started_at:%m-%d %H:%M}", e.tenant, e.agent, _status(e), e.steps, dollars(e.cost))
        for e in found.runs
    ]
    show_table(["run", "began (UTC)", "tenant", "agent", "status", "steps", "cost"], rows, right=["steps", "cost"])
    if len(found.runs) < found.total:
        say(f"The newest {len(found.runs):,} of {count(found.total, 'run')}.")
    if shadowed := [each for each in found.runs if each.mode == "shadow"]:
        stoppable = count(sum(each.would_stop for each in shadowed), "call")
        say(f"Shadow runs were not guarded. In those listed, the gate would have stopped {stoppable}.")
    say()
    numbers = ["runs", "tokens in", "tokens out", "cost", "unpriced runs"]
    costs = [
        (
            e.tenant,
            e.agent,
            f"{e.runs:,}",
            f"{e.input_tokens:,}",
            f"{e.output_tokens:,}",
            dollars(e.cost),
            f"{e.unpriced_runs:,}",
        )
        for e in found.costs
    ]
    show_table(["tenant", "agent", *numbers], costs, right=numbers)


def _status(run: "Summary") -> str:
    return f"{run.status} (shadow)" if run.mode == "shadow" else run.status


def show_trace(found: "Trace", most: int | None) -> None:
    """One run. Each text is cut to `most` characters, unless that is None."""
    run = found.run
    _field("Run", run.trace_id)
    _field("Agent", f"{run.agent}, for {run.tenant}" + (f", asked by {found.user}" if found.user else ""))
    reason = "or its process died, and it needs a resume" if run.status == "running" else run.reason
    _field("Status", run.status + (f" ({reason})" if reason else ""))
    if run.mode == "shadow":
        _field("Mode", f"shadow: not guarded. The gate would have stopped {count(run.would_stop, 'call')}.")
    _field("Began", f"{run.started_at:%Y-%m-%d %H:%M:%S} UTC, and ran for {run.seconds:,.1f} s")
    if run.model:
        cost = "cost unknown" if run.cost is None else dollars(run.cost)
        _field("Model", f"{run.model}, {count(run.input_tokens + run.output_tokens, 'token')}, {cost}")
    if found.read_only or found.as_of:
        limits = ["read-only"] if found.read_only else []
        if found.as_of:
            limits.append(f"as of {found.as_of:%Y-%m-%d %H:%M} UTC")
        _field("Held to", ", ".join(limits))
    if found.facts:
        _field("Facts", _ascii_json(found.facts), most)
    if found.parent:
        _field("Called by", found.parent)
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
        _show_origins(call.origins, most, 2)
        if would := call.unenforced:
            what = "denied" if would.verdict == "deny" else "asked a person"
            _field("shadow", f"The gate would have {what}. {would.reason}".rstrip(), most, 2)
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


def show_approvals(found: "list[Approval]") -> None:
    """Each approval, with its call and where the call's values came from."""
    if not found:
        say("Nothing waits for approval.")
    for place, each in enumerate(found):
        if place:
            say()
        _field("Approval", f"{each.id}, {each.status}")
        _show_request(each)


def _ascii_json(value: object) -> str:
    """In ASCII, so that a look-alike letter shows."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return text.encode("ascii", "backslashreplace").decode()


def _show_origins(origins: "tuple[Origin, ...]", most: int | None = None, indent: int = 0) -> None:
    for each in origins:
        label = "Source" if each.source else "No source"
        name = each.argument if each.role == "target" else f"in {each.argument},"
        _field(label.lower() if indent else label, f"{name} {_ascii_json(each.value)} {each.explanation}", most, indent)


def _show_request(each: "Approval") -> None:
    _field("Call", f"{each.tool} {_ascii_json(each.arguments)}")  # Whole: a person must see all that they approve.
    _show_origins(each.origins)
    _field("Asked by", each.agent + (f", for {each.requester}" if each.requester else "") + f", in run {each.trace_id}")
    _field("Rule", f"{each.rule}" + (f": {each.reason}" if each.reason else ""))
    if each.decided_by:
        _field("Decided", f"by {each.decided_by}" + (f": {each.note}" if each.note else ""))
    else:
        _field("Expires", f"{each.expires_at:%Y-%m-%d %H:%M} UTC")


def show_decided(decided: "Approval", found: "Trace") -> None:
    """An approval that was just decided, and how to resume its run."""
    show_approvals([decided])
    _show_resume(found, found.run.calls[decided.call - 1])


def show_settled(call: "Call", found: "Trace") -> None:
    """A write that was just settled, and how to resume its run."""
    say(f"Call {call.number} ({call.tool}) {'happened' if call.status == 'ok' else 'did not happen'}.")
    _show_resume(found, call)


def _show_resume(found: "Trace", call: "Call") -> None:
    """As Python that can be pasted. Only the application has the tools, so no command can do it."""
    if found.proxied:
        say("\nThe gate acts on this when the client next calls the tool.")
        return
    run = found.run
    which = f"{run.trace_id[:SHORT_ID]!a}, tenant={run.tenant!a}"
    say("\nNow resume the run, in your application:")
    if run.model:
        say(f"  agent.resume_sync({which})")
    elif found.in_framework:
        say(f"  with gateway.reopen({which}) as session:\n      ...  # resume the agent in its framework's own way")
    else:
        again = "pass" if call.status == "ok" else f"session.call_sync({call.tool!a}, {call.arguments!a})"
        say(f"  with gateway.reopen({which}) as session:\n      {again}  # and carry on")


def show_replay(one: "Replay") -> None:
    """That a run replays identically, or its first difference."""
    if one.difference is None:
        say(f"Run {one.trace_id} replays identically: {count(one.steps, 'step')}.")
        return
    what = "what the model is shown" if one.difference.kind == "shown" else "what the loop does"
    say(f"Run {one.trace_id} differs at step {one.difference.step}, in {what}.")
    _field("recorded", one.difference.recorded, indent=2)
    _field("replayed", one.difference.replayed[: PREVIEW * 4], indent=2)


def show_replays(many: "Replays") -> None:
    """The first differences and skips, then the counts."""
    for one in many.differences[:EXAMPLES]:
        show_replay(one)
    for skip in sorted(many.skips, key=lambda each: not each.edited)[:EXAMPLES]:
        say(skip.reason)
    if max(many.different, many.skipped) > EXAMPLES:
        say("The rest are listed by --json.")
    say(f"{many.identical:,} identical, {many.different:,} different, {many.skipped:,} skipped.")
    if not many.identical + many.different:
        say("No run could be replayed, so nothing was tested.")


def show_suggestion(found: "Suggestion") -> None:
    """A drafted policy, what it leaves open, and its what-if."""
    say(found.policy)
    if found.unrestricted:
        say(
            f"No rule limits these, as their values are prose or too varied: {', '.join(found.unrestricted)}.",
            wrap=True,
        )
    show_what_if(found.what_if)
    say()
    say(found.caution, wrap=True)


def show_what_if(found: "WhatIf") -> None:
    """The decisions that would change, by tool and rule."""
    say(f"{found.changed:,} of {count(found.calls, 'decision')} in {count(found.runs, 'run')} would change.")
    if found.untraced:
        calls, tools = count(sum(found.untraced.values()), "call"), ", ".join(sorted(found.untraced))
        say(f"The policy reads origins, but {calls} had no `targets` declared, and so none traced: {tools}.")
        say("Such a call is judged as having no target. Declare `targets`, record new runs, and try again.")
    rows = []
    for each in found.changes:
        ids = [id[:SHORT_ID] for id in each.trace_ids[:EXAMPLES]]
        if len(each.trace_ids) > EXAMPLES:
            ids.append(f"and {len(each.trace_ids) - EXAMPLES:,} more")
        rows.append((each.tool, each.rule, each.was, each.now, f"{each.calls:,}", "\n".join(ids)))
    if rows:
        say()
        show_table(["tool", "new rule", "was", "would be", "calls", "runs"], rows, right=["calls"])
