"""A store that lasts as long as its process, for tests and simulations."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any

from evh.agent.stores.base import Entry, Head, Store, busy_error
from evh.agent.stores.secret import secret_from_environment


class MemoryStore(Store):
    """The store `:memory:`. It is safe across threads, and gone when the process ends."""

    address = ":memory:"

    def __init__(self) -> None:
        self._secret = secret_from_environment() or os.urandom(32)
        self._lock = threading.RLock()
        self._claims: set[tuple[str, str]] = set()
        self._heads: dict[tuple[str, str], Head] = {}
        self._entries: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._ledger: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._undo: list[Callable[[], object]] = []

    def secret(self) -> bytes:
        return self._secret

    @contextmanager
    def claim(self, tenant: str, name: str) -> Iterator[None]:
        with self._lock:
            if (tenant, name) in self._claims:
                raise busy_error(name)
            self._claims.add((tenant, name))
        try:
            yield
        finally:
            self._claims.remove((tenant, name))

    def is_claimed(self, tenant: str, name: str) -> bool:
        return (tenant, name) in self._claims

    @contextmanager
    def transaction(self, tenant: str) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except BaseException:
                for undo in reversed(self._undo):
                    undo()
                raise
            finally:
                self._undo.clear()

    def append(self, head: Head, entries: Sequence[Entry]) -> None:
        key, first = (head.tenant, head.trace_id), head.length - len(entries)
        if first != (self._heads[key].length if key in self._heads else 0):
            raise busy_error(f"run {head.trace_id}")
        self._entries[key][first:] = entries  # This also drops any that an undone transaction left past the head.
        self._set(self._heads, key, head)

    def read(self, tenant: str, trace_id: str) -> tuple[Head, list[Entry]] | None:
        with self._lock:
            head = self._heads.get((tenant, trace_id))
            return head and (head, self._entries[tenant, trace_id][: head.length])

    def heads(self, tenant: str, since: float = -inf, until: float = inf) -> Iterator[Head]:
        with self._lock:
            found = [head for head in self._heads.values() if head.tenant == tenant and since <= head.started < until]
        return iter(sorted(found, key=lambda head: (head.started, head.trace_id), reverse=True))

    def trace_ids(self, tenant: str, prefix: str) -> list[str]:
        with self._lock:
            return sorted(id for owner, id in self._heads if owner == tenant and id.startswith(prefix))

    def tenants(self) -> list[str]:
        with self._lock:
            return sorted({tenant for tenant, _ in self._heads})

    def get(self, tenant: str, kind: str, key: str) -> str | None:
        with self._lock:
            return self._ledger[tenant, kind].get(key)

    def put(self, tenant: str, kind: str, key: str, value: str) -> None:
        self._set(self._ledger[tenant, kind], key, value)

    def scan(self, tenant: str, kind: str) -> dict[str, str]:
        with self._lock:
            return dict(self._ledger[tenant, kind])

    def _set(self, table: dict[Any, Any], key: object, value: object) -> None:
        old = table.get(key)
        self._undo.append(lambda: table.pop(key) if old is None else table.update({key: old}))
        table[key] = value
