"""The importer `journal`: a record for each run that an agent finished.

Its id is the trace id, its body the goal and its time the start. A run that stopped at a limit counts too. The fields
are:

- `output`, `status`, `agent`, `model`, `prompt_hash`, `steps`, `denied` and `verdicts`.
- `input_tokens`, `output_tokens`, `cost`, `latency` and `session_id`, where they are known.
- `mode` and `would_stop`, for a run in shadow mode.
- `TOOL.ARGUMENT` and a write's `TOOL.result`, from the last successful call, if they are short.
- `tool_calls` and `setting`, from which another agent can be tried on the run.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evh.agent.journal import traces
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import TenantStore
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.importers.query import Query, parse_query
from evh.importers.record import Record
from evh.importers.sample import Sample
from evh.project import Project, Refused
from evh.project.errors import unknown
from evh.project.hashing import hash_value
from evh.tables.times import format_time

CALLS, SETTING = "tool_calls", "setting"  # the fields from which `provider: agent` answers
SHORT_VALUE = 100  # characters


class JournalQuery(Query, frozen=True, kw_only=True):
    """The keys of `--query` for this importer, beside the window."""

    store: str | None = None
    tenant: str | None = None
    agent: str | None = None


class JournalRuns:
    """Runs are chosen by their summaries, so only the events of those that are kept are read."""

    def __init__(self, sample: Sample | None = None, project: Project | None = None) -> None:
        self._sample, self._project = sample, project

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """A record for each run that the query and the sample choose, oldest first."""
        asked = parse_query(query, JournalQuery)
        if asked.store is None and Project.find(self._project).settings().store is None:
            raise Refused("No journal is named.", 'Give --query store=PATH, or put store = "journal.db" in evh.toml.')
        tenant_store = traces.open_tenant(asked.store, self._project, asked.tenant, need_secret=False)
        self.counts = Counter[str]()
        self.details = {"tenant": tenant_store.tenant}
        if not tenant_store.keys:
            self.details["chains"] = "not checked: no secret"
        for trace_id in reversed(self._choose(tenant_store, asked)):
            record = _record(tenant_store, trace_id)
            if record.body:
                yield record
            else:
                self.counts["without_content"] += 1

    def _choose(self, tenant_store: TenantStore, asked: JournalQuery) -> list[str]:
        """The trace ids of the runs to keep, newest first."""
        window = asked.window
        runs = traces.runs(tenant=tenant_store.tenant, since=window.since, until=window.until, store=tenant_store.store)
        agents: set[str] = set()
        kept: list[str] = []
        for run in runs:
            agents.add(run.agent)
            if asked.agent not in (None, run.agent) or not window.contains(run.started_at):
                continue
            ended = run.status in ("finished", "stopped")
            self.counts["read" if ended else "unfinished"] += 1
            if ended and (self._sample is None or self._sample.keeps(run.trace_id)):
                kept.append(run.trace_id)
        if asked.agent and agents and asked.agent not in agents:
            raise unknown("agent", asked.agent, sorted(agents), "these runs")
        return kept


def _record(tenant_store: TenantStore, trace_id: str) -> Record:
    events, _ = tenant_store.read(trace_id)
    state = tenant_store.fold(trace_id, events)
    run, start = state.run(), state.start
    answered_by = state.reply.model if state.reply else None
    fields = {
        "output": run.answer,
        "agent": run.agent,
        "status": run.status,
        "model": answered_by or run.model,
        "prompt_hash": hash_value(start.instructions) if start.instructions else None,
        "steps": run.steps,
        "denied": run.denied,
        **({"mode": run.mode, "would_stop": run.would_stop} if run.mode == "shadow" else {}),
        "verdicts": sorted({call.verdict for call in run.calls if call.verdict}),
        "input_tokens": run.input_tokens if run.model and state.tokens_known else None,
        "output_tokens": run.output_tokens if run.model and state.tokens_known else None,
        "cost": None if run.cost is None else float(run.cost),
        "latency": run.seconds,
        "session_id": run.conversation,
        **{key: value for call in run.calls for key, value in _call_fields(call)},
        CALLS: list(map(RecordedCall.of, run.calls)),
        SETTING: RunContext.of(state, events),
    }
    known = {key: value for key, value in fields.items() if value is not None or key == "output"}
    body = start.goal
    if start.proxied and not body:  # Most MCP clients send no goal, so what they asked for is their calls.
        body = "\n".join(f"{call.tool} {call.arguments}" for call in run.calls)
    return Record(trace_id, body, msgspec.json.decode(msgspec.json.encode(known)), format_time(run.started_at))


def _call_fields(call: Call) -> Iterator[tuple[str, Any]]:
    """A call's short arguments, and a write's short result, as fields to filter and join on."""
    if call.status != "ok":
        return
    values = dict(call.validated or {})
    if call.effect == "write":
        values["result"] = call.result
    for name, value in values.items():
        is_short_text = isinstance(value, str) and len(value) <= SHORT_VALUE
        if is_short_text or isinstance(value, int | float):
            yield f"{call.tool}.{name}", value
