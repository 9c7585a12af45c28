"""Calling users' code, sync or async, from the one loop.

The loop is a coroutine that suspends only inside a `Caller`. Given `blocking`, it never suspends at all, so
`run_blocking` runs it with no event loop, and a sync tool runs on its caller's thread, as any function would.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import closing, suppress
from contextvars import copy_context
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeVar

T = TypeVar("T")
Caller = Callable[[Callable[[], Any], float | None], Awaitable[Any]]

CLOSING_SECONDS = 1

_idle_loops: list[asyncio.AbstractEventLoop] = []
_inherited_loops: list[asyncio.AbstractEventLoop] = []


async def awaiting(work: Callable[[], Any], seconds: float | None) -> Any:
    """For a caller inside an event loop, which sync work must not hold up."""
    async with asyncio.timeout(seconds):
        result = work() if iscoroutinefunction(work) else await asyncio.wrap_future(_in_thread(work))
        return await result if isawaitable(result) else result


async def blocking(work: Callable[[], Any], seconds: float | None) -> Any:
    """For a sync caller. It never suspends: async work runs to its end on a loop of ours."""
    result = work() if seconds is None else awaiting(work, seconds)
    if not isawaitable(result):
        return result
    if asyncio._get_running_loop():  # As in a notebook.
        return _in_thread(lambda: _wait(result)).result()
    return _wait(result)


def uses_thread(caller: Caller, work: Callable[[], Any], seconds: float | None) -> bool:
    """Whether the caller would run this work on a thread of its own."""
    return not iscoroutinefunction(work) and (caller is awaiting or seconds is not None)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking run tried to suspend.")


def _in_thread(work: Callable[[], Any]) -> Future[Any]:
    """A daemon thread, not a pool's: work that has timed out must not hold up other work, or the exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration:  # An asyncio future cannot carry this one.
            future.set_exception(RuntimeError("StopIteration"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def _wait(work: Awaitable[T]) -> T:
    """Run on an event loop that is kept afterwards, so that a model's connections serve one run after another."""
    try:
        loop = _idle_loops.pop()
    except IndexError:
        loop = asyncio.new_event_loop()
    task = asyncio.ensure_future(work, loop=loop)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():  # Interrupted work must not wake up during a later run.
            with suppress(BaseException):
                loop.run_until_complete(task)
        _idle_loops.append(loop)


@atexit.register
def _close_loops() -> None:
    while _idle_loops:
        with closing(_idle_loops.pop()) as loop:
            loop.run_until_complete(_wind_down())


async def _wind_down() -> None:
    """A model that was dropped while the loop lay idle has only now begun to close its connections."""
    await asyncio.get_running_loop().shutdown_asyncgens()
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others, timeout=CLOSING_SECONDS)


def _disown_loops() -> None:
    """After a fork. Using the parent's loops, or closing them, would disturb the selectors that it shares."""
    _inherited_loops.extend(_idle_loops)
    _idle_loops.clear()


os.register_at_fork(after_in_child=_disown_loops)
