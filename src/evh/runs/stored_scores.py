"""One scorer's scores for one run, as a scoring keeps them. Nothing else knows how they lie on disk."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from evh.project.folder import Draft
from evh.runs.run import Scoring
from evh.scoring import Score

T = TypeVar("T")


class StoredScores(NamedTuple):
    """The scores that `scoring` keeps under `name`: one for each of the run's outputs, in their order."""

    scoring: Scoring
    name: str

    def batches(self, shape: type[T]) -> Iterator[list[T]]:
        """Every score, as `Score` or as a struct with some of its fields."""
        return self.scoring.batches(f"scores-{self.name}", shape)

    def take(self, lines: Sequence[int]) -> list[Score]:
        """The scores of chosen outputs."""
        return self.scoring.take(f"scores-{self.name}", lines, Score)


def write_scores(draft: Draft, scoring: Scoring, name: str, batches: Iterable[list[Score]]) -> list[float | None]:
    """Add one scorer's scores to a scoring that is being made, and return their values."""
    part = draft.part(f"scores-{name}")
    values: list[float | None] = []
    for batch in batches:
        part.write(batch)
        values += [each.score for each in batch]
    scoring.files[f"scores-{name}"] = [part.finish()]
    return values
