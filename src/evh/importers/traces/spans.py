"""A trace and its spans, whatever their source."""

import re
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, Literal

import msgspec

from evh.tables.times import EPOCH

# "support" is work done for the answer that is not the answer: retrieval, embeddings, guardrails and evaluators.
Kind = Literal["model", "tool", "support", "other"]

by_start = attrgetter("start", "id")
by_end = attrgetter("end", "start", "id")

_MICROSECOND = timedelta(microseconds=1)
_EPOCH_WITHOUT_ZONE = EPOCH.replace(tzinfo=None)
_TOOL_PREFIX = re.compile(r"(?:execute_tool|running tool:) +(?=\S)")
_MERGED_TOOLS = "(merged"  # Google's ADK adds such a span beside those of calls that ran at once.


class InputCutShort(Exception):
    """The source kept only a part of a span's input."""


class Span(msgspec.Struct, kw_only=True):
    """A step of a trace. Each source subclasses it to read content, which only a few spans are asked for."""

    id: str
    parent: str | None
    name: str  # for a tool's span, the tool's
    kind: Kind
    start: int  # Unix nanoseconds
    end: int  # 0 if it has not ended
    failed: bool = False
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    children: list["Span"] = []

    def __post_init__(self) -> None:
        if self.kind not in ("tool", "other"):
            return
        if prefix := _TOOL_PREFIX.match(self.name):
            self.name, self.kind = self.name[prefix.end() :], "tool"
        if self.kind == "tool" and self.name.startswith(_MERGED_TOOLS):
            self.kind = "support"

    def input(self) -> Any:
        """What it was given, as a record's body, or None."""
        raise NotImplementedError

    def output(self) -> Any:
        """What it returned, or None."""
        raise NotImplementedError

    def arguments(self) -> Any:
        """What a tool was given, or None."""
        raise NotImplementedError


class Score(msgspec.Struct, frozen=True, omit_defaults=True):
    """A score that the source holds for a trace."""

    name: str
    value: Any
    created_at: datetime
    source: str | None = None
    comment: str | None = None
    span: str | None = None  # if it judges one step, and not the trace


class Trace(msgspec.Struct, kw_only=True):
    """All that a source holds on one trace."""

    id: str
    start: int
    spans: list[Span]
    scores: list[Score] = []
    fields: dict[str, Any] = {}  # what the source states for the whole trace
    tags: list[str] = []
    link: str | None = None
    body: Any = None  # these two, where the source gives the trace its own
    output: Any = None
    is_in_progress: bool = False  # More of its spans are still to come.


def link_spans(spans: list[Span]) -> list[Span]:
    """Fill in each span's children, and return the roots: the spans whose parent is not in the trace."""
    by_id: dict[str | None, Span] = {span.id: span for span in spans}
    roots: list[Span] = []
    for span in spans:
        parent = by_id.get(span.parent)
        if parent is None or parent is span:
            roots.append(span)
        else:
            parent.children.append(span)
    return roots


def nanoseconds(time: datetime) -> int:
    """A time as Unix nanoseconds. One without a zone is UTC."""
    return (time - (EPOCH if time.tzinfo else _EPOCH_WITHOUT_ZONE)) // _MICROSECOND * 1000


def from_nanoseconds(count: int) -> datetime:
    """Unix nanoseconds as a time in UTC, to the microsecond."""
    return EPOCH + count // 1000 * _MICROSECOND
