"""`evaluate` for async code."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, ParamSpec

from evh.project import Stopped
from evh.views import Sheet
from evh.workflows.evaluate import evaluate
from evh.workflows.evaluate.live_code import AsyncCaller, async_caller

P = ParamSpec("P")


def _awaitable(blocking: Callable[P, Sheet]) -> Callable[P, Coroutine[Any, Any, Sheet]]:
    async def evaluate_async(*arguments: P.args, **keywords: P.kwargs) -> Sheet:
        """Do what `evaluate` does, without blocking the event loop.

        Async arms and scorers run on the caller's own loop, so they may use its clients and locks. If it is cancelled,
        no further call begins, and a project keeps the answers so far.

        Args:
            *arguments: As for `evaluate`.
            **keywords: As for `evaluate`.

        Returns:
            The sheet.

        Raises:
            Refused: The arguments do not fit the data.
            Stopped: The cost cap was reached, or every item failed.

        Example:
            sheet = await evh.evaluate_async(rows, input="q", expected="a", arms={"old": old, "new": new})
        """
        caller = AsyncCaller(asyncio.get_running_loop(), threading.Event())

        def work() -> Sheet:
            async_caller.set(caller)  # The thread has its own copy of the context.
            return blocking(*arguments, **keywords)

        working = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            caller.cancelled.set()
            with suppress(Stopped):
                await working  # Calls in flight are paid for, and they need this loop to end.
            raise

    evaluate_async.__signature__ = inspect.signature(blocking)  # type: ignore[attr-defined]
    evaluate_async.__qualname__ = evaluate_async.__name__
    return evaluate_async


evaluate_async = _awaitable(evaluate)
