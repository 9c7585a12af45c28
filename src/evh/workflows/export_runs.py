"""A dataset's runs for an export, with every score that its sheet could ask for worked out beforehand."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import permutations
from typing import Any, TypeVar

import msgspec

from evh.datasets import Dataset
from evh.datasets.scorecard_versions import write_scorecard_version
from evh.labels import Labels, sets_on
from evh.models import ModelSpec
from evh.project import Project, Refused
from evh.project.folder import Draft
from evh.project.manifests import Link
from evh.project.progress import progress
from evh.runs import Config, Run, Scorecard, read_scorecard
from evh.runs.metrics import MetricResult, installed_metrics
from evh.runs.output_columns import Chunk, write_chunks
from evh.runs.same_decision import same_function
from evh.runs.staleness import changes_since
from evh.runs.stored_scores import write_scores
from evh.scoring import Output, Score, ScorerSpec
from evh.views.columns import Column
from evh.views.public.allowlist import KEPT
from evh.views.public.exported_sheet import NO_LABELS, ExportedRun, Scored
from evh.views.public.what_is_hidden import MaskedDataset, MaskedProject
from evh.views.run_figures import run_figures
from evh.views.run_table import RunTable
from evh.views.sheet_data import JudgeNote, Subject
from evh.views.signals import differ, wrong_scorer

Line = TypeVar("Line", Output, Score)

NO_MATCH = "$^"
SCORER_KEYS = ("name", "type", "path", "or_whole", "lower_is_better", "range", "against", "reference", "field")
RUN_FIGURES = (
    "name",
    "created_at",
    "arm",
    "repeats",
    "limit",
    "stopping",
    "items",
    "outputs",
    "statuses",
    "spent",
    "cost",
)


class RunExporter:
    """Writes one dataset's runs, and its scorecard, to an export.

    Args:
        project: The project that is exported.
        target: The export.
        dataset: The dataset whose runs to write.
        ids: What the copy calls each item.
    """

    def __init__(self, project: MaskedProject, target: Project, dataset: MaskedDataset, ids: list[str]) -> None:
        self._project, self._target, self._dataset, self._ids = project, target, dataset, ids
        self._scorecard = read_scorecard(dataset, project=project)
        runs = [run for run in project.load_all(Run) if run.dataset.name == dataset.name]
        self._columns = [Column(project, run, dataset, run.name, self._scorecard) for run in runs]
        self._same = same_function(project, dataset, self._scorecard)
        self._decisions: dict[tuple[int, str | int], int] = {}

    def differences(self) -> list[list[tuple[int, int]]]:
        """For each item, the pairs of its outputs that the scorecard's `same` tells apart. Empty if it has none."""
        same, found = self._same, []
        if same:
            for outputs in self._outputs[1]:
                pairs = permutations(enumerate(outputs), 2)
                found.append([(i, j) for (i, a), (j, b) in pairs if differ(same, a, b, set())])
        return found

    def write(self, copied: Dataset) -> None:
        """Put the scorecard and every run on the dataset's copy."""
        self._write_scorecard(copied)
        with progress(f"Exporting the runs on {self._dataset.name}", len(self._columns)) as task:
            for column in self._columns:
                self._write_run(column, copied.link())
                task.done += 1

    def _write_scorecard(self, dataset: Dataset) -> None:
        """Without rubrics, patterns or code."""
        scorers = list(map(self._spec, self._scorecard.named_scorers))
        own = self._scorecard
        shown = Scorecard(named_scorers=scorers, margins=own.margins, cluster_by=own.cluster_by, baseline=own.baseline)
        labels = own.labels.split(",") if own.labels else []
        write_scorecard_version(
            self._target, dataset, "export", labels=labels, settings=msgspec.json.decode(msgspec.json.encode(shown))
        )

    def _write_run(self, column: Column, dataset: Link) -> None:
        run, exported = column.run, self._manifest(column, dataset)
        with self._target.draft(ExportedRun, run.name) as draft:
            if self._dataset.masks:
                outputs = map(self._line, column.index.positions, run.lines("outputs", Output))
                exported.files["outputs"] = draft.write("outputs", outputs)
                write_chunks(draft, exported, self._decision_chunks(column))
            else:
                exported.files["outputs"] = draft.copy("outputs", run, "outputs")
                write_chunks(draft, exported, column.reader.output_chunks())
            for labels in self._labels:
                exported.against[labels.name if labels else NO_LABELS] = self._scored(draft, exported, column, labels)
            if self._same:
                exported.files["output_numbers"] = draft.write("output_numbers", self._outputs[0][run.name])
            draft.commit(exported)

    def _manifest(self, column: Column, dataset: Link) -> ExportedRun:
        run, scorings = column.run, column.reader.scorings
        return ExportedRun(
            **{key: getattr(run, key) for key in RUN_FIGURES},
            dataset=dataset,
            config=Config(provider=run.config.provider),
            config_hash="",
            answers_hash="",
            request_hash="",
            scorers=list(map(self._spec, column.scorers)),
            against={},
            stale=list(changes_since(self._project, run, scorings, self._scorecard)),
            old_readers=bool(scorings) and scorings[-1].format == 1,
        )

    def _line(self, at: int, line: Line, hidden: bool = False) -> Line:
        if not hidden and at not in self._dataset.masks:
            return line
        return type(line)(self._ids[at], **{key: getattr(line, key) for key in KEPT[type(line).__name__]})

    def _scored(self, draft: Draft, exported: ExportedRun, column: Column, labels: Labels | None) -> Scored:
        """Where nothing is hidden, a scoring's table is copied as it is."""
        hidden_labels = bool(labels and any(self._project.hides(each.dataset.name) for each in labels.sets))
        wrong = wrong_scorer(column.primary)
        roles = []
        for spec in column.scorers if wrong is column.primary else [*column.scorers, wrong]:
            role, table = f"table{len(exported.files)}", column.stored(spec, labels)
            if table and table.owner.format > 1 and not hidden_labels and not self._dataset.masks:
                exported.files[role] = draft.copy(role, table.owner, table.role)
            else:
                write_scores(draft, exported, role, self._masked_scores(column, spec, labels, hidden_labels))
            roles.append(role)
        return Scored(roles, *self._notes(column, labels))

    def _masked_scores(
        self, column: Column, spec: ScorerSpec, labels: Labels | None, hidden: bool
    ) -> Iterator[list[Score]]:
        positions = iter(column.index.positions)
        for batch in column.reader.batches(spec, labels):
            yield [self._line(next(positions), score, hidden) for score in batch]

    def _notes(self, column: Column, labels: Labels | None) -> tuple[list[MetricResult], list[JudgeNote]]:
        if not installed_metrics() and not any(each.model for each in column.scorers):
            return [], []
        run_table = copy(self._run_table)
        run_table.columns, run_table.labels = [column], labels
        (figures,) = run_figures(run_table, range(self._dataset.items), classes=False)
        return figures.metrics, figures.judges

    @cached_property
    def _run_table(self) -> RunTable:
        """With no runs, so that it has worked out no scores for its copies to inherit."""
        return RunTable(self._project, self._dataset, [], Subject())

    def _decision_chunks(self, column: Column) -> Iterator[Chunk]:
        """A tool call, or a hidden or long decision, becomes a number that says only which runs were alike there."""
        masks, positions = self._dataset.masks, iter(column.index.positions)
        for chunk in column.reader.output_chunks():
            decisions, rulings = [], []
            for decision, calls, at in zip(chunk["decision"], chunk["rulings"], positions, strict=False):
                is_shown = decision is None or (type(decision) is str and at not in masks)
                decisions.append(decision if is_shown else self._number(at, decision))
                rulings.append(calls and {self._number(at, call): said for call, said in calls.items()})
            yield chunk | {"decision": decisions, "rulings": rulings}

    def _number(self, position: int, key: str | int) -> int:
        return self._decisions.setdefault((position, key), len(self._decisions))

    def _spec(self, spec: ScorerSpec) -> ScorerSpec:
        """Its scale and where it looks, without the classes, patterns or rubric that it looks for."""
        low, high = spec.bounds or (0, 0)
        return ScorerSpec(
            **{key: getattr(spec, key) for key in SCORER_KEYS},
            extract=spec.extract and (NO_MATCH if self._dataset.hidden else spec.extract),
            pattern=None if spec.needs_labels else NO_MATCH,
            costs={"": {"low": low, "high": high}} if spec.costs else None,
            model=spec.model and ModelSpec(provider=spec.model.provider, model=spec.model.model),
            choices=spec.choices and {str(place): score for place, score in enumerate(spec.choices.values())},
        )

    @cached_property
    def _labels(self) -> list[Labels | None]:
        """The scorecard's labels, and each set alone."""
        project, dataset = self._project, self._dataset
        in_force = None
        with suppress(Refused):  # The sheet is refused then too.
            in_force = self._scorecard.load_labels(project, dataset)
        alone = [Labels([each], dataset) for each in sets_on(project, dataset) if not each.verdicts_on]
        return [in_force, *(each for each in alone if in_force is None or each.name != in_force.name)]

    @cached_property
    def _outputs(self) -> tuple[dict[str, list[int]], list[list[Any]]]:
        """By run, each line's place among the different outputs on its item; and those, by item."""
        numbers, distinct = {}, [list[Any]() for _ in range(self._dataset.items)]
        for column in self._columns:
            numbers[column.run.name] = places = list[int]()
            for at, line in zip(column.index.positions, column.run.lines("outputs", Output), strict=True):
                if line.output not in distinct[at]:
                    distinct[at].append(line.output)
                places.append(distinct[at].index(line.output))
        return numbers, distinct
