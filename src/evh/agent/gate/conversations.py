"""Making a run the next turn of a conversation."""

from evh.agent.gate import approvals
from evh.agent.journal.approval import has_expired
from evh.agent.journal.chain import Clock, Journal, TenantStore
from evh.agent.journal.events import MOVED_ON, Decided, Ended, Started
from evh.agent.journal.state import State
from evh.project.errors import Refused, command

CONVERSATION = "conversation"  # the kind, in the ledger, under which each one's last turn is kept


def continue_conversation(tenant_store: TenantStore, start: Started, clock: Clock) -> State | None:
    """Link `start` to its conversation's last turn, and give the state that this turn left."""
    assert start.conversation is not None
    start.previous = tenant_store.get(CONVERSATION, start.conversation, str)
    before = tenant_store.history(start.previous)
    if before is None:
        return None
    if before.start.agent != start.agent:
        raise Refused(f"The conversation {start.conversation!r} belongs to the agent {before.start.agent!r}.")
    earlier = before.start.as_of
    if start.as_of is not None and (earlier is None or start.as_of < earlier):
        raise Refused(f"The conversation {start.conversation!r} may already hold material from after that as_of.")
    start.as_of = start.as_of or earlier
    if _waits_in_vain(tenant_store, before, clock()):
        return _end_expired_turn(tenant_store, before.trace_id, clock)
    if before.end is None and (before.open or before.candidate is not None):
        raise Refused(
            f"The last turn of the conversation {start.conversation!r} is not over: its status is {before.status}.",
            f"Resume it first. See: {command('trace', before.trace_id, '--tenant', tenant_store.tenant)}",
        )
    return before


def _waits_in_vain(tenant_store: TenantStore, state: State, now: float) -> bool:
    """Whether all that holds the run is approvals whose time is up."""
    if state.status != "waiting" or any(call.status == "running" for call in state.open.values()):
        return False
    asked = [approvals.find(tenant_store, call) for call in state.paused.values()]
    return all(each and has_expired(each, now) for each in asked)


def _end_expired_turn(tenant_store: TenantStore, trace_id: str, clock: Clock) -> State:
    with tenant_store.store.claim(tenant_store.tenant, f"run {trace_id}"):
        journal = Journal.load(tenant_store, trace_id, clock)
        with journal.transaction():
            for call in list(journal.state.paused.values()):
                denial = Decided(call=call.number, effect=call.effect, approval=call.approval, at=journal.now())
                denial.arguments, denial.code, denial.message = call.validated, "approval_expired", approvals.EXPIRED
                if asked := approvals.find(tenant_store, call):
                    approvals.close(tenant_store, asked, denial)
                journal.record(denial)
            journal.record(Ended("stopped", MOVED_ON))
    return journal.state
