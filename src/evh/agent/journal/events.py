"""What a journal holds. A run is the list of its events, and everything else about it is worked out from them."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Literal

import msgspec

from evh.models.interface import Reply, ToolCall
from evh.project.errors import Refused

Effect = Literal["read", "fetch", "write"]
Ruling = Literal["allow", "deny", "ask"]
Mode = Literal["enforce", "shadow"]
Status = Literal["running", "waiting", "unknown", "failed", "stopped", "finished"]
Moment = datetime | date | str
Totals = dict[str, dict[str, Decimal]]  # name -> window -> sum
SourceKind = Literal["goal", "trusted", "listed", "authored", "used", "untrusted"]

WINDOWS = ("run", "day", "month")  # over which a total is kept
MOVED_ON = "approval_expired"  # why a turn was stopped from outside, when its conversation went on without it


def parse_moment(value: Moment) -> datetime:
    """A time with a zone, which is UTC unless it has one. A bare date stands for the end of that day."""
    if isinstance(value, str):
        try:
            value = date.fromisoformat(value) if len(value) <= len("2000-01-01") else datetime.fromisoformat(value)
        except ValueError:
            raise Refused(f"{value!r} is not a date.", "Write it as 2026-03-01 or 2026-03-01T09:30:00Z.") from None
    if not isinstance(value, date):
        raise Refused(f"{value!r} is not a date.", "Give a datetime, a date or ISO text.")
    if not isinstance(value, datetime):
        value = datetime.combine(value, time.max)
    try:
        return value.replace(tzinfo=UTC) if value.tzinfo is None else value.astimezone(UTC)
    except OverflowError:
        raise Refused(f"{value.isoformat()} lies outside the years 1 to 9999 in UTC.") from None


class Document(msgspec.Struct, omit_defaults=True):
    """Untrusted text with the date on which it became known. A tool may return one, or a list of them.

    Args:
        text: What it says.
        date: A datetime, a date or ISO text. A run with `as_of` withholds it if this is later, or missing.
        source: Its name in the fence and in `context.untrusted`.

    Raises:
        Refused: The text is not a str, or the date cannot be read.
    """

    text: str
    date: Any = None  # a datetime, a date or ISO text; a datetime once it is made
    source: str = "document"

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise Refused(f"A document's text must be a str, not {type(self.text).__name__}.")
        if self.date is not None:
            self.date = parse_moment(self.date)


class Limits(msgspec.Struct, frozen=True):
    """The most that a run may use. None is no limit."""

    steps: int | None = None
    tokens: int | None = None
    cost: Decimal | None = None
    seconds: float | None = None
    rejections: int | None = None


class Grant(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a grant says, once its signature is checked. The token itself is never stored."""

    id: str
    tenant: str
    agent: str
    capabilities: tuple[str, ...]
    expires: float
    default: bool = False  # made by the gateway; it does not expire while a process drives its run


class ResultTrust(msgspec.Struct, frozen=True, omit_defaults=True):
    """The parts of an untrusted result that can still be the source of a value, as `@tool` declared them."""

    fields: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    authors: dict[str, tuple[str, ...]] = {}


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """A text that bears on where later values came from.

    Most kinds vouch for the values in them. `used` holds what a write or fetch was given, and `untrusted` only helps
    to explain a value to an approver.
    """

    kind: SourceKind
    text: str
    tool: str = ""  # whose result it is from, or else what it is, in words
    run: str = ""
    step: int = 0
    arguments: str = ""  # what that tool was given
    names: tuple[str, ...] = ()  # the arguments that a listed value may be used for


class Origin(msgspec.Struct, frozen=True):
    """Where one value in a call came from.

    Attributes:
        argument: The argument that holds it.
        value: A target, or a link, domain or address in another argument.
        role: Which of those two it is.
        source: `goal`, `trusted`, `listed` or `authored`. None if nothing vouches for it.
        explanation: The same in words, as in "came from the result of inbox, read at step 2".
    """

    argument: str
    value: str
    role: Literal["target", "link"]
    source: SourceKind | None = None
    explanation: str = "has no source"


class Unenforced(msgspec.Struct, frozen=True):
    """What the gate would have done to a call that shadow mode let through."""

    verdict: Literal["deny", "ask"]
    code: str
    reason: str


