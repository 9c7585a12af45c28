"""What the functions that are passed to one `evaluate` share."""

import os
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from threading import Event


class AsyncCaller(NamedTuple):
    """The code that awaits `evaluate_async`."""

    loop: "AbstractEventLoop"
    cancelled: "Event"


async_caller: ContextVar[AsyncCaller | None] = ContextVar("async_caller", default=None)

# Running a function changes what it can reach, such as a cache or a client's connections, and that is no edit.
# So for the hash that each had when an evaluation ended, this has the one under which it ran.
_hash_before: dict[str, str] = {}


class LiveCode:
    """Names functions by their hashes, and gives async ones an event loop.

    Args:
        is_stored: Whether the work outlasts the call. If not, nothing can go stale, and no function is looked into.
    """

    def __init__(self, *, is_stored: bool) -> None:
        self._is_stored = is_stored
        self._hashes: dict[int, tuple[object, str]] = {}

    def hash(self, function: object) -> str:
        """A function's hash when it was first asked for: calling it may change what it can reach."""
        if id(function) not in self._hashes:
            self._hashes[id(function)] = function, self._new_hash(function)
        return self._hashes[id(function)][1]

    def _new_hash(self, function: object) -> str:
        if not self._is_stored:
            return os.urandom(32).hex()
        from evh.execution.function_hash import function_hash

        digest = function_hash(function)
        return _hash_before.get(digest, digest)

    def note_how_it_ended(self) -> None:
        """Let a later call in this process know each function again, unless it has been changed since."""
        if not self._is_stored or not self._hashes:
            return
        from evh.execution.function_hash import function_hash

        for function, digest in self._hashes.values():
            _hash_before[function_hash(function)] = digest

    @staticmethod
    def loop() -> "AbstractEventLoop":
        """That of the code which awaits `evaluate_async`. A caller of `evaluate` blocks its own, so evh brings one."""
        if caller := async_caller.get():
            return caller.loop
        from evh.runs.call_tasks import lasting_loop

        return lasting_loop()


def function_name(function: Any) -> str:
    """What to call a function, a partial one or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
