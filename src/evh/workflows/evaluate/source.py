"""What `evaluate` needs of its data, whatever that is and wherever it lies."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from evh.captures import Capture
from evh.runs.config import Recording
from evh.scoring import ScorerSpec


@dataclass(frozen=True)
class CaptureRequest:
    """How to capture a source. Its `name` changes whenever its content does, so a capture of that name is reused."""

    name: str
    importer: str
    query: dict[str, Any]
    stored_query: dict[str, Any] | None = None  # where the query's path is temporary


@dataclass(frozen=True)
class Contents:
    """What a source's capture holds.

    Attributes:
        dataset_name: What to call the dataset, if the user does not say.
        arms: Where in the records each arm's answers lie.
        fields: The fields to keep with the items. None is all.
        has_expected: Whether the records have right answers, as `outcome.expected`.
        recorded_scorers: The scores that came with the answers, the primary first.
        classes: The names that integers among the answers stand for.
    """

    dataset_name: str
    arms: dict[str, Recording]
    fields: list[str] | None
    has_expected: bool
    recorded_scorers: list[ScorerSpec] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)


class Source(Protocol):
    """Items, with the answers that were recorded for them."""

    @property
    def origin(self) -> str:
        """Where the items come from. Datasets of the same origin are versions of one another."""

    def capture_request(self) -> CaptureRequest:
        """How to capture it."""

    def contents(self, capture: Capture) -> Contents:
        """What that capture holds."""
