"""Where `--max-cost` is enforced.

Before a try is sent, the most that it could cost is written to a ledger in the run's folder. Afterwards its real cost
takes that place. So a try that timed out, or was in flight at a kill, stays spent when the command is run again.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import msgspec

from evh.project import Refused, Stopped
from evh.project.files import Appender, make_folder, read_appended

if TYPE_CHECKING:
    import asyncio

LEDGERS = "ledger"  # the folder, in a run's own, that holds them until the work is finished
POLL_SECONDS = 0.005  # while a try waits for others to settle


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A line of a ledger. What has been spent is the sum of them all."""

    kind: Literal["carried", "reserved", "settled", "capped"]
    dollars: Decimal  # of a settled try, its cost less what was reserved
    cap: float | None = None  # of the command that opened the ledger


def arm_ledger(run_folder: Path) -> Path:
    """The ledger of a run's arm. While it exists, the command that began the run has not finished it."""
    return run_folder / LEDGERS / "arm.jsonl"


def judges_ledger(run_folder: Path) -> Path:
    """The ledger that a run's judges share."""
    return run_folder / LEDGERS / "judges.jsonl"


def read_ledger(path: Path) -> Decimal:
    """What a ledger counts as spent: nothing, if there is none."""
    return sum((entry.dollars for entry in read_appended(path, Entry)), Decimal(0))


def last_cap(path: Path) -> float | None:
    """The cap of the last command that worked on a ledger under one."""
    caps = [entry.cap for entry in read_appended(path, Entry) if entry.kind == "capped"]
    return caps[-1] if caps else None


def remove_ledger(path: Path) -> None:
    """Remove a ledger, and its folder with the last one."""
    path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()


class Budget:
    """One cost cap, over all the arms and judges of a command.

    Use it as a context manager around the work; the blocks may be nested. Leaving the outermost without an error
    removes the ledgers of the runs that are finished. Any other end leaves them, for the next command to count.

    Args:
        max_cost: The most that may be spent, in US dollars. With None, spending is counted but not limited.

    Raises:
        Refused: If `max_cost` is negative or not a number.

    Example:
        >>> with Budget(5) as budget:
        ...     results = [run_arm(name, budget=budget) for name in ("old", "new")]
    """

    def __init__(self, max_cost: float | None = None) -> None:
        if max_cost is not None and not max_cost >= 0:
            raise Refused(f"--max-cost is in US dollars, 0 or more, not {max_cost}.")
        self.max_cost = max_cost
        self._cap = Decimal(str("inf" if max_cost is None else max_cost))
        self._spent = Decimal(0)  # with what is reserved
        self._by_ledger: dict[Path | None, Decimal] = {}
        self._tries_in_flight = 0
        self._reserved = Decimal(0)  # for those tries
        self._unfinished: set[Path] = set()  # folders of ledgers
        self.runs_made: set[str] = set()  # Their ledgers stay until the end, but they are not to be resumed.
        self._depth = 0
        self._lock = threading.RLock()

    @property
    def spent(self) -> float:
        """The US dollars of the tries that have ended, with each of unknown cost at its most."""
        return float(self._spent - self._reserved)

    def count(self, path: Path, at_least: float = 0.0) -> None:
        """Count what earlier commands spent on some work: what its ledger says, or `at_least` if that is more."""
        total = max(read_ledger(path), Decimal(str(at_least)))
        with self._lock:
            self._add(path, total - self._by_ledger.get(path, 0))

    def forget(self, path: Path) -> None:
        """Stop counting a ledger, because another holds the same spending."""
        with self._lock:
            self._spent -= self._by_ledger.pop(path, 0)

    def keep(self, path: Path) -> None:
        """Leave this ledger and those beside it in place at the end, as the same command has more to do there."""
        self._unfinished.add(path.parent)

    @contextmanager
    def ledger(self, path: Path | None, at_least: float = 0.0) -> Iterator["Ledger"]:
        """Open a ledger, in a folder whose lock the caller holds, and count it. With no path it is kept in memory."""
        with ExitStack() as stack:
            file = None
            if path:
                make_folder(path.parent)
                file = stack.enter_context(Appender(path))
                self.count(path, at_least)
                if carried := self._by_ledger[path] - read_ledger(path):
                    file.add([Entry("carried", carried)])
                if self.max_cost is not None:
                    file.add([Entry("capped", Decimal(0), self.max_cost)])
            yield Ledger(self, path, file)

    def __enter__(self) -> Self:
        with self._lock:
            self._depth += 1
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth or error_type:
                return
            for path in filter(None, self._by_ledger):
                if path.parent not in self._unfinished:
                    remove_ledger(path)

    def _add(self, path: Path | None, dollars: Decimal) -> None:
        self._by_ledger[path] = self._by_ledger.get(path, 0) + dollars
        self._spent += dollars

    def _has_room_for(self, most: Decimal) -> bool:
        """False while tries in flight may yet make room."""
        if self._spent + most <= self._cap:
            return True
        if self._tries_in_flight:
            return False
        raise Stopped(
            f"The next call could pass the cap of ${self.max_cost:g}; ${self._spent:.4f} is spent.",
            "The answers so far are saved. Run it again with a higher --max-cost to carry on.",
        )


