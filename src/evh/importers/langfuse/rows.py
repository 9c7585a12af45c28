"""Langfuse's observations, scores and traces. Its APIs and its exports write them alike, but for the keys' case."""

from datetime import datetime
from typing import Any

import msgspec

from evh.importers.traces import tree
from evh.importers.traces.messages import body_of
from evh.importers.traces.tree import from_nanoseconds, nanoseconds
from evh.messages import unwrap_json

_KINDS: dict[str, tree.Kind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    **dict.fromkeys(("RETRIEVER", "EMBEDDING", "GUARDRAIL", "EVALUATOR"), "support"),
}


class Row(msgspec.Struct, rename="camel", kw_only=True):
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
        return bool(self.is_root_observation or not self.parent_observation_id)


class Subject(msgspec.Struct, rename="camel"):
    kind: str
    id: str
    trace_id: str | None = None


class Score(Row, kw_only=True):
    timestamp: datetime
    value: Any = None
    string_value: str | None = None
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
        elif self.string_value:
            self.value = self.string_value


class OldTrace(Step, kw_only=True):
    """Only the old API and old exports have a row for the trace. A listing gives ids in place of its parts."""

    timestamp: datetime
    latency: float | None = None
    html_path: str | None = None
    observations: list[Observation | str] | None = None
    scores: list[Score | str] | None = None
    updated_at: datetime | None = None


class ObservedSpan(tree.Span, kw_only=True):
    row: Observation

    @classmethod
    def of(cls, row: Observation) -> "ObservedSpan":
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


def assemble(
    trace_id: str, observations: list[Observation], scores: list[Score], old: OldTrace | None, site: str | None
) -> tree.Trace:
    """One trace from its rows, of which any may be there more than once."""
    if old:
        observations = observations + [each for each in old.observations or () if not isinstance(each, str)]
        scores = scores + [each for each in old.scores or () if not isinstance(each, str)]
    rows = sorted(latest(observations), key=lambda row: (not row.is_root, nanoseconds(row.start_time), row.id))
    steps: list[Step] = [old, *rows] if old else [*rows]
    facts: dict[str, Any] = {
        "name": old.name if old else next((row.trace_name for row in rows if row.trace_name), None)
    }
    for step in reversed(steps):
        stated = {"session_id": step.session_id, "user_id": step.user_id, "environment": step.environment}
        stated |= {"release": step.release, "version": step.version}
        facts |= {key: value for key, value in stated.items() if value}
    spans: list[tree.Span] = [ObservedSpan.of(row) for row in rows]
    project = next((step.project_id for step in steps if step.project_id), None)
    page = old.html_path if old and old.html_path else project and f"/project/{project}/traces/{trace_id}"
    trace = tree.Trace(
        id=trace_id,
        start=nanoseconds(old.timestamp) if old else min(span.start for span in spans),
        spans=spans,
        scores=[
            tree.Score(
                row.name or "",
                row.value,
                from_nanoseconds(nanoseconds(row.timestamp)),
                row.source,
                row.comment or None,
                row.observation_id or None,
            )
            for row in latest(scores)
        ],
        facts=facts,
        tags=[tag for step in steps for tag in step.tags or ()],
        link=f"{site}{page}" if site and page else None,
    )
    if old:
        trace.body, trace.output = body_of(_content(old.input)), _content(old.output)
        # Here -1 and 0 stand for unknown.
        if (old.latency or 0) > 0:
            facts["latency"] = old.latency
        if (old.total_cost or 0) > 0 and all(span.cost is None for span in spans):
            facts["cost"] = old.total_cost
    return trace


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
