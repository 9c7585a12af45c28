"""The arm that is a Python function."""

import inspect
import time
from copy import deepcopy
from typing import Any

from evh.datasets import Item
from evh.project import Refused
from evh.project.hashing import hash_value
from evh.runs.adapters import Adapter
from evh.runs.arms.base import DEFAULT_TIMEOUT, Arm, Question, answered, crashed
from evh.runs.config import Config
from evh.scoring import Output


class PythonArm(Arm):
    """An adapter's `call(item, params)`, plain or async."""

    def __init__(self, config: Config, adapter: Adapter | None) -> None:
        if adapter is None:
            raise Refused("The provider python needs an adapter.", "Add `adapter: FILE.py`, with call(item, params).")
        self._adapter, self._call, self._params = adapter, adapter.function("call"), config.params
        try:
            inspect.signature(self._call).bind("item", "params")
        except TypeError:
            raise Refused(f"In {adapter.ref.path}, `call` must take two arguments: call(item, params).") from None
        self.fields = config.fields
        self.timeout = config.timeout or DEFAULT_TIMEOUT
        self.answers_hash = hash_value([adapter.code_hash(), config.params])
        self.ask = self._ask_async if inspect.iscoroutinefunction(self._call) else self._ask

    def __getstate__(self) -> dict[str, Any]:
        """A worker takes `call` from its own copy of the adapter, since this one may hold this machine's secrets."""
        return {name: value for name, value in vars(self).items() if name != "_call"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._call = self._adapter.function("call")

    def _ask(self, question: Question) -> Output:
        start = time.perf_counter()
        try:
            answer = self._call(*self._arguments(question))
            if inspect.iscoroutine(answer):  # an async function behind a plain decorator
                import asyncio

                answer = asyncio.run(answer)
            return answered(question, answer, start)
        except BaseException as error:
            return crashed(question, error, self._adapter.path)

    async def _ask_async(self, question: Question) -> Output:
        start = time.perf_counter()
        try:
            return answered(question, await self._call(*self._arguments(question)), start)
        except BaseException as error:
            return crashed(question, error, self._adapter.path)

    def _arguments(self, question: Question) -> tuple[Item, dict[str, Any]]:
        """Copies, so that a call that changes them does not change the next."""
        item = question.item
        body = item.body if type(item.body) is str else deepcopy(item.body)
        fields = deepcopy(item.fields) if item.fields else {}
        return Item(item.id, item.sha256, body, fields), deepcopy(self._params) if self._params else {}
