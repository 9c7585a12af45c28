"""Whether a run that is stored as `running` really is. A process that dies records nothing, but its claims are freed.

| Status | Meaning |
|---|---|
| `running` | A live process drives it |
| `open` | A live process has its session open, and no call is in progress |
| `interrupted` | No process holds it |
| `unfinished` | It has not ended, and its claims cannot be seen from here, as in a copy of the journal |
"""

from typing import NamedTuple

from evh.agent.journal.calls_and_runs import Run, RunStatus
from evh.agent.journal.chain import TenantStore
from evh.agent.journal.events import Event
from evh.agent.journal.state import State
from evh.agent.stores import Store


class Current(NamedTuple):
    """A stored run as it stands now."""

    events: list[Event]
    state: State
    run: Run  # with its true status


def read_current(tenant_store: TenantStore, trace_id: str) -> Current:
    """Read a run, and find out whether a process still drives it."""
    events, _ = tenant_store.read(trace_id)
    while True:
        state = tenant_store.fold(trace_id, events)
        status = _status(tenant_store.store, state)
        if status != "interrupted":
            break
        seen, (events, _) = len(events), tenant_store.read(trace_id)
        if len(events) == seen:  # Otherwise it was alive when first read, and may have ended since.
            state.interrupt_running_calls()
            break
    run = state.run()
    run.status = status
    return Current(events, state, run)


def _status(store: Store, state: State) -> RunStatus:
    if state.status != "running":
        return state.status
    is_held = store.is_claimed(state.tenant, f"run {state.trace_id}")
    if is_held is None:
        return "unfinished"
    if is_held:
        has_call_in_progress = any(call.status == "running" for call in state.open.values())
        return "running" if state.start.model or has_call_in_progress else "open"
    if state.start.proxied and store.is_claimed(state.tenant, f"connection {state.trace_id}"):
        return "open"  # `evh gate` lets go of a run while a person settles one of its writes.
    return "interrupted"
