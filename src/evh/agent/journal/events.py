"""What a journal holds. A run is the list of its events, and everything else about it is worked out from them."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Literal

import msgspec

from evh.models.interface import Reply, ToolCall
from evh.project.errors import Refused

Effect = Literal["read", "write"]
Ruling = Literal["allow", "deny", "ask"]
Status = Literal["running", "waiting", "unknown", "failed", "stopped", "finished"]
Moment = datetime | date | str
Totals = dict[str, dict[str, Decimal]]  # name -> window -> sum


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
    default: bool = False  # made by the gateway, which renews it on resume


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


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="event", tag=str.lower):
    at: float = 0  # seconds since 1970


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


class Resumed(_Event):
    """A process took the run up again, under this grant."""

    grant: Grant | None


class Released(_Event):
    """The process let go of a run that has not ended."""


class Planned(_Event):
    """One turn of the model."""

    shown: str  # a digest of what the model was shown
    reply: Reply


class Proposed(_Event):
    """A call from another framework's agent."""

    call: ToolCall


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


class Returned(_Event):
    """What a tool gave back, or how it failed."""

    call: int
    status: Literal["ok", "error", "unknown"]
    result: str = ""
    documents: tuple[Document, ...] | None = None
    code: str | None = None
    message: str | None = None  # for people; the model never sees it
    undone: bool = False  # the tool says that nothing happened, so its amounts are given back


class Settled(_Event):
    """A person, or the tool's check, found out whether a write happened."""

    call: int
    happened: bool
    by: str
    result: str = ""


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


Event = Started | Resumed | Released | Planned | Proposed | Decided | Returned | Settled | Checked | Failed | Ended
