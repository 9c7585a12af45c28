"""A journal in PostgreSQL, for a fleet on many hosts.

Claims are advisory locks on the one connection that also makes the writes. So the server frees them when their holder
dies, and no write can be committed under a claim that has been lost.

If a host vanishes, the server frees its claims after about 30 seconds. Its process may still be inside a tool, so a
tool's `check` that returns False is not believed of a write that was interrupted or timed out. If the connection drops,
each run in progress raises `Stopped` before it calls another tool, and the store connects again.

The tables are `evh_runs`, `evh_events` and `evh_ledger`, in a UTF8 database. Readers need only SELECT on them.
"""

import os
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

from evh.agent.stores.addresses import FORM
from evh.agent.stores.base import Entry, Head, busy_error
from evh.agent.stores.secret import secret_from_environment
from evh.agent.stores.sql import SqlStore, schema
from evh.project.errors import Refused, Stopped, missing_extra
from evh.project.urls import without_secrets

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise missing_extra("postgres", "A journal in PostgreSQL") from None

Connection = psycopg.Connection[Any]

CLAIM_PAUSES = (0, 0.002, 0.01, 0.04, 0.2)  # The server takes a moment to see that a holder has died.
# Each side gives up on a silent host after about 30 seconds. An address may say otherwise for the client's side.
CLIENT = {
    "application_name": "evh",
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
SESSION = """
SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET tcp_user_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '60s';
SET default_transaction_isolation = 'read committed'; SET extra_float_digits = 3;
SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""

_stores: "weakref.WeakSet[PostgresStore]" = weakref.WeakSet()
_inherited: list[Connection] = []


class PostgresStore(SqlStore):
    """A journal in PostgreSQL, made by `open_store`. It connects again by itself after a restart."""

    JOINED_BODIES = "string_agg(body, chr(10))"
    LIKE_IN_ANY_CASE = "ILIKE"

    claims_can_lapse = True
    _connection: Connection | None = None

    def __init__(self, address: str, *, read_only: bool = False, create: bool = True) -> None:
        self.address, self._read_only, self._create = without_secrets(address), read_only, create and not read_only
        try:
            self._options: dict[str, Any] = CLIENT | conninfo_to_dict(address) | {"client_encoding": "UTF8"}
        except (psycopg.Error, UnicodeError):  # Its message may quote the password.
            hint = f"Write it as {FORM}?sslmode=require, with %25 for % and %20 for a space."
            raise Refused("The PostgreSQL address, or one of its options, is not valid.", hint) from None
        self._start_afresh()
        _stores.add(self)
        if not self._create:
            self._connect()

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def secret(self) -> bytes | None:
        return secret_from_environment()

    @contextmanager
    def claim(self, tenant: str, name: str) -> Iterator[None]:
        self._check_writable()
        for pause in CLAIM_PAUSES:
            time.sleep(pause)
            if connection := self._try_claim(tenant, name):
                break
        else:
            raise busy_error(name)
        try:
            yield
        finally:
            with self._lock:
                self._claims.pop((tenant, name), None)
                if connection is self._connection:
                    with suppress(Stopped):  # A lost connection has no locks left.
                        self._execute(f"SELECT pg_advisory_unlock({_lock_on(tenant, name)})")

    def is_claimed(self, tenant: str, name: str) -> bool | None:
        [(is_replica, is_held)] = self.query(
            "SELECT pg_is_in_recovery(), EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND objsubid = 1"
            f" AND ((classid::bigint << 32) | objid::bigint) = ({_lock_on(tenant, name)}))"
        )
        return None if is_replica else bool(is_held)  # A replica knows nothing of the primary's locks.

    @contextmanager
    def transaction(self, tenant: str) -> Iterator[None]:
        self._check_writable()
        with self._lock:
            try:
                self.query(f"BEGIN; SELECT pg_advisory_xact_lock({_lock_on(tenant)})")
                self._in_transaction = True
                yield
                if self._execute("COMMIT").statusmessage != "COMMIT":
                    raise self._failure("a statement failed, so its transaction was undone")
            except BaseException:
                if self._connection is not None:
                    with suppress(Stopped):
                        self._execute("ROLLBACK")
                raise
            finally:
                self._in_transaction = False

    def append(self, head: Head, entries: Sequence[Entry]) -> None:
        if self._claims.get((head.tenant, f"run {head.trace_id}"), self._connection) is not self._connection:
            raise self._failure("the connection was lost, and with it the claim on the run")
        super().append(head, entries)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            if self._connection is None:
                self._connect()
            try:
                cursor = self._execute(sql, values)
            except Stopped:
                if self._in_transaction or (self._connection and not self._connection.closed):
                    raise
                self._connection = None  # It broke while idle. Only `change` writes, so asking again is safe.
                self._connect()
                cursor = self._execute(sql, values)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def change(self, sql: str, rows: Sequence[Sequence[object]]) -> int:
        return sum(self._execute(sql, row).rowcount for row in rows)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None and not self._claims:
                self._connection.close()
                self._connection = None

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._claims: dict[tuple[str, str], Connection] = {}  # each with the connection that took it
        self._connection, self._in_transaction = None, False

    def _try_claim(self, tenant: str, name: str) -> Connection | None:
        with self._lock:
            if (tenant, name) in self._claims:  # The server would grant it again to the same connection.
                raise busy_error(name)
            if not self.query(f"SELECT pg_try_advisory_lock({_lock_on(tenant, name)})")[0][0]:
                return None
            assert self._connection is not None
            return self._claims.setdefault((tenant, name), self._connection)

    def _execute(self, sql: str, values: Sequence[object] = ()) -> psycopg.Cursor[Any]:
        assert self._connection is not None
        try:
            return self._connection.execute(sql.replace("?", "%s"), values or None)
        except psycopg.Error as error:
            raise self._failure(error) from None

    def _connect(self) -> None:
        try:
            connection = psycopg.connect(**self._options, autocommit=True)
        except (psycopg.Error, UnicodeError) as error:  # Not chained, since the error carries the password.
            raise self._failure(error) from None
        self._connection = connection
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            self._connection = None
            raise

    def _prepare(self, connection: Connection) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise Refused(f"The database {self.address} is in {encoding}, and a journal needs UTF8.")
        self._execute(SESSION + "; SET default_transaction_read_only = on" * self._read_only)
        if self._execute("SELECT to_regclass('evh_runs')").fetchall()[0][0] is None:
            if not self._create:
                raise Refused(f"There is no journal at {self.address}.", "Give the address that the agent has.")
            # Several statements in one string are one transaction. "C" orders text as Python does.
            tables = ";".join(schema()).replace(" TEXT", ' TEXT COLLATE "C"')
            self._execute(f"SELECT pg_advisory_xact_lock(hashtext('evh tables')); {tables}")

    def _check_writable(self) -> None:
        if self._read_only:
            raise Refused(f"The journal {self.address} was opened for reading only.")

    def _failure(self, error: object) -> Stopped:
        problem = str(error).partition("\n")[0].removeprefix("connection failed: ").rstrip(".")
        return Stopped(f"The journal {self.address} cannot be used: {problem}.", "Mend that, then try again.")


def _lock_on(*names: str) -> str:
    """A lock's key, as SQL. It is mixed with the table's id, so that journals in other schemas have other locks."""
    number = int(sha256("\0".join(names).encode()).hexdigest()[:15], 16)
    return f"{number} # 'evh_runs'::regclass::oid::bigint"


def _drop_inherited() -> None:
    """A forked worker must not keep its parent's claims alive, nor say goodbye on its parent's connection."""
    for store in _stores:
        if store._connection is not None and not store._connection.closed:
            os.close(store._connection.fileno())
            _inherited.append(store._connection)
        store._start_afresh()


os.register_at_fork(after_in_child=_drop_inherited)
