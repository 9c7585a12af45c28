"""Agents' runs, less the text of those that met a hidden item. The agent is imported only if a store is set."""

import os
import re
from math import inf, nextafter
from typing import TYPE_CHECKING

from evh.project import Refused
from evh.views.public.allowlist import Json, plain
from evh.views.public.what_is_hidden import MaskedProject

if TYPE_CHECKING:
    from evh.agent import Store, Trace
    from evh.agent.stores.base import Head
    from evh.datasets import Item
    from evh.importers import Record

Key = tuple[str, str]  # a tenant and a trace id

GOAL_PREVIEW = 200

_TRACE_ID = re.compile(r"[0-9a-f]{32}")


class PublicTraces:
    """The store that evh.toml names. With none, or before its first run, there are no traces."""

    def __init__(self, project: MaskedProject) -> None:
        self._project = project
        self._store: Store | None = None
        self._hidden: set[str] = set()
        self._open: set[str] = set()
        self._summaries: dict[Key, tuple[Head, Json]] = {}

    def find(self, tenant: str | None, agent: str | None, status: str | None) -> tuple[list[Key], list[Json]]:
        """The runs that pass these filters, newest first, and their cost by tenant and agent."""
        if (store := self._opened()) is None:
            return [], []
        from evh.agent.journal.traces import traces

        found = traces(tenant=tenant, agent=agent, status=status, limit=None, store=store)
        return [(each.tenant, each.trace_id) for each in found.runs], plain(found.costs, hidden=False)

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
        if (tenant := self._tenant_of(trace_id)) is None:
            raise Refused(f"There is no trace {trace_id!r}.", "Give a whole id from the list of traces.")
        return self.read((tenant, trace_id))

    def has(self, trace_id: str) -> bool:
        return self._tenant_of(trace_id) is not None

    def hides(self, run: "Item | Record") -> bool:
        """Of what the importer `journal` made of a run. Only the journal knows the earlier turns, and the caller."""
        if run.id in self._project.ids or self._project.is_met_in(run.body, run.fields):
            return True
        alone = isinstance(setting := run.fields.get("setting"), dict) and not (
            setting.get("previous") or setting.get("parent")
        )
        return not alone and (bool(self.trace(run.id)["hidden"]) if self.has(run.id) else setting is not None)

    def _tenant_of(self, trace_id: str) -> str | None:
        if not _TRACE_ID.fullmatch(trace_id) or (store := self._opened()) is None:
            return None
        return next((tenant for tenant in store.tenants() if store.trace_ids(tenant, trace_id)), None)

    def _opened(self) -> "Store | None":
        if self._store is None and (address := self._project.settings().store):
            from evh.agent.stores import find_store

            if "://" in address or (self._project.root / os.path.expanduser(address)).exists():
                self._store = find_store(project=self._project)
        return self._store

    def read(self, key: Key) -> Json:
        from evh.agent.journal.traces import trace

        (tenant, trace_id), store = key, self._opened()
        assert store is not None
        try:
            found = trace(trace_id, tenant=tenant, store=store)
            hidden = self._project.hides_anything and self._is_hidden(store, found)
        except Refused:
            return _damaged(store, tenant, trace_id)
        shown: Json = plain(found, hidden=hidden)
        shown["run"]["calls"] = None  # The steps hold them.
        if hidden:  # A name that is not in the toolset is the model's own text.
            tools = {each.name for each in found.tools}
            for step, real in zip(shown["steps"], found.steps, strict=True):
                for call, made in zip(step["calls"], real.calls, strict=True):
                    call["tool"] = made.tool if made.tool in tools else None
        return shown | {"hidden": hidden}

    def _is_hidden(self, store: "Store", found: "Trace") -> bool:
        """A turn of a conversation has seen the turns before it, and a sub-agent was told what its caller saw."""
        from evh.agent.journal.traces import trace

        chain = [found]
        while not self._meets_hidden(last := chain[-1]) and not self._has_hidden_caller(store, last):
            if last.previous is None or last.previous in self._open:
                self._open.update(each.run.trace_id for each in chain if each.run.status in ("finished", "stopped"))
                return False
            chain.append(trace(last.previous, tenant=last.run.tenant, store=store))
        self._hidden.update(each.run.trace_id for each in chain)
        return True

    def _has_hidden_caller(self, store: "Store", found: "Trace") -> bool:
        from evh.agent.journal.traces import trace

        if found.parent is None or found.parent in self._open:
            return False
        tenant = self._tenant_of(found.parent)
        if tenant is None:  # It is in another journal, so nothing shows that it met no hidden item.
            return True
        return self._is_hidden(store, trace(found.parent, tenant=tenant, store=store))

    def _meets_hidden(self, found: "Trace") -> bool:
        known = found.run.trace_id in self._project.ids or found.run.trace_id in self._hidden
        return known or self._project.is_met_in(found.goal, plain(found, hidden=False))


def summary_of(trace: Json) -> Json:
    """A trace as listings show it: the run's summary, and the start of its goal."""
    run = {key: value for key, value in trace["run"].items() if key not in ("answer", "error", "calls")}
    return {**run, "goal": trace["goal"] and trace["goal"][:GOAL_PREVIEW], "hidden": trace["hidden"]}


def _damaged(store: "Store", tenant: str, trace_id: str) -> Json:
    from evh.agent.journal.traces import runs

    summary = next(each for each in runs(tenant=tenant, store=store) if each.trace_id == trace_id)
    return {"run": plain(summary, hidden=True), "goal": None, "steps": [], "hidden": True, "damaged": True}
