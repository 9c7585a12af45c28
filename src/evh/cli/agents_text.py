"""Agents' runs in the terminal: approvals, replays and what-ifs."""

from typing import TYPE_CHECKING

from evh.agent.journal.calls_and_runs import SHORT_ID
from evh.cli.terminal import say, show_table
from evh.cli.traces_text import PREVIEW, ascii_json, show_field, show_next_step, show_origins
from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.agent import Approval, Call, Trace
    from evh.agent.replays.replay import Replay, Replays
    from evh.agent.replays.suggest_policy import Suggestion
    from evh.agent.replays.what_if import WhatIf

EXAMPLES = 3


def show_approvals(found: "list[Approval]") -> None:
    """Each approval, with its call and where the call's values came from."""
    if not found:
        say("Nothing waits for approval.")
    for place, each in enumerate(found):
        if place:
            say()
        show_field("Approval", f"{each.id}, {each.state}")
        _show_request(each)


def _show_request(each: "Approval") -> None:
    show_field("Call", f"{each.tool} {ascii_json(each.arguments)}")  # Whole: a person must see all that they approve.
    show_origins(each.origins)
    show_field(
        "Asked by", each.agent + (f", for {each.requester}" if each.requester else "") + f", in run {each.trace_id}"
    )
    show_field("Rule", f"{each.rule}" + (f": {each.reason}" if each.reason else ""))
    if each.decided_by:
        show_field("Decided", f"by {each.decided_by}" + (f": {each.note}" if each.note else ""))
    if each.status in ("pending", "granted", "expired"):
        show_field("Expired" if each.status == "expired" else "Expires", f"{each.expires_at:%Y-%m-%d %H:%M} UTC")


def show_decided(decided: "Approval", found: "Trace") -> None:
    """An approval that was just decided, and how to resume its run."""
    show_approvals([decided])
    _show_resume(found, found.run.calls[decided.call - 1])


def show_settled(call: "Call", found: "Trace") -> None:
    """A write that was just settled, and how to resume its run."""
    say(f"Call {call.number} ({call.tool}) {'happened' if call.status == 'ok' else 'did not happen'}.")
    _show_resume(found, call)


def _show_resume(found: "Trace", call: "Call") -> None:
    from evh.agent.journal.next_step import how_to_resume

    show_next_step(how_to_resume(found, call))


def show_replay(one: "Replay") -> None:
    """That a run replays identically, or its first difference."""
    if one.difference is None:
        say(f"Run {one.trace_id} replays identically: {count(one.steps, 'step')}.")
        return
    what = "what the model is shown" if one.difference.kind == "shown" else "what the loop does"
    say(f"Run {one.trace_id} differs at step {one.difference.step}, in {what}.")
    show_field("recorded", one.difference.recorded, indent=2)
    show_field("replayed", one.difference.replayed[: PREVIEW * 4], indent=2)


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
