"""An arm whose calls are made on a Dask cluster. Retries, saving, resuming and the cost cap stay with the caller.

A call that was lost with its worker may have been paid for, so it counts against the cap at the most that it could
have cost. It is asked again, and its item fails after three losses.
"""

import asyncio
import inspect
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from typing import TypeVar

from evh.datasets import Item
from evh.execution.cluster import Cluster, SchedulerLost, connect, pack
from evh.models.apis.base import EncodedRequest
from evh.models.client import Try
from evh.models.failures import Failure
from evh.project import Refused, Stopped
from evh.runs.arms.base import CARRY_ON, Arm, Question, failed
from evh.runs.arms.model import ModelArm
from evh.runs.plan import Plan
from evh.scoring import Output

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_LOSSES = 3  # of one call, which may be what kills its workers

_unpacking = threading.Lock()


@contextmanager
def on_cluster(plan: Plan, arm: Arm, scheduler: str) -> Iterator[Arm]:
    """The same arm, with its calls made by the workers of the scheduler at this address."""
    if plan.config.agent:
        raise Refused("An agent needs its policy and other files, which workers do not get.", "Leave out --scheduler.")
    code = plan.adapter.code() if plan.adapter and not plan.config.model else None
    with connect(scheduler, code) as cluster:
        yield _ClusterArm(arm, cluster)


class _WorkerDied(Exception):
    """The answer is lost. The call may have been paid for, so what was reserved for it stays spent."""


class _ClusterArm(Arm):
    def __init__(self, arm: Arm, cluster: Cluster) -> None:
        self._arm, self._cluster, self._packed = arm, cluster, pack(arm)
        self.concurrency, self.timeout = arm.concurrency, arm.timeout
        self.fields, self.calls_models = arm.fields, arm.calls_models
        self.parses_text = arm.parses_text
        self.ask = self._ask
        if isinstance(arm, ModelArm):
            arm.model.try_once = partial(self._on_worker, _try_once)  # type: ignore[method-assign]

    def check(self, item: Item) -> None:
        self._arm.check(item)

    def unpacks(self, item: Item) -> bool:
        return self._arm.unpacks(item)

    def prepare(self) -> None:
        self._cluster.once(_prepare, self._packed)

    async def _ask(self, question: Question) -> Output:
        ask = self._arm.ask if isinstance(self._arm, ModelArm) else partial(self._on_worker, _answer)
        for _ in range(MOST_LOSSES):
            try:
                output: Output = await ask(question)
            except _WorkerDied:
                continue
            return output
        return failed(question, "its worker died")

    async def _on_worker(self, function: Callable[[bytes, Job], Result], job: Job) -> Result:
        try:
            result = await asyncio.to_thread(self._cluster.once, partial(function, self._packed), job)
        except SchedulerLost as error:
            raise Stopped(error.message, CARRY_ON) from None
        if result is None:
            raise _WorkerDied
        return result


def _prepare(packed: bytes) -> None:
    try:
        _open(packed)[0].prepare()
    except Refused as error:
        raise Refused(f"On a worker: {error.message}", error.hint) from None


def _try_once(packed: bytes, encoded: EncodedRequest) -> Try:
    arm, loop = _open(packed)
    assert isinstance(arm, ModelArm)
    outcome, seconds = asyncio.run_coroutine_threadsafe(arm.model.try_once(encoded), loop).result()
    if isinstance(outcome, Failure):  # Only the worker knows its key, which a server may repeat.
        outcome = outcome._replace(text=arm.model.endpoint.redact(outcome.text))
    return Try(outcome, seconds)


def _answer(packed: bytes, question: Question) -> Output:
    arm, loop = _open(packed)
    answer = arm.ask(question)
    output: Output = asyncio.run_coroutine_threadsafe(answer, loop).result() if inspect.iscoroutine(answer) else answer
    return output


def _open(packed: bytes) -> tuple[Arm, asyncio.AbstractEventLoop]:
    with _unpacking:
        return _unpack(packed), _loop()


@lru_cache(maxsize=16)
def _unpack(packed: bytes) -> Arm:
    """Once in each worker, so that calls share the arm's connections."""
    arm: Arm = pickle.loads(packed)
    return arm


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
