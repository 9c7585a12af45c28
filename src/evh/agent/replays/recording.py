"""A finished run as data from which another agent can be tried on the same case."""

from datetime import datetime
from typing import Any

import msgspec

from evh.agent.journal.events import Decided, Document, Event, Ruling, Totals
from evh.agent.journal.state import Call, CallStatus, State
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

    @classmethod
    def of(cls, state: State, events: list[Event]) -> "RunContext":
        """The context of a run, from its state and events."""
        start, grant, others = state.start, state.grant, dict[int, Totals]()
        for event in events:
            if isinstance(event, Decided) and event.totals:
                others[state.calls[event.call - 1].step] = {
                    name: {window: total - sums["run"] for window, total in sums.items() if window != "run"}
                    for name, sums in event.totals.items()
                }
        again = (each for each in events if isinstance(each, Decided) and each.approval and each.verdict != "ask")
        return cls(
            state.tenant,
            state.started_at,
            start.user,
            start.read_only,
            start.as_of,
            start.documents,
            None if grant and grant.default else grant.capabilities if grant else (),
            start.previous,
            others,
            next((GrantFault(c.step, c.code) for c in state.calls if c.code and c.code.startswith("grant_")), None),
            {state.calls[each.call - 1].step: each.at for each in again},
        )
