"""A dataset run as the gate sees it: a score for each fair item, and its outcome metrics."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from evh.datasets import find_dataset
from evh.labels import find_labels
from evh.project import Project
from evh.project.hashing import hash_value
from evh.project.progress import note
from evh.runs import load_config, rescore, run_arm
from evh.runs.default_labels import labels_to_score_by
from evh.runs.item_index import ItemIndex
from evh.runs.metrics import outcome_metrics
from evh.runs.run import Result
from evh.runs.scores import default_scorer, score_batches
from evh.scoring import Score, Scorer
from evh.scoring.built_in import MEASURES
from evh.scoring.spec import check_margin
from evh.suites.ci.baseline import Metric, Scores, Settings

PLACES = 12


def spelled_out(project: Project, run: str) -> str:
    """As DATASET:CONFIG, so that a later dataset or another working directory changes nothing."""
    dataset, _, config = run.partition(":") if ":" in run else ("", "", run)
    if config.endswith((".yaml", ".yml")) and Path(config).is_file():
        config = project.relative(config)
    return f"{find_dataset(project, dataset or None).name}:{config}"


def _scored(project: Project, name: str, settings: Settings, before: Scores | None, fresh: bool | None) -> Result:
    """Runs the config as it stands today. By default, only a bare model's answers are reused."""
    dataset_name, _, config = name.partition(":")
    dataset = find_dataset(project, dataset_name)
    file = project.root / config if config.endswith((".yaml", ".yml")) else config
    if fresh is None:  # Code may rest on what evh cannot see: a package, a variable, a file outside the project.
        fresh = load_config(project, file)[1].provider in ("python", "agent")
    found = labels_to_score_by(project, dataset, settings.labels, before.labels if before else None)
    labels = found.name if found else None
    result = run_arm(file, dataset, labels=labels, repeat=settings.repeat, fresh=fresh, project=project)
    if not result.run.config.scorers or result.scoring.follows(result.run.config):
        return result
    note(f"The check scores {result.run.arm} as its config says, in place of the last rescore.")
    return rescore(result.run.name, config=file, project=project)


class DatasetRun:
    def __init__(
        self,
        project: Project,
        name: str,
        settings: Settings,
        before: Scores | None,
        *,
        fresh: bool | None,
        update: bool,
    ) -> None:
        result = _scored(project, name, settings, before, fresh)
        run, scoring = result.run, result.scoring
        self._dataset = dataset = find_dataset(project, run.dataset.name)
        self._labels = find_labels(project, dataset, scoring.labels.name) if scoring.labels else None
        # As the config has it: a judge's rival is an arm there, and in the scoring a run that is new at each check.
        self.scorer = (run.config.scorers or scoring.scorers)[0]
        is_named = run.config.scorers or self.scorer.type == "adapter"
        is_new = update and (scoring.chosen or self.scorer != default_scorer(None))
        if before and before.scorer.type in MEASURES and not is_named and not is_new:
            self.scorer = before.scorer  # Runs and rescores that came since are no part of the gate.
            marks = list(chain.from_iterable(score_batches(run, dataset, Scorer(self.scorer), self._labels)))
        else:
            marks = list(scoring.lines(f"scores-{self.scorer.name}", Score))
        lines = [each.score for each in marks]
        columns = zip(dataset.keys.ids, ItemIndex.of(run, dataset).means(lines), dataset.keys.picked, strict=True)
        self.items = {id: round(score, PLACES) for id, score, picked in columns if score is not None and not picked}
        is_share = set(lines) <= {0, 1, None} and not self.scorer.lower_wins
        bounds = self.scorer.bounds or ((0, 1) if is_share else None)
        check_margin(settings.margin, bounds)
        self.is_at_worst = bounds is not None and set(self.items.values()) == {bounds[self.scorer.lower_wins]}
        self.metrics = outcome_metrics(project, run, dataset, marks)

    def fingerprint(self, ids: Iterable[str]) -> str:
        """Scores can be paired only while these items, and their labels, are what they were."""
        dataset, labels = self._dataset, self._labels.column if self._labels else None
        places = (dataset.positions.get(id) for id in sorted(ids))
        return hash_value([None if at is None else (dataset.keys.hashes[at], labels and labels[at]) for at in places])

    def as_baseline(self) -> Scores:
        metrics = {
            each.name: Metric(each.value, each.higher_is_better) for each in self.metrics if each.value is not None
        }
        return Scores(
            self.scorer, self.fingerprint(self.items), metrics, self.items, self._labels.name if self._labels else None
        )
