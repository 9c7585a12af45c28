"""The list of traces, and one trace, in the terminal."""

import textwrap
from typing import TYPE_CHECKING

import msgspec

from evh.agent.journal.calls_and_runs import SHORT_ID
from evh.cli.terminal import say, show_table
from evh.project.errors import listed
from evh.views.formatting import count, dollars
from evh.views.trace_words import duration, ruled_words, status_meaning

if TYPE_CHECKING:
    from evh.agent import Origin, Summary, Trace, Traces
    from evh.agent.journal.listing import Cost
    from evh.agent.journal.steps import NextStep, Step, TracedCall
    from evh.agent.journal.trace_filter import TraceFilter

PREVIEW = 300


def show_field(label: str, value: str, most: int | None = None, indent: int = 0) -> None:
    """A labelled text. Lines after the first are indented, so that recorded text cannot pass for a line of ours."""
    if most is not None and len(value) > most:
        value = f"{value[:most]}… ({len(value) - most:,} more with --full)"
    lead = f"{' ' * indent}{label:<10}"
    say(lead + textwrap.indent(value, " " * len(lead), lambda _: True)[len(lead) :])


def show_traces(found: "Traces", wanted: "TraceFilter") -> None:
    """The runs, then their cost by tenant and agent."""
    if found.damaged:
        say(f"{count(len(found.damaged), 'run')} cannot be listed, as the journal is damaged: {listed(found.damaged)}.")
    if not found.total:
        _show_none(found, wanted)
        return
    _show_runs(found, wanted)
    if not found.complete:
        say(f"The newest {len(found.runs):,} of at least {count(found.total, 'run')}. The search stopped there.")
    elif len(found.runs) < found.total:
        say(f"The newest {len(found.runs):,} of {count(found.total, 'run')}.")
    for status in sorted({each.status for each in found.runs} & {"open", "interrupted", "unfinished"}):
        advice = " `evh trace ID` says how to carry on." if status == "interrupted" else ""
        say(f"{status}: {status_meaning(status)}.{advice}")
    if shadowed := [each for each in found.runs if each.mode == "shadow"]:
        stoppable = count(sum(each.would_stop for each in shadowed), "call")
        say(f"Shadow runs were not guarded. In those listed, the gate would have stopped {stoppable}.")
    say()
    _show_costs(found.costs)


def _show_none(found: "Traces", wanted: "TraceFilter") -> None:
    if wanted != type(wanted)():
        say("No run matches.")
    elif not found.damaged:
        say("No runs.")
    names = found.names
    for noun, given, known in (
        ("agent", wanted.agent, names.agents),
        ("tool", wanted.tool, names.tools),
        ("rule", wanted.rule, names.rules),
    ):
        if known and given not in (None, *known):
            say(f"Known {noun}s: {listed(known)}.")


def _show_runs(found: "Traces", wanted: "TraceFilter") -> None:
    """The calls that were asked for take the place of the steps and the cost."""
    rows = []
    for run in found.runs:
        status = _status(run, found.approvals.get(run.trace_id))
        row = [run.trace_id[:SHORT_ID], f"{run.started_at:%m-%d %H:%M}", run.tenant, run.agent, status]
        if wanted.is_about_calls():
            calls = filter(wanted.passes, run.verdicts or ())
            row.append("\n".join(ruled_words(msgspec.structs.asdict(each)) for each in calls))
        else:
            row += [str(run.steps), dollars(run.cost)]
        rows.append(row)
    last = ["calls"] if wanted.is_about_calls() else ["steps", "cost"]
    show_table(["run", "began (UTC)", "tenant", "agent", "status", *last], rows, right=["steps", "cost"])


def _status(run: "Summary", approval: str | None) -> str:
    remarks = [f"approval {approval}"] if approval not in (None, "waiting") else []
    if run.mode == "shadow":
        remarks.append("shadow")
    return f"{run.status} ({', '.join(remarks)})" if remarks else run.status


def _show_costs(found: "list[Cost]") -> None:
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
        for e in found
    ]
    show_table(["tenant", "agent", *numbers], costs, right=numbers)


