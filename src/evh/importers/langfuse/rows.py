"""Langfuse's observations, scores and traces. Its APIs and its exports write them alike, but for the keys' case."""

from datetime import datetime
from typing import Any

import msgspec

from evh.importers.traces import spans
from evh.importers.traces.content import body_of
from evh.importers.traces.spans import from_nanoseconds, nanoseconds
from evh.messages import unwrap_json

_KINDS: dict[str, spans.Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    **dict.fromkeys(("RETRIEVER", "EMBEDDING", "GUARDRAIL", "EVALUATOR"), "support"),
}


class Row(msgspec.Struct, rename="camel", kw_only=True):
    """What every row has."""

    id: str
    project_id: str | None = None
    name: str | None = None
    environment: str | None = None


class Step(Row, kw_only=True):
    """What an observation and a trace both have."""

    input: Any = None
    output: Any = None
    tags: list[str] | None = None
    session_id: str | None = None
    user_id: str | None = None
    release: str | None = None
    version: str | None = None
    total_cost: float | None = None


class Observation(Step, kw_only=True):
    """Langfuse's word for a span."""

    start_time: datetime
    end_time: datetime | None = None
    trace_id: str | None = None
    trace_name: str | None = None
    parent_observation_id: str | None = None
    is_root_observation: bool | None = None
    type: str = ""
    level: str | None = None
    model: str | None = None
    provided_model_name: str | None = None
    usage_details: dict[str, float | None] | None = None
    cost_details: dict[str, float | None] | None = None
    updated_at: datetime | None = None

    @property
    def is_root(self) -> bool:
        """Whether it has no parent, or its SDK marked it as the application's root."""
        return bool(self.is_root_observation or not self.parent_observation_id)


class Subject(msgspec.Struct, rename="camel"):
    """What a score is about, in the newest API."""

    kind: str
    id: str
    trace_id: str | None = None


class Score(Row, kw_only=True):
    """A score of a trace, of an observation or of a session."""

    timestamp: datetime
    value: Any = None
    string_value: str | None = None
    long_string_value: str | None = None  # a correction's
    data_type: str = "NUMERIC"
    source: str | None = None
    comment: str | None = None
    trace_id: str | None = None
    observation_id: str | None = None
    subject: Subject | None = None
    updated_at: datetime | None = None

    def __post_init__(self) -> None:
        if self.subject and self.subject.kind == "trace":
            self.trace_id = self.subject.id
        elif self.subject and self.subject.kind == "observation":
            self.trace_id, self.observation_id = self.subject.trace_id, self.subject.id
        # Only the newest API gives a value its own type. The others give a number, and a text beside it.
        if self.data_type == "NUMERIC":
            self.value = None if self.value is None else float(self.value)
        elif self.data_type == "BOOLEAN":
            self.value = bool(float(self.value or 0))
        elif self.string_value or self.long_string_value:
            self.value = self.string_value or self.long_string_value

    def as_trace_score(self) -> spans.Score:
        """The score as a record's outcome lists it."""
        created_at = from_nanoseconds(nanoseconds(self.timestamp))
        return spans.Score(
            self.name or "", self.value, created_at, self.source, self.comment or None, self.observation_id or None
        )


class OldTrace(Step, kw_only=True):
    """Only the old API and old exports have a row for the trace. A listing gives ids in place of its parts."""

    timestamp: datetime
    latency: float | None = None
    html_path: str | None = None
    usage: dict[str, float | None] | None = None  # in a download of the table of traces
    observations: list[Observation | str] | None = None
    scores: list[Score | str] | None = None
    updated_at: datetime | None = None


