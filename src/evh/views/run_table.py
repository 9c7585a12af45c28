"""A dataset with runs and labels laid beside it. It reads lazily and remembers, so a server can keep one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

from evh.datasets import Dataset, find_dataset
from evh.labels import LabelSet, find_labels, sets_on
from evh.project import Project, ProjectLike
from evh.project.errors import unknown
from evh.project.values import MISSING, getter
from evh.runs import Run, Scorecard, find_runs, read_scorecard
from evh.runs.clusters import item_clusters
from evh.runs.metrics import installed_metrics
from evh.runs.promotions import promoted_run
from evh.runs.run import arm_and_steps, find_run, run_of_arm
from evh.scoring import ScorerSpec
from evh.views.columns import Column
from evh.views.sheet_data import Subject

Scale = Literal["binary", "unit", "unknown"]  # all 0 or 1; all from 0 to 1; or neither

READ_AT_ONCE = 1_000_000  # bytes of stored text

_NO_FIELDS = "It has none. `evh eval` keeps a column as a field with --field COLUMN."


def compared_runs(project: Project, subject: Subject) -> tuple[Dataset, list[Run]]:
    """A subject's dataset and runs. The baseline is first: its own, else the first run named, else the scorecard's."""
    dataset, runs = find_runs(project, subject.runs, subject.dataset)
    if not subject.runs:
        runs = _with_promoted(runs, promoted_run(project, dataset.name))
    if subject.baseline:
        named = [run for run in runs if subject.baseline in (run.name, run.arm)]
        first = named[0] if named else find_run(project, subject.baseline, dataset)[1]
        return dataset, [first, *(run for run in runs if run.name != first.name)]
    if not subject.runs:
        baseline = read_scorecard(dataset, project=project).baseline
        runs.sort(key=lambda run: run.arm != baseline)
    return dataset, runs


def _with_promoted(latest: list[Run], promoted: Run | None) -> list[Run]:
    """The promoted run stays beside the latest of its arm."""
    if promoted is None or any(run.name == promoted.name for run in latest):
        return latest
    arms = [run.arm for run in latest]
    place = arms.index(promoted.arm) + 1 if promoted.arm in arms else len(latest)
    return [*latest[:place], promoted, *latest[place:]]


def _with_recorded_margin(scorecard: Scorecard, runs: Sequence[Run]) -> Scorecard:
    """A scorer with no margin takes the one that the newest run stopped by, or that run would lose its verdict."""
    rules = [run.stopping for run in sorted(runs, key=lambda run: run.created_at) if run.stopping]
    recorded = {rule.scorer: rule.margin for rule in rules if rule.margin is not None and scorecard.scorer(rule.scorer)}
    return scorecard.with_margins(recorded | scorecard.margins)


def _column_names(project: Project, dataset: Dataset, runs: Sequence[Run], subject: Subject) -> list[str]:
    """A run's arm, or its id beside another run of that arm. Where ARM~N was typed, names stay as typed."""
    arms = Counter(run.arm for run in runs)
    names = {run.name: run.arm if arms[run.arm] == 1 else run.name for run in runs}
    promoted = promoted_run(project, dataset.name)
    if promoted and promoted.name in names and arms[promoted.arm] == 2:  # Its arm's latest run keeps the arm's name.
        latest = run_of_arm(project.load_all(Run), dataset, promoted.arm)
        if latest and latest.name != promoted.name and latest.name in names:
            names[latest.name] = latest.arm
    typed = [name.strip() for each in (*subject.runs, subject.baseline or "") for name in each.split(",")]
    if any(arm_and_steps(name)[1] for name in typed):
        every = project.load_all(Run)
        for name in (*arms, *typed):
            if run := run_of_arm(every, dataset, name):
                names[run.name] = name
    return [names[run.name] for run in runs]


def _scale(scores: set[float]) -> Scale:
    if scores <= {0, 1}:
        return "binary"
    return "unit" if min(scores) >= 0 and max(scores) <= 1 else "unknown"