def show_trace(found: "Trace", most: int | None) -> None:
    """One run. Each text is cut to `most` characters, unless that is None."""
    run = found.run
    show_field("Run", run.trace_id)
    show_field("Agent", f"{run.agent}, for {run.tenant}" + (f", asked by {found.user}" if found.user else ""))
    reason = run.reason or status_meaning(run.status)
    show_field("Status", run.status + (f" ({reason})" if reason else ""))
    if found.proxied or found.in_framework:
        show_field("Through", "evh gate" if found.proxied else "a framework's adapter")
    if run.mode == "shadow":
        show_field("Mode", f"shadow: not guarded. The gate would have stopped {count(run.would_stop, 'call')}.")
    show_field("Began", f"{run.started_at:%Y-%m-%d %H:%M:%S} UTC, and ran for {duration(run.seconds)}")
    if run.model:
        cost = "cost unknown" if run.cost is None else dollars(run.cost)
        show_field("Model", f"{run.model}, {count(run.input_tokens + run.output_tokens, 'token')}, {cost}")
    if found.read_only or found.as_of:
        limits = ["read-only"] if found.read_only else []
        if found.as_of:
            limits.append(f"as of {found.as_of:%Y-%m-%d %H:%M} UTC")
        show_field("Held to", ", ".join(limits))
    if found.facts:
        show_field("Facts", ascii_json(found.facts), most)
    if found.parent:
        show_field("Called by", found.parent)
    for each in found.sub_agents:
        show_field("Sub-agent", f"{each.trace_id}, {each.agent}, {each.status}, {dollars(each.cost)}")
    if found.previous:
        show_field("Follows", f"{found.previous}, in the conversation {run.conversation}")
    if not found.verified:
        show_field("Chain", "not checked, as the journal's secret is not to hand")
    show_field("Goal", found.goal, most)
    for step in found.steps:
        _show_step(step, most)


def _show_step(step: "Step", most: int | None) -> None:
    figures = [] if step.seconds is None else [duration(step.seconds)]
    if step.cost is not None:
        figures.append(dollars(step.cost))
    title = f"Step {step.number}" if step.number else "Before the first step"
    say(f"\n{title} ({', '.join(figures)})" if figures else f"\n{title}")
    if step.text:
        show_field("says" if step.calls else "answers", step.text, most, 2)
    for call in step.calls:
        show_field(f"call {call.number}", f"{call.tool} {call.arguments}", most, 2)
        show_origins(call.origins, most, 2)
        if would := call.unenforced:
            what = "denied" if would.verdict == "deny" else "asked a person"
            show_field("shadow", f"The gate would have {what}. {would.reason}".rstrip(), most, 2)
        show_field(call.status, _outcome(call), most, 2)
    for note in step.notes:
        show_field("note", note, most, 2)


def _outcome(call: "TracedCall") -> str:
    facts = [
        f"rule {call.rule}" if call.rule and call.rule != call.code else None,
        f"approval {call.approval}: {call.asked.state}" if call.asked else None,
        call.settled_by and f"settled by {call.settled_by}",
        None if call.code == "policy" else call.code,
    ]
    result = "\n".join(each.text for each in call.documents) if call.documents else call.result
    lead = f"({', '.join(filter(None, facts))})" if any(facts) else None
    return " ".join(filter(None, [lead, result or call.message]))


def show_next_step(step: "NextStep", command: str | None = None) -> None:
    """What a run needs, with the whole of its command, or Python that can be pasted."""
    say()
    say(step.text, wrap=True)
    if code := command or step.python:
        say(textwrap.indent(code, "  "))


def ascii_json(value: object) -> str:
    """In ASCII, so that a look-alike letter shows."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return text.encode("ascii", "backslashreplace").decode()


def show_origins(origins: "tuple[Origin, ...]", most: int | None = None, indent: int = 0) -> None:
    """Where each of a call's targets and links came from."""
    for each in origins:
        label = "Source" if each.source else "No source"
        value = ascii_json(each.value)
        what = f"{each.argument}={value}" if each.role == "target" else f"{value} in {each.argument}"
        show_field(label.lower() if indent else label, f"for {what},\nwhich {each.explanation}", most, indent)
