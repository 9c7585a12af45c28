"""An arm whose calls are made on a Dask cluster. Saving, resuming and the cost cap stay with the caller."""

import asyncio
import inspect
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial

from evh.execution.cluster import Cluster, SchedulerLost, connect, pack
from evh.project import Refused, Stopped
from evh.runs.arms.base import CARRY_ON, Arm, LostAnswer, Question, failed
from evh.runs.plan import Plan
from evh.scoring import Output

_opening = threading.Lock()


@contextmanager
def on_cluster(plan: Plan, arm: Arm, scheduler: str) -> Iterator[Arm]:
    if plan.config.agent:
        raise Refused("An agent needs its policy and other files, which workers do not get.", "Leave out --scheduler.")
    with connect(scheduler, plan.adapter.code() if plan.adapter and not plan.config.model else None) as cluster:
        spread = _ClusterArm(arm, cluster)
        try:
            yield spread
        except Stopped:  # The lost calls may have filled the cap, which is not the cause.
            spread.require_scheduler()
            raise


class _ClusterArm(Arm):
    def __init__(self, arm: Arm, cluster: Cluster) -> None:
        self._cluster, self._packed = cluster, pack(arm)
        self._gone: SchedulerLost | None = None
        self.concurrency, self.fields, self.ask = arm.concurrency, arm.fields, self._ask
        self.check, self.cost_at_most = arm.check, arm.cost_at_most  # type: ignore[method-assign]

    def prepare(self) -> None:
        self._cluster.once(_prepare, self._packed)

    def require_scheduler(self) -> None:
        if self._gone:
            raise Stopped(self._gone.message, CARRY_ON)

    def _ask(self, question: Question) -> Output:
        """A call whose answer is lost may have been paid for, so it too gives an output, for the cap to count."""
        self.require_scheduler()
        try:
            output = self._cluster.once(partial(_answer, self._packed), question)
        except SchedulerLost as error:
            self._gone = error
            return failed(question, "the scheduler was lost", LostAnswer)
        return output or failed(question, "its worker died", LostAnswer)


def _prepare(packed: bytes) -> None:
    try:
        _unpack(packed).prepare()
    except Refused as error:
        raise Refused(f"On a worker: {error.message}", error.hint) from None


def _answer(packed: bytes, question: Question) -> Output:
    with _opening:
        arm, loop = _unpack(packed), _loop()
    waits = inspect.iscoroutinefunction(arm.ask)
    output: Output = asyncio.run_coroutine_threadsafe(arm.ask(question), loop).result() if waits else arm.ask(question)
    return output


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
