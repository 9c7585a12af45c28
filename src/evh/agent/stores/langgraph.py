"""A journal kept in a LangGraph checkpointer, beside an application's own threads."""

import json
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import inf
from pathlib import Path
from typing import Any

from evh.agent.stores.base import Entry, Head, Store, busy_error
from evh.agent.stores.claims import claim_file, is_file_claimed
from evh.agent.stores.secret import PRIVATE, find_secret, make_secret
from evh.project import StrPath
from evh.project.errors import Refused, missing_extra
from evh.project.files import lock_folder, make_folder

try:
    from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
except ImportError:
    raise missing_extra("langgraph", "A journal in a LangGraph checkpointer") from None

CHANNEL = "evh"


class LangGraphStore(Store):
    """Each run is a thread, and each commit one of its checkpoints.

    A checkpointer has no transactions or locks. So this store is not atomic, which rules out totals and approvals,
    and its claims and secret are files under `folder`, which every process that uses it must share.
    """

    atomic = False

    def __init__(self, saver: BaseCheckpointSaver[Any], folder: StrPath) -> None:
        self._saver, self._private = saver, Path(folder).absolute() / f"{CHANNEL}{PRIVATE}"
        self.address = type(saver).__name__
        self._lock = threading.RLock()
        self._puts: list[tuple[tuple[str, ...], str, str]] = []
        self._check_keeps_history()
        make_folder(self._private.parent)
        self._private.mkdir(0o700, exist_ok=True)
        with lock_folder(self._private):
            make_secret(self._private)

    def secret(self) -> bytes | None:
        return find_secret(self._private)

    def claim(self, tenant: str, name: str) -> AbstractContextManager[object]:
        return claim_file(self._private, tenant, name)

    def is_claimed(self, tenant: str, name: str) -> bool | None:
        return is_file_claimed(self._private, tenant, name)

    @contextmanager
    def transaction(self, tenant: str) -> Iterator[None]:
        with self._lock:
            try:
                yield
                for each in self._puts:  # Last, so that the ledger never names a run that a crash left unwritten.
                    self._set(*each)
            finally:
                self._puts.clear()

    def append(self, head: Head, entries: Sequence[Entry]) -> None:
        thread, first = ("run", head.tenant, head.trace_id), head.length - len(entries)
        if self._load(thread, uuid.UUID(int=first)) is not None:
            raise busy_error(f"run {head.trace_id}")
        if not first:
            self._set(("tenants",), head.tenant, "")
            self._set(("runs", head.tenant), head.trace_id, "")
        self._save(thread, uuid.UUID(int=first), [head, entries])

    def read(self, tenant: str, trace_id: str) -> tuple[Head, list[Entry]] | None:
        commits = sorted(self._all(("run", tenant, trace_id)), key=lambda commit: Head(*commit[0]).length)
        return (Head(*commits[-1][0]), [(*each,) for _, entries in commits for each in entries]) if commits else None

    def heads(self, tenant: str, since: float = -inf, until: float = inf) -> Iterator[Head]:
        last = (self._load(("run", tenant, trace_id)) for trace_id, _ in self._all(("runs", tenant)))
        heads = (Head(*commit[0]) for commit in last if commit)
        found = [head for head in heads if since <= head.started < until]
        return iter(sorted(found, key=lambda head: (head.started, head.trace_id), reverse=True))

    def trace_ids(self, tenant: str, prefix: str) -> list[str]:
        return sorted(id for id, _ in self._all(("runs", tenant)) if id.startswith(prefix))

    def tenants(self) -> list[str]:
        return sorted(tenant for tenant, _ in self._all(("tenants",)))

    def get(self, tenant: str, kind: str, key: str) -> str | None:
        found = self._load(("ledger", tenant, kind), _id_of(key))
        return found[1] if found else None

    def put(self, tenant: str, kind: str, key: str, value: str) -> None:
        self._puts.append((("ledger", tenant, kind), key, value))

    def scan(self, tenant: str, kind: str) -> dict[str, str]:
        return dict(self._all(("ledger", tenant, kind)))

    def _check_keeps_history(self) -> None:
        probe = ("probe", uuid.uuid4().hex)
        for number in range(2):
            self._save(probe, uuid.UUID(int=number), number)
        kept = len(self._all(probe))
        self._saver.delete_thread(_config(probe)["configurable"]["thread_id"])
        if kept < 2:
            raise Refused(f"{self.address} keeps only the last checkpoint, and a journal needs them all.")

    def _set(self, thread: tuple[str, ...], key: str, value: str) -> None:
        self._save(thread, _id_of(key), [key, value])

    def _save(self, thread: tuple[str, ...], id: uuid.UUID, value: object) -> None:
        checkpoint, versions = empty_checkpoint(), {CHANNEL: uuid.uuid4().hex}
        checkpoint.update({"id": str(id), "channel_values": {CHANNEL: json.dumps(value)}})
        checkpoint["channel_versions"].update(versions)
        self._saver.put(_config(thread), checkpoint, {"source": "update"}, {**versions})

    def _load(self, thread: tuple[str, ...], id: uuid.UUID | None = None) -> Any:
        found = self._saver.get(_config(thread, **({} if id is None else {"checkpoint_id": str(id)})))
        return found and json.loads(found["channel_values"][CHANNEL])

    def _all(self, thread: tuple[str, ...]) -> list[Any]:
        with self._lock:
            return [
                json.loads(each.checkpoint["channel_values"][CHANNEL]) for each in self._saver.list(_config(thread))
            ]


def _config(thread: tuple[str, ...], **more: str) -> Any:
    return {"configurable": {"thread_id": json.dumps([CHANNEL, *thread]), "checkpoint_ns": "", **more}}


def _id_of(key: str) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_OID, key)
