"""The project's runs as plain data, each with its mean by its dataset's scorecard."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from evh.datasets import Dataset, find_dataset
from evh.labels import Labels
from evh.labels.design import Basis, basis_of
from evh.project import Project, ProjectLike, Refused
from evh.project.progress import note
from evh.runs import Result, Run, Scorecard, Scoring, read_scorecard
from evh.runs.promotions import Promotion, promotion_in_force
from evh.runs.run import StartedRun, Stopping, unfinished_runs
from evh.runs.run_scores import RunScores
from evh.runs.states import Standing, State, standing_of_started, standing_of_stored
from evh.stats import Estimate
from evh.views.damage import find_damage


class Promoted(msgspec.Struct):
    """When and why a run was promoted."""

    at: str
    reason: str  # free text
    current: bool  # the project's latest promotion


class RunSummary(msgspec.Struct, kw_only=True):
    """One run and its state. Of one whose manifest is damaged, only the id and the arm are known."""

    run: str
    arm: str
    state: State = "finished"
    detail: str | None = None  # why it is not finished
    command: str | None = None  # typed in the project's folder, it carries the run on, or looks into its damage
    dataset: str | None = None
    dataset_hash: str | None = None
    created_at: str | None = None
    provider: str | None = None
    model: str | None = None
    prompt_hash: str | None = None
    finished: bool = False  # whether its outputs are stored, so that a sheet can show it
    partial: bool = False  # whether a limit or an early stop left items out
    stopping: Stopping | None = None
    repeats: int = 1
    items: int = 0
    outputs: int = 0
    statuses: dict[str, int] = {}
    spent: float | None = None  # US dollars; None is unknown
    cost: float | None = None
    latest: bool = False  # the run that its arm's name stands for on this dataset
    labels: str | None = None
    labels_hash: str | None = None
    scorer: str | None = None
    lower_is_better: bool = False
    is_share: bool = False
    score: Estimate | None = None  # the primary scorer's, without picked items
    basis: Basis | None = None  # what that speaks for, if items are weighted or not all are labelled
    promoted: Promoted | None = None


def list_runs(
    dataset: str | None = None, *, hidden: Collection[str] = (), project: ProjectLike = None
) -> list[RunSummary]:
    """List the project's runs, finished or not.

    Args:
        dataset: Keep only the runs on this dataset.
        hidden: Datasets whose stopped runs get a command of names and numbers alone, and not the one that was typed.
        project: The project or its folder. By default, the nearest with evh.toml.

    Returns:
        A summary of each, oldest first, and last those whose manifests are damaged. Its `state` is `running`,
        `stopped`, `partial`, `damaged` or `finished`.
    """
    project = Project.find(project)
    name = None if dataset is None else find_dataset(project, dataset).name
    listing = _Listing(project, hidden)
    runs = sorted([*listing.stored, *listing.started], key=lambda run: run.created_at)
    return [listing.summary(run) for run in runs if name in (None, run.dataset.name)] + listing.unreadable()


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


class _Listing:
    """What the summaries of one listing share."""

    def __init__(self, project: Project, hidden: Collection[str]) -> None:
        self._project, self._hidden = project, hidden
        started = unfinished_runs(project)  # These come first, so that one which finishes meanwhile is not missed.
        self.stored = project.load_intact(Run)
        stored_names = {run.name for run in self.stored}
        self.started = [run for run in started if run.name not in stored_names]
        self._latest = {(run.arm, run.dataset.name): run for run in self.stored if run.limit is None}
        self._scorecards: dict[str, tuple[Dataset, Scorecard]] = {}
        self._damage = {each.name.partition("/")[0]: each.problem for each in find_damage(project, [Scoring, Run])}
        in_force = promotion_in_force(project)
        self._promoted = {
            each.run.name: Promoted(each.created_at, each.reason, current=each == in_force)
            for each in sorted(project.load_intact(Promotion), key=lambda each: each == in_force)
        }

    def summary(self, run: Run) -> RunSummary:
        """Of a run whose manifest can be read."""
        summary = _as_stored(run)
        summary.latest = self._latest.get((run.arm, run.dataset.name)) is run
        summary.promoted = self._promoted.get(run.name)
        awaited_judges = self._score(summary, run) if summary.finished else []
        if run.name in self._damage:
            standing = _damaged(self._damage[run.name])
        elif isinstance(run, StartedRun):
            as_typed = run.dataset.name not in self._hidden
            standing = standing_of_started(self._project, run, self._items_of(run), as_typed=as_typed)
        else:
            standing = standing_of_stored(self._project, run, self._items_of(run), awaited_judges)
        summary.state, summary.detail, summary.command = standing
        if summary.state in ("partial", "stopped") and self._is_superseded(run):
            summary.detail, summary.command = f"{summary.detail} Its arm has been run again since.", None
        return summary

    def unreadable(self) -> list[RunSummary]:
        """Of the runs whose manifests cannot be read. Which dataset they are on is not known."""
        found = []
        for name in sorted(self._damage.keys() - {run.name for run in (*self.stored, *self.started)}):
            summary = RunSummary(run=name, arm=name.rpartition("-")[0] or name, promoted=self._promoted.get(name))
            summary.state, summary.detail, summary.command = _damaged(self._damage[name])
            found.append(summary)
        return found

    def _is_superseded(self, run: Run) -> bool:
        """Whether its arm has been run on the dataset since, with no limit, so that there is nothing to carry on."""
        latest = self._latest.get((run.arm, run.dataset.name))
        return latest is not None and latest.created_at > run.created_at

    def _items_of(self, run: Run) -> int | None:
        with suppress(Refused):
            return self._dataset_and_scorecard(run)[0].items
        return None

    def _dataset_and_scorecard(self, run: Run) -> tuple[Dataset, Scorecard]:
        name = run.dataset.name
        if name not in self._scorecards:
            dataset = find_dataset(self._project, name)
            self._scorecards[name] = dataset, read_scorecard(dataset, project=self._project)
        return self._scorecards[name]

    def _score(self, summary: RunSummary, run: Run) -> list[str]:
        """Add the run's mean to its summary, and give the scorecard's judges that have not scored it."""
        project = self._project
        try:
            dataset, scorecard = self._dataset_and_scorecard(run)
            reader, labels = RunScores(project, run, dataset, scorecard), scorecard.load_labels(project, dataset)
            _add_score(summary, project, reader, labels)
            judges = [spec for spec in reader.scorers if spec.model and not run.is_rival(spec)]
            return [spec.name for spec in judges if reader.stored(spec, labels) is None]
        except Refused as error:  # One run that cannot be scored does not hide the rest.
            note(f"The scores of {run.name} cannot be read: {error.message}")
            return []


def _damaged(problem: str) -> Standing:
    return Standing("damaged", f"{problem}. Restore it from version control.", "evh validate")


def _as_stored(run: Run) -> RunSummary:
    return RunSummary(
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


def _add_score(summary: RunSummary, project: Project, reader: RunScores, labels: Labels | None) -> None:
    primary = reader.scorers[0]
    summary.scorer, summary.score = primary.name, reader.mean(primary, labels)
    summary.lower_is_better, summary.is_share = primary.lower_wins, primary.is_share
    summary.basis = _basis(project, reader, summary.score, labels)
    if labels:
        summary.labels, summary.labels_hash = labels.name, labels.hash
