"""What every tool's log is read into."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from evh.project.errors import Refused
from evh.project.files import UNDECODABLE
from evh.tables.json_rows import decode_leniently, explain_json_error

T = TypeVar("T")


class Answer(msgspec.Struct, omit_defaults=True):
    """One try at an item. The keys are those of a run's outputs, and what the log does not say is None."""

    output: Any = None
    status: str = "ok"
    error: str | None = None  # why it has no score
    scores: dict[str, Any] = {}  # as the tool wrote them, until the importer makes them numbers
    cost: float | None = None  # US dollars
    latency: float | None = None  # seconds
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    tool_calls: list[dict[str, Any]] | None = None


class LoggedItem(msgspec.Struct):
    """An item as one log has it."""

    id: str
    content: str  # a hash that is the same wherever the same question is asked
    body: Any
    expected: Any = None
    fields: dict[str, Any] = {}
    answers: dict[int, Answer] = {}  # by their repeat, from 0


@dataclass
class Log:
    """One system's answers to one task."""

    path: str
    model: str
    task: str
    variant: str  # what else may differ between logs of one model, such as the prompt
    run: str  # tells apart two runs of the same system
    items: dict[str, LoggedItem] = field(default_factory=dict)
    score_words: dict[str, float] = field(default_factory=dict)  # what the tool's own words for scores mean
    lower_is_better: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # where evh's figures may differ from the tool's

    def answers(self) -> Iterator[Answer]:
        """Every try at every item."""
        return (answer for item in self.items.values() for answer in item.answers.values())


def decode(data: Any, shape: type[T], place: str) -> T:
    """JSON text in the shape that a tool writes, or a refusal that names the place."""
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except UNDECODABLE:  # Python's tools write NaN.
            return msgspec.convert(decode_leniently(bytes(data)), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"{place}: {str(error).replace('$.', '')}.", "Is the file as the tool wrote it?") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{place}: {explain_json_error(error)[0]}.") from None


def is_number(value: Any) -> bool:
    """Whether a value is a finite number or a boolean."""
    return isinstance(value, int | float) and abs(value) < math.inf
