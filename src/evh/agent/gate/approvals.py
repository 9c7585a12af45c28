"""Approvals: a person's word on one exact call."""

import os
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

from evh.agent.gate.denial import Denied
from evh.agent.journal.approval import APPROVAL, Approval, aged, has_expired
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import TenantStore, check_name
from evh.agent.journal.events import Decided
from evh.agent.journal.state import State
from evh.project.errors import Refused, unknown
from evh.project.hashing import canonical

EXPIRED = "The approval has expired."


def request(tenant_store: TenantStore, state: State, call: Call, decision: Decided, seconds: float) -> str:
    """Store a pending approval that lasts this many seconds, and give its id."""
    now = datetime.fromtimestamp(decision.at, UTC)
    decision = tenant_store.secrets.masked_decision(call.tool, decision)
    approval = Approval(
        id=os.urandom(6).hex(),
        tenant=state.tenant,
        agent=state.start.agent,
        trace_id=state.trace_id,
        call=call.number,
        tool=call.tool,
        arguments=decision.arguments,
        rule=decision.rule,
        reason=decision.message,
        requester=state.requester,
        origins=decision.origins,
        asked_at=now,
        expires_at=now + timedelta(seconds=seconds),
    )
    tenant_store.put(APPROVAL, approval.id, approval)
    return approval.id


def find(tenant_store: TenantStore, call: Call) -> Approval | None:
    """The approval that was asked for this very call. No other can stand in for it."""
    return tenant_store.get(APPROVAL, call.approval, Approval) if call.approval else None


def check(approval: Approval, call: Call, decision: Decided) -> None:
    """Passes an approval that is pending or granted, and still good for this call."""
    check_not_refused(approval)
    check_unused(approval)
    check_same_call(approval, call, decision)
    check_expiry(approval, decision.at)


def check_not_refused(approval: Approval) -> None:
    """Deny a call that a person refused."""
    if approval.status == "refused":
        raise Denied("approval_refused", f"A person refused this call. {approval.note or ''}".rstrip())


def check_unused(approval: Approval) -> None:
    """Deny a call whose approval has served already."""
    if approval.status in ("used", "withdrawn"):
        raise Denied("approval_used", "The approval has been used.")


def check_same_call(approval: Approval, call: Call, decision: Decided) -> None:
    """Deny a call whose arguments are no longer those that were approved."""
    if approval.tool != call.tool or _differ(approval.arguments, decision.arguments):
        raise Denied("approval_mismatch", "The approval was for other arguments.")


def check_approvable(first: dict[str, Any] | None, again: dict[str, Any]) -> None:
    """Nobody should be asked about arguments that will be different by the time that the call runs."""
    if _differ(first, again):
        problem = "This call needs an approval, but a default or computed value in its arguments changes each time."
        raise Denied("approval_mismatch", f"{problem} Give every argument.")


def _differ(first: object, second: object) -> bool:
    return canonical(_unordered(first)) != canonical(_unordered(second))


def _unordered(value: Any) -> Any:
    """Each process lists a set in its own order. A call's text is fixed, so no true list can have been reordered."""
    if isinstance(value, dict):
        return {key: _unordered(each) for key, each in value.items()}
    return sorted(map(_unordered, value), key=canonical) if isinstance(value, list) else value


def check_expiry(approval: Approval, now: float) -> None:
    """Deny a call whose approval has expired."""
    if has_expired(approval, now):
        raise Denied("approval_expired", EXPIRED)


def is_open(approval: Approval | None, now: float) -> bool:
    """Whether it could still let its call run."""
    return approval is not None and aged(approval, now).status in ("pending", "granted")


def is_granted(approval: Approval) -> bool:
    """Whether a person has said yes."""
    return approval.status == "granted"


def close(tenant_store: TenantStore, approval: Approval, decision: Decided) -> None:
    """The call has its answer, so the approval can serve no other."""
    if approval.status in ("pending", "granted"):
        if decision.verdict == "allow" and approval.status == "granted":
            approval.status = "used"
        else:
            approval.status = "expired" if has_expired(approval, decision.at) else "withdrawn"
        tenant_store.put(APPROVAL, approval.id, approval)


def give_back(tenant_store: TenantStore, call: Call) -> None:
    """The call's tool paused and will be run again, so its approval is not used up yet."""
    if approval := find(tenant_store, call):
        approval.status = "granted"
        tenant_store.put(APPROVAL, approval.id, approval)


def decide(tenant_store: TenantStore, id: str, *, granted: bool, by: str, note: str | None, now: float) -> Approval:
    """Record a person's yes or no."""
    check_name("an approver", by)
    check_name("an approval", id)
    note = note and note.encode(errors="replace").decode()
    with tenant_store.store.transaction(tenant_store.tenant):
        approval = tenant_store.get(APPROVAL, id, Approval)
        if approval is None:
            pending = [each.id for each in listing(tenant_store, now) if each.status == "pending"]
            raise unknown("approval", id, pending, f"the tenant {tenant_store.tenant!r}", "None is pending.")
        status = aged(approval, now).status
        if status != "pending" and not (status == "granted" and not granted):  # A grant can be taken back until used.
            raise Refused(f"The approval {id} is {status}, so it cannot be {'granted' if granted else 'refused'}.")
        if granted:
            check_approver(approval, by)
        approval.status = "granted" if granted else "refused"
        approval.decided_by, approval.decided_at, approval.note = by, datetime.fromtimestamp(now, UTC), note
        tenant_store.put(APPROVAL, id, approval)
    return approval


def check_approver(approval: Approval, by: str) -> None:
    """Refuse an approver who is the agent, or the user who asked."""
    if _plain(by) in (_plain(approval.agent), _plain(approval.requester or "")):
        raise Refused(f"{by} asked for this call, and so cannot approve it.", "Someone else must.")


def listing(tenant_store: TenantStore, now: float) -> list[Approval]:
    """A tenant's approvals as they stand now, oldest first."""
    return sorted((aged(each, now) for each in tenant_store.scan(APPROVAL, Approval)), key=lambda each: each.asked_at)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
