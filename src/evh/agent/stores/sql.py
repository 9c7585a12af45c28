"""The store's logic in SQL that SQLite and PostgreSQL share. A subclass adds connections, transactions and claims."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

from evh.agent.stores.base import Entry, Head, Store, busy_error

PAGE = 2000

TABLES = {
    "evh_runs": "tenant TEXT, trace_id TEXT, started DOUBLE PRECISION, length BIGINT, summary TEXT, seal TEXT,"
    " PRIMARY KEY (tenant, trace_id)",
    "evh_events": "tenant TEXT, trace_id TEXT, position BIGINT, body TEXT, link TEXT,"
    " PRIMARY KEY (tenant, trace_id, position)",
    "evh_ledger": "tenant TEXT, kind TEXT, key TEXT, value TEXT, PRIMARY KEY (tenant, kind, key)",
}
_HEAD = "SELECT tenant, trace_id, started, length, summary, seal FROM evh_runs WHERE tenant = ?"


def schema(table_options: str = "") -> list[str]:
    """The statements that make the tables."""
    tables = [f"CREATE TABLE IF NOT EXISTS {name} ({columns}) {table_options}" for name, columns in TABLES.items()]
    return [*tables, "CREATE INDEX IF NOT EXISTS evh_runs_by_time ON evh_runs (tenant, started, trace_id)"]


class SqlStore(Store):
    """What the SQLite and PostgreSQL stores share: the tables, and the queries over them."""

    JOINED_BODIES: str  # the SQL that makes lines of a group's bodies
    LIKE_IN_ANY_CASE: str

    @abstractmethod
    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """The rows of a statement whose placeholders are `?`."""

    @abstractmethod
    def change(self, sql: str, rows: Sequence[Sequence[object]]) -> int:
        """Run a statement once for each row of values, inside the open transaction, and count the rows changed."""

    def append(self, head: Head, entries: Sequence[Entry]) -> None:
        run, first = (head.tenant, head.trace_id), head.length - len(entries)
        if first:
            moved = self.change(
                "UPDATE evh_runs SET length = ?, summary = ?, seal = ?"
                " WHERE tenant = ? AND trace_id = ? AND length = ?",
                [(head.length, head.summary, head.seal, *run, first)],
            )
        else:
            moved = self.change("INSERT INTO evh_runs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", [head])
        if not moved:
            raise busy_error(f"run {head.trace_id}")
        rows = [(*run, position, *entry) for position, entry in enumerate(entries, first)]
        self.change("INSERT INTO evh_events VALUES (?, ?, ?, ?, ?)", rows)

    def read(self, tenant: str, trace_id: str) -> tuple[Head, list[Entry]] | None:
        found = self.query(f"{_HEAD} AND trace_id = ?", (tenant, trace_id))
        if not found:
            return None
        head = Head(*found[0])
        return head, self.query(
            "SELECT CAST(body AS TEXT), link FROM evh_events WHERE tenant = ? AND trace_id = ? AND position < ?"
            " ORDER BY position",
            (tenant, trace_id, head.length),
        )

    def heads(self, tenant: str, since: float = -inf, until: float = inf) -> Iterator[Head]:
        before = (until, "")
        while rows := self.query(
            f"{_HEAD} AND started >= ? AND (started, trace_id) < (?, ?) ORDER BY started DESC, trace_id DESC LIMIT ?",
            (tenant, since, *before, PAGE),
        ):
            yield from map(Head._make, rows)
            before = (rows[-1][2], rows[-1][1])

    def summaries(self, tenant: str, since: float = -inf, until: float = inf) -> Iterator[tuple[str, str]]:
        if (since, until) != (-inf, inf):
            yield from super().summaries(tenant, since, until)
            return
        # In the table's own order, which saves a seek for each run.
        sql = "SELECT trace_id, summary FROM evh_runs WHERE tenant = ? AND trace_id > ? ORDER BY trace_id LIMIT ?"
        after = ""
        while rows := self.query(sql, (tenant, after, PAGE)):
            yield from rows
            after = rows[-1][0]

    def runs_holding(self, tenant: str, texts: Sequence[str]) -> set[str]:
        holds_any = " OR ".join([f"body {self.LIKE_IN_ANY_CASE} ?"] * len(texts))
        sql = f"SELECT DISTINCT trace_id FROM evh_events WHERE tenant = ? AND ({holds_any})"
        return {trace_id for (trace_id,) in self.query(sql, (tenant, *(f"%{text}%" for text in texts)))}

    def bodies(self, tenant: str, trace_ids: Sequence[str]) -> dict[str, str]:
        places = ", ".join("?" * len(trace_ids))
        sql = f"SELECT trace_id, {self.JOINED_BODIES} FROM evh_events WHERE tenant = ? AND trace_id IN ({places})"
        return dict(self.query(f"{sql} GROUP BY trace_id", (tenant, *trace_ids))) if trace_ids else {}

    def trace_ids(self, tenant: str, prefix: str) -> list[str]:
        sql = "SELECT trace_id FROM evh_runs WHERE tenant = ? AND trace_id >= ? AND trace_id < ? ORDER BY trace_id"
        return [id for (id,) in self.query(sql, (tenant, prefix, f"{prefix}\U0010ffff"))]  # A range of the primary key.

    def tenants(self) -> list[str]:
        found = [""]  # One seek each, where DISTINCT would read every run.
        while (tenant := self.query("SELECT min(tenant) FROM evh_runs WHERE tenant > ?", found[-1:])[0][0]) is not None:
            found.append(tenant)
        return found[1:]

    def has_tenant(self, tenant: str) -> bool:
        return tenant.isprintable() and bool(self.query("SELECT 1 FROM evh_runs WHERE tenant = ? LIMIT 1", (tenant,)))

    def get(self, tenant: str, kind: str, key: str) -> str | None:
        rows = self.query("SELECT value FROM evh_ledger WHERE tenant = ? AND kind = ? AND key = ?", (tenant, kind, key))
        return rows[0][0] if rows else None

    def put(self, tenant: str, kind: str, key: str, value: str) -> None:
        self.change(
            "INSERT INTO evh_ledger VALUES (?, ?, ?, ?)"
            " ON CONFLICT (tenant, kind, key) DO UPDATE SET value = excluded.value",
            [(tenant, kind, key, value)],
        )

    def scan(self, tenant: str, kind: str) -> dict[str, str]:
        return dict(self.query("SELECT key, value FROM evh_ledger WHERE tenant = ? AND kind = ?", (tenant, kind)))
