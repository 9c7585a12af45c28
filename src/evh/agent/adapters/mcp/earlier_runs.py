"""What other connections have left open. A client that loses its gate connects again and makes the same call."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import msgspec

from evh.agent.gate import approvals
from evh.agent.gate.gateway import Gateway
from evh.agent.journal.calls_and_runs import Call, Summary
from evh.agent.journal.state import State
from evh.agent.stores import Busy

OPEN_CONNECTIONS = "connections"  # in the ledger, by agent: when each run that has not ended began


class Leftover(NamedTuple):
    """A call of another connection's run."""

    trace_id: str
    call: Call


class Leftovers(NamedTuple):
    """The calls of other connections that bear on this one's."""

    unknown: list[Leftover]
    granted: list[Leftover]  # approved after their client had gone
    happened: list[Call]  # writes that a person has since found to have happened


class EarlierRuns:
    """The runs of one gate that have not ended. They are listed in the ledger, so finding them reads no others."""

    def __init__(self, gateway: Gateway, tenant: str) -> None:
        self._gateway, self._tenant, self._store = gateway, tenant, gateway.store
        self._tenant_store = gateway.tenant_store(tenant)
        self._states: dict[str, tuple[int, State]] = {}  # each with how many events it was made of

    def claim(self, trace_id: str) -> AbstractContextManager[object]:
        """Held for as long as a run's client is connected. The run's own claim is let go while it needs a person."""
        return self._store.claim(self._tenant, f"connection {trace_id}")

    def add(self, state: State) -> None:
        """List a run that has begun."""
        with self._store.transaction(self._tenant):
            self._put(self._listed() | {state.trace_id: state.start.at})

    def remove(self, trace_id: str) -> None:
        """Drop a run that has ended."""
        with self._store.transaction(self._tenant):
            self._put({id: started for id, started in self._listed().items() if id != trace_id})

    def leftovers(self, own_id: str) -> Leftovers:
        """Look at the other runs, and end those that nobody will come back to."""
        found = Leftovers([], [], [])
        for trace_id, started in self._listed().items():
            if trace_id == own_id:
                continue
            is_connected = self._is_connected(trace_id)
            state = self._state(trace_id, started, only_if_unknown=is_connected)
            if state is None:
                continue
            if not is_connected:
                state = self._wind_up(state)
                found.granted.extend(self._granted(state))
            found.unknown.extend(Leftover(trace_id, call) for call in state.unknown())
            found.happened.extend(call for call in state.calls if call.settled_by and call.status == "ok")
        return found

    def _is_connected(self, trace_id: str) -> bool:
        try:
            # In a transaction, so that two gates which look at once do not take each other for the run's client.
            with self._store.transaction(self._tenant), self.claim(trace_id):
                return False
        except Busy:
            return True

    def _state(self, trace_id: str, started: float, *, only_if_unknown: bool) -> State | None:
        heads = self._store.heads(self._tenant, started, started + 0.001)
        head = next((each for each in heads if each.trace_id == trace_id), None)
        if head is None or (only_if_unknown and msgspec.json.decode(head.summary, type=Summary).status != "unknown"):
            return None
        if self._states.get(trace_id, (0,))[0] != head.length:
            events, _ = self._tenant_store.read(trace_id)
            self._states[trace_id] = (len(events), self._tenant_store.fold(trace_id, events))
        return self._states[trace_id][1]

    def _wind_up(self, state: State) -> State:
        """Record that a run's gate has gone: a write that was running becomes unknown, and the run ends if it can."""
        was_killed = not state.root_exported or any(call.status == "running" for call in state.open.values())
        if state.end is None and (was_killed or not self._needs_a_person(state)):
            with suppress(Busy), self._gateway.reopen(state.trace_id, tenant=self._tenant) as session:
                state = session.state
        state.interrupt_running_calls()  # in case that another process had the run
        if state.end:
            self.remove(state.trace_id)
        return state

    def _needs_a_person(self, state: State) -> bool:
        asked = (approvals.find(self._tenant_store, call) for call in state.paused.values())
        return bool(state.unknown()) or any(approvals.is_open(each, self._gateway.clock()) for each in asked)

    def _granted(self, state: State) -> Iterator[Leftover]:
        for call in state.open.values():
            approval = approvals.find(self._tenant_store, call)
            if approval and approvals.is_granted(approval) and approvals.is_open(approval, self._gateway.clock()):
                yield Leftover(state.trace_id, call)

    def _listed(self) -> dict[str, float]:
        return self._tenant_store.get(OPEN_CONNECTIONS, self._gateway.name, dict[str, float]) or {}

    def _put(self, runs: dict[str, float]) -> None:
        self._tenant_store.put(OPEN_CONNECTIONS, self._gateway.name, runs)
