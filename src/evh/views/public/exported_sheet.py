"""An export's sheet. Whatever needs hidden text or the owner's code was worked out when the export was written."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import msgspec

from evh.datasets import Dataset
from evh.labels import Labels
from evh.project import Project, Refused
from evh.project.errors import listed
from evh.project.values import MISSING
from evh.runs import Run, Scorecard
from evh.runs.metrics import MetricResult
from evh.runs.output_columns import OutputColumns, stored_chunks
from evh.runs.same_decision import Same
from evh.runs.stored_scores import ScoreTable
from evh.scoring import ScorerSpec
from evh.views.columns import Column
from evh.views.public.sheets import PublicInspector
from evh.views.python_sheet import Sheet
from evh.views.run_table import RunTable
from evh.views.sheet import EVERY_ROW
from evh.views.sheet_data import JudgeNote, Selection, Subject

NO_LABELS = ""


class Scored(msgspec.Struct):
    """One run against one choice of labels."""

    tables: list[str]  # the role of each scorer's table, then of the plain match that `wrong` may need
    metrics: list[MetricResult]
    judges: list[JudgeNote]


class ExportedRun(Run, kw_only=True):
    """A run's outputs with the tables that its scorings hold, and without its config.

    Where the scorecard has a `same`, the file "output_numbers" numbers the different outputs on each item, and the
    dataset's file "differ" has the pairs of those that `same` told apart.
    """

    scorers: list[ScorerSpec]
    against: dict[str, Scored]  # by the name of the labels
    stale: list[str]  # what had changed since the run, when it was exported
    old_readers: bool  # whether evh 0.1 gave its last scores


class ExportedColumn(Column):
    """Reads every figure from an export's tables, and works none out."""

    run: ExportedRun

    def __init__(self, project: Project, run: Run, dataset: Dataset, name: str, scorecard: Scorecard) -> None:
        super().__init__(project, run, dataset, name, scorecard)
        self.scorers = self.run.scorers

    def scored(self, labels: Labels | None) -> Scored:
        """What the export holds against these labels, or a refusal."""
        found = self.run.against.get(labels.name if labels else NO_LABELS)
        if found is None:
            known = listed(list(filter(None, self.run.against)))
            raise Refused(f"This export holds no scores of {self.name} against those labels.", f"It has: {known}.")
        return found

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> ScoreTable:
        place = self.scorers.index(spec) if spec in self.scorers else -1
        return ScoreTable(self.run, self.scored(labels).tables[place])

    @cached_property
    def output_columns(self) -> OutputColumns:
        return OutputColumns.of(stored_chunks(self.run))

    def same_function(self) -> Same | None:
        differ = list(self._differences())
        if not differ:
            return None
        return lambda first, second: (first[1], second[1]) not in differ[first[0]]

    def whole_outputs(self) -> list[Any]:
        """In place of each output, its item's position and its number there."""
        numbers = list(self._output_numbers())
        return [MISSING if line is None else (at, numbers[line]) for at, line in enumerate(self.typical_lines)]

    def _differences(self) -> Iterable[list[tuple[int, int]]]:
        return self.dataset.lines("differ", list[tuple[int, int]])

    def _output_numbers(self) -> Iterable[int]:
        return self.run.lines("output_numbers", int)


class ExportedRunTable(RunTable):
    """A table of exported runs."""

    column_type = ExportedColumn

    def __init__(self, project: Project, dataset: Dataset, runs: Sequence[Run], subject: Subject) -> None:
        super().__init__(project, dataset, runs, subject)
        self.metrics = []

    def _clusters(self) -> list[int] | None:
        """The scorecard's field may be hidden, so its clusters were numbered beforehand."""
        if self.subject.cluster_by:
            return super()._clusters()
        return list(self.dataset.lines("clusters", int)) or None


class ExportedInspector(PublicInspector):
    """The sheet of an export."""

    def sheet(self, selection: Selection = EVERY_ROW, *, classes: bool = True, brief: bool = False) -> Sheet:
        """Plugins' metrics and judges' calibrations read the text, so an export has them for whole datasets only."""
        sheet, run_table = super().sheet(selection, classes=classes, brief=brief), self.run_table
        is_whole = sheet.in_slice == sheet.items and not run_table.subject.cluster_by and not brief
        for figures, column in zip(sheet.runs, run_table.columns, strict=True):
            scored = cast(ExportedColumn, column).scored(run_table.labels)
            figures.metrics, figures.judges = (scored.metrics, scored.judges) if is_whole else ([], [])
        for group in sheet.groups:
            for figures in group.runs:
                figures.judges = []
        return sheet

    def staleness(self) -> list[list[str]]:
        runs = [cast(ExportedColumn, column).run for column in self.run_table.columns]
        is_mixed = not all(run.old_readers for run in runs)
        return [[*run.stale, "readers"] if run.old_readers and is_mixed else run.stale for run in runs]
