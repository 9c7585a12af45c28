"""Agents' runs, less hidden text. The agent is imported only if a store is set."""

import re
from math import inf, nextafter
from typing import TYPE_CHECKING

from evh.project import Refused
from evh.views.public.allowlist import Json, plain
from evh.views.public.masked_project import MaskedProject

if TYPE_CHECKING:
    from evh.agent import Store
    from evh.agent.stores.base import Head

Key = tuple[str, str]  # a tenant and a trace id

GOAL_PREVIEW = 200

_SHORTENED_ID = re.compile(r"[0-9a-f]{8,31}")


class PublicTraces:
    """The store that evh.toml names. With none, or before its first run, there are no traces."""

    def __init__(self, project: MaskedProject) -> None:
        self._project = project
        self._summaries: dict[Key, tuple[Head, Json]] = {}

    def all_keys(self) -> list[Key]:
        """Those of every run, newest first."""
        if (store := self._opened()) is None:
            return []
        runs = [(head.started, head.trace_id, tenant) for tenant in store.tenants() for head in store.heads(tenant)]
        return [(tenant, trace_id) for _, trace_id, tenant in sorted(runs, reverse=True)]

    def summary(self, key: Key) -> Json:
        """It is remembered for as long as the run's head stands."""
        store = self._opened()
        assert store is not None
        if key in self._summaries:
            head, summary = self._summaries[key]
            if head in store.heads(head.tenant, head.started, nextafter(head.started, inf)):
                return summary
        stored = store.read(*key)  # first, so that no summary is older than its head
        summary = summary_of(trace := self.read(key))
        if stored and "damaged" not in trace:
            self._summaries[key] = (stored[0], summary)
        return summary

    def trace(self, trace_id: str) -> Json:
        trace_id = self._whole_id(trace_id)
        if (tenant := self._tenant_of(trace_id)) is None:
            raise Refused(f"There is no trace {trace_id!r}.", "Give an id from the list of traces.")
        return self.read((tenant, trace_id))

    def has(self, trace_id: str) -> bool:
        return self._tenant_of(trace_id) is not None

    def _whole_id(self, prefix: str) -> str:
        """The id of the one run that begins so, as the terminal shortens ids, or else the prefix itself."""
        found = self._ids_beginning(prefix) if _SHORTENED_ID.fullmatch(prefix) else []
        return found[0] if len(found) == 1 else prefix

    def _ids_beginning(self, prefix: str) -> list[str]:
        store = self._opened()
        return [each for tenant in store.tenants() for each in store.trace_ids(tenant, prefix)] if store else []

    def _tenant_of(self, trace_id: str) -> str | None:
        return self._project.journal.tenant_of(trace_id)

    def _opened(self) -> "Store | None":
        return self._project.journal.store()

    def read(self, key: Key) -> Json:
        from evh.agent.journal.traces import trace

        (tenant, trace_id), store = key, self._opened()
        assert store is not None
        try:
            found = trace(trace_id, tenant=tenant, store=store)
        except Refused:
            found = None
        if found is None:
            return _damaged(store, tenant, trace_id)
        found.run.calls = []  # The steps hold them.
        hidden = self._project.hides_run(lambda traces: traces.hides(found))
        shown: Json = self._project.public(found, hidden=hidden)
        shown["run"]["calls"] = None
        if hidden:  # A name that is not in the toolset is the model's own text.
            tools = {each.name for each in found.tools}
            for step, real in zip(shown["steps"], found.steps, strict=True):
                for call, made in zip(step["calls"], real.calls, strict=True):
                    call["tool"] = made.tool if made.tool in tools else None
        return shown | {"hidden": hidden}


def summary_of(trace: Json) -> Json:
    """A trace as listings show it: the run's summary, and the start of its goal."""
    run = {key: value for key, value in trace["run"].items() if key not in ("answer", "error", "calls")}
    flags = {name: trace[name] for name in ("hidden", "damaged") if name in trace}
    return {**run, "goal": trace["goal"] and trace["goal"][:GOAL_PREVIEW], **flags}


def _damaged(store: "Store", tenant: str, trace_id: str) -> Json:
    from evh.agent.journal.listing import read_summary

    stored = store.read(tenant, trace_id)
    summary = stored and read_summary(stored[0].summary)
    if not summary:
        raise Refused(f"The journal of run {trace_id} is damaged: its head cannot be read.")
    if summary.status == "running":
        summary.status = "unfinished"
    return {"run": plain(summary, hidden=True), "goal": None, "steps": [], "hidden": True, "damaged": True}
