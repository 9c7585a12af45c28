"""What an arm is to the runner, and the arm that is a Python function."""

import inspect
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, NamedTuple

import msgspec

from evh.datasets import Dataset, Item
from evh.project import Refused
from evh.project.errors import unknown
from evh.project.hashing import hash_value
from evh.project.plugins import describe_failure
from evh.project.values import is_blank
from evh.runs.adapters import Adapter
from evh.runs.config import Config
from evh.scoring import Output

CARRY_ON = "The answers so far are saved. Run the same command to carry on."


class Question(NamedTuple):
    item: Item  # with only the fields that the arm may see
    repeat: int
    key: str


class Unreached(Output):
    """A call that failed for want of a connection."""


class Lost(Output):
    """A call whose answer was lost with the machine that made it. It may have been paid for."""


class Arm:
    """A system that is asked. `ask` is plain or async; it returns a failure as an output, and raises only to stop."""

    concurrency = 8
    max_tokens: int | None = None
    ask: Callable[[Question], Any]
    answers_hash: str
    fields: list[str]

    def as_run(self, config: Config) -> Config:
        """The config for the run to record, with whatever the arm brought itself."""
        return config

    def check(self, item: Item) -> None:
        """Refuse an item that cannot be asked, before anything is paid for."""

    def prepare(self) -> None:
        """Refuse if no call could work."""

    def cost_at_most(self, question: Question) -> float:
        raise Refused("--max-cost needs a model with a price, and this arm is not one.", "Leave it out.")

    def estimate(self, question: Question) -> tuple[int, float | None] | None:
        """For a dry run: about how many input tokens, and the most that the call could cost."""
        return None


class PythonArm(Arm):
    def __init__(self, config: Config, adapter: Adapter | None) -> None:
        if adapter is None:
            raise Refused("The provider python needs an adapter.", "Add `adapter: FILE.py`, with call(item, params).")
        self._adapter, self._call, self._params = adapter, adapter.function("call"), config.params
        try:
            inspect.signature(self._call).bind("item", "params")
        except TypeError:
            raise Refused(f"In {adapter.ref.path}, `call` must take two arguments: call(item, params).") from None
        self.fields = config.fields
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
            return _answered(question, answer, start)
        except (Exception, SystemExit) as error:
            return failed(question, describe_failure(error, self._adapter.path))

    async def _ask_async(self, question: Question) -> Output:
        start = time.perf_counter()
        try:
            return _answered(question, await self._call(*self._arguments(question)), start)
        except (Exception, SystemExit) as error:
            return failed(question, describe_failure(error, self._adapter.path))

    def _arguments(self, question: Question) -> tuple[Item, dict[str, Any]]:
        """Copies, so that a call that changes them does not change the next."""
        item = question.item
        body = item.body if type(item.body) is str else deepcopy(item.body)
        fields = deepcopy(item.fields) if item.fields else {}
        return Item(item.id, item.sha256, body, fields), deepcopy(self._params) if self._params else {}


def _answered(question: Question, answer: Any, start: float) -> Output:
    latency, answer = round(time.perf_counter() - start, 6), as_json(answer)
    return Output(question.item.id, answer, "empty" if is_blank(answer) else "ok", question.repeat, latency=latency)


def check_fields(dataset: Dataset, names: Iterable[str]) -> None:
    for name in names:
        if not any(name == field or name.startswith(f"{field}.") for field in dataset.fields):
            raise unknown("field", name, dataset.fields, f"the dataset {dataset.name!r}")


def failed(question: Question, error: str, kind: type[Output] = Output) -> Output:
    return kind(question.item.id, None, "failed", question.repeat, error=error.encode(errors="replace").decode())


def as_json(value: Any) -> Any:
    """What users' code returned, as it will read back from a file. Raises for what JSON cannot hold."""
    return msgspec.json.decode(_encode(value))


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):  # pydantic, NumPy
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved as JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
