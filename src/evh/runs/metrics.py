"""Outcome metrics: plugins that turn a run's results into one number. A broken one never stops the rest."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import isfinite
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec

from evh.datasets import Dataset, Item
from evh.execution.plugins import entry_points
from evh.labels import Labels, find_labels
from evh.project import Project
from evh.runs.item_index import ItemIndex
from evh.runs.run import Run, current_scoring
from evh.runs.stored_scores import StoredScores
from evh.scoring import Output, Score

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "evh.outcome_metrics"


class ItemResult(msgspec.Struct, frozen=True, gc=False):
    """One output. `score` and `right` are the primary scorer's, and None when it is unscored."""

    id: str
    repeat: int
    status: str
    output: Any
    accepts: tuple[Any, ...]
    score: float | None
    right: bool | None
    cost: float | None
    latency: float | None
    fields: dict[str, Any]


class RunResults(msgspec.Struct, frozen=True):
    """A run's results, without picked items."""

    run: str
    arm: str
    dataset: str
    labels: str | None
    results: tuple[ItemResult, ...]


class OutcomeMetric(Protocol):
    """An entry point in the group `evh.outcome_metrics` names one of these, or its class."""

    name: str
    direction: Literal["higher", "lower"]  # which is better

    def measure(self, run: RunResults) -> float | None:
        """The number, or None where it does not apply."""


class MetricResult(msgspec.Struct, frozen=True):
    """One outcome metric's value for one run, or why it has none."""

    name: str
    higher_is_better: bool
    value: float | None
    error: str | None = None  # the exception's type alone, as its message may quote a record


def outcome_metrics(
    project: Project, run: Run, dataset: Dataset, scores: Sequence[Score] | None = None
) -> list[MetricResult]:
    """Every installed metric, on `scores` or else on those of the primary scorer in the run's last scoring."""
    if not (metrics := installed_metrics()):
        return []
    scoring = current_scoring(project, run)
    labels = find_labels(project, dataset, scoring.labels.name) if scoring and scoring.labels else None
    if scores is None:
        scores = list(StoredScores(scoring, scoring.scorers[0].name)) if scoring else [Score("")] * run.outputs
    values, rights = [each.score for each in scores], [each.right for each in scores]
    positions = ItemIndex.of(run, dataset).positions
    unpicked = [line for line, position in enumerate(positions) if not dataset.keys.picked[position]]
    return measure_all(metrics, lambda: run_results(run, dataset, labels, values, rights, unpicked))


def run_results(
    run: Run,
    dataset: Dataset,
    labels: Labels | None,
    scores: Sequence[float | None],
    rights: Sequence[bool | None],
    lines: Sequence[int],
) -> RunResults:
    """For chosen lines of a run. `scores` and `rights` cover all its lines."""
    every = ItemIndex.of(run, dataset).positions
    positions = [every[line] for line in lines]
    accepts = labels.column if labels else [None] * dataset.items
    outputs, items = run.take("outputs", lines, Output), dataset.take("items", positions, Item)
    results = tuple(
        ItemResult(
            id=output.id,
            repeat=output.repeat,
            status=output.status,
            output=output.output,
            accepts=tuple(accepts[position] or ()),
            score=scores[line],
            right=rights[line],
            cost=output.cost,
            latency=output.latency,
            fields=item.fields,
        )
        for line, position, output, item in zip(lines, positions, outputs, items, strict=True)
    )
    return RunResults(run.name, run.arm, dataset.name, labels.name if labels else None, results)


def measure_all(metrics: Sequence["EntryPoint"], results: Callable[[], RunResults]) -> list[MetricResult]:
    """Each metric gets results of its own, so that none can change what the next one sees."""
    found: dict[str, MetricResult] = {}
    for point in metrics:
        result = _measure(point, results())
        if result.name in found:  # Neither could be told from the other, in a baseline or on a sheet.
            result = MetricResult(result.name, True, None, "DuplicateName")
        found[result.name] = result
    return list(found.values())


def _measure(point: "EntryPoint", results: RunResults) -> MetricResult:
    name, higher = point.name, True
    try:
        found = point.load()
        metric: OutcomeMetric = found() if isinstance(found, type) else found
        name, higher = str(metric.name), {"higher": True, "lower": False}[metric.direction]
        value = metric.measure(results)
        if value is not None and not isfinite(value):
            raise ValueError
        return MetricResult(name, higher, None if value is None else float(value))
    except (Exception, SystemExit) as error:
        return MetricResult(name, higher, None, type(error).__name__)


def installed_metrics() -> list["EntryPoint"]:
    """The entry points of the outcome metrics that are installed, by name."""
    return [point for _, point in sorted(entry_points(GROUP).items())] if _is_mentioned() else []


def _is_mentioned() -> bool:
    """Whether any installed package names the group. Asking importlib.metadata takes ten times as long."""
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                        if GROUP.encode() in file.read():
                            return True
    return False
