"""The calls that are to be made and those in flight, shared by workers that are threads or tasks."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class CallQueue(Generic[Job, Result]):
    """Hands jobs to workers, and gives each result to `save` as it arrives, one at a time.

    A job is drawn only when a worker is free, so `jobs` may decide to end from the results so far.
    A worker is any hashable object. If `save` raises, the work stops.
    """

    def __init__(self, jobs: Iterable[Job], save: Callable[[Job, Result], None]) -> None:
        self._jobs, self._save = iter(jobs), save
        self._put_back: list[Job] = []
        self._in_flight: dict[object, tuple[Job, float]] = {}  # by worker, with the time that it began
        self._dismissed: set[object] = set()  # workers whose jobs were taken from them
        self._lock = threading.Lock()
        self.error: BaseException | None = None
        self.done = threading.Event()

    def take(self, worker: object) -> Job | None:
        """The worker's next job, or None when it should end."""
        with self._lock:
            job = None
            if self.error is None:
                job = self._put_back.pop() if self._put_back else next(self._jobs, None)
            if job is None:
                self._check_done()
            else:
                self._in_flight[worker] = job, time.monotonic()
            return job

    def give(self, worker: object, result: Result) -> bool:
        """Save the result of the worker's job. False if that job was taken from it, and it should end."""
        with self._lock:
            if worker not in self._in_flight:
                return False
            job, _ = self._in_flight.pop(worker)
            self._save(job, result)
            return True

    def fail(self, worker: object, error: BaseException) -> None:
        """Start nothing more. Other calls in flight are paid for, so their results are still taken."""
        with self._lock:
            if worker in self._dismissed:
                return
            self._in_flight.pop(worker, None)
            self.error = self.error or error
            self._check_done()

    def older_than(self, seconds: float) -> list[object]:
        """The workers whose jobs have been in flight for so long."""
        with self._lock:
            now = time.monotonic()
            return [worker for worker, (_, began) in self._in_flight.items() if now - began >= seconds]

    def time_out(self, worker: object, seconds: float, result_of: Callable[[Job], Result]) -> bool:
        """Take a job from its worker and save a result in its place, unless it has ended meanwhile.

        The caller starts another worker.
        """
        with self._lock:
            job, began = self._in_flight.get(worker, (None, 0.0))
            if job is None or time.monotonic() - began < seconds:
                return False
            del self._in_flight[worker]
            self._dismissed.add(worker)
            try:
                self._save(job, result_of(job))
            except Exception as error:
                self.error = self.error or error
            return True

    def put_back_all(self) -> None:
        """Take every job from its worker, for new workers to do."""
        with self._lock:
            self._put_back += [job for job, _ in self._in_flight.values()]
            self._dismissed.update(self._in_flight)
            self._in_flight.clear()

    def close(self) -> None:
        """From now on nothing is handed out or saved."""
        with self._lock:
            self.error = self.error or KeyboardInterrupt()
            self._in_flight.clear()

    def _check_done(self) -> None:
        if not self._in_flight:
            self.done.set()
