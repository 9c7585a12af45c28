"""Reading an export that evh 0.1 wrote. It has no scorecards, and keeps each run's scores apart from the run."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import msgspec
from msgspec.structs import asdict, replace

from evh.datasets import Dataset
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import Labels
from evh.project import Project
from evh.project.manifests import Manifest
from evh.project.migration.format_1 import Format1Project
from evh.project.migration.labels import only_set, reference_labels
from evh.project.migration.scorers import scored_runs
from evh.project.migration.upgrade import FIRST_VERSION
from evh.runs import Run
from evh.runs.metrics import MetricResult
from evh.runs.output_columns import OutputColumns
from evh.runs.stored_scores import ScoreTable
from evh.scoring import Output, Score, ScorerSpec
from evh.views.public.exported_sheet import ExportedColumn, ExportedRun, ExportedRunTable, Scored
from evh.views.sheet_data import JudgeNote

OWN = "own"  # the measure of a run's own scorers
NO_TABLE = ""


class _ScoreFiles(msgspec.Struct):
    files: list[str]  # the role of each scorer's file, then of the plain match that `wrong` may need
    metrics: list[MetricResult]
    judges: list[JudgeNote]


class _Measure(msgspec.Struct):
    scorers: list[ScorerSpec]
    facts: str  # the role of the file that holds the `OutputColumns`
    against: dict[str, _ScoreFiles]  # by the name of the labels


class _RunScores(Manifest, kw_only=True):
    """A run's scores by its own scorers, and by the primary scorer of each run that could lead a sheet."""

    NOUN: ClassVar[str] = "run"
    FOLDER: ClassVar[str] = "sealed"
    FILE: ClassVar[str] = "sealed.json"

    scored_with: str | None  # labels
    chosen: bool  # whether someone named its first scorer
    leads_as: str | None  # the measure that the other runs take from it
    same_in: str | None  # the run whose file "differ" stands for this one's `same`
    measured: dict[str, _Measure]


class Format1Sheet:
    """What 0.1 measured one dataset's runs by, in today's shapes.

    Args:
        export: The export's files.
        dataset: The dataset's name.
    """

    def __init__(self, export: Project, dataset: str) -> None:
        self._export, self._files = export, Format1Project(export.data)
        self._dataset = self._files.datasets[dataset]
        shown, _ = scored_runs(self._files, self._dataset)
        self._shown = [export.load(_RunScores, each.run.name) for each in shown]
        leads = [each for each in self._shown if each.leads_as]
        lead = min(leads, key=lambda each: not each.chosen, default=None)
        self._measure = (lead and lead.leads_as) or OWN
        self._scorers: dict[str, ScorerSpec] = {}
        for each in [lead, *self._shown] if lead else self._shown:
            scorers = each.measured[self._measure].scorers
            for spec in scorers[1:] if self._scorers else scorers:
                self._scorers.setdefault(spec.name, spec)

    def scorecard(self) -> ScorecardVersion:
        """The labels and scorers of its default sheet."""
        last_used = next((each.scored_with.split(",") for each in self._shown if each.scored_with), [])
        labels = reference_labels(self._files, self._dataset) or last_used or only_set(self._files, self._dataset)
        return ScorecardVersion(
            name=f"{self._dataset.name}/{FIRST_VERSION}",
            dataset=self._dataset.link(),
            reason="export",
            labels=labels,
            settings={"named_scorers": msgspec.to_builtins(list(self._scorers.values()))},
        )

    def exported(self, run: Run) -> ExportedRun:
        """A run, with the role of its table for each of the scorecard's scorers."""
        measure = self.measure_of(run)
        primary_name, *other_names = self._scorers
        places = {spec.name: place for place, spec in enumerate(measure.scorers) if place}
        against = {}
        for labels, scored in measure.against.items():
            others = [scored.files[places[name]] if name in places else NO_TABLE for name in other_names]
            against[labels] = Scored([scored.files[0], *others, scored.files[-1]], scored.metrics, scored.judges)
        scorers = [replace(measure.scorers[0], name=primary_name), *(self._scorers[name] for name in other_names)]
        return ExportedRun(**asdict(run), scorers=scorers, against=against, stale=[], old_readers=True).place(
            run.folder
        )

    def measure_of(self, run: Run) -> _Measure:
        """A run's scores by the primary scorer."""
        return self._export.load(_RunScores, run.name).measured[self._measure]

    def differences(self) -> Iterable[list[tuple[int, int]]]:
        """What the first `same` among the runs said."""
        holder = next((each.same_in for each in self._shown if each.same_in), None)
        return self._export.load(_RunScores, holder).lines("differ", list[tuple[int, int]]) if holder else ()


def format_1_sheet(export: Project, dataset: str) -> Format1Sheet:
    """Worked out once for each dataset."""
    return export.load(Dataset, dataset).remember("format 1 sheet", lambda: Format1Sheet(export, dataset))


class _NoScores(ScoreTable):
    """The table of a scorer that only other runs had. Its owner is the run."""

    def batches(self) -> Iterator[list[Score]]:
        return (list(map(_unscored, outputs)) for outputs in self.owner.batches("outputs", Output))

    def take(self, lines: Sequence[int]) -> list[Score]:
        return list(map(_unscored, self.owner.take("outputs", lines, Output)))


def _unscored(output: Output) -> Score:
    return Score(output.id, repeat=output.repeat, reason="the export does not hold this score")


class Format1Column(ExportedColumn):
    """Reads a run's figures from where 0.1 put them."""

    @cached_property
    def _scores(self) -> _RunScores:
        return self._project.load(_RunScores, self.run.name)

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> ScoreTable:
        role = super().stored(spec, labels).role
        return _NoScores(self.run, role) if role == NO_TABLE else ScoreTable(self._scores, role)

    @cached_property
    def output_columns(self) -> OutputColumns:
        measure = format_1_sheet(self._project, self.dataset.name).measure_of(self.run)
        return next(self._scores.lines(measure.facts, OutputColumns))

    def _differences(self) -> Iterable[list[tuple[int, int]]]:
        return format_1_sheet(self._project, self.dataset.name).differences()

    def _output_numbers(self) -> Iterable[int]:
        return self._scores.lines("tokens", int)


class Format1RunTable(ExportedRunTable):
    """A table of the runs in such an export."""

    column_type = Format1Column
