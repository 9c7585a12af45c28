"""An approval as the ledger keeps it, and as it stands now. `gate.approvals` asks for, decides and uses them."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from evh.agent.journal.events import Origin

APPROVAL = "approval"  # its kind in the ledger

ApprovalStatus = Literal["pending", "granted", "refused", "used", "expired", "withdrawn"]

_IN_WORDS = {"pending": "waiting", "granted": "granted, not yet used"}


class Approval(msgspec.Struct, kw_only=True):
    """A request for a person's word on one exact call, and their answer.

    `arguments` are what the tool would get. `rule` is the rule that asked, and `reason` its `@reason`.
    `origins` say where each target and link came from. It is `withdrawn` if its call was decided without it.
    """

    id: str
    status: ApprovalStatus = "pending"
    tenant: str
    agent: str
    trace_id: str
    call: int
    tool: str
    arguments: dict[str, Any] | None
    rule: str | None
    reason: str | None
    requester: str | None
    asked_at: datetime
    expires_at: datetime
    decided_by: str | None = None
    decided_at: datetime | None = None
    note: str | None = None
    origins: tuple[Origin, ...] = ()

    @property
    def state(self) -> str:
        """Its status in the words that people are shown."""
        return _IN_WORDS.get(self.status, self.status)


def has_expired(approval: Approval, now: float) -> bool:
    """Whether its time is up, whatever its stored status says."""
    return now >= approval.expires_at.timestamp()


def aged(approval: Approval, now: float) -> Approval:
    """The approval as it stands now. Nothing is written when one expires."""
    if approval.status in ("pending", "granted") and has_expired(approval, now):
        approval.status = "expired"
    return approval