class RunTable:
    """Runs as columns beside a dataset's items, measured by its scorecard. The first column is the baseline."""

    column_type: ClassVar[type[Column]] = Column

    def __init__(self, project: Project, dataset: Dataset, runs: Sequence[Run], subject: Subject) -> None:
        self.project, self.dataset, self.subject = project, dataset, subject
        self.scorecard = read_scorecard(
            dataset,
            labels=subject.labels or subject.wrong_against,
            margin=subject.margin,
            cluster_by=subject.cluster_by,
            project=project,
        )
        self.scorecard = _with_recorded_margin(self.scorecard, runs)
        self.columns = [
            self.column_type(project, run, dataset, name, self.scorecard)
            for run, name in zip(runs, _column_names(project, dataset, runs, subject), strict=True)
        ]
        self.labels = self.scorecard.load_labels(project, dataset)
        self.wrong_labels = self.labels
        if subject.wrong_against:
            self.wrong_labels = find_labels(project, dataset, subject.wrong_against)
        self.new_vs = find_dataset(project, subject.new_vs) if subject.new_vs else None
        self.metrics = installed_metrics()
        self.clusters = self._clusters()
        self._scales: dict[tuple[str, int], Scale] = {}

    @classmethod
    def open(cls, subject: Subject, project: ProjectLike = None) -> "RunTable":
        """Find a subject's dataset and runs, and lay them out."""
        project = Project.find(project)
        return cls(project, *compared_runs(project, subject), subject)

    def _clusters(self) -> list[int] | None:
        return item_clusters(self.dataset, self.scorecard.cluster_by)

    @property
    def scorer(self) -> ScorerSpec | None:
        """The primary scorer as it reads the baseline, if there is a run."""
        return self.columns[0].primary if self.columns else None

    @cached_property
    def promoted(self) -> str | None:
        """The id of the promoted run, if that is on this dataset."""
        run = promoted_run(self.project, self.dataset.name)
        return run.name if run else None

    @cached_property
    def sets(self) -> list[LabelSet]:
        """The sets that label any item, those that the scores are against first. Of a file's versions, only its own."""
        used = self.labels.sets if self.labels else []
        named = [*used, *(self.wrong_labels.sets if self.wrong_labels else ())]
        found = {each.name: each for each in (*sets_on(self.project, self.dataset, repeated=False), *named)}
        used_names = {each.name for each in used}
        return sorted(found.values(), key=lambda each: (each.name not in used_names, each.created_at))

    @cached_property
    def scores(self) -> list[list[float | None]]:
        """For each run, the primary score of each item."""
        return [column.item_scores(column.primary, self.labels) for column in self.columns]

    def scale(self, column: Column, number: int) -> Scale:
        """What a run's scores by one of the scorers look like, over the whole dataset."""
        if (column.name, number) not in self._scales:
            spec = column.scorers[number]
            scores = set() if spec.is_share else set(column.score_columns(spec, self.labels).scores)
            self._scales[column.name, number] = _scale({score for score in scores if score is not None})
        return self._scales[column.name, number]

    def batches(self, positions: Sequence[int]) -> Iterator[Sequence[int]]:
        """As many rows at a time as fit in a megabyte or so. With no rows, there is one empty batch."""
        size = self._rows_at_once
        return (positions[start : start + size] for start in range(0, len(positions) or 1, size))

    @cached_property
    def _rows_at_once(self) -> int:
        holders = [self.dataset, *(column.run for column in self.columns)]
        files = [each.folder / part.file for each in holders for parts in each.files.values() for part in parts]
        return max(1, READ_AT_ONCE * self.dataset.items // (sum(path.stat().st_size for path in files) + 1))

    def fields(self, names: Sequence[str], *, also_known: Sequence[str] = ()) -> list[list[Any]]:
        """For each name, every item's value or MISSING. Those not read yet are read in one pass.

        The refusal of an unknown name suggests `also_known` beside the fields.
        """
        columns: dict[str, list[Any]] = self.dataset.remember("field columns", dict)
        if new := {name: list[Any]() for name in names if name not in columns}:
            readers = [(getter(self._field_path(name)), values) for name, values in new.items()]
            for rows in self.dataset.field_batches():
                for read, values in readers:
                    values += map(read, rows)
            for name, values in new.items():
                if name not in self.dataset.fields and all(value is MISSING for value in values):
                    known = [*self.dataset.fields, *also_known] if self.dataset.fields else []
                    raise unknown("field", name, known, f"the dataset {self.dataset.name!r}", _NO_FIELDS)
            columns.update(new)
        return [columns[name] for name in names]

    def _field_path(self, name: str) -> str:
        return name if name in self.dataset.fields else name.removeprefix("fields.")
