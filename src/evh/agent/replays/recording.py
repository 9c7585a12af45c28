"""A finished run as data from which another agent can be tried on the same case."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from evh.agent.journal.calls_and_runs import Call, CallStatus
from evh.agent.journal.events import Decided, Document, Event, Inherited, Ruling, Totals
from evh.agent.journal.state import State
from evh.project.values import parsed


class RecordedCall(msgspec.Struct, omit_defaults=True):
    """A call and its outcome, as a dataset's item holds them."""

    name: str
    arguments: Any  # as validated, if the call got that far
    status: CallStatus
    verdict: Ruling | None = None
    code: str | None = None
    rule: str | None = None
    message: str | None = None
    result: str = ""
    documents: tuple[Document, ...] | None = None

    @classmethod
    def of(cls, call: Call) -> "RecordedCall":
        """The record of a call."""
        arguments = parsed(call.arguments) if call.validated is None else call.validated
        outcome = (call.status, call.verdict, call.code, call.rule, call.message)
        return cls(call.tool, arguments, *outcome, call.result, call.documents)


class GrantFault(msgspec.Struct):
    """From this step on, the run's grant was no good."""

    step: int
    code: str


class RunContext(msgspec.Struct, omit_defaults=True):
    """All that a run was given or that its policy saw, apart from its goal and its tools' results."""

    tenant: str
    started_at: datetime
    user: str | None = None
    read_only: bool = False
    as_of: datetime | None = None
    documents: tuple[Document, ...] = ()
    capabilities: tuple[str, ...] | None = None  # of a grant that it was given
    previous: str | None = None  # the conversation's turn before
    others_totals: dict[int, Totals] = {}  # by step: what the tenant's other runs had used
    grant_fault: GrantFault | None = None
    resumed_at: dict[int, float] = {}  # by step: when a call that had waited for a person met the policy again
    facts: dict[str, Any] = {}
    parent: Inherited | None = None

    @classmethod
    def of(cls, state: State, events: list[Event]) -> "RunContext":
        """The context of a run, from its state and events."""
        start, grant = state.start, state.grant
        others_totals: dict[int, Totals] = {}
        resumed_at: dict[int, float] = {}
        for event in events:
            if not isinstance(event, Decided):
                continue
            step = state.calls[event.call - 1].step
            if event.totals:
                others_totals[step] = {name: _used_by_others(sums) for name, sums in event.totals.items()}
            if event.approval and event.verdict != "ask":
                resumed_at[step] = event.at
        faults = [
            GrantFault(call.step, call.code) for call in state.calls if call.code and call.code.startswith("grant_")
        ]
        capabilities = grant.capabilities if grant else ()
        return cls(
            tenant=state.tenant,
            started_at=state.started_at,
            user=start.user,
            read_only=start.read_only,
            as_of=start.as_of,
            documents=start.documents,
            capabilities=None if grant and grant.default else capabilities,
            previous=start.previous,
            others_totals=others_totals,
            grant_fault=faults[0] if faults else None,
            resumed_at=resumed_at,
            facts=start.facts,
            parent=start.parent,
        )


def _used_by_others(sums: dict[str, Decimal]) -> dict[str, Decimal]:
    return {window: total - sums["run"] for window, total in sums.items() if window != "run"}
