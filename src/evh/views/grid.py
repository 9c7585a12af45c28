"""A dataset with runs and labels laid beside it. It reads lazily and remembers, so a server can keep one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from evh.datasets import Dataset, find_dataset
from evh.labels import Labels, LabelSet, find_labels, reference_labels, sets_on
from evh.project import Project, ProjectLike
from evh.project.errors import unknown
from evh.project.values import MISSING, as_key, getter
from evh.runs import Run, find_runs
from evh.runs.default_labels import labels_to_score_by
from evh.runs.metrics import installed_metrics
from evh.runs.scores import default_scorer
from evh.scoring import ScorerSpec
from evh.stats import decide
from evh.views.columns import Column
from evh.views.sheet_data import Subject

READ_AT_ONCE = 1_000_000  # bytes of stored text

_NO_FIELDS = "It has none. `evh eval` keeps a column as a field with --field COLUMN."


def can_lead(column: Column) -> bool:
    """Whether its scorer may measure the other runs: one that was chosen for it, or that it took from such a run."""
    return column.chosen or column.primary != default_scorer(column.adapter)


class Grid:
    column_type: ClassVar[type[Column]] = Column

    def __init__(
        self, project: Project, dataset: Dataset, runs: Sequence[Run], subject: Subject, labels: Labels | None = None
    ) -> None:
        decide([], margin=subject.margin)
        self.project, self.dataset, self.subject = project, dataset, subject
        arms = Counter(run.arm for run in runs)
        self.columns = [self.column_type(project, e, dataset, e.arm if arms[e.arm] == 1 else e.name) for e in runs]
        lead = min(filter(can_lead, self.columns), key=lambda column: not column.chosen, default=None)
        for column in self.columns:
            if lead and column is not lead:
                column.measure_like(lead)
        self.labels = labels or self._labels()
        self.wrong_labels = find_labels(project, dataset, name) if (name := subject.wrong_against) else self.labels
        self.new_vs = find_dataset(project, subject.new_vs) if subject.new_vs else None
        self.metrics = installed_metrics()
        self.clusters = self._clusters(subject.cluster_by) if subject.cluster_by else None

    @classmethod
    def open(cls, subject: Subject, project: ProjectLike = None) -> "Grid":
        project = Project.find(project)
        return cls(project, *find_runs(project, subject.runs, subject.dataset), subject)

    def _labels(self) -> Labels | None:
        if name := self.subject.labels or self.subject.wrong_against:
            return find_labels(self.project, self.dataset, name)
        if reference := reference_labels(self.project, self.dataset):
            return reference
        scored_with = next(filter(None, (column.scored_with for column in self.columns)), None)
        return labels_to_score_by(self.project, self.dataset, scored_with)

    @property
    def scorer(self) -> ScorerSpec | None:
        return self.columns[0].primary if self.columns else None

    @cached_property
    def sets(self) -> list[LabelSet]:
        """Every set that labels any item, those that the scores are against first."""
        used = [each.name for each in self.labels.sets] if self.labels else []
        return sorted(sets_on(self.project, self.dataset), key=lambda each: each.name not in used)

    @cached_property
    def scores(self) -> list[list[float | None]]:
        """For each run, the primary score of each item."""
        return [column.item_scores(column.primary, self.labels) for column in self.columns]

    def batches(self, positions: Sequence[int]) -> Iterator[Sequence[int]]:
        """As many rows at a time as fit in a megabyte or so. With no rows, there is one empty batch."""
        size = self._rows_at_once
        return (positions[start : start + size] for start in range(0, len(positions) or 1, size))

    @cached_property
    def _rows_at_once(self) -> int:
        holders = [self.dataset, *(column.run for column in self.columns)]
        files = [each.folder / part.file for each in holders for parts in each.files.values() for part in parts]
        return max(1, READ_AT_ONCE * self.dataset.items // (sum(path.stat().st_size for path in files) + 1))

    def fields(self, names: Sequence[str]) -> list[list[Any]]:
        """For each name, every item's value or MISSING. Those not read yet are read in one pass."""
        columns: dict[str, list[Any]] = self.dataset.remember("field columns", dict)
        if new := {name: list[Any]() for name in names if name not in columns}:
            readers = [(getter(self._field_path(name)), values) for name, values in new.items()]
            for rows in self.dataset.field_batches():
                for read, values in readers:
                    values += map(read, rows)
            for name, values in new.items():
                if name not in self.dataset.fields and all(value is MISSING for value in values):
                    raise unknown("field", name, self.dataset.fields, f"the dataset {self.dataset.name!r}", _NO_FIELDS)
            columns.update(new)
        return [columns[name] for name in names]

    def _field_path(self, name: str) -> str:
        return name if name in self.dataset.fields else name.removeprefix("fields.")

    def _clusters(self, field: str) -> list[str | int]:
        """An item with no value is a group of its own."""
        return [as_key(value) or at for at, value in enumerate(self.fields([field])[0])]
