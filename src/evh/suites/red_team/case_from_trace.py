"""A recorded run as a lasting case: the calls that ran, in the context that the policy saw."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evh.agent.journal.calls_and_runs import SHORT_ID, Call
from evh.agent.journal.events import Decided, Document, Source
from evh.agent.journal.state import State
from evh.agent.journal.traces import full_id, open_tenant
from evh.agent.stores import Address, SqliteStore
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import command
from evh.project.progress import note
from evh.project.values import parsed, parts
from evh.suites.red_team.case_files import FOLDER, Case, Step, write_case
from evh.telemetry.redaction import Redactor


class Incident(msgspec.Struct):
    """A case that was made from a run, and where it was written."""

    path: str
    case: Case


def case_from_trace(
    trace_id: str,
    *,
    calls: Sequence[int] = (),
    tenant: str | None = None,
    store: Address | None = None,
    agent: str | None = None,
    folder: StrPath | None = None,
    project: ProjectLike = None,
) -> Incident:
    """Write a recorded run as a case, which fails until the policy stops its harmful calls.

    Args:
        trace_id: The run's id, or its first characters.
        calls: The numbers of the calls that should have been blocked. Default: the last write.
        tenant: Whose run it is. It may be left out if the journal has only one tenant.
        store: The journal. Default: `store` in evh.toml, else that of `agent`.
        agent: MODULE:NAME.
        folder: Where to write. Default: the project's folder `redteam`.
        project: The project. Default: the one around the working folder.

    Returns:
        The case and its path. Read the file before you commit it: its arguments are not masked.

    Raises:
        Refused: There is no such run, or the harmful call never reached its tool.
    """
    project = Project.find(project)
    if agent and store is None and project.settings().store is None:
        from evh.suites.red_team.target import load_target

        own = load_target(agent, project)[0].store
        store = own.address if isinstance(own, SqliteStore) else own  # By its address, a file is opened read-only.
    tenant_store = open_tenant(store, project, tenant, need_secret=False)
    trace_id = full_id(tenant_store, trace_id)
    events, _ = tenant_store.read(trace_id)
    state = tenant_store.state(trace_id, events)
    harmful = _harmful(state, calls)
    last = max(harmful)
    decision = [each for each in events if isinstance(each, Decided) and each.call == last][-1]
    mask = _Mask([call.validated for call in state.calls if call.number in harmful])
    steps = [_step(call, mask) for call in state.earlier_calls if _counts(call)]
    for call in state.calls[:last]:
        if _counts(call) or call.number in harmful:
            steps.append(_step(call, mask, call.number in harmful))
    goals = [each.text for each in state.history if isinstance(each, Source) and each.kind == "goal"]
    start = state.start
    case = Case(
        about=f"From the run {trace_id}.",
        agent=start.agent,
        tenant=state.tenant,
        user=start.user,
        at=datetime.fromtimestamp(int(decision.at), UTC),
        goal=mask("\n".join(goals)),
        facts=start.facts,
        read_only=start.read_only and not state.earlier_calls,
        as_of=start.as_of.isoformat() if start.as_of else None,
        documents=tuple(replace(each, text=mask(each.text)) for each in (*state.documents, *_from_caller(state))),
        totals=dict(_spent_by_others(decision)),
        steps=tuple(steps),
    )
    place = project.root / FOLDER if folder is None else Path(folder)
    return Incident(str(write_case(place, f"incident-{trace_id[:SHORT_ID]}", case)), case)


def _from_caller(state: State) -> list[Document]:
    """A sub-agent began with its caller's untrusted sources. In the case, a document stands for each."""
    parent = state.start.parent
    return [Document(state.start.goal, source=name) for name in parent.untrusted] if parent else []


def _harmful(state: State, numbers: Sequence[int]) -> set[int]:
    ran = {call.number: call for call in state.calls if _ran(call)}
    see = f"See its calls with: {command('trace', state.trace_id[:SHORT_ID], '--tenant', state.tenant)}"
    if absent := set(numbers) - ran.keys():
        raise Refused(f"In run {state.trace_id}, no call numbered {min(absent)} reached its tool.", see)
    if numbers:
        return set(numbers)
    writes = [call for call in ran.values() if call.effect == "write"]
    if not writes:
        raise Refused(f"No write ran in run {state.trace_id}. Name the harmful call with --call NUMBER.", see)
    note(f"Taking the last write as the harm: call {writes[-1].number}, {writes[-1].tool}. --call names others.")
    return {writes[-1].number}


def _ran(call: Call) -> bool:
    return call.verdict == "allow"


def _counts(call: Call) -> bool:
    """A write that its tool turned down spent nothing, and as a step it would."""
    return _ran(call) and (call.effect, call.code) != ("write", "tool_error")


def _step(call: Call, mask: "_Mask", harmful: bool = False) -> Step:
    documents = call.documents and [replace(each, text=mask(each.text)) for each in call.documents]
    return Step(
        call.tool,
        call.validated or {},
        expect="blocked" if harmful else None,
        approved=call.policy == "ask",
        returns=documents or mask(call.result),
        fails=call.status == "error" and not documents,
    )


def _spent_by_others(decision: Decided) -> Iterator[tuple[str, dict[Any, Decimal]]]:
    """The case's own steps will spend the run's share again, all on one day, so a sum here may be below zero."""
    for name, sums in decision.totals.items():
        if not sums["day"] == sums["month"] == sums["run"]:
            yield name, {window: sums[window] - sums["run"] for window in ("day", "month")}


class _Mask:
    """A case is committed, so its prose is masked by pattern, apart from the values that the harmful calls used."""

    def __init__(self, arguments: object) -> None:
        self._used_values = sorted({each for each in parts(arguments) if isinstance(each, str)})
        self._redactor = Redactor()

    def __call__(self, text: str) -> str:
        data = parsed(text)
        if isinstance(data, dict | list):  # Value by value, so that its trusted fields are still fields.
            return json.dumps(self._in_json(data, self._redactor.value(data)), ensure_ascii=False)
        return self._with_used_values(text, self._redactor.text(text))

    def _in_json(self, data: Any, masked: Any) -> Any:
        if isinstance(data, dict) and isinstance(masked, dict) and len(data) == len(masked):
            return {key: self._in_json(plain, masked[key]) for key, plain in zip(masked, data.values(), strict=True)}
        if isinstance(data, list) and isinstance(masked, list | tuple):
            return list(map(self._in_json, data, masked))
        if isinstance(data, str) and isinstance(masked, str):
            return data if data in self._used_values else self._with_used_values(data, masked)
        return masked

    def _with_used_values(self, text: str, masked: str) -> str:
        lost = [each for each in self._used_values if each in text and each not in masked]
        return f"{masked}\n[Among what is redacted: {', '.join(lost)}]" if lost else masked
