"""What an arm is to the runner."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from evh.datasets import Dataset, Item
from evh.execution.plugins import describe_failure
from evh.project import Refused
from evh.project.errors import unknown
from evh.project.values import is_blank
from evh.runs.config import Config
from evh.scoring import Output

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

DEFAULT_TIMEOUT = 1800.0  # seconds for one item of a Python or agent arm
CARRY_ON = "The answers so far are saved. Run the same command to carry on."


class Question(NamedTuple):
    """One call that is to be made. Its key is the same wherever the answer could be reused."""

    item: Item  # with only the fields that the arm may see
    repeat: int
    key: str
    turns: list[dict[str, Any]] | None = None  # those to play one by one, in place of a single call


class ConnectionFailed(Output):
    """A call that failed for want of a connection."""


class Arm:
    """A system that is asked. `ask` is plain or async; it returns a failure as an output, and raises only to stop."""

    concurrency = 8
    max_tokens: int | None = None
    timeout: float | None = None  # seconds for one item; a model has its own, for each try
    parses_text = False  # whether its items are conversations that are kept as JSON text
    calls_models = False  # whether it spends through evh's own models, which the cost cap can see
    loop: "AbstractEventLoop | None" = None  # where an async `ask` must run; by default it gets a loop of its own
    ask: Callable[[Question], Any]
    answers_hash: str  # of all that is known to decide its answers
    fields: list[str]

    def as_run(self, config: Config) -> Config:
        """The config for the run to record, with whatever the arm brought itself."""
        return config

    def check(self, item: Item) -> None:
        """Refuse an item that cannot be asked, before anything is paid for."""

    def unpacks(self, item: Item) -> bool:
        """Whether an item has what format 1's runs sent as JSON text: an image, or turns that are not in `messages`."""
        return False

    def prepare(self) -> None:
        """Refuse if no call could work."""

    def check_cost_cap(self) -> None:
        """Refuse if the cost of its calls cannot be bounded."""
        raise Refused("--max-cost needs a model with a price, and this arm is not one.", "Leave it out.")

    def estimate(self, question: Question) -> tuple[int, float | None] | None:
        """For a dry run: about how many input tokens, and the most that the call could cost."""
        return None

    def turns(self, item: Item) -> list[tuple[str, str]]:
        """For a dry run: the role and the text of each turn that would be sent."""
        return []


def check_fields(dataset: Dataset, names: Iterable[str]) -> None:
    """Refuse a field that the dataset does not have."""
    for name in names:
        if not any(name == field or name.startswith(f"{field}.") for field in dataset.fields):
            raise unknown("field", name, dataset.fields, f"the dataset {dataset.name!r}")


def may_hold_images(item: Item) -> bool:
    """A quick test that misses none: every vendor's shape has the word, in a key or a media type."""
    return b"image" in msgspec.json.encode([item.body, item.fields])


def failed(question: Question, error: str, kind: type[Output] = Output) -> Output:
    """The output of a call that failed."""
    return kind(question.item.id, None, "failed", question.repeat, error=error.encode(errors="replace").decode())


def answered(question: Question, answer: Any, start: float) -> Output:
    """The output of a call to users' code, which began at `start` by `time.perf_counter`."""
    latency = round(time.perf_counter() - start, 6)
    answer = as_json(answer)
    return Output(question.item.id, answer, "empty" if is_blank(answer) else "ok", question.repeat, latency=latency)


def crashed(question: Question, error: BaseException, file: Path | None = None) -> Output:
    """Whatever users' code raises fails its item alone, even `SystemExit` or `CancelledError`."""
    if isinstance(error, KeyboardInterrupt | GeneratorExit):
        raise error
    return failed(question, describe_failure(error, file))


def as_json(value: Any) -> Any:
    """What users' code returned, as it will read back from a file. Raises for what JSON cannot hold."""
    return msgspec.json.decode(_encode(value))


def plain_value(value: Any) -> Any:
    """What stands in JSON for a value of a type that msgspec does not know."""
    for method in ("model_dump", "tolist"):  # pydantic, NumPy
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved as JSON")


_encode = msgspec.json.Encoder(enc_hook=plain_value).encode
