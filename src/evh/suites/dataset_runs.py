"""A dataset run as the gate sees it: a score for each fair item, and its outcome metrics."""

from collections.abc import Iterable
from pathlib import Path

from evh.datasets import find_dataset
from evh.labels import find_labels
from evh.project import Project
from evh.project.hashing import hash_value
from evh.runs import load_config, run_arm
from evh.runs.layout import Layout
from evh.runs.metrics import outcome_metrics
from evh.scoring import Score
from evh.suites.baseline import Metric, Scores, Settings

PLACES = 12


def spelled_out(project: Project, run: str) -> str:
    """As DATASET:CONFIG, so that a later dataset or another working directory changes nothing."""
    dataset, _, config = run.partition(":") if ":" in run else ("", "", run)
    if config.endswith((".yaml", ".yml")) and Path(config).is_file():
        config = project.relative(config)
    return f"{find_dataset(project, dataset or None).name}:{config}"


class DatasetRun:
    def __init__(self, project: Project, name: str, settings: Settings, *, fresh: bool | None) -> None:
        """Runs the config as it stands today. By default, only a bare model's answers are reused."""
        dataset_name, _, config = name.partition(":")
        self._dataset = dataset = find_dataset(project, dataset_name)
        file = project.root / config if config.endswith((".yaml", ".yml")) else config
        if fresh is None:  # Code may rest on what evh cannot see: a package, a variable, a file outside the project.
            fresh = load_config(project, file)[1].provider in ("python", "agent")
        result = run_arm(file, dataset, labels=settings.labels, repeat=settings.repeat, fresh=fresh, project=project)
        scoring, self.scorer = result.scoring, result.scoring.scorers[0]
        self._labels = scoring.labels and find_labels(project, dataset, scoring.labels.name)
        lines = [each.score for each in scoring.lines(f"scores-{self.scorer.name}", Score)]
        columns = zip(dataset.keys.ids, Layout.of(result.run, dataset).means(lines), dataset.keys.picked, strict=True)
        self.items = {id: round(score, PLACES) for id, score, picked in columns if score is not None and not picked}
        self.metrics = outcome_metrics(project, result.run, dataset)

    def fingerprint(self, ids: Iterable[str]) -> str:
        """Scores can be paired only while these items, and their labels, are what they were."""
        dataset, labels = self._dataset, self._labels.column if self._labels else None
        places = (dataset.positions.get(id) for id in sorted(ids))
        return hash_value([None if at is None else (dataset.keys.hashes[at], labels and labels[at]) for at in places])

    def as_baseline(self) -> Scores:
        metrics = {
            each.name: Metric(each.value, each.higher_is_better) for each in self.metrics if each.value is not None
        }
        return Scores(self.scorer, self.fingerprint(self.items), metrics, self.items)
