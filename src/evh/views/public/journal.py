"""The agents' journal that evh.toml names. The agent's package is imported only if there is one."""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from evh.project import Project, Refused

if TYPE_CHECKING:
    from evh.agent import Store, Trace

TRACE_ID = re.compile(r"[0-9a-f]{32}")


class Journal:
    """Finds runs by their ids. With no store, or before its first run, there are none."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._store: Store | None = None

    def store(self) -> "Store | None":
        """The store, opened once."""
        if self._store is None and (address := self._project.settings().store):
            from evh.agent.stores import find_store

            if "://" in address or (self._project.root / os.path.expanduser(address)).exists():
                self._store = find_store(project=self._project)
        return self._store

    def tenant_of(self, trace_id: str) -> str | None:
        """Whose run has this id, if any has."""
        if not TRACE_ID.fullmatch(trace_id) or (store := self.store()) is None:
            return None
        return next((tenant for tenant in store.tenants() if store.trace_ids(tenant, trace_id)), None)

    def trace(self, trace_id: str) -> "Trace | None":
        """A run with all its text, or None if it is not here or is damaged."""
        from evh.agent.journal.traces import trace

        with suppress(Refused):
            if tenant := self.tenant_of(trace_id):
                return trace(trace_id, tenant=tenant, store=self.store())
        return None
