"""Making many calls at once, under a cost cap, and handing over each result as it arrives."""

import inspect
import resource
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from evh.project import Stopped
from evh.project.progress import note

SPARE_FILES = 64
ROUNDING = 1e-12  # dollars; sums of floats must not refuse a call that just fits

J = TypeVar("J")
R = TypeVar("R")


@dataclass
class CostCap(Generic[J]):
    """Dollars. A call counts at the most that it could cost until its real cost is known."""

    cap: float
    at_most: Callable[[J], float]
    spent: float = 0.0


class Queue(Generic[J, R]):
    """Hands jobs to workers, whether they are threads, tasks or other machines, and takes their results.

    `save` stores a result and returns its cost, or None if that is unknown. If it raises, the work stops.
    A job for whose result `again` holds is paid for, and then handed out once more.
    """

    def __init__(
        self,
        jobs: Iterable[J],
        save: Callable[[J, R], float | None],
        budget: CostCap[J] | None,
        again: Callable[[J, R], bool] = lambda job, result: False,
    ) -> None:
        self._jobs, self._save, self._budget, self._again = iter(jobs), save, budget, again
        self._waiting: list[J] = []  # those that did not fit under the cap, or are to be done again
        self._held: dict[int, float] = {}
        self._lock = threading.Lock()
        self._error: BaseException | None = None
        self._closed = False

    def take(self) -> J | None:
        """The next job, or None when this worker should end."""
        with self._lock:
            if self._error or (job := self._waiting.pop() if self._waiting else next(self._jobs, None)) is None:
                return None
            if budget := self._budget:
                most = budget.at_most(job)
                if budget.spent + most + sum(self._held.values()) > budget.cap + ROUNDING:
                    self._waiting.append(job)  # A worker with a call in flight will try it again.
                    return None
                self._held[id(job)] = most
            return job

    def give(self, job: J, result: R) -> None:
        with self._lock:
            if not self._closed:
                cost = self._save(job, result)
                if self._budget:
                    most = self._held.pop(id(job))
                    self._budget.spent += most if cost is None else cost
                if self._again(job, result):
                    self._waiting.append(job)

    def fail(self, error: BaseException) -> None:
        """Start nothing more. Calls in flight are paid for, so their results are still taken."""
        self._error = self._error or error

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.fail(KeyboardInterrupt())

    def check(self) -> None:
        if self._error:
            raise self._error
        if self._waiting and self._budget:
            raise Stopped(
                f"The next call could pass the cap of ${self._budget.cap:g}; ${self._budget.spent:.4f} is spent.",
                "The answers so far are saved. Run it again with a higher --max-cost to carry on.",
            )


def call_all(queue: Queue[J, R], call: Callable[[J], Any], concurrency: int) -> None:
    """Work through a queue with `call`, which is a plain function or an async one."""
    concurrency = _room_for(concurrency)
    try:
        if inspect.iscoroutinefunction(call):
            _in_threads(lambda: _in_tasks(queue, call, concurrency), 1, queue)  # A notebook's own loop is running.
        else:
            _in_threads(lambda: _work(queue, call), concurrency, queue)
        queue.check()
    finally:
        queue.close()


def _room_for(concurrency: int) -> int:
    """Each call holds a socket, and the usual limit on open files is as low as 256."""
    (soft, hard), wanted = resource.getrlimit(resource.RLIMIT_NOFILE), 2 * concurrency + SPARE_FILES
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return concurrency
    with suppress(ValueError, OSError):
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    if (room := max(soft - SPARE_FILES, 1)) < concurrency:
        note(f"The system allows {soft:,} open files, so {room:,} calls are made at once.")
    return min(room, concurrency)


def _in_threads(work: Callable[[], None], count: int, queue: Queue[J, R]) -> None:
    def guarded() -> None:
        try:
            work()
        except BaseException as error:
            queue.fail(error)

    # Daemons, so that Ctrl-C does not wait for a slow call.
    threads = [threading.Thread(target=copy_context().run, args=(guarded,), daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _work(queue: Queue[J, R], call: Callable[[J], R]) -> None:
    while (job := queue.take()) is not None:
        queue.give(job, call(job))


def _in_tasks(queue: Queue[J, R], call: Callable[[J], Any], count: int) -> None:
    import asyncio

    async def work() -> None:
        try:
            while (job := queue.take()) is not None:
                queue.give(job, await call(job))
        except Exception as error:
            queue.fail(error)

    async def main() -> None:
        await asyncio.gather(*(work() for _ in range(count)))

    asyncio.run(main())
