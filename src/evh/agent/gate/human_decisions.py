"""What a person does for a run that cannot go on: grant, refuse, or settle. Each then needs the run to be resumed."""

import time

from evh.agent.gate.approvals import APPROVAL, Approval, decide, listing
from evh.agent.gate.outcomes import is_still_running, record_outcome
from evh.agent.gate.parameters import require
from evh.agent.journal.chain import Clock, Journal, TenantStore, check_name
from evh.agent.journal.events import Settled
from evh.agent.journal.state import Call
from evh.agent.journal.traces import full_id, open_tenant
from evh.agent.stores import Address
from evh.project import ProjectLike
from evh.project.errors import Refused


def approvals(
    *,
    tenant: str | None = None,
    decided: bool = False,
    store: Address | None = None,
    project: ProjectLike = None,
    clock: Clock = time.time,
) -> list[Approval]:
    """The pending approvals, oldest first. With `decided`, the others too."""
    found = listing(open_tenant(store, project, tenant, need_secret=False), clock())
    return [each for each in found if decided or each.status == "pending"]


def approve(
    id: str,
    *,
    by: str,
    tenant: str | None = None,
    note: str | None = None,
    store: Address | None = None,
    project: ProjectLike = None,
    clock: Clock = time.time,
) -> Approval:
    return _decide(open_tenant(store, project, tenant, write=True), id, True, by, note, clock)


def refuse(
    id: str,
    *,
    by: str,
    tenant: str | None = None,
    note: str | None = None,
    store: Address | None = None,
    project: ProjectLike = None,
    clock: Clock = time.time,
) -> Approval:
    """Refuse an approval that is pending, or granted and not yet used. The model is shown the note."""
    return _decide(open_tenant(store, project, tenant, write=True), id, False, by, note, clock)


def _decide(books: TenantStore, id: str, granted: bool, by: str, note: str | None, clock: Clock) -> Approval:
    check_name("an approval", id)
    if asked := books.get(APPROVAL, id, Approval):
        books.read(asked.trace_id)  # No one is to decide for a run whose record was edited.
    return decide(books, id, granted=granted, by=by, note=note, now=clock())


def resolve(
    trace_id: str,
    *,
    happened: bool,
    by: str,
    result: str = "",
    call: int | None = None,
    tenant: str | None = None,
    store: Address | None = None,
    project: ProjectLike = None,
    clock: Clock = time.time,
) -> Call:
    """Settle a write whose outcome is unknown. One that did not happen passes the gateway again on resume."""
    check_name("a person", by)
    require(isinstance(happened, bool), "happened", "True or False")
    if result and not happened:
        raise Refused("A write that did not happen has no result.")
    books = open_tenant(store, project, tenant, write=True)
    trace_id = full_id(books, trace_id)
    with books.store.claim(books.tenant, f"run {trace_id}"):
        journal = Journal.load(books, trace_id, clock)
        journal.state.cut_off()  # The claim was free, so whoever began a write is gone.
        found = [each for each in journal.state.unknown() if call in (None, each.number)]
        if not found:
            raise Refused(f"Run {trace_id} has no write{f' numbered {call}' if call else ''} whose outcome is unknown.")
        if len(found) > 1:
            choices = ", ".join(f"{each.number} ({each.tool})" for each in found)
            raise Refused(f"Run {trace_id} has several unknown outcomes.", f"Give --call, one of: {choices}.")
        if not happened and is_still_running(journal, found[0].number):
            raise Refused("That write is still running, so it may yet happen.", "Wait for it to end.")
        record_outcome(journal, Settled(found[0].number, happened, by, result))
    return found[0]
