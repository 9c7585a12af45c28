"""A time limit on users' scoring functions.

They stay on the caller's thread, as they may hold a database connection or set alarms of their own. So a second
thread keeps the time, and interrupts with a signal that libraries leave alone.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

LIMIT_SECONDS = 1800.0  # for one answer, as for a Python arm
_SIGNAL = signal.SIGUSR2


class ScoreTimeout(BaseException):
    """No `Exception`, so that the function's own retry loop does not swallow it."""


class TimeLimit:
    """Interrupts a function that has run for too long. Python can interrupt only its main thread."""

    def __init__(self) -> None:
        self._deadline: float | None = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function. Within `enforced`, it raises `ScoreTimeout` at the limit."""
        try:
            self._deadline = time.monotonic() + LIMIT_SECONDS
            return function(*arguments)
        finally:
            self._deadline = None

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Keep the time of the calls that the block makes."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        done = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(done, threading.get_ident()), daemon=True)
        previous = signal.signal(_SIGNAL, self._interrupt)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            signal.signal(_SIGNAL, previous or signal.SIG_DFL)

    def _watch(self, done: threading.Event, caller: int) -> None:
        while not done.wait(LIMIT_SECONDS / 100):
            if self._is_late():
                signal.pthread_kill(caller, _SIGNAL)

    def _is_late(self) -> bool:
        deadline = self._deadline
        return deadline is not None and time.monotonic() >= deadline

    def _interrupt(self, *_: object) -> None:
        if self._is_late():  # Else the call ended while the signal was on its way.
            self._deadline = time.monotonic() + LIMIT_SECONDS  # Its own clean-up needs time too.
            raise ScoreTimeout(f"timed out ({LIMIT_SECONDS:g} s allowed)")
