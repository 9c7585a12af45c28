"""What a Dask worker does with a job of ours."""

# mypy: allow-untyped-calls

import atexit
import pickle
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

from evh.project.errors import Refused
from evh.project.progress import Task, listener


class WorkerJob(NamedTuple):
    """What a worker is sent."""

    version: str  # of the client's evh
    code: bytes  # a packed `SourceFiles`
    call: bytes  # a function and its job, which can be unpickled only once the code is installed
    claim: str | None  # for a job that must not start twice, the name of the event that says it has started


class WorkerResult(NamedTuple):
    """What it sends back: a result or an error, and the notes that the job had for the user."""

    result: Any
    error: Exception | None
    notes: list[str]


class _NoteCollector:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def note(self, text: str) -> None:
        self.texts.append(text)

    def begin(self, task: Task) -> None: ...
    def end(self, task: Task) -> None: ...


class _InstalledCode:
    """A process has one set of modules, so jobs with other code wait until those that use this code have ended."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._installed = ExitStack()
        self._code: bytes | None = None
        self._users = 0

    def remove(self) -> None:
        """Take the code out of the process, and delete its files."""
        self._code = None
        self._installed.close()

    @contextmanager
    def using(self, code: bytes) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._code == code or not self._users)
            if self._code != code:
                self.remove()
                self._installed.enter_context(pickle.loads(zlib.decompress(code)).installed())
                self._code = code
            self._users += 1
        try:
            yield
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()


_installed_code = _InstalledCode()
atexit.register(_installed_code.remove)  # Left to the garbage collector, it would run once `sys.path` is gone.
_own_version = cache(lambda: version("evh"))


def run_job(request: WorkerJob) -> bytes:
    """A pickled `WorkerResult`. An error is returned, since Dask would log a raised one with the job's records."""
    notes = _NoteCollector()
    context = copy_context()
    context.run(listener.set, notes)
    try:
        if request.version != _own_version():
            raise Refused(f"A worker has evh {_own_version()}, and this is {request.version}.", "Install the same one.")
        if request.claim and not _claim(request.claim):
            return pickle.dumps(WorkerResult(None, None, []))
        with _installed_code.using(request.code):
            function, job = pickle.loads(request.call)
            return pickle.dumps(WorkerResult(context.run(function, job), None, notes.texts))
    except Exception as error:
        return pickle.dumps(WorkerResult(None, error, notes.texts))


def _claim(name: str) -> bool:
    """False when Dask is doing a dead worker's job again. The scheduler keeps the mark, so it outlives the worker."""
    from distributed import Event, get_client, secede

    secede()
    started = Event(name, get_client())
    if started.is_set():
        return False
    started.set()
    return True
