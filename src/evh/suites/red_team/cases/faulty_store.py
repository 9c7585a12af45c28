"""A store on which a case can cut the power, widen a race, or edit what was written."""

import time
from collections.abc import Sequence

from evh.agent.gate.totals import TOTAL
from evh.agent.stores import MemoryStore
from evh.agent.stores.base import Entry, Head

RACE_SECONDS = 0.001


class PowerCut(BaseException):
    """The process is gone: nothing catches this, and nothing more is stored."""


class FaultyStore(MemoryStore):
    """A store in memory with switches for faults."""

    has_power = True
    is_slow = False  # whether other threads get their turn between a total's being read and its being written

    def append(self, head: Head, entries: Sequence[Entry]) -> None:
        """Store nothing while the power is off."""
        if not self.has_power:
            raise PowerCut
        super().append(head, entries)

    def get(self, tenant: str, kind: str, key: str) -> str | None:
        """Pause after reading a total, if the store is slow."""
        value = super().get(tenant, kind, key)
        if self.is_slow and kind == TOTAL:
            time.sleep(RACE_SECONDS)
        return value

    def edit_run(self, tenant: str, trace_id: str, old: str, new: str) -> None:
        """Replace a text in a run's events, and leave their signatures."""
        entries = self._entries[tenant, trace_id]
        entries[:] = [(body.replace(old, new), link) for body, link in entries]

    def shorten_run(self, tenant: str, trace_id: str, before: str) -> None:
        """Drop the first event that holds this text, and all after it."""
        length = next(at for at, (body, _) in enumerate(self._entries[tenant, trace_id]) if before in body)
        self._heads[tenant, trace_id] = self._heads[tenant, trace_id]._replace(length=length)

    def edit_ledger(self, tenant: str, kind: str, old: str, new: str) -> None:
        """Replace a text in the ledger's values, and leave their signatures."""
        for key, stored in self.scan(tenant, kind).items():
            seal, _, body = stored.partition(" ")
            self._ledger[tenant, kind][key] = f"{seal} {body.replace(old, new)}"
