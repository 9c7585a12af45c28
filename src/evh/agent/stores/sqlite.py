"""The default store: one private SQLite file, synced at every commit."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from evh.agent.stores.claims import claim_file, is_file_claimed
from evh.agent.stores.secret import PRIVATE, find_secret, make_secret
from evh.agent.stores.sql import SqlStore, schema
from evh.project import StrPath
from evh.project.errors import EvhError, Refused, Stopped
from evh.project.files import lock_folder, make_folder, sync_folder

BUSY_SECONDS = 60

_stores: "weakref.WeakSet[SqliteStore]" = weakref.WeakSet()
_forking: "list[SqliteStore]" = []
_registry = threading.RLock()


class SqliteStore(SqlStore):
    """A journal in one SQLite file. Nothing is made until the first use."""

    JOINED_BODIES = "group_concat(body, char(10))"
    LIKE_IN_ANY_CASE = "LIKE"

    def __init__(self, path: StrPath) -> None:
        self.path = Path(os.path.expanduser(path)).resolve()
        self.address = str(self.path)
        self._private = self._beside(PRIVATE)
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        with _registry:
            _stores.add(self)

    def __del__(self) -> None:
        self.close()

    def secret(self) -> bytes | None:
        self.query("SELECT 1")
        return find_secret(self._private)

    def claim(self, tenant: str, name: str) -> AbstractContextManager[object]:
        self.query("SELECT 1")
        return claim_file(self._private, tenant, name)

    def is_claimed(self, tenant: str, name: str) -> bool | None:
        return is_file_claimed(self._private, tenant, name)

    @contextmanager
    def transaction(self, tenant: str) -> Iterator[None]:
        with self._lock:
            try:
                connection = self._connection or self._connect()
                connection.execute("BEGIN IMMEDIATE")
                try:
                    yield
                    connection.execute("COMMIT")
                except BaseException:
                    connection.rollback()
                    raise
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            try:
                return (self._connection or self._connect()).execute(sql, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error

    def change(self, sql: str, rows: Sequence[Sequence[object]]) -> int:
        assert self._connection is not None
        return self._connection.executemany(sql, rows).rowcount

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(self.path.name + suffix)

    def _open(self, options: str = "") -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?{options}"
        return sqlite3.connect(address, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _connect(self) -> sqlite3.Connection:
        make_folder(self.path.parent)
        self._private.mkdir(0o700, exist_ok=True)
        with lock_folder(self._private):
            if not self.path.exists():  # Closing a file that exists would drop this process's SQLite locks on it.
                self.path.touch(0o600)
                sync_folder(self.path.parent)
            with closing(self._open()) as setup:
                if not setup.execute("SELECT 1 FROM sqlite_master WHERE name = 'evh_runs'").fetchall():
                    self.path.chmod(0o600)
                    make_secret(self._private)
                    setup.execute("PRAGMA journal_mode = WAL")
                    setup.executescript(";".join(["BEGIN IMMEDIATE", *schema("WITHOUT ROWID"), "COMMIT"]))
                self._connection = self._open()
                self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        return self._connection

    def _failure(self, error: Exception) -> EvhError:
        if "not a database" in str(error) or "no such table" in str(error):
            return Refused(f"{self.path} is not an evh journal.")
        return Stopped(f"The journal {self.path} cannot be used: {error}.", "Mend that, then try again or resume.")


class SqliteReader(SqliteStore):
    """Reads a journal, live or a read-only copy, and changes nothing in it."""

    _opened_as: object = None

    def claim(self, tenant: str, name: str) -> AbstractContextManager[object]:
        self.transaction(tenant)

    def transaction(self, tenant: str) -> NoReturn:
        raise Refused(f"The journal {self.path} was opened for reading only.")

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        # A journal that nobody has open is read without locks, which need files. So look again afterwards.
        with self._lock:
            while True:
                if (version := self._version()) != self._opened_as:
                    self.close()
                    self._opened_as = version
                try:
                    rows = super().query(sql, values)
                except EvhError:
                    if self._version() == version:
                        raise
                else:
                    if self._version() == version:
                        return rows

    def _version(self) -> object:
        status = os.stat(self.address)
        live = os.path.exists(f"{self.address}-shm") and os.path.exists(f"{self.address}-wal")
        return status.st_ino if live else (status.st_ino, status.st_mtime_ns, status.st_size)

    def _connect(self) -> sqlite3.Connection:
        if not self._beside("-wal").exists():
            self._connection = self._open("immutable=1")
        elif self._beside("-shm").exists() or _is_writable(self.path.parent):
            self._connection = self._open("mode=ro")
        else:  # A read-only copy of a live journal without its index, which SQLite can then build in memory.
            self._connection = self._open("mode=ro&vfs=unix-none")
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return self._connection


def _is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & 0o222)


def _close_before_fork() -> None:
    """A connection carried across a fork believes that it holds locks which it does not."""
    _registry.acquire()
    for store in list(_stores):
        store._lock.acquire()
        _forking.append(store)
        store.close()


def _unlock_after_fork() -> None:
    while _forking:
        _forking.pop()._lock.release()
    _registry.release()


os.register_at_fork(before=_close_before_fork, after_in_parent=_unlock_after_fork, after_in_child=_unlock_after_fork)
