"""What a new run changed: against its arm's previous run, and against the dataset's baseline."""

from collections.abc import Sequence

import msgspec

from evh.datasets import Dataset, find_dataset
from evh.project import Project
from evh.runs import Result, Run, read_scorecard
from evh.runs.run import latest_runs, whole_runs
from evh.views.positions import unpicked
from evh.views.run_table import RunTable
from evh.views.score_figures import score_figures, sheet_measures
from evh.views.sheet_data import Measure, ScoreFigures, Subject


class Change(msgspec.Struct, kw_only=True):
    """A run beside an earlier one, with the figures that `evh inspect --runs AGAINST,RUN` shows.

    Attributes:
        against: The earlier run, as commands take its name.
        is_baseline: Whether that is the baseline. Else it is the same arm's previous run.
        measures: The scorers by which both runs have scores.
        scores: The later run's figures, by scorer.
    """

    against: str
    is_baseline: bool
    measures: list[Measure]
    scores: dict[str, ScoreFigures]


def baseline_run(project: Project, dataset: Dataset) -> Run | None:
    """The run that a sheet of every arm puts first."""
    latest = latest_runs(project.load_all(Run), dataset)
    named = read_scorecard(dataset, project=project).baseline
    return latest.get(named or "") or next(iter(latest.values()), None)


def changes_of(project: Project, result: Result, *, with_baseline: bool = True) -> list[Change]:
    """Compare a run with each of those two that there is. Nothing is written, and no judge is asked."""
    run = result.run
    dataset = find_dataset(project, run.dataset.name)
    found = []
    history = whole_runs(project.load_all(Run), dataset, run.arm)
    earlier = _before(run, history)
    if earlier and not _completes(run, earlier[-1]):
        steps = len(history) - len(earlier)
        found.append(_change(project, dataset, result, earlier[-1], f"{run.arm}~{steps}" if steps else run.arm))
    baseline = baseline_run(project, dataset) if with_baseline else None
    if baseline and baseline.arm != run.arm:
        found.append(_change(project, dataset, result, baseline, baseline.arm))
    return [change for change in found if change.measures]


def _completes(run: Run, earlier: Run) -> bool:
    """Whether a run finished one that had stopped early, and so holds the very same answers."""
    return earlier.partial and run.reused > 0 and run.answers_hash == earlier.answers_hash


def _before(run: Run, history: Sequence[Run]) -> Sequence[Run]:
    names = [each.name for each in history]
    if run.name in names:
        return history[: names.index(run.name)]
    return [each for each in history if each.created_at <= run.created_at]


def _change(project: Project, dataset: Dataset, result: Result, earlier: Run, name: str) -> Change:
    labels = result.scoring.labels
    run_table = RunTable(project, dataset, [earlier, result.run], Subject(labels=labels.name if labels else None))
    scores = score_figures(run_table, unpicked(dataset, range(dataset.items)))[1]
    measures = [each for each in sheet_measures(run_table) if each.kind == "scorer" and scores[each.name].pairs]
    return Change(
        against=name,
        is_baseline=earlier.arm != result.run.arm,
        measures=measures,
        scores={each.name: scores[each.name] for each in measures},
    )
