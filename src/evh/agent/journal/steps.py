"""One run in full, laid out step by step from its events."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from math import inf, nextafter
from typing import Any

import msgspec

from evh.agent.journal.approval import APPROVAL, Approval, ApprovalStatus, aged
from evh.agent.journal.calls_and_runs import Call, Ruled, Run, Summary, ruling_on
from evh.agent.journal.chain import TenantStore
from evh.agent.journal.events import (
    Answered,
    Checked,
    Decided,
    Document,
    Event,
    Failed,
    Limits,
    Planned,
    Proposed,
    Received,
    Released,
    Resumed,
    Returned,
    ToolInfo,
)
from evh.agent.journal.listing import from_events, read_summary
from evh.agent.journal.liveness import Current


class ApprovalState(msgspec.Struct):
    """Where the approval that a call asked for stands now. `state` is its `status` in words."""

    status: ApprovalStatus
    state: str
    expires_at: datetime
    decided_by: str | None
    decided_at: datetime | None
    note: str | None


class TracedCall(Call):
    """A call, with what else the journal knows of it.

    Attributes:
        ruled: The gate's last verdict, and the rule or check that gave it.
        seconds: How long the tool ran. None if it did not, or was never seen to end.
        asked: Its approval, if a person was asked.
        sub_agents: The trace ids of the sub-agents that began while it ran.
    """

    ruled: Ruled | None = None
    seconds: float | None = None
    asked: ApprovalState | None = None
    sub_agents: tuple[str, ...] = ()


class Step(msgspec.Struct, kw_only=True):
    """One turn of the model, with the calls that it proposed."""

    number: int
    at: datetime | None = None
    text: str = ""
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: Decimal | None = None
    model_seconds: float | None = None  # None if the model is not evh's to call
    seconds: float | None = None  # the model's, the tools' and the verifier's; not the wait for a person
    calls: list[TracedCall] = []
    accepted: bool | None = None  # the verifier's word, if this was an answer
    notes: list[str] = []  # a rejection, a failure, a resume or more of the user's words, which came after it

    def add_time(self, seconds: float) -> float:
        """Count some time towards the step's, and give it as it was counted."""
        seconds = round(max(seconds, 0), 6)
        self.seconds = round((self.seconds or 0) + seconds, 6)
        return seconds


class NextStep(msgspec.Struct):
    """What a run that has not ended needs: in words, and as an evh command's arguments or as Python."""

    text: str
    command: list[str] | None = None
    python: str | None = None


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
    sub_agents: list[Summary] = []  # the tenant's runs that this one called, oldest first
    next_step: NextStep | None = None

    def calls(self) -> list[TracedCall]:
        """The calls of all its steps."""
        return [call for step in self.steps for call in step.calls]


def find_sub_agents(tenant_store: TenantStore, current: Current) -> list[Summary]:
    """A sub-agent names its caller, and begins while a process drives that."""
    trace_id, found = current.run.trace_id, {}
    for since, until in _times_driven(current):
        for _, stored in tenant_store.store.summaries(tenant_store.tenant, since, nextafter(until, inf)):
            run = read_summary(stored) if trace_id in str(stored) else None
            if run and run.parent == trace_id:
                found[run.trace_id] = from_events(tenant_store, run) if run.status == "running" else run
    return sorted(found.values(), key=lambda run: (run.started_at, run.trace_id))


def _times_driven(current: Current) -> Iterator[tuple[float, float]]:
    since: float | None = current.events[0].at
    for event in current.events:
        if isinstance(event, Released) and since is not None:
            yield since, event.at
            since = None
        elif isinstance(event, Resumed) and since is None:
            since = event.at
    if since is not None:
        yield since, current.events[-1].at if current.state.end else inf


def lay_out(tenant_store: TenantStore, current: Current, sub_agents: list[Summary], now: float) -> list[Step]:
    """The run's steps. One numbered 0 holds what came before the first turn, if anything did."""
    state = current.state
    steps = [Step(number=number) for number in range(state.steps + 1)]
    calls = [_traced(tenant_store, call, now) for call in state.calls]
    for call in calls:
        steps[call.step].calls.append(call)
    _describe_steps(steps, current.events, has_model=state.start.model is not None)
    _time_calls(steps, calls, current.events, sub_agents)
    return steps if steps[0].notes else steps[1:]


def _traced(tenant_store: TenantStore, call: Call, now: float) -> TracedCall:
    traced = TracedCall(*msgspec.structs.astuple(call))
    traced.ruled = ruling_on(call) if call.verdict else None
    if call.approval and (approval := tenant_store.get(APPROVAL, call.approval, Approval)):
        traced.asked = msgspec.convert(aged(approval, now), ApprovalState, from_attributes=True)
    return traced


def _describe_steps(steps: list[Step], events: list[Event], *, has_model: bool) -> None:
    step, before = steps[0], events[0].at
    for event in events:
        if isinstance(event, Planned):
            step = steps[step.number + 1]
            _describe_turn(step, event, before)
        elif isinstance(event, (Proposed, Answered)):
            step = steps[step.number + 1]
            step.at = datetime.fromtimestamp(event.at, UTC)
            step.text = event.text if isinstance(event, Answered) else ""
        elif isinstance(event, Checked):
            step.accepted = event.accepted
            step.add_time(event.at - before)
        note = _note_on(event, has_model=has_model)
        if note and not (isinstance(event, Resumed) and step.notes[-1:] == [note]):
            step.notes.append(note)
        before = event.at


def _describe_turn(step: Step, event: Planned, asked_at: float) -> None:
    reply = event.reply
    step.at = datetime.fromtimestamp(event.at, UTC)
    step.text, step.model, step.cost = reply.text, reply.model, reply.cost
    step.model_seconds = step.add_time(event.at - asked_at)
    if reply.usage:
        step.input_tokens, step.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens


def _note_on(event: Event, *, has_model: bool) -> str | None:
    match event:
        case Checked(accepted=False):
            return f"Rejected: {event.reason}"
        case Failed():
            who = {"plan": "model", "verify": "verifier", "caller": "agent's own code"}[event.stage]
            return f"The {who} failed: {event.message or event.error}"
        case Resumed() if has_model:
            return "Resumed."
        case Received(kind="goal"):
            return f"The user went on: {event.text}"
    return None


def _time_calls(steps: list[Step], calls: list[TracedCall], events: list[Event], sub_agents: list[Summary]) -> None:
    began: dict[int, float] = {}
    for event in events:
        if isinstance(event, Decided) and event.verdict == "allow":
            began[event.call] = event.at
        elif isinstance(event, Returned) and event.call in began:
            call, since = calls[event.call - 1], began.pop(event.call)
            call.seconds = (call.seconds or 0) + steps[call.step].add_time(event.at - since)
            meanwhile = (run for run in sub_agents if since <= run.started_at.timestamp() <= event.at)
            call.sub_agents += tuple(run.trace_id for run in meanwhile)
