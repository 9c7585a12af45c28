"""The list of traces, as the pages and MCP are given it. A search reads only what `PublicTraces` lets out."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from evh.project import EvhError, Refused
from evh.project.errors import unknown
from evh.project.urls import without_secrets
from evh.views.public.allowlist import Json
from evh.views.public.masked_project import MaskedProject
from evh.views.public.net import WITHHELD
from evh.views.public.traces import PublicTraces

if TYPE_CHECKING:
    from evh.agent import Summary, Traces
    from evh.agent.journal.calls_and_runs import Ruled
    from evh.agent.journal.trace_filter import TraceFilter

_NO_NAMES: Json = {name: [] for name in ("tenants", "agents", "statuses", "verdicts", "tools", "rules")}
_NO_TRACES: Json = {"total": 0, "traces": [], "costs": [], "denied": 0, "complete": True, "damaged": []}


class TraceListing:
    """The runs that pass some filters, for one reading of a project."""

    def __init__(self, project: MaskedProject, traces: PublicTraces, filters: Mapping[str, str | None]) -> None:
        self._project, self._traces, self._filters = project, traces, filters
        self._address = without_secrets(project.settings().store or "") or None
        self._has_given_a_page = False
        self._all: Traces | None = None

    def page(self, page: slice) -> Json:
        """Some of the runs, with the figures of all. Whoever asks twice is going through them, so all are then kept."""
        if self._has_given_a_page and self._all is None:
            self._all = self._find(slice(None))
        self._has_given_a_page = True
        found = self._all or self._find(page)
        about = {"journal": self._address, "is_missing": found is None and self._address is not None}
        if found is None:
            return _NO_TRACES | about | {"names": _NO_NAMES}
        runs = found.runs[page] if self._all else found.runs
        figures: Json = msgspec.to_builtins(msgspec.structs.replace(found, runs=[], approvals={}))
        del figures["runs"], figures["approvals"]
        return figures | about | {"traces": [self._row(run, found.approvals.get(run.trace_id)) for run in runs]}

    def _row(self, run: "Summary", approval_state: str | None) -> Json:
        """A remembered summary does not know that its process has died, nor that its approval has been decided."""
        current = {
            "status": run.status,
            "verdicts": msgspec.to_builtins(run.verdicts),
            "approval_state": approval_state,
        }
        return self._traces.summary((run.tenant, run.trace_id)) | current

    def _find(self, page: slice) -> "Traces | None":
        try:
            return self._in_journal(page) or self._in_export(page)
        except EvhError as error:
            if not self._project.hides_anything or isinstance(error, _BadFilter):
                raise
        # The database's own message may quote what it was reading.
        problem = f"The journal {self._address} cannot be read: it is damaged, or out of reach."
        raise Refused(problem, "In the project's folder, `evh traces` gives the whole message.")

    def _wanted(self, tenants: list[str]) -> "TraceFilter":
        from evh.agent.journal.trace_filter import TraceFilter

        wanted = TraceFilter(**self._filters)
        fault = wanted.fault()
        if wanted.tenant is not None and wanted.tenant not in tenants:
            fault = unknown("tenant", wanted.tenant, tenants)
        if fault:
            raise _BadFilter(fault.message, fault.hint)
        return wanted

    def _in_journal(self, page: slice) -> "Traces | None":
        if (store := self._project.journal.store()) is None:
            return None
        from evh.agent.journal.traces import list_traces

        return list_traces(store, self._wanted(store.tenants()), page, self._searched)

    def _in_export(self, page: slice) -> "Traces | None":
        keys = self._traces.all_keys()
        if not keys:
            return None
        from evh.agent.journal.listing import select
        from evh.agent.journal.search import words_of
        from evh.agent.journal.traces import awaited_approval

        tenants = sorted({tenant for tenant, _ in keys})
        wanted = self._wanted(tenants)
        since, until = wanted.window()
        runs = (self._exported_run(key) for key in keys if wanted.tenant in (None, key[0]))
        in_window = (run for run in runs if since <= run.started_at.timestamp() < until)
        words = words_of(wanted.search)
        found = select(in_window, wanted, page, partial(self._holding, words) if words else None)
        found.names.tenants = tenants
        for run in found.runs:
            if run.status == "waiting" and (state := awaited_approval(self._searched(run))):
                found.approvals[run.trace_id] = state
        return found

    def _exported_run(self, key: tuple[str, str]) -> "Summary":
        from evh.agent.journal.calls_and_runs import Summary

        run = msgspec.convert(self._traces.summary(key), Summary)
        if run.verdicts is None:  # An export by evh 0.1.
            calls = [call for step in self._traces.read(key)["steps"] for call in step["calls"]]
            run.verdicts = tuple(dict.fromkeys(_ruling_on(call) for call in calls if call["verdict"]))
        return run

    def _holding(self, words: list[str], runs: "list[Summary]") -> "Iterator[Summary]":
        from evh.agent.journal.listing import newest_first
        from evh.agent.journal.search import holds, texts_in

        return (run for run in newest_first(runs) if holds(run.trace_id, texts_in(self._searched(run)), words))

    def _searched(self, run: "Summary") -> Json:
        """The trace as it is shown, less the words that stand for withheld text, which must match no guess at it."""
        shown = msgspec.json.encode(self._traces.read((run.tenant, run.trace_id)))
        return msgspec.json.decode(shown.replace(WITHHELD.encode(), b""), type=Json)


class _BadFilter(Refused):
    """It speaks only of what was asked for, and of tenants' names."""


def _ruling_on(exported: dict[str, Any]) -> "Ruled":
    from evh.agent.journal.calls_and_runs import Call, ruling_on

    decided = {name: exported[name] for name in ("code", "effect", "verdict", "policy", "rule")}
    return ruling_on(Call(exported["number"], exported["step"], "", exported["tool"], "", **decided))
