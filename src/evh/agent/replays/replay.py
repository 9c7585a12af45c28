"""Replay: the real loop, run against a recording. It holds no model, tool, grant or policy."""

from collections import deque
from typing import Literal

import msgspec

from evh.agent.gate.sync_async import run_blocking
from evh.agent.gate.verifier import Attempt
from evh.agent.journal import transcript
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import Tampered, TenantStore, start_of
from evh.agent.journal.events import (
    MOVED_ON,
    Checked,
    Decided,
    Ended,
    Event,
    Failed,
    Planned,
    Released,
    Resumed,
    Returned,
    Settled,
)
from evh.agent.journal.state import State
from evh.agent.journal.traces import full_id, open_tenant, runs
from evh.agent.loop.steps import run_loop
from evh.agent.stores import Address
from evh.models.interface import Message
from evh.project import ProjectLike
from evh.project.errors import Refused, command
from evh.project.progress import progress


class Difference(msgspec.Struct):
    """The first point at which today's loop departs from the recording."""

    step: int
    kind: Literal["shown", "action"]  # what the model was shown, or what the loop did next
    recorded: str
    replayed: str


class Replay(msgspec.Struct):
    """The result of replaying one run."""

    trace_id: str
    identical: bool
    steps: int
    difference: Difference | None = None


class Skip(msgspec.Struct):
    """A run that could not be replayed, and why."""

    trace_id: str
    reason: str
    edited: bool


class Replays(msgspec.Struct):
    """The result of replaying all of a tenant's runs."""

    identical: int = 0
    different: int = 0
    skipped: int = 0
    differences: list[Replay] = []
    skips: list[Skip] = []


def replay(
    trace_id: str, *, tenant: str | None = None, store: Address | None = None, project: ProjectLike = None
) -> Replay:
    """Run today's loop against one recorded run. No model or tool is called.

    Args:
        trace_id: The run's id, or its first characters.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        Whether it was identical, or else the first difference.

    Raises:
        Refused: The run was edited, is not over, or used the gateway alone.
    """
    tenant_store = open_tenant(store, project, tenant, decrypt=True)
    return _replay(tenant_store, full_id(tenant_store, trace_id))


def replay_all(*, tenant: str | None = None, store: Address | None = None, project: ProjectLike = None) -> Replays:
    """Replay all of a tenant's runs that are over.

    Args:
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.

    Returns:
        The counts, each difference, and each run that was skipped with its reason.

    Raises:
        Refused: There is no such journal or tenant, or its secret is missing.
    """
    tenant_store, result = open_tenant(store, project, tenant, decrypt=True), Replays()
    with progress("Replaying", unit="runs") as task:
        for run in runs(tenant=tenant_store.tenant, store=tenant_store.store):
            task.done += 1
            try:
                one = _replay(tenant_store, run.trace_id)
                if run.status in ("running", "open", "interrupted", "unfinished"):
                    raise Refused(f"Run {run.trace_id} is not over.")
            except Refused as refusal:
                result.skips.append(Skip(run.trace_id, refusal.message, isinstance(refusal, Tampered)))
                continue
            if one.identical:
                result.identical += 1
            else:
                result.differences.append(one)
    result.different, result.skipped = len(result.differences), len(result.skips)
    return result


def _replay(tenant_store: TenantStore, trace_id: str) -> Replay:
    events, _ = tenant_store.read(trace_id)
    if not isinstance(events[-1], Ended) or start_of(events).model is None:
        _check_replayable(tenant_store.fold(trace_id, events))
    recording = _Recording(tenant_store.state(trace_id, events[:1]), events[1:])
    steps = sum(isinstance(each, Planned) for each in events)
    try:
        while recording.events:  # Once for each time that the run was resumed after a failure.
            left = len(recording.events)
            run_blocking(run_loop(recording.state, recording))
            if len(recording.events) == left:
                raise recording.differs("went no further")
    except _Diverged as diverged:
        return Replay(trace_id, diverged.difference is None, steps, diverged.difference)
    return Replay(trace_id, True, steps)


def _check_replayable(state: State) -> None:
    run, tenant = f"Run {state.trace_id}", ("--tenant", state.tenant)
    if state.start.model is None:
        raise Refused(f"{run} used the gateway alone, so it has no loop to replay.")
    state.interrupt_running_calls()
    if state.status == "waiting":
        raise Refused(f"{run} waits for approval.", f"See: {command('approvals', *tenant)}")
    if state.status == "unknown":
        raise Refused(f"{run} has an unknown outcome.", f"See: {command('trace', state.trace_id, *tenant)}")
    if state.open or (state.candidate is not None and state.status != "failed"):
        raise Refused(f"{run} holds a plan that is not yet carried out.", "Resume it first.")


def _is_from_outside(event: Event) -> bool:
    """Whether it was done to the run, and not by its loop."""
    return isinstance(event, (Resumed, Released)) or (isinstance(event, Ended) and event.reason == MOVED_ON)


class _Diverged(Exception):
    def __init__(self, difference: Difference | None) -> None:
        self.difference = difference  # None when the recording of a run that has not ended runs out


class _Recording:
    """Plays planner, gateway, verifier and clock, and objects when the loop asks for something else than it did."""

    def __init__(self, state: State, events: list[Event]) -> None:
        self.state, self.events = state, deque(events)
        self._pass_resumes()

    async def plan(self, messages: list[Message]) -> Planned | Failed:
        recorded, step = self._next(), self.state.steps + 1
        if isinstance(recorded, Failed) and recorded.stage == "plan":
            return recorded
        if not isinstance(recorded, Planned):
            raise self.differs("asked the model", step)
        if (shown := transcript.digest(messages, step)) != recorded.shown:
            news = "\n".join(
                each.content for each in transcript.unseen_messages(messages, step) if each.role != "assistant"
            )
            raise _Diverged(Difference(step, "shown", f"messages with the digest {recorded.shown}", news))
        return Planned(shown, recorded.reply)

    async def act(self, call: Call) -> None:
        while call.number in self.state.open:
            recorded = self._next()
            if not isinstance(recorded, (Decided, Returned, Settled)) or recorded.call != call.number:
                raise self.differs(f"made call {call.number} ({call.tool})")
            self._advance()

    async def verify(self, attempt: Attempt) -> Checked | Failed:
        recorded = self._next()
        if isinstance(recorded, Checked) or (isinstance(recorded, Failed) and recorded.stage == "verify"):
            return recorded
        raise self.differs("verified the answer")

    def record(self, event: Event) -> None:
        event.at = self._next().at
        if event != self._next():
            raise self.differs(self._in_words(event))
        self._advance()

    def differs(self, replayed: str, step: int = 0) -> _Diverged:
        recorded = self._next()
        step = max(step, self.state.steps + isinstance(recorded, Planned), 1)
        return _Diverged(Difference(step, "action", self._in_words(recorded), replayed))

    def _next(self) -> Event:
        if not self.events:
            raise _Diverged(None)
        return self.events[0]

    def _advance(self) -> None:
        self.state.apply(self.events.popleft())
        self._pass_resumes()

    def _pass_resumes(self) -> None:
        while self.events and _is_from_outside(self.events[0]):
            self.state.apply(self.events.popleft())

    def _in_words(self, event: Event) -> str:
        match event:
            case Planned() | Failed(stage="plan"):
                return "asked the model"
            case Decided() | Returned() | Settled():
                call = self.state.open.get(event.call)
                return f"made call {event.call}" + (f" ({call.tool})" if call else "")
            case Ended():
                return f"{event.status} ({event.reason})" if event.reason else event.status
        return "verified the answer"