class Inherited(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a sub-agent takes over from the run that called it."""

    trace_id: str
    goal: str = ""  # the user's own
    untrusted: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    may_hold_secrets: bool = False  # whether the sources may quote a secret argument


class ToolInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is known of a tool apart from its code."""

    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    capability: str
    effect: Effect
    trusted: bool = False
    timeless: bool = False
    totals: dict[str, Literal["integer", "decimal"]] = {}
    targets: tuple[str, ...] = ()
    irreversible: bool = False
    trust: ResultTrust | None = None
    opaque: dict[str, str] = {}  # the arguments that no rule may read, each with the reason


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="event", tag=str.lower):
    at: float = 0  # seconds since 1970
    encrypted: str = ""  # the event as it really was, if a secret in it is masked


class Started(_Event, kw_only=True):
    """All that the run was given."""

    agent: str
    toolset: str  # the key of the tools' descriptions in the ledger
    goal: str = ""
    instructions: str = ""
    model: str | None = None  # None when the gateway works alone
    limits: Limits = Limits()
    read_only: bool = False
    as_of: datetime | None = None
    documents: tuple[Document, ...] = ()
    user: str | None = None
    conversation: str | None = None
    previous: str | None = None  # the conversation's last run
    grant: Grant | None = None  # None when the token was not genuine
    root_span: str = ""
    sampled: bool = True
    facts: dict[str, Any] = {}  # from the application, for the policy
    parent: Inherited | None = None  # if this is a sub-agent
    proxied: bool = False  # whether it is a client's connection to `evh gate`
    in_framework: bool = False  # whether its tools are a framework's own, which only that framework can run
    mode: Mode = "enforce"

    @property
    def users_goal(self) -> str:
        """A sub-agent's own goal was written by a model."""
        return self.parent.goal if self.parent else self.goal


class Resumed(_Event):
    """A process took the run up again, under this grant."""

    grant: Grant | None
    untrusted: tuple[str, ...] = ()  # what the caller had read by then, if this is a sub-agent


class Released(_Event):
    """The process let go of a run that has not ended."""


class Planned(_Event):
    """One turn of the model."""

    shown: str  # a digest of what the model was shown
    reply: Reply


class Proposed(_Event):
    """A call from another framework's agent."""

    call: ToolCall


class Received(_Event):
    """Text that reached the agent in the middle of a run, and not from a tool."""

    kind: Literal["goal", "untrusted"]  # more of the user's own words, or anyone else's
    text: str
    source: str = ""  # its name in `context.untrusted`


class Decided(_Event, kw_only=True):
    """The gateway's decision. One that allows is the record of intent, and is durable before the tool runs."""

    call: int
    verdict: Ruling = "deny"
    code: str | None = None
    message: str | None = None
    effect: Effect | None = None
    trusted: bool = False
    timeless: bool = False
    policy: Ruling | None = None  # None if the call did not get that far
    rule: str | None = None
    approval: str | None = None
    arguments: dict[str, Any] | None = None  # as validated, with defaults filled in
    amounts: dict[str, Decimal] = {}
    totals: Totals = {}
    untrusted: tuple[str, ...] = ()
    trust: ResultTrust | None = None
    origins: tuple[Origin, ...] = ()
    unenforced: Unenforced | None = None


class Returned(_Event):
    """What a tool gave back, or how it failed."""

    call: int
    status: Literal["ok", "error", "unknown", "paused"]  # A framework runs a tool that paused again, from its start.
    result: str = ""
    documents: tuple[Document, ...] | None = None
    code: str | None = None
    message: str | None = None  # for people; the model never sees it
    undone: bool = False  # the tool says that nothing happened, so its amounts are given back
    used: tuple[str, ...] = ()  # what sub-agents' writes and fetches have been given since the last result


class Settled(_Event):
    """A person, or the tool's check, found out whether a write happened."""

    call: int
    happened: bool
    by: str
    result: str = ""


class Answered(_Event):
    """An answer from another framework's agent."""

    text: str


class Suspended(_Event):
    """Another framework's agent stopped short of an answer, as when it pauses, so its run waits to be reopened."""


class Checked(_Event):
    """The verifier's word on an answer."""

    accepted: bool
    reason: str = ""


class Failed(_Event):
    """The model, the verifier or the code inside `Gateway.open` raised an error. The run can be carried on."""

    stage: Literal["plan", "verify", "caller"]
    error: str
    message: str


class Ended(_Event):
    """The run is over, and cannot be resumed."""

    status: Literal["finished", "stopped"]
    reason: str | None = None


Event = (
    Started
    | Resumed
    | Released
    | Planned
    | Proposed
    | Received
    | Decided
    | Returned
    | Settled
    | Answered
    | Suspended
    | Checked
    | Failed
    | Ended
)
