"""What a person does for a run that cannot go on: grant, refuse, or settle. Each then needs the run to be resumed."""

import time

from evh.agent.gate.approvals import decide, listing
from evh.agent.gate.outcomes import is_still_running, record_outcome
from evh.agent.gate.setting_checks import require
from evh.agent.journal.approval import APPROVAL, Approval
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import Clock, Journal, TenantStore, check_name
from evh.agent.journal.events import Settled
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
    """List the approvals that wait for a person.

    Args:
        decided: Also list those that are decided, used or expired.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.
        clock: Gives the time, as `time.time` does.

    Returns:
        The approvals, oldest first.

    Raises:
        Refused: There is no such journal or tenant.
    """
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
    """Grant a pending approval. Its call runs when the run is resumed.

    Args:
        id: The approval's id, as in `run.approval`.
        by: Who decides. It is taken on trust, so sign the person in first.
        note: Why, for the record.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.
        clock: Gives the time, as `time.time` does.

    Returns:
        The approval, now granted.

    Raises:
        Refused: It is not pending, or `by` is the agent or the user who asked.

    Example:
        approve(run.approval, by="bob", store="journal.db")
        run = agent.resume_sync(run.trace_id, tenant="acme")
    """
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
    """Refuse an approval that is pending, or granted and not yet used.

    Args:
        id: The approval's id, as in `run.approval`.
        by: Who decides.
        note: Why. The model is shown it.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.
        clock: Gives the time, as `time.time` does.

    Returns:
        The approval, now refused.

    Raises:
        Refused: It is used, expired or refused already.
    """
    return _decide(open_tenant(store, project, tenant, write=True), id, False, by, note, clock)


def _decide(tenant_store: TenantStore, id: str, granted: bool, by: str, note: str | None, clock: Clock) -> Approval:
    check_name("an approval", id)
    if asked := tenant_store.get(APPROVAL, id, Approval):
        tenant_store.read(asked.trace_id)  # No one is to decide for a run whose record was edited.
    return decide(tenant_store, id, granted=granted, by=by, note=note, now=clock())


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
    """Settle a write whose outcome is unknown. One that did not happen passes the gateway again on resume.

    Args:
        trace_id: The run's id, or its first characters.
        happened: Whether the write took effect.
        by: Who found out.
        result: What the model is told that the tool returned.
        call: The call's number, if several are unknown.
        tenant: Whose runs. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml.
        project: The project whose evh.toml is read. Default: the one around the working folder.
        clock: Gives the time, as `time.time` does.

    Returns:
        The call, as it now stands.

    Raises:
        Refused: The run has no such write, or the write is still running.
        Busy: A process is driving the run.
    """
    check_name("a person", by)
    require(isinstance(happened, bool), "happened", "True or False")
    if result and not happened:
        raise Refused("A write that did not happen has no result.")
    tenant_store = open_tenant(store, project, tenant, write=True)
    trace_id = full_id(tenant_store, trace_id)
    with tenant_store.store.claim(tenant_store.tenant, f"run {trace_id}"):
        journal = Journal.load(tenant_store, trace_id, clock)
        journal.state.interrupt_running_calls()  # The claim was free, so whoever began a write is gone.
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
