"""A dataset run as the gate sees it: a score for each fair item, and its outcome metrics."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from evh.datasets import find_dataset
from evh.labels import find_labels
from evh.project import Project
from evh.project.hashing import hash_value
from evh.runs import load_config, read_scorecard, run_arm
from evh.runs.item_index import ItemIndex
from evh.runs.metrics import outcome_metrics
from evh.runs.run import Result
from evh.runs.run_scores import RunScores
from evh.scoring import Score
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
    return run_arm(file, dataset, labels=settings.labels, repeat=settings.repeat, fresh=fresh, project=project)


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
        scorecard = read_scorecard(dataset, project=project)
        reader = RunScores(project, run, dataset, scorecard)
        self.scorer = (run.config.scorers or scorecard.scorers)[0]
        if before and before.scorer.type in MEASURES and not run.config.scorers and not update:
            self.scorer = before.scorer  # Runs and rescores that came since are no part of the gate.
            marks = list(chain.from_iterable(reader.score_anew(self.scorer, self._labels)))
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