def one_budget(max_cost: float | None, shared: Budget | None) -> Budget:
    """The budget of a call that takes either a cap of its own or one that it shares."""
    if shared and max_cost is not None:
        raise Refused("Both max_cost and budget are given.", "Give one of them.")
    return shared or Budget(max_cost)


class Ledger:
    """The open ledger of one arm, or of one run's judges. Its calls are made on one event loop."""

    def __init__(self, budget: Budget, path: Path | None, file: Appender | None) -> None:
        self._budget, self._path, self._file = budget, path, file
        self.capped = budget.max_cost is not None
        self._reserved_tries = self._durable_tries = 0

    @property
    def total(self) -> float:
        """The US dollars that this ledger counts."""
        return float(self._budget._by_ledger.get(self._path, 0))

    async def reserve(self, most: Decimal) -> None:
        """Count a try at the most that it could cost. Waits for room, and raises `Stopped` if there will be none."""
        import asyncio

        async with self._line:
            while not self._take(most):
                await asyncio.sleep(POLL_SECONDS)  # The room may come from an arm on another thread.
        self._reserved_tries += 1
        try:
            await self._make_durable(self._reserved_tries)
        except BaseException:
            self.settle(most, Decimal(0))
            raise

    def settle(self, reserved: Decimal | None, cost: Decimal | None) -> None:
        """Put a try's real cost in place of what was reserved. With an unknown cost, that stays spent."""
        with self._budget._lock:
            if reserved is not None:
                self._budget._tries_in_flight -= 1
                self._budget._reserved -= reserved
            if cost is not None and (change := cost - (reserved or 0)):
                self._write(Entry("settled", change))

    def _take(self, most: Decimal) -> bool:
        with self._budget._lock:
            if not self._budget._has_room_for(most):
                return False
            self._write(Entry("reserved", most))
            self._budget._tries_in_flight += 1
            self._budget._reserved += most
            return True

    def _write(self, entry: Entry) -> None:
        if self._file:
            self._file.add([entry])
        self._budget._add(self._path, entry.dollars)

    async def _make_durable(self, number: int) -> None:
        """So that the cap outlasts a power cut. One write to the disk serves all the tries that wait for it."""
        import asyncio

        async with self._syncing:
            if self._file and self._durable_tries < number:
                written = self._reserved_tries
                await asyncio.to_thread(self._file.sync)
                self._durable_tries = written

    @cached_property
    def _line(self) -> "asyncio.Lock":
        return _new_lock()

    @cached_property
    def _syncing(self) -> "asyncio.Lock":
        return _new_lock()


def _new_lock() -> "asyncio.Lock":
    import asyncio  # A plain Python arm has no use for it, and it is slow to import.

    return asyncio.Lock()
