"""Workers for async calls. Their loop has a thread of its own, since a notebook's loop is running already."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from typing import Any, Generic

from evh.runs.call_queue import CallQueue, Job, Result

CLOSING_SECONDS = 2.0  # for connections to close and leftover tasks to end


class Tasks(Generic[Job, Result]):
    """The time limit is kept from outside the loop, so it also ends a call that blocks it or will not be cancelled."""

    def __init__(self, call: Callable[[Job], Awaitable[Result]], loop: asyncio.AbstractEventLoop | None) -> None:
        self._call = call
        self._loop = _BorrowedLoop(loop) if loop else _OwnLoop()
        self._last_running: object = None

    def start(self, queue: CallQueue[Job, Result], count: int) -> None:
        """Set that many tasks to work on a queue. Any earlier queue is done."""
        self._queue, self._count = queue, count
        self._start_tasks(count)

    def time_out(self, seconds: float, result_of: Callable[[Job], Result]) -> None:
        """Give up on the calls that have taken so long, and replace their tasks."""
        running = asyncio.current_task(self._loop.loop)
        blocked = running is not None and running is self._last_running
        self._last_running = running
        if blocked:  # The other calls are held up through no fault of their own.
            if self._queue.time_out(running, seconds, result_of):
                self._move_to_new_loop()
            return
        for task in self._queue.older_than(seconds):
            if self._queue.time_out(task, seconds, result_of):
                assert isinstance(task, asyncio.Task)
                self._loop.loop.call_soon_threadsafe(task.cancel)
                self._start_tasks(1)

    def close(self) -> None:
        """Cancel what is left, and close the loop."""
        self._loop.stop()
        self._loop.join()

    def _move_to_new_loop(self) -> None:
        self._queue.put_back_all()
        self._loop.stop()
        self._loop = _OwnLoop()
        self._start_tasks(self._count)

    def _start_tasks(self, count: int) -> None:
        self._loop.start_tasks(partial(self._work, self._queue), count)

    async def _work(self, queue: CallQueue[Job, Result]) -> None:
        task = asyncio.current_task()
        assert task is not None
        try:
            while (job := queue.take(task)) is not None:
                if not queue.give(task, await self._call(job)):
                    return
                task.uncancel()  # The call may have cancelled it, which must not reach the next.
        except BaseException as error:
            queue.fail(task, error)


@cache
def lasting_loop() -> asyncio.AbstractEventLoop:
    """A loop that runs as long as the process. A user's async client is tied to the loop on which it first ran."""
    return _OwnLoop().loop


class _BorrowedLoop:
    """An event loop that goes on running afterwards."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._tasks: list[asyncio.Task[None]] = []  # A loop holds them only weakly.

    def start_tasks(self, work: Callable[[], Any], count: int) -> None:
        def create() -> None:
            self._tasks += [self.loop.create_task(work()) for _ in range(count)]

        self.loop.call_soon_threadsafe(create, context=copy_context())

    def stop(self) -> None:
        for task in self._tasks:
            self.loop.call_soon_threadsafe(task.cancel)

    def join(self) -> None:
        pass


class _OwnLoop(_BorrowedLoop):
    """One that runs until it is stopped. Its thread is a daemon, so that Ctrl-C does not wait for a slow call."""

    def __init__(self) -> None:
        super().__init__(asyncio.new_event_loop())
        self.loop.set_default_executor(_DaemonThreads())
        self._stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            while not self._stopping:
                with suppress(SystemExit):  # One of the user's own tasks called exit(), which its call then sees.
                    runner.get_loop().run_forever()

    def stop(self) -> None:
        def leave() -> None:
            self._stopping = True
            self.loop.stop()

        self.loop.call_soon_threadsafe(leave)

    def join(self) -> None:
        self._thread.join(CLOSING_SECONDS)


class _DaemonThreads(ThreadPoolExecutor):
    """For `asyncio.to_thread`. The usual pool has few threads, and Python cannot exit while one of them hangs."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future = Future[Any]()

        def perform() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*arguments, **keywords))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=perform, daemon=True).start()
        return future