class ObservationSpan(spans.Span, kw_only=True):
    """An observation as a span."""

    row: Observation

    @classmethod
    def of(cls, row: Observation) -> "ObservationSpan":
        """The span of a row."""
        return cls(
            id=row.id,
            parent=row.parent_observation_id,
            name=row.name or "",
            kind=_KINDS.get(row.type, "other"),
            start=nanoseconds(row.start_time),
            end=nanoseconds(row.end_time) if row.end_time else 0,
            failed=row.level == "ERROR",
            model=row.model or row.provided_model_name,
            input_tokens=_tokens(row.usage_details, "input"),
            output_tokens=_tokens(row.usage_details, "output"),
            # Langfuse writes 0 where it knows no price, and then has no details.
            cost=row.total_cost or (row.cost_details or {}).get("total"),
            row=row,
        )

    def input(self) -> Any:
        return body_of(_content(self.row.input))

    def output(self) -> Any:
        return _content(self.row.output)

    def arguments(self) -> Any:
        return _content(self.row.input)


class TraceRows(msgspec.Struct, array_like=True):
    """One trace's rows, of which any may be there more than once."""

    observations: list[Observation] = []
    scores: list[Score] = []
    traces: list[OldTrace] = []


def build_trace(trace_id: str, rows: TraceRows, site: str | None) -> spans.Trace:
    """One trace from its rows. `site` is the address that its link starts with."""
    old: OldTrace | None = next(iter(latest(rows.traces)), None)
    observations: list[Observation] = latest(rows.observations + _whole_rows(old.observations if old else None))
    observations.sort(key=lambda row: (not row.is_root, nanoseconds(row.start_time), row.id))
    steps: list[Step] = [old, *observations] if old else [*observations]
    trace_spans: list[spans.Span] = [ObservationSpan.of(row) for row in observations]
    trace = spans.Trace(
        id=trace_id,
        start=nanoseconds(old.timestamp) if old else min(span.start for span in trace_spans),
        spans=trace_spans,
        scores=[row.as_trace_score() for row in latest(rows.scores + _whole_rows(old.scores if old else None))],
        fields={"name": old.name if old else next((row.trace_name for row in observations if row.trace_name), None)},
        tags=[tag for step in steps for tag in step.tags or ()],
    )
    for step in reversed(steps):  # The trace, and then its root, has the last word.
        stated = {"session_id": step.session_id, "user_id": step.user_id, "environment": step.environment}
        stated |= {"release": step.release, "version": step.version}
        trace.fields |= {key: value for key, value in stated.items() if value}
    project = next((step.project_id for step in steps if step.project_id), None)
    page = (old and old.html_path) or (project and f"/project/{project}/traces/{trace_id}")
    if site and page:
        trace.link = f"{site}{page}"
    if old:
        _take_own_content(trace, old)
    return trace


def _whole_rows(rows_or_ids: list[Any] | None) -> list[Any]:
    return [each for each in rows_or_ids or () if not isinstance(each, str)]


def _take_own_content(trace: spans.Trace, old: OldTrace) -> None:
    trace.body = body_of(_content(old.input))
    trace.output = _content(old.output)
    # Here -1 and 0 stand for unknown.
    if (old.latency or 0) > 0:
        trace.fields["latency"] = old.latency
    if (old.total_cost or 0) > 0 and all(span.cost is None for span in trace.spans):
        trace.fields["cost"] = old.total_cost
    if old.usage and not trace.spans:
        trace.fields["input_tokens"] = int(old.usage.get("promptTokens") or 0) or None
        trace.fields["output_tokens"] = int(old.usage.get("completionTokens") or 0) or None


def latest(rows: list[Any]) -> list[Any]:
    """The newest copy of each row, whatever order the copies came in."""
    newest: dict[str, Any] = {}
    for row in rows:
        if row.id not in newest or _age(row) > _age(newest[row.id]):
            newest[row.id] = row
    return list(newest.values())


def _age(row: Observation | Score | OldTrace) -> tuple[int, int, bytes]:
    written = msgspec.json.encode(row)
    return nanoseconds(row.updated_at) if row.updated_at else 0, len(written), written


def _content(value: Any) -> Any:
    return None if value in ("", "null") else unwrap_json(value)


def _tokens(usage: dict[str, float | None] | None, side: str) -> int | None:
    """Langfuse splits a total into parts that do not overlap, such as `input` and `input_cached_tokens`."""
    parts = [count for key, count in usage.items() if side in key and count is not None] if usage else None
    return int(sum(parts)) if parts else None
