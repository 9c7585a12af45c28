"""A tool call and a run, as callers and listings are given them. `state` works them out from the events."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

from evh.agent.journal.events import Document, Effect, Mode, Origin, Ruling, Status, Unenforced

SHORT_ID = 12  # as messages and listings write a trace id

CallStatus = Literal["proposed", "running", "waiting", "unknown", "denied", "error", "ok"]
CallVerdict = Literal["allowed", "denied", "asked", "would-deny", "would-ask"]  # The last two are shadow mode's.
# A run that is stored as `running` is shown as one of these if it is not. See `liveness`.
RunStatus = Literal[Status, "open", "interrupted", "unfinished"]


class Ruled(msgspec.Struct, frozen=True, gc=False):
    """What the gate did with some call of a run, by which listings filter.

    Attributes:
        tool: None if there is no such tool, since the name is then the model's own text.
        verdict: A call that was asked about has a second verdict once it is allowed or denied.
        rule: The policy's rule, or else the code of the check that decided.
    """

    tool: str | None
    verdict: CallVerdict
    rule: str | None


class Call(msgspec.Struct):
    """One proposed tool call, and what became of it.

    `status` is its outcome, `shown` the text for the model, and `result` what the tool returned.
    """

    number: int  # from 1 within the run
    step: int
    id: str
    tool: str
    arguments: str  # as the model wrote them
    status: CallStatus = "proposed"
    code: str | None = None  # why it was denied, or how it failed
    message: str | None = None
    effect: Effect | None = None
    verdict: Ruling | None = None
    policy: Ruling | None = None  # what the policy said, if the call got that far
    rule: str | None = None
    approval: str | None = None
    validated: dict[str, Any] | None = None
    result: str = ""  # what the tool returned: text as it is, anything else as JSON
    documents: tuple[Document, ...] | None = None  # in place of `result`, if the tool returned documents
    visible: str | None = None  # the part of the result that passed `as_of`
    shown: str = ""  # the model's message
    settled_by: str | None = None
    origins: tuple[Origin, ...] = ()  # of a write's or fetch's targets and links
    unenforced: Unenforced | None = None  # what the gate would have done, if shadow mode let the call through


def ruling_on(call: Call) -> Ruled:
    """The last decision on a call that has had one, with the rule or check that made it."""
    tool = call.tool if call.effect else None
    if would := call.unenforced:
        rule = call.rule if would.verdict == call.policy else would.code
        return Ruled(tool, "would-deny" if would.verdict == "deny" else "would-ask", rule)
    if call.verdict == "deny":
        return Ruled(tool, "denied", call.rule if call.policy == "deny" else call.code)
    return Ruled(tool, "asked" if call.verdict == "ask" else "allowed", call.rule)


class Summary(msgspec.Struct, kw_only=True, gc=False):
    """A run in one line. It is stored beside the events, so that listing runs reads none of them."""

    trace_id: str
    tenant: str
    agent: str
    started_at: datetime
    status: RunStatus
    reason: str | None  # why it stopped or failed
    model: str | None  # None when the gateway worked alone
    conversation: str | None
    steps: int
    denied: int
    input_tokens: int
    output_tokens: int
    cost: Decimal | None  # US dollars; None if any step's cost is unknown
    seconds: float  # spent running, not waiting
    mode: Mode = "enforce"
    would_stop: int = 0  # the calls that ran only because the mode is shadow
    verdicts: tuple[Ruled, ...] | None = None  # each distinct one; None as evh 0.1 stored it
    parent: str | None = None  # the run that called this one, if it is a sub-agent


class Run(Summary, kw_only=True, gc=True):
    """What `run` and `resume` give back: the summary, with the answer and every call."""

    answer: str | None
    error: str | None  # the message, when the status is `failed`
    approval: str | None  # the id to grant or refuse, when the status is `waiting`
    calls: list[Call]
