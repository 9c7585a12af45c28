"""One trace as one record: which span holds the input, which the answer, and what it all used."""

from collections.abc import Callable
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, Literal

import msgspec

from evh.importers.record import Record, safe_id
from evh.importers.traces.messages import Answer, Message, answer_of, tool_call
from evh.messages import unwrap_json
from evh.tables.times import EPOCH, format_time

# "support" is work done for the answer that is not the answer: retrieval, embeddings, guardrails and evaluators.
Kind = Literal["model", "tool", "support", "other"]

_MICROSECOND = timedelta(microseconds=1)
_PLAIN_EPOCH = EPOCH.replace(tzinfo=None)
_by_start, _by_end = attrgetter("start", "id"), attrgetter("end", "start", "id")


class Incomplete(Exception):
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
    name: str
    value: Any
    created_at: datetime
    source: str | None = None
    comment: str | None = None
    span: str | None = None  # if it judges one step, and not the trace


class Trace(msgspec.Struct, kw_only=True):
    id: str
    start: int
    spans: list[Span]
    scores: list[Score] = []
    facts: dict[str, Any] = {}  # fields that the source states for the whole trace
    tags: list[str] = []
    link: str | None = None
    body: Any = None  # these two, where the source gives the trace its own
    output: Any = None


def nanoseconds(time: datetime) -> int:
    """A time without a zone is UTC."""
    return (time - (EPOCH if time.tzinfo else _PLAIN_EPOCH)) // _MICROSECOND * 1000


def from_nanoseconds(count: int) -> datetime:
    return EPOCH + count // 1000 * _MICROSECOND


def trace_record(trace: Trace) -> Record | None:
    """The record of a trace, or None if it holds no input."""
    spans = sorted({span.id: span for span in trace.spans}.values(), key=_by_start)
    roots = _link(spans)
    body, answer = _exchange(roots)
    if trace.body is not None:
        body, answer = trace.body, Answer(None, [])
    if body is None:
        return None
    if trace.output is not None:
        answer = answer_of(trace.output, from_model=False)
    ended = max((span.end for span in spans), default=0)
    cost = _total(roots, attrgetter("cost")) if _is_priced(roots) else None
    fields = {
        "output": answer.said,
        "output_details": answer.details,
        "model": _model(spans),
        "input_tokens": _total(roots, attrgetter("input_tokens")) or None,
        "output_tokens": _total(roots, attrgetter("output_tokens")) or None,
        "tool_calls": _tool_calls(spans),
        "cost": None if cost is None else round(cost, 12),
        "latency": (ended - spans[0].start) / 1e9 if ended and all(root.end for root in roots) else None,
        "name": roots[0].name or None if roots else None,
        "failed": any(root.failed for root in roots) or None,
    } | {key: value for key, value in trace.facts.items() if value is not None and value != ""}
    return Record(
        id=safe_id(trace.id),
        body=_without_own_turns(body, answer.said, spans),
        fields={key: value for key, value in fields.items() if value is not None},
        created_at=format_time(from_nanoseconds(trace.start)),
        source=trace.link,
        labels=sorted(set(trace.tags)),
        outcome=_outcome(trace.scores),
    )


def _link(spans: list[Span]) -> list[Span]:
    """Fills in the children, and returns the spans whose parent is not in the trace."""
    by_id: dict[str | None, Span] = {span.id: span for span in spans}
    roots: list[Span] = []
    for span in spans:
        parent = by_id.get(span.parent)
        (roots if parent is None or parent is span else parent.children).append(span)
    return roots


def _exchange(roots: list[Span]) -> tuple[Any, Answer]:
    """The first input and the last output of the outermost spans that have them."""
    inputs: list[tuple[Span, Any]] = []
    outputs: list[tuple[Span, Any]] = []
    main = [root for root in roots if root.kind in ("model", "other")] or roots
    waiting = [(root, True) for root in main]
    while waiting:
        span, may_answer = waiting.pop()
        given = span.input()
        # A span with an input and no output gave no answer, whatever its steps wrote.
        gave_up = span.failed and (span.kind == "model" or any(span is root for root in main))
        if may_answer and ((output := span.output()) is not None or given is not None or gave_up):
            outputs.append((span, output))
            may_answer = False
        if given is None:
            waiting += [(child, may_answer) for child in span.children if child.kind in ("model", "other")]
        else:
            inputs.append((span, given))
    if not inputs:
        return None, Answer(None, [])
    _, body = min(inputs, key=lambda found: _by_start(found[0]))
    answered, output = max(outputs, key=lambda found: _by_end(found[0]))
    return body, answer_of(output, answered.kind == "model")


def _without_own_turns(body: Any, output: Any, spans: list[Span]) -> Any:
    """Some agents log their whole history as their input. From the first reply made in this trace, it is the answer."""
    roles = [turn.get("role") if isinstance(turn, dict) else None for turn in body] if isinstance(body, list) else []
    if "assistant" not in roles or roles[-1] == "user":
        return body
    calls = _innermost(spans, "model")
    reply = answer_of(calls[0].output(), from_model=True).said if calls else output
    for at in [at for at, role in enumerate(roles) if role == "assistant"][-max(len(calls), 1) :]:
        if at and unwrap_json(answer_of([body[at]], from_model=True).said) == unwrap_json(reply):
            return body[:at]
    return body


def _total(spans: list[Span], amount: Callable[[Span], Any]) -> Any:
    """A wrapper repeats all or a part of what its steps used, so the larger of the two counts, and never both."""
    total = None
    for span in spans:
        used = amount(span)
        if span.children and (below := _total(span.children, amount)) is not None:
            # A model's call never includes what the tools that it asked for went on to use.
            tools = [child for child in span.children if child.kind == "tool"] if span.kind == "model" else []
            used = max(below, (used or 0) + (_total(tools, amount) or 0))
        if used is not None:
            total = used if total is None else total + used
    return total


def _is_priced(spans: list[Span]) -> bool:
    """Whether every call that used tokens has a cost. A sum that leaves some out would pass for the whole."""
    for span in spans:
        if span.cost is None:
            used = span.input_tokens or span.output_tokens
            if not _is_priced(span.children) or (used and _total(span.children, attrgetter("cost")) is None):
                return False
    return True


def _model(spans: list[Span]) -> str | None:
    named = [span for span in spans if span.model and span.kind != "support"]
    calls = [span for span in named if span.kind == "model"] or named
    return max(calls, key=_by_end).model if calls else None


def _tool_calls(spans: list[Span]) -> list[Message] | None:
    """The tools that ran. Where none has a span, those that the models asked for."""
    if ran := _innermost(spans, "tool"):
        return [tool_call(span.name, span.arguments()) for span in ran]
    outputs = [output for span in _innermost(spans, "model") if (output := span.output()) is not None]
    return [call for output in outputs for call in answer_of(output, from_model=True).calls] if outputs else None


def _innermost(spans: list[Span], kind: Kind) -> list[Span]:
    """The spans of a kind, with a call that two instrumentations both recorded taken once."""
    return [
        span
        for span in spans
        if span.kind == kind
        and not (
            span.children
            and any(child.kind == kind and (kind == "model" or child.name == span.name) for child in span.children)
        )
    ]


def _outcome(scores: list[Score]) -> dict[str, Any]:
    """Each name's latest value, the trace's own before a step's, and then every score in full."""
    if not scores:
        return {}
    ordered = sorted(scores, key=lambda score: (score.created_at, msgspec.json.encode(score)))
    latest = {score.name: score.value for score in sorted(ordered, key=lambda score: score.span is None)}
    return latest | {"scores": msgspec.to_builtins(ordered)}
