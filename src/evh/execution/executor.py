"""Running one function over many jobs, here or on a pool. A cluster's client can stand in for the pool."""

import gc
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import copy_context
from itertools import chain, islice
from typing import Protocol, TypeVar

from evh.project.errors import Refused

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_WORKERS = 512  # They are all forked at once.
_FEW_JOBS = 2  # Starting processes costs more than it saves on so few.


class Executor(Protocol):
    """Runs a function over jobs. An importer is given one, and need not know where its workers are."""

    shares_files: bool  # whether its workers can write into the caller's folders

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        """Run a function on each job.

        Args:
            function: It and the jobs must be picklable.
            jobs: Drawn only a little ahead of the results.

        Returns:
            The results, in the order of the jobs. Closing it ends the work.

        Raises:
            Refused: If the workers die. An error in `function` is raised as it is.
        """


class LocalPool:
    """This machine's cores. On macOS, a program that has a network client gets threads, since it cannot fork safely.

    Args:
        workers: How many processes. Default: one more than there are cores.

    Raises:
        Refused: For a number outside 1 to 512.
    """

    shares_files = True

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and not 1 <= workers <= MOST_WORKERS:
            raise Refused(f"The number of workers is {workers}, and must be at least 1 and at most {MOST_WORKERS}.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.workers = workers or (cores + 1 if cores and cores > 1 else 1)  # One is usually waiting for the disk.

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        """As `Executor.map`. A few jobs are done in this process."""
        rest = iter(jobs)
        first = list(islice(rest, _FEW_JOBS + 1))
        alone = self.workers == 1 or len(first) <= _FEW_JOBS
        jobs = chain(iter(first), rest)
        del first
        if alone:
            yield from map(function, jobs)
        elif _can_fork():
            yield from self._in_processes(function, jobs)
        else:
            yield from self._in_threads(function, jobs)

    def _in_threads(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        from concurrent.futures import Future, ThreadPoolExecutor

        pool = ThreadPoolExecutor(self.workers)

        def submit(job: Job) -> Future[Result]:
            return pool.submit(copy_context().run, function, job)  # With the context, notes still reach the user.

        try:
            for future in in_order(submit, jobs, 2 * self.workers):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _in_processes(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
        from multiprocessing import get_context

        # A fork starts at once, and does not run the user's script again as a spawned process would.
        pool = ProcessPoolExecutor(self.workers, get_context("fork"), _follow_parent)
        try:
            for future in in_order(lambda job: pool.submit(function, job), jobs, 2 * self.workers):
                yield future.result()
        except BrokenProcessPool:
            raise Refused("A worker process was killed, perhaps for lack of memory.", "Try fewer --workers.") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _can_fork() -> bool:
    """On macOS, a forked child crashes in the system's libraries once its parent has looked up a host or a proxy.

    The clients of S3 and of HTTP all import `urllib.request`, to find the proxy, and nothing that reads a disk does.
    """
    return sys.platform != "darwin" or "urllib.request" not in sys.modules


def in_order(submit: Callable[[Job], Result], jobs: Iterable[Job], ahead: int) -> Iterator[Result]:
    """Each job's future, once `ahead` more have been submitted."""
    waiting: deque[Result] = deque()
    for job in jobs:
        waiting.append(submit(job))
        if len(waiting) > ahead:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def _follow_parent() -> None:
    """Leave Ctrl+C to the parent, and end when it does, however it does."""
    import signal
    import threading
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    gc.freeze()  # The parent's garbage may hold its connections, which are not this process's to close.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
