"""One scorer's scores for one run, as a table with a row for each output. Nothing else knows how they lie on disk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from evh.project.columns import TableWriter, read_chunks, read_columns, read_rows
from evh.project.folder import Draft
from evh.project.manifests import Manifest
from evh.runs.run import Scoring
from evh.scoring import Score

_TYPES = {field.name: field.type for field in msgspec.structs.fields(Score)}
_FIGURES = {name: _TYPES[name] for name in ("score", "right", "fault")}


class ScoreValues(NamedTuple):
    """What the sheet's figures need of one scorer's results: a value for each of the run's outputs."""

    scores: list[float | None]
    rights: list[bool | None]
    faults: list[str | None]

    @classmethod
    def of(cls, batches: Iterable[list[Score]]) -> "ScoreValues":
        """From scores that are not in a table."""
        values = cls([], [], [])
        for batch in batches:
            values.scores.extend([each.score for each in batch])
            values.rights.extend([each.right for each in batch])
            values.faults.extend([each.fault for each in batch])
        return values


class ScoreTable(NamedTuple):
    """The table that a scoring, or an export, holds under `role`. Format 1 has a line for each score instead."""

    owner: Manifest
    role: str

    def values(self) -> ScoreValues:
        """The columns that the figures rest on."""
        if self.owner.format == 1:
            return ScoreValues.of(self.batches())
        return ScoreValues(*read_columns(self.owner, self.role, _FIGURES).values())

    def batches(self) -> Iterator[list[Score]]:
        """Every score."""
        if self.owner.format == 1:
            return self.owner.batches(self.role, Score)
        return (list(map(Score, *chunk.values())) for chunk in read_chunks(self.owner, self.role, _TYPES))

    def take(self, lines: Sequence[int]) -> list[Score]:
        """The scores of chosen outputs."""
        if self.owner.format == 1:
            return self.owner.take(self.role, lines, Score)
        return [Score(**row) for row in read_rows(self.owner, self.role, _TYPES, lines)]


@dataclass(frozen=True)
class StoredScores:
    """The scores that `scoring` keeps for the scorer `name`."""

    scoring: Scoring
    name: str

    @property
    def table(self) -> ScoreTable:
        """The scores themselves."""
        return ScoreTable(self.scoring, scores_role(self.name))

    def __iter__(self) -> Iterator[Score]:
        return (score for batch in self.table.batches() for score in batch)


def scores_role(scorer: str) -> str:
    """The role of one scorer's table among a scoring's files."""
    return f"scores-{scorer}"


def write_scores(draft: Draft, owner: Manifest, role: str, batches: Iterable[list[Score]]) -> list[float | None]:
    """Add a table of scores to a manifest that is being made, and return their values."""
    table = TableWriter(draft.part(role), _TYPES)
    values: list[float | None] = []
    for batch in filter(None, batches):
        transposed = zip(*map(msgspec.structs.astuple, batch), strict=True)
        columns: dict[str, Any] = dict(zip(_TYPES, transposed, strict=True))
        table.add(columns)
        values += columns["score"]
    owner.files[role] = table.finish()
    return values
