"""A Dask cluster in place of this machine's cores. What runs on its workers is in `cluster_worker`."""

# mypy: allow-untyped-calls

import logging
import pickle
import warnings
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any
from uuid import uuid4

from evh.execution.cluster_worker import WorkerJob, WorkerResult
from evh.execution.executor import Job, Result, in_order
from evh.execution.source_files import SourceFiles
from evh.project.errors import Refused, missing_extra
from evh.project.progress import note
from evh.project.urls import without_secrets

try:
    import cloudpickle  # type: ignore[import-untyped]
    import distributed
except ImportError:
    raise missing_extra("dask", "--scheduler") from None

CONNECT_SECONDS = 10
_WAIT_SECONDS = 5  # before looking whether there is any worker


class SchedulerLost(Refused):
    """The scheduler went away, and all the work that it held."""


class _WorkersDied(Refused): ...


class Cluster:
    """An executor whose workers need evh and the source's packages, and nothing of the project."""

    shares_files = False

    def __init__(self, client: Any, address: str, code: SourceFiles) -> None:
        self._client = client
        self._address = address
        self._version = version("evh")
        self._code = zlib.compress(pickle.dumps(code))
        self._had_no_workers = False

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        """A job whose worker dies is done again by another."""
        ahead = 2 * max(self._count_threads(), 2)
        for future in in_order(lambda job: self._submit(function, job), jobs, ahead):
            yield self._result(future)

    def once(self, function: Callable[[Job], Result], job: Job) -> Result | None:
        """For a call that waits and costs: it takes up no worker's thread, and is never started twice.

        None means that its worker died, before or after it made the call.
        """
        claim = f"evh-claim-{uuid4().hex}"
        result: Result | None = None
        with suppress(_WorkersDied):
            result = self._result(self._submit(function, job, claim))
        with suppress(OSError, RuntimeError, CancelledError):  # The result stands even if the scheduler has just gone.
            distributed.Event(claim, self._client).clear()
        return result

    def _submit(self, function: Callable[[Job], Result], job: Job, claim: str | None = None) -> Any:
        def perform(request: tuple[Any, ...]) -> Any:  # A local function is sent whole, so the scheduler needs no evh.
            from evh.execution import cluster_worker

            return cluster_worker.run_job(cluster_worker.WorkerJob(*request))

        request = WorkerJob(self._version, self._code, pack((function, job)), claim)
        with self._connected():
            return self._client.submit(perform, tuple(request), key=f"evh-{uuid4().hex}")

    def _result(self, future: Any) -> Any:
        try:
            outcome: WorkerResult = pickle.loads(self._wait(future))
        except distributed.KilledWorker:
            raise _WorkersDied("Several workers died on the same job, perhaps for lack of memory.") from None
        except ImportError as error:
            raise Refused(f"A worker cannot run evh: {error}.", f"Install evh {self._version} there.") from None
        for text in outcome.notes:
            note(text)
        if outcome.error:
            raise outcome.error
        return outcome.result

    def _wait(self, future: Any) -> Any:
        with self._connected():
            while True:
                with suppress(TimeoutError):
                    return future.result(_WAIT_SECONDS)
                self._count_threads()

    def _count_threads(self) -> int:
        with self._connected():
            threads = sum(self._client.nthreads().values())
        if not threads and not self._had_no_workers:
            note(f"The scheduler at {self._address} has no workers; waiting for one.")
        self._had_no_workers = not threads
        return int(threads)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            hint = "Start it again, then repeat the command."
            raise SchedulerLost(f"The connection to the scheduler at {self._address} was lost.", hint) from None


def pack(value: object) -> bytes:
    """A pickle that may hold local functions and modules."""
    return bytes(cloudpickle.dumps(value))


@contextmanager
def connect(address: str, code: SourceFiles | None = None) -> Iterator[Cluster]:
    """The cluster of a running scheduler, whose workers get `code`. Leaving it cancels the work that remains."""
    shown = without_secrets(address)
    hint = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
    if not address.strip():  # Dask would start a cluster of its own.
        raise Refused("The scheduler's address is empty.", hint)
    with _quiet():
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = without_secrets(str(error.__cause__ or error)).rpartition(">: ")[2]
            raise Refused(f"No Dask scheduler answers at {shown}: {cause}.", hint) from None
        try:
            yield Cluster(client, shown, code or SourceFiles())
        finally:
            with suppress(OSError, CancelledError):
                client.close()


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each failure that is reported here in a line."""
    names = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] == "distributed"]
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
