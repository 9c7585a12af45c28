"""Recording what became of a call, together with what that gives back to the totals."""

from evh.agent import totals
from evh.agent.events import Returned, Settled
from evh.agent.journal import Journal


def conclude(journal: Journal, event: Returned | Settled) -> None:
    with journal.transaction():
        if event.undone if isinstance(event, Returned) else not event.happened:
            totals.release(journal.books, journal.state.decisions[event.call])
        journal.record(event)
