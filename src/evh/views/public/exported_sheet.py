"""An export's sheet: the project's own functions, over scores that are looked up and never worked out."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any, cast

from evh.datasets import Dataset
from evh.labels import Labels, find_labels
from evh.project import Project
from evh.project.values import MISSING
from evh.runs import Run, Scorecard
from evh.runs.item_index import ItemIndex
from evh.runs.output_columns import OutputColumns, stored_chunks
from evh.runs.run_scores import RunScores
from evh.runs.same_decision import Same
from evh.runs.scorecard import DEFAULT_SCORER
from evh.runs.stored_scores import ScoreTable
from evh.scoring import Output, Score, Scorer, ScorerSpec
from evh.views.columns import Column
from evh.views.public.exported_project import (
    NO_LABELS,
    ExportedProject,
    LabelScore,
    Scored,
    label_key,
    label_scores_role,
)
from evh.views.public.sheets import PublicInspector
from evh.views.python_sheet import Sheet
from evh.views.run_table import RunTable
from evh.views.sheet import EVERY_ROW
from evh.views.sheet_data import Selection, Subject

NOT_RUN_BY_THE_SHEET = ("judge", "function")  # In a project too, these give only the scores that are stored.

ScoreKey = tuple[str, int, bytes]  # an output's id and repeat, and a label


class ExportedScores(RunScores):
    """Scores a run against labels for which there is no table, from what each output scores with each label."""

    def __init__(self, project: ExportedProject, run: Run, dataset: Dataset, scorecard: Scorecard) -> None:
        super().__init__(project, run, dataset, scorecard)
        self.stored_run = project.stored_run(run)
        self.scorers = self.stored_run.scorers
        self._known: dict[int, dict[ScoreKey, Score]] = {}

    def place(self, spec: ScorerSpec) -> int:
        """Where a scorer is in `StoredRun.all_scorers`."""
        return self.scorers.index(spec) if spec in self.scorers else len(self.scorers)

    def score_some(
        self, spec: ScorerSpec, labels: Labels | None, outputs: Sequence[Output], positions: Sequence[int]
    ) -> list[Score]:
        if spec.type in NOT_RUN_BY_THE_SHEET:
            return super().score_some(spec, labels, outputs, positions)
        assert labels is not None  # There is a table for the scorecard's choice, which alone can be none.
        known, column = self._scores_by_label(self.place(spec)), labels.column
        scores = Scorer(DEFAULT_SCORER.reading_as(spec)).score(outputs, [None] * len(outputs))  # as if unlabelled
        for number, (output, position) in enumerate(zip(outputs, positions, strict=True)):
            if accepts := column[position]:
                scores[number] = copy(known[output.id, output.repeat, label_key(accepts)])
        return scores

    def _scores_by_label(self, place: int) -> dict[ScoreKey, Score]:
        if place not in self._known:
            further = self.run.lines(label_scores_role(place), LabelScore)
            self._known[place] = {
                (each.score.id, each.score.repeat, label_key(each.accepts)): each.score
                for each in chain(self._scorecards_scores(place), further)
            }
        return self._known[place]

    def _scorecards_scores(self, place: int) -> Iterable[LabelScore]:
        name, scored = next(iter(self.stored_run.against.items()))
        if name == NO_LABELS:
            return []
        column = find_labels(self._project, self.dataset, name).column
        scores = chain.from_iterable(ScoreTable(self.run, scored.tables[place]).batches())
        lines = zip(ItemIndex.of(self.run, self.dataset).positions, scores, strict=True)
        return [LabelScore(column[position] or [], score) for position, score in lines]


class ExportedColumn(Column):
    """One run of an export."""

    reader: ExportedScores
    _project: ExportedProject

    def __init__(self, project: Project, run: Run, dataset: Dataset, name: str, scorecard: Scorecard) -> None:
        super().__init__(project, run, dataset, name, scorecard)
        self.reader = ExportedScores(self._project, run, dataset, scorecard)
        self.scorers = self.reader.scorers

    @property
    def result_fields(self) -> list[str]:
        return self.reader.stored_run.result_fields

    def scored(self, labels: Labels | None) -> Scored:
        """What the export holds against these labels. What reads no label is the same against any."""
        stored = self.reader.stored_run
        if found := stored.against.get(labels.name if labels else NO_LABELS):
            return found
        usual = next(iter(stored.against.values()))
        tables = {place: role for place, role in usual.tables.items() if not stored.all_scorers[place].needs_labels}
        names = {spec.name for spec in stored.scorers if not spec.needs_labels}
        judges = [note for note in usual.judges if note.scorer in names]
        return Scored(tables, [], judges, {name: cost for name, cost in usual.judging_costs.items() if name in names})

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> ScoreTable | None:
        role = self.scored(labels).tables.get(self.reader.place(spec))
        return ScoreTable(self.run, role) if role else None

    def judging_cost(self, spec: ScorerSpec, labels: Labels | None) -> float | None:
        return self.scored(labels).judging_costs.get(spec.name) if spec.model else 0.0

    @cached_property
    def output_columns(self) -> OutputColumns:
        return OutputColumns.of(stored_chunks(self.run))

    def same_function(self) -> Same | None:
        differ = self._project.differences(self.dataset)
        if not differ:
            return None
        return lambda first, second: (first[1], second[1]) not in differ[first[0]]

    def whole_outputs(self) -> list[Any]:
        """In place of each output, its item's position and its number there."""
        numbers = list(self._output_numbers())
        return [MISSING if line is None else (at, numbers[line]) for at, line in enumerate(self.typical_lines)]

    def _output_numbers(self) -> Iterable[int]:
        return self.run.lines("output_numbers", int)


class ExportedRunTable(RunTable):
    """A table of exported runs."""

    column_type = ExportedColumn
    project: ExportedProject

    def __init__(self, project: Project, dataset: Dataset, runs: Sequence[Run], subject: Subject) -> None:
        super().__init__(project, dataset, runs, subject)
        self.metrics = []

    def _clusters(self) -> list[int] | None:
        if self.subject.cluster_by:
            return super()._clusters()
        return self.project.clusters(self.dataset) or None


class ExportedInspector(PublicInspector):
    """The sheet of an export."""

    def sheet(self, selection: Selection = EVERY_ROW, *, classes: bool = True, brief: bool = False) -> Sheet:
        """Plugins' metrics and judges' calibrations read the text, so an export has them for whole datasets only."""
        sheet, run_table = super().sheet(selection, classes=classes, brief=brief), self.run_table
        is_whole = sheet.in_subset == sheet.items and not run_table.subject.cluster_by and not brief
        for figures, column in zip(sheet.runs, run_table.columns, strict=True):
            scored = cast(ExportedColumn, column).scored(run_table.labels)
            figures.metrics, figures.judges = (scored.metrics, scored.judges) if is_whole else ([], [])
        for group in sheet.groups:
            for figures in group.runs:
                figures.judges = []
        return sheet

    def staleness(self) -> list[list[str]]:
        runs = [cast(ExportedColumn, column).reader.stored_run for column in self.run_table.columns]
        is_mixed = not all(run.old_readers for run in runs)
        return [[*run.stale, "readers"] if run.old_readers and is_mixed else run.stale for run in runs]
