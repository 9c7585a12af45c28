"""Making many calls at once, each under a time limit."""

import inspect
import resource
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Generic, Protocol

from evh.project.progress import note
from evh.runs.call_queue import CallQueue, Job, Result

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

SPARE_FILES = 64
LONGEST_TICK = 1.0  # seconds between looks for calls that are past their limit


class Workers(Protocol):
    """Threads, or tasks on an event loop."""

    def start(self, queue: CallQueue[Any, Any], count: int) -> None:
        """Set that many to work on a queue. Any earlier queue is done."""

    def time_out(self, seconds: float, result_of: Callable[[Any], Any]) -> None:
        """Give up on the calls that have taken so long, and replace their workers."""

    def close(self) -> None:
        """Let go of what the workers share."""


@contextmanager
def calling(
    call: Callable[[Job], Any],
    save: Callable[[Job, Result], None],
    *,
    concurrency: int,
    timeout: float | None,
    timed_out: Callable[[Job], Result],
    loop: "AbstractEventLoop | None" = None,
) -> Iterator[Callable[[Iterable[Job]], None]]:
    """Give a function that does jobs, and returns when all their results are saved.

    It may be used several times. Async calls all share one loop, as the clients that they keep are tied to it.

    Args:
        call: Does a job. A plain function runs in threads, and an async one on an event loop of its own.
        save: Stores a job's result. It is never called from two threads at once.
        concurrency: The most calls in flight.
        timeout: The seconds after which a call is given up on, or None for no limit.
        timed_out: Gives the result of such a call.
        loop: An event loop, running in another thread, on which an async `call` is to run.

    Raises:
        BaseException: The first that `call` or `save` raised, once the other calls in flight have ended.
    """
    workers: Workers
    if inspect.iscoroutinefunction(call):
        from evh.runs.call_tasks import Tasks

        workers = Tasks(call, loop)
    else:
        workers = _Threads(call)
    count = _room_for(concurrency)

    def call_all(jobs: Iterable[Job]) -> None:
        queue = CallQueue(jobs, save)
        try:
            workers.start(queue, count)
            while not queue.done.wait(min(timeout / 10, LONGEST_TICK) if timeout else None):
                assert timeout is not None
                workers.time_out(timeout, timed_out)
            if queue.error:
                raise queue.error
        finally:
            queue.close()

    try:
        yield call_all
    finally:
        workers.close()


class _Threads(Generic[Job, Result]):
    """A thread cannot be stopped, so one that hangs is left behind. They are daemons, which no exit waits for."""

    def __init__(self, call: Callable[[Job], Result]) -> None:
        self._call = call

    def start(self, queue: CallQueue[Job, Result], count: int) -> None:
        self._queue = queue
        for _ in range(count):
            threading.Thread(target=copy_context().run, args=(self._work, queue), daemon=True).start()

    def time_out(self, seconds: float, result_of: Callable[[Job], Result]) -> None:
        for worker in self._queue.older_than(seconds):
            if self._queue.time_out(worker, seconds, result_of):
                self.start(self._queue, 1)

    def close(self) -> None:
        pass

    def _work(self, queue: CallQueue[Job, Result]) -> None:
        worker = threading.current_thread()
        try:
            while (job := queue.take(worker)) is not None:
                if not queue.give(worker, self._call(job)):
                    return
        except BaseException as error:
            queue.fail(worker, error)


def _room_for(concurrency: int) -> int:
    """Each call holds a socket, and the usual limit on open files is as low as 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * concurrency + SPARE_FILES
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return concurrency
    with suppress(ValueError, OSError):
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    room = max(soft - SPARE_FILES, 1)
    if room < concurrency:
        note(f"The system allows {soft:,} open files, so {room:,} calls are made at once.")
    return min(room, concurrency)
