"""A dataset's runs for an export, with every score that its sheet could ask for worked out beforehand."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import chain, permutations
from typing import Any, TypeVar

import msgspec

from evh.datasets import Dataset
from evh.labels import Labels, sets_on
from evh.models import ModelSpec
from evh.project import Project, Refused
from evh.project.folder import Draft
from evh.project.manifests import Link
from evh.project.progress import progress
from evh.runs import Config, Run, read_scorecard
from evh.runs.clusters import item_clusters
from evh.runs.metrics import MetricResult, installed_metrics
from evh.runs.output_columns import Chunk, write_chunks
from evh.runs.scorecard import update_scorecard
from evh.runs.stored_scores import write_scores
from evh.scoring import Output, Score, ScorerSpec
from evh.views.columns import Column
from evh.views.grid import Grid
from evh.views.public.allowlist import KEPT
from evh.views.public.exported_sheet import NO_LABELS, ExportedRun, Scored
from evh.views.public.hidden_text import MaskedDataset, MaskedProject
from evh.views.run_figures import run_figures
from evh.views.sheet_data import JudgeNote, Subject
from evh.views.signals import differ, wrong_scorer

Line = TypeVar("Line", Output, Score)

NO_MATCH = "$^"
RUN_FIGURES = ("name", "created_at", "arm", "repeats", "limit", "items", "outputs", "statuses", "spent", "cost")


class RunExporter:
    def __init__(
        self, veil: MaskedProject, target: Project, dataset: MaskedDataset, link: Link, ids: list[str]
    ) -> None:
        self._veil, self._copy, self._dataset, self._link, self._ids = veil, target, dataset, link, ids
        runs = [run for run in veil.load_all(Run) if run.dataset.name == dataset.name]
        self._scorecard = read_scorecard(dataset, project=veil)
        self._columns = [Column(veil, run, dataset, run.name, self._scorecard) for run in runs]
        self._sames = _firsts(filter(_same, self._columns), _same)
        self._decisions: dict[tuple[int, str | int], int] = {}

    def write_scorecard(self, dataset: Dataset) -> None:
        """Put the scorecard on the dataset's copy, without rubrics, patterns or code."""
        scorers = list(map(self._spec, self._scorecard.named_scorers))
        shown = msgspec.structs.replace(self._scorecard, named_scorers=scorers, code={}, run_parts={}, version=None)
        update_scorecard(self._copy, dataset, lambda _: shown, "export")

    def write(self) -> None:
        with progress(f"Exporting the runs on {self._dataset.name}", len(self._columns)) as task:
            for column in self._columns:
                self._run(column)
                self._seal(column)
                task.done += 1

    def _run(self, column: Column) -> None:
        run = column.run
        outputs = map(self._line, column.layout.positions, run.lines("outputs", Output))
        with self._copy.draft(Run, run.name) as draft:
            kept = {key: getattr(run, key) for key in RUN_FIGURES}
            blank: dict[str, Any] = dict.fromkeys(("config_hash", "answers_hash", "request_hash"), "")
            files = {"outputs": draft.write("outputs", outputs)}
            draft.commit(
                Run(**kept, **blank, dataset=self._link, config=Config(provider=run.config.provider), files=files)
            )

    def _line(self, at: int, line: Line, hidden: bool = False) -> Line:
        if not hidden and at not in self._dataset.masks:
            return line
        return type(line)(self._ids[at], **{key: getattr(line, key) for key in KEPT[type(line).__name__]})

    def _seal(self, own: Column) -> None:
        sealed = ExportedRun(
            name=own.run.name,
            same_in=self._sames[_same(own)].run.name if _same(own) else None,
            scorers=list(map(self._spec, own.scorers)),
            against={},
        )
        with self._copy.draft(ExportedRun, sealed.name) as draft:
            self._add_scores(draft, sealed, own)
            write_chunks(draft, sealed, self._decision_chunks(own))
            if clusters := item_clusters(self._dataset, self._scorecard.cluster_by):
                sealed.files["clusters"] = draft.write("clusters", clusters)
            if self._sames:
                sealed.files["tokens"] = draft.write("tokens", self._outputs[0][own.run.name])
            if own.adapter and sealed.same_in == sealed.name:
                sealed.files["differ"] = draft.write("differ", self._differences(own.adapter.function("same")))
            draft.commit(sealed)

    def _add_scores(self, draft: Draft, sealed: ExportedRun, column: Column) -> None:
        def keep(lines: Iterable[Any]) -> str:
            role = f"part{len(sealed.files)}"
            write_scores(draft, sealed, role, [list(lines)])
            return role

        wrong = wrong_scorer(column.primary)
        specs = column.scorers if wrong is column.primary else [*column.scorers, wrong]
        for labels in self._labels:
            scored = Scored([keep(self._scores(column, spec, labels)) for spec in specs], *self._notes(column, labels))
            sealed.against[labels.name if labels else NO_LABELS] = scored

    def _notes(self, column: Column, labels: Labels | None) -> tuple[list[MetricResult], list[JudgeNote]]:
        if not installed_metrics() and not any(each.model for each in column.scorers):
            return [], []
        grid = copy(self._grid)
        grid.columns, grid.labels = [column], labels
        (footer,) = run_figures(grid, range(self._dataset.items), classes=False)
        return footer.metrics, footer.judges

    @cached_property
    def _grid(self) -> Grid:
        """With no runs, so that it has worked out no scores for its copies to inherit."""
        return Grid(self._veil, self._dataset, [], Subject())

    def _scores(self, column: Column, spec: ScorerSpec, labels: Labels | None) -> Iterator[Score]:
        hidden = bool(labels and any(self._veil.hides(each.dataset.name) for each in labels.sets))
        batches = column.reader.batches(spec, labels)
        pairs = zip(column.layout.positions, chain.from_iterable(batches), strict=True)
        return (self._line(at, score, hidden) for at, score in pairs)

    def _decision_chunks(self, column: Column) -> Iterator[Chunk]:
        """A tool call, or a hidden or long decision, becomes a number that says only which runs were alike there."""
        masks, positions = self._dataset.masks, iter(column.layout.positions)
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
            **{
                key: getattr(spec, key)
                for key in (
                    "name",
                    "type",
                    "path",
                    "or_whole",
                    "lower_is_better",
                    "range",
                    "against",
                    "reference",
                    "field",
                )
            },
            extract=spec.extract and (NO_MATCH if self._dataset.hidden else spec.extract),
            pattern=None if spec.needs_labels else NO_MATCH,
            costs={"": {"low": low, "high": high}} if spec.costs else None,
            model=spec.model and ModelSpec(provider=spec.model.provider, model=spec.model.model),
            choices=spec.choices and {str(place): score for place, score in enumerate(spec.choices.values())},
        )

    @cached_property
    def _labels(self) -> list[Labels | None]:
        """The scorecard's labels, and each set alone."""
        veil, dataset = self._veil, self._dataset
        in_force = None
        with suppress(Refused):  # The sheet is refused then too.
            in_force = self._scorecard.load_labels(veil, dataset)
        alone = [Labels([each], dataset) for each in sets_on(veil, dataset) if not each.verdicts_on]
        return [in_force, *(each for each in alone if in_force is None or each.name != in_force.name)]

    @cached_property
    def _outputs(self) -> tuple[dict[str, list[int]], list[list[Any]]]:
        """By run, each line's place among the different outputs on its item; and those, by item."""
        tokens, distinct = {}, [list[Any]() for _ in range(self._dataset.items)]
        for column in self._columns:
            tokens[column.run.name] = places = list[int]()
            for at, line in zip(column.layout.positions, column.run.lines("outputs", Output), strict=True):
                if line.output not in distinct[at]:
                    distinct[at].append(line.output)
                places.append(distinct[at].index(line.output))
        return tokens, distinct

    def _differences(self, same: Callable[[Any, Any], Any]) -> Iterator[list[tuple[int, int]]]:
        for outputs in self._outputs[1]:
            yield [(i, j) for (i, a), (j, b) in permutations(enumerate(outputs), 2) if differ(same, a, b, set())]


def _same(column: Column) -> Hashable:
    return (
        (column.adapter.ref.path, column.adapter.ref.sha256) if column.adapter and column.adapter.has("same") else None
    )


def _firsts(columns: Iterable[Column], key: Callable[[Column], Hashable]) -> dict[Hashable, Column]:
    return {key(each): each for each in reversed(list(columns))}
