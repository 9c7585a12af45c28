"""An export's sheet. Whatever needs hidden text or the owner's code was worked out when the export was written."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, cast

import msgspec

from evh.datasets import Dataset
from evh.labels import Labels
from evh.project import Project, Refused
from evh.project.errors import listed
from evh.project.manifests import Manifest
from evh.project.values import MISSING
from evh.runs import Run, Scorecard
from evh.runs.adapters import Adapter
from evh.runs.metrics import MetricResult
from evh.runs.output_columns import OutputColumns, stored_chunks
from evh.runs.stored_scores import ScoreTable
from evh.scoring import ScorerSpec
from evh.views.columns import Column
from evh.views.grid import Grid
from evh.views.public.sheets import PublicInspector
from evh.views.sheet import EVERY_ROW
from evh.views.sheet_data import JudgeNote, Selection, Sheet, Subject

NO_LABELS = ""

Token = tuple[int, int]  # an item's position, and which of the different outputs on it


class Scored(msgspec.Struct):
    """One run against one choice of labels."""

    files: list[str]  # the role of each scorer's file, then of the plain match that `wrong` may need
    metrics: list[MetricResult]
    judges: list[JudgeNote]


class ExportedRun(Manifest, kw_only=True):
    """Named as its run is. Its file "tokens" numbers each output, and "differ" holds what an adapter's `same` said."""

    NOUN: ClassVar[str] = "run"
    SHELF: ClassVar[str] = "sealed"
    FILE: ClassVar[str] = "sealed.json"

    same_in: str | None  # the run whose file "differ" stands for this one's `same`
    scorers: list[ScorerSpec]
    against: dict[str, Scored]  # by the name of the labels


class _Same:
    """Stands in for an adapter with a `same`."""

    def __init__(self, holder: ExportedRun) -> None:
        self._holder = holder

    def has(self, name: str) -> bool:
        return name == "same"

    def function(self, _: str) -> Callable[[Token, Token], bool]:
        differ = list(self._holder.lines("differ", list[tuple[int, int]]))
        return lambda a, b: (a[1], b[1]) not in differ[a[0]]


class ExportedColumn(Column):
    def __init__(self, project: Project, run: Run, dataset: Dataset, name: str, scorecard: Scorecard) -> None:
        super().__init__(project, run, dataset, name, scorecard)
        self.sealed = project.load(ExportedRun, run.name)
        self.adapter = cast(Adapter, _Same(project.load(ExportedRun, same))) if (same := self.sealed.same_in) else None
        self.scorers = self.sealed.scorers

    def scored(self, labels: Labels | None) -> Scored:
        if (found := self.sealed.against.get(labels.name if labels else NO_LABELS)) is None:
            known = listed(list(filter(None, self.sealed.against)))
            raise Refused(f"This export holds no scores of {self.name} against those labels.", f"It has: {known}.")
        return found

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> ScoreTable:
        role = self.scored(labels).files[self.scorers.index(spec) if spec in self.scorers else -1]
        return ScoreTable(self.sealed, role)

    @cached_property
    def facts(self) -> OutputColumns:
        return OutputColumns.of(stored_chunks(self.sealed))

    def whole_outputs(self) -> list[Any]:
        tokens = list(self.sealed.lines("tokens", int))
        return [MISSING if line is None else (at, tokens[line]) for at, line in enumerate(self.typical_lines)]


class ExportedGrid(Grid):
    column_type = ExportedColumn

    def __init__(self, project: Project, dataset: Dataset, runs: Sequence[Run], subject: Subject) -> None:
        super().__init__(project, dataset, runs, subject)
        self.metrics = []

    def _clusters(self) -> list[int] | None:
        """The scorecard's field may be hidden, so its clusters were numbered beforehand."""
        if self.subject.cluster_by or not self.scorecard.cluster_by or not self.columns:
            return super()._clusters() if self.subject.cluster_by else None
        return list(cast(ExportedColumn, self.columns[0]).sealed.lines("clusters", int))


class ExportedInspector(PublicInspector):
    def sheet(self, selection: Selection = EVERY_ROW, *, classes: bool = True, brief: bool = False) -> Sheet:
        """Plugins' metrics and judges' calibrations read the text, so an export has them for whole datasets only."""
        sheet, grid = super().sheet(selection, classes=classes, brief=brief), self.grid
        is_whole = sheet.in_slice == sheet.items and not grid.subject.cluster_by and not brief
        for footer, column in zip(sheet.runs, grid.columns, strict=True):
            scored = cast(ExportedColumn, column).scored(grid.labels)
            footer.metrics, footer.judges = (scored.metrics, scored.judges) if is_whole else ([], [])
        for footer in (each for group in sheet.groups for each in group.runs):
            footer.judges = []
        return sheet
