"""Reading an export that evh 0.1 wrote. It has no scorecards, and keeps each run's scores apart from the run."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

import msgspec
from msgspec.structs import replace

from evh.datasets import Dataset
from evh.datasets.fields import Field
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import Labels
from evh.project import Project, Refused
from evh.project.errors import listed
from evh.project.manifests import Manifest
from evh.project.migration.format_1 import Format1Project
from evh.project.migration.labels import only_set, reference_labels
from evh.project.migration.scorers import scored_runs
from evh.project.migration.upgrade import FIRST_VERSION
from evh.runs import Run
from evh.runs.metrics import MetricResult
from evh.runs.output_columns import OutputColumns
from evh.runs.states import State
from evh.runs.stored_scores import ScoreTable
from evh.scoring import Output, Score, ScorerSpec
from evh.views.public.allowlist import Json
from evh.views.public.exported_project import NO_LABELS, ONLY, ExportedProject, Listings, Scored, StoredRun
from evh.views.public.exported_sheet import ExportedColumn, ExportedRunTable
from evh.views.public.manifest_cache import M
from evh.views.public.masked_project import PLACE, MaskedDataset, Masks
from evh.views.sheet_data import JudgeNote
from evh.views.signals import wrong_scorer

OWN = "own"  # the measure of a run's own scorers
NO_TABLE = ""


class _Listings(Listings, kw_only=True):
    trace_links: dict[str, dict[int, str]]  # by dataset and position
    shown: list[dict[str, Field]]  # In place of its hash, a hidden item has row/PLACE IN THIS LIST/NUMBER.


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

    def stored_run(self, run: Run) -> StoredRun:
        """The role of a run's table for each of the scorecard's scorers."""
        measure = self.measure_of(run)
        primary_name, *other_names = self._scorers
        places = {spec.name: place for place, spec in enumerate(measure.scorers) if place}
        against = {}
        for labels, scored in measure.against.items():
            others = [scored.files[places[name]] if name in places else NO_TABLE for name in other_names]
            tables = dict(enumerate([scored.files[0], *others, scored.files[-1]]))
            against[labels] = Scored(tables, scored.metrics, scored.judges)
        scorers = [replace(measure.scorers[0], name=primary_name), *(self._scorers[name] for name in other_names)]
        result_fields = [run.arm]  # 0.1 kept no record of them, but an arm is mostly named after its column.
        return StoredRun(scorers, wrong_scorer(scorers[0]), against, result_fields, stale=[], old_readers=True)

    def measure_of(self, run: Run) -> _Measure:
        """A run's scores by the primary scorer."""
        return self._export.load(_RunScores, run.name).measured[self._measure]

    def differences(self) -> Iterable[list[tuple[int, int]]]:
        """What the first `same` among the runs said."""
        holder = next((each.same_in for each in self._shown if each.same_in), None)
        return self._export.load(_RunScores, holder).lines("differ", list[tuple[int, int]]) if holder else ()


class _Versioned(msgspec.Struct):
    format: int


def is_format_1(root: Path) -> bool:
    """Whether evh 0.1 wrote the export whose files are in this folder."""
    path = Project(root).folder(Listings, ONLY) / Listings.FILE
    return msgspec.json.decode(path.read_bytes(), type=_Versioned).format == 1


class Format1Export(ExportedProject):
    """Gives such an export today's shapes as it is read."""

    listings_type = _Listings

    def sheet_of(self, dataset: str) -> Format1Sheet:
        """Worked out once for each dataset."""
        return self._bare.load(Dataset, dataset).remember("format 1 sheet", lambda: Format1Sheet(self._bare, dataset))

    def names(self, kind: type[Manifest], prefix: str = "") -> list[str]:
        if kind is ScorecardVersion:
            return [f"{name}/{FIRST_VERSION}" for name in self.readable if f"{name}/".startswith(prefix)]
        return super().names(kind, prefix)

    def listing(self, name: str) -> Any:
        if name == "runs":
            return [run | {"state": _state_of(run), "detail": None, "command": None} for run in super().listing(name)]
        return self.stored.listings.get(name)  # It had no deploy sheet.

    def masks_of(self, dataset: MaskedDataset) -> Masks:
        kinds = [frozenset(each.keys() & dataset.fields) for each in cast(_Listings, self.stored).shown]
        masks = dict.fromkeys(range(dataset.items), frozenset(dataset.fields)) if dataset.hidden else {}
        for at, digest in enumerate(dataset.keys.hashes):
            if digest.startswith(PLACE):
                masks[at] = kinds[int(digest.split("/")[1])]
        return masks

    def stored_run(self, run: Run) -> StoredRun:
        return self.sheet_of(run.dataset.name).stored_run(run)

    def clusters(self, dataset: Dataset) -> list[int]:
        return []

    def differences(self, dataset: Dataset) -> list[list[tuple[int, int]]]:
        return list(self.sheet_of(dataset.name).differences())

    def trace_links(self, dataset: str) -> dict[int, str]:
        return cast(_Listings, self.stored).trace_links.get(dataset, {})

    def _read(self, kind: type[M], name: str) -> M:
        if kind is ScorecardVersion:
            return cast(M, self.sheet_of(name.partition("/")[0]).scorecard())
        return super()._read(kind, name)


def _state_of(run: Json) -> State:
    if not run["finished"]:
        return "stopped"
    return "partial" if run["partial"] else "finished"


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

    _project: Format1Export

    @cached_property
    def _scores(self) -> _RunScores:
        return self._project.load(_RunScores, self.run.name)

    def scored(self, labels: Labels | None) -> Scored:
        against = self.reader.stored_run.against
        found = against.get(labels.name if labels else NO_LABELS)
        if found is None:
            known = listed(list(filter(None, against)))
            raise Refused(f"This export holds no scores of {self.name} against those labels.", f"It has: {known}.")
        return found

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> ScoreTable:
        role = self.scored(labels).tables[self.reader.place(spec)]
        return _NoScores(self.run, role) if role == NO_TABLE else ScoreTable(self._scores, role)

    @cached_property
    def output_columns(self) -> OutputColumns:
        measure = self._project.sheet_of(self.dataset.name).measure_of(self.run)
        return next(self._scores.lines(measure.facts, OutputColumns))

    def _output_numbers(self) -> Iterable[int]:
        return self._scores.lines("tokens", int)


class Format1RunTable(ExportedRunTable):
    """A table of the runs in such an export."""

    column_type = Format1Column
