"""How to carry on a run that has not ended. Only the application has the tools, so no command can resume one."""

from evh.agent.journal.calls_and_runs import SHORT_ID, Call
from evh.agent.journal.secret_arguments import MASK
from evh.agent.journal.steps import NextStep, Trace, TracedCall

_WHY = {
    "interrupted": "No process is driving this run: its process died or was stopped, or it has yet to be resumed.",
    "unfinished": "This run has not ended. Whether its process is alive cannot be seen from this copy of the journal.",
    "failed": "This run failed, and can go on from where it stopped.",
    "waiting": "The agent stopped short of an answer.",
}
_AFTER_APPROVAL = {
    "granted": "The approval is granted, and the call has not been made yet.",
    "refused": "The approval was refused, and the agent has not been told yet.",
    "expired": "The approval has expired, so the call will be denied.",
}


def next_step(trace: Trace) -> NextStep | None:
    """What the run needs. None if it has ended, or a process is driving it."""
    run, calls = trace.run, trace.calls()
    if run.status in ("finished", "stopped", "running", "open"):
        return None
    why = _WHY.get(run.status, "")
    if unknown := [call for call in calls if call.status == "unknown"]:
        number = unknown[0].number
        text = f"Call {number} is a write that may have happened. Find out, then add --happened or --not-happened to:"
        which = ["--call", str(number)] if len(unknown) > 1 else []
        return NextStep(f"{why} {text}".strip(), ["resolve", run.trace_id[:SHORT_ID], *which])
    waiting = [call for call in calls if call.status == "waiting"]
    for call in waiting:
        if call.approval and _approval_status(call) == "pending":
            text = f"Call {call.number} waits for a person to grant or refuse it:"
            return NextStep(text, ["approvals", "--grant", call.approval])
    if waiting:
        why = _AFTER_APPROVAL.get(_approval_status(waiting[0]), "")
    resume = how_to_resume(trace, waiting[0] if waiting else None)
    return NextStep(f"{why} {resume.text}".strip(), python=resume.python)


def how_to_resume(trace: Trace, call: Call | None) -> NextStep:
    """As Python that can be pasted. `call` is the one that a person has just decided or settled."""
    if trace.proxied and call:
        return NextStep("The gate acts on this when the client next calls the tool.")
    if trace.proxied:
        return NextStep("To carry on, connect the client again. That begins a new run.")
    run = trace.run
    which = f"{run.trace_id[:SHORT_ID]!a}, tenant={run.tenant!a}"
    if run.model:
        python = f"agent.resume_sync({which})"
    elif trace.in_framework:
        python = f"with gateway.reopen({which}) as session:\n    ...  # resume the agent in its framework's own way"
    else:
        python = f"with gateway.reopen({which}) as session:\n    {_made_again(call)}  # and carry on"
    return NextStep("Resume the run, in your application:", python=python)


def _made_again(call: Call | None) -> str:
    if call is None or call.status == "ok":
        return "pass"
    arguments = "the_same_arguments" if MASK in call.arguments else ascii(call.arguments)
    return f"session.call_sync({call.tool!a}, {arguments})"


def _approval_status(call: TracedCall) -> str:
    return call.asked.status if call.asked else ""
