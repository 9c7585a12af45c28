"""Recording what became of a call, together with what that gives back to the totals."""

from contextlib import AbstractContextManager

from evh.agent.gate import approvals, totals
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import Journal
from evh.agent.journal.events import Returned, Settled
from evh.agent.stores import Busy


def claim_write(journal: Journal, call: int) -> AbstractContextManager[object]:
    """The claim of a write that may outlive its run's, as after a time-out, and land later."""
    return journal.tenant_store.store.claim(journal.tenant_store.tenant, f"call {call} of run {journal.state.trace_id}")


def is_still_running(journal: Journal, call: int) -> bool:
    """Whether some thread or process still holds the write's claim."""
    try:
        with claim_write(journal, call):
            return False
    except Busy:
        return True


def may_still_complete(journal: Journal, call: Call) -> bool:
    """Where claims can lapse, a free one does not show that a write which nobody saw end has ended."""
    if journal.tenant_store.store.claims_can_lapse and call.code in ("interrupted", "timeout"):
        return True
    return is_still_running(journal, call.number)


def record_outcome(journal: Journal, event: Returned | Settled) -> None:
    """Commit an outcome, and give back the amounts of a call that did nothing."""
    with journal.transaction():
        if event.undone if isinstance(event, Returned) else not event.happened:
            totals.release(journal.tenant_store, journal.state.decisions[event.call])
        if isinstance(event, Returned) and event.status == "paused":
            approvals.give_back(journal.tenant_store, journal.state.open[event.call])
        journal.record(event)
