"""What a store must do. It keeps text that it does not understand: chains, totals and approvals are built above it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from math import inf
from typing import NamedTuple, Self

from evh.project.errors import Refused


class Head(NamedTuple):
    """The end of a run's chain."""

    tenant: str
    trace_id: str
    started: float
    length: int
    summary: str
    seal: str  # the signature over the last link and the summary


Entry = tuple[str, str]  # an event as JSON, and its link in the chain


class Busy(Refused):
    """Another process or task is driving this run."""


class Store(ABC):
    """Where journals are kept: each run's events and head, and a ledger, all by tenant."""

    address: str  # safe to show: never holds a password
    atomic = True  # whether `transaction` keeps out other writers and undoes itself on an error
    claims_can_lapse = False  # whether a holder can lose a claim and live on, as when its connection drops

    @abstractmethod
    def secret(self) -> bytes | None:
        """The secret for this store's keys, which is kept outside it. None if it is not to hand."""

    @abstractmethod
    def claim(self, tenant: str, name: str) -> AbstractContextManager[object]:
        """Hold a name against all others, or raise `Busy`. A dead holder's claim is free at once."""

    def is_claimed(self, tenant: str, name: str) -> bool | None:
        """Whether a live process holds a name, or None if that cannot be seen from here. It takes no claim."""
        return None

    @abstractmethod
    def transaction(self, tenant: str) -> AbstractContextManager[object]:
        """One tenant's reads and writes as a unit, durable when it ends. Every write is made inside one."""

    @abstractmethod
    def append(self, head: Head, entries: Sequence[Entry]) -> None:
        """Add entries and move the head. Raises `Busy` unless they follow straight on from the stored ones."""

    @abstractmethod
    def read(self, tenant: str, trace_id: str) -> tuple[Head, list[Entry]] | None:
        """A run as it stood at one instant."""

    @abstractmethod
    def heads(self, tenant: str, since: float = -inf, until: float = inf) -> Iterator[Head]:
        """The runs started in [since, until), newest first, without reading their entries."""

    def summaries(self, tenant: str, since: float = -inf, until: float = inf) -> Iterator[tuple[str, str]]:
        """The id and summary of each run that `heads` gives, in whichever order is quickest."""
        return ((head.trace_id, head.summary) for head in self.heads(tenant, since, until))

    def runs_holding(self, tenant: str, texts: Sequence[str]) -> set[str] | None:
        """The ids of at least those runs whose events hold any of the texts. None if finding them would be slow.

        ASCII letters match in either case, and `_` matches any character.
        """
        return None

    def bodies(self, tenant: str, trace_ids: Sequence[str]) -> dict[str, str]:
        """The events of a few hundred runs, by id: a line for each event, in any order, and without their links."""
        found = filter(None, (self.read(tenant, trace_id) for trace_id in trace_ids))
        return {head.trace_id: "\n".join(body for body, _ in entries) for head, entries in found}

    @abstractmethod
    def trace_ids(self, tenant: str, prefix: str) -> list[str]:
        """Those that begin with the prefix, in order, without reading any head."""

    @abstractmethod
    def tenants(self) -> list[str]:
        """Those that have runs, in order."""

    def has_tenant(self, tenant: str) -> bool:
        """Whether the tenant has any run."""
        return tenant in self.tenants()

    @abstractmethod
    def get(self, tenant: str, kind: str, key: str) -> str | None:
        """A value from the ledger, which holds what outlives a run."""

    @abstractmethod
    def put(self, tenant: str, kind: str, key: str, value: str) -> None:
        """Set a value in the ledger."""

    @abstractmethod
    def scan(self, tenant: str, kind: str) -> dict[str, str]:
        """All of the ledger's values of one kind, by key."""

    def close(self) -> None:  # noqa: B027
        """Let go of connections. The store opens them again if it is used."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def busy_error(name: str) -> Busy:
    """The error for a name that another holder has claimed."""
    return Busy(f"Another process or task is driving {name}.", "Try again when it has finished.")
