"""The project's runs as plain data, each with its mean by its dataset's scorecard."""

from collections.abc import Callable
from functools import cache

import msgspec

from evh.datasets import Dataset, find_dataset
from evh.labels import Labels
from evh.labels.design import Basis, basis_of
from evh.project import Project, ProjectLike, Refused
from evh.project.progress import note
from evh.runs import Result, Run, Scorecard, read_scorecard
from evh.runs.deploying import Promotion, promotions
from evh.runs.run import Stopping, unfinished_runs
from evh.runs.run_scores import RunScores
from evh.stats import Estimate


class Promoted(msgspec.Struct):
    """When and why a run was promoted."""

    at: str
    reason: str  # free text
    current: bool  # the project's latest promotion


class RunSummary(msgspec.Struct, kw_only=True):
    """An unfinished run has no results yet; the command that began it carries on."""

    run: str
    arm: str
    dataset: str
    dataset_hash: str
    created_at: str
    provider: str
    model: str | None
    prompt_hash: str | None
    finished: bool
    partial: bool
    stopping: Stopping | None = None
    repeats: int
    items: int
    outputs: int
    statuses: dict[str, int]
    spent: float | None  # US dollars; None is unknown
    cost: float | None
    latest: bool = False  # the run that its arm's name stands for on this dataset
    labels: str | None = None
    labels_hash: str | None = None
    scorer: str | None = None
    lower_is_better: bool = False
    is_share: bool = False
    score: Estimate | None = None  # the primary scorer's, without picked items
    basis: Basis | None = None  # what that speaks for, if items are weighted or not all are labelled
    promoted: Promoted | None = None


def list_runs(dataset: str | None = None, *, project: ProjectLike = None) -> list[RunSummary]:
    """List the project's runs, finished or not.

    Args:
        dataset: Keep only the runs on this dataset.
        project: The project or its folder. By default, the nearest with evh.toml.

    Returns:
        A summary of each, oldest first.
    """
    project = Project.find(project)
    name = None if dataset is None else find_dataset(project, dataset).name
    finished, chosen = project.load_all(Run), promotions(project)
    latest = {(run.arm, run.dataset.name): run.name for run in finished if run.limit is None}
    promoted = {each.run.name: _promoted(each, chosen[-1]) for each in chosen}

    @cache
    def scorecard_of(dataset_name: str) -> tuple[Dataset, Scorecard]:
        loaded = find_dataset(project, dataset_name)
        return loaded, read_scorecard(loaded, project=project)

    found = []
    for run in sorted([*finished, *unfinished_runs(project)], key=lambda run: run.created_at):
        if name in (None, run.dataset.name):
            summary = _summary(project, run, scorecard_of)
            summary.latest = latest.get((run.arm, run.dataset.name)) == run.name
            summary.promoted = promoted.get(run.name)
            found.append(summary)
    return found


def basis_of_result(project: Project, dataset: Dataset, result: Result) -> Basis | None:
    """Say what the primary mean of a run speaks for, as it was just scored.

    Args:
        project: The project that holds the run.
        dataset: The dataset that it ran on.
        result: The run with its scoring.

    Returns:
        The mean's basis, if it has one.
    """
    link = result.scoring.labels
    scorecard = read_scorecard(dataset, labels=link.name if link else None, project=project)
    mean = result.scoring.means[result.scoring.scorers[0].name]
    reader = RunScores(project, result.run, dataset, scorecard)
    return _basis(project, reader, mean, scorecard.load_labels(project, dataset) if link else None)


def _basis(project: Project, reader: RunScores, mean: Estimate, labels: Labels | None) -> Basis | None:
    if not mean.scored or (mean.scored == mean.total and not reader.dataset.weighted):
        return None
    needed = labels if reader.scorers[0].needs_labels else None
    return basis_of(project, reader.dataset, needed, reader.counted_positions())


def _promoted(promotion: Promotion, latest: Promotion) -> Promoted:
    return Promoted(promotion.created_at, promotion.reason, promotion is latest)


def _summary(project: Project, run: Run, scorecard_of: Callable[[str], tuple[Dataset, Scorecard]]) -> RunSummary:
    summary = RunSummary(
        run=run.name,
        arm=run.arm,
        dataset=run.dataset.name,
        dataset_hash=run.dataset.hash,
        created_at=run.created_at,
        provider=run.config.provider,
        model=run.config.model.model if run.config.model else None,
        prompt_hash=run.prompt_hash,
        finished=bool(run.hash),
        partial=run.partial,
        stopping=run.stopping,
        repeats=run.repeats,
        items=run.items,
        outputs=run.outputs,
        statuses=run.statuses,
        spent=run.spent if run.hash else None,
        cost=run.cost,
    )
    if summary.finished:
        try:
            _add_score(summary, project, run, *scorecard_of(run.dataset.name))
        except Refused as error:  # One run that cannot be scored does not hide the rest.
            note(f"The scores of {run.name} cannot be read: {error.message}")
    return summary


def _add_score(summary: RunSummary, project: Project, run: Run, dataset: Dataset, scorecard: Scorecard) -> None:
    reader, labels = RunScores(project, run, dataset, scorecard), scorecard.load_labels(project, dataset)
    primary = reader.scorers[0]
    summary.scorer, summary.score = primary.name, reader.mean(primary, labels)
    summary.lower_is_better, summary.is_share = primary.lower_wins, primary.is_share
    summary.basis = _basis(project, reader, summary.score, labels)
    if labels:
        summary.labels, summary.labels_hash = labels.name, labels.hash
