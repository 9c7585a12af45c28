"""One arm on one dataset, as the gate runs it: try after try, each a run of its own."""

from collections.abc import Iterable
from itertools import chain

from msgspec.structs import replace

from evh.labels.design import item_design
from evh.project import Project
from evh.project.hashing import hash_value
from evh.runs import dry_run, read_scorecard, run_arm
from evh.runs.adapters import Adapter
from evh.runs.cost_cap import Budget, arm_ledger
from evh.runs.cost_estimate import CostEstimate
from evh.runs.item_index import ItemIndex
from evh.runs.metrics import MetricResult, outcome_metrics
from evh.runs.run import Result, Run
from evh.runs.run_scores import RunScores
from evh.runs.scorecard import Scorecard, scorers_named
from evh.scoring import Output, Score, ScorerSpec
from evh.stats.tries import BASELINE_TRIES
from evh.suites.ci.baseline import AcceptedRun, Metric, Settings
from evh.suites.ci.run_names import arm_of, dataset_of
from evh.suites.ci.try_scores import (
    LabelColumn,
    Measure,
    TryScores,
    Weighting,
    accept_tries,
    gated_measures,
    items_fingerprint,
    try_scores,
)


class GatedRun:
    """Asks an arm as its config stands today, and reads its tries by any scorecard.

    Attributes:
        results: The tries that have been made.
    """

    def __init__(self, project: Project, name: str, settings: Settings, budget: Budget, *, reuse: bool) -> None:
        self._project, self._settings, self._budget = project, settings, budget
        self.name, self.dataset = name, dataset_of(project, name)
        self._named_config = arm_of(project, name)
        self._arm, self._config = self._named_config.name, self._named_config.config
        self._adapter = Adapter.today(project, self._config.adapter)
        self.is_recorded = self._config.recording is not None
        self._reuse = reuse
        self.results: list[Result] = []
        self._scores: dict[tuple[str, str], TryScores] = {}

    def todays_scorecard(self) -> Scorecard:
        """The dataset's, with the config's scorers: what `--update` would keep a copy of."""
        stored = read_scorecard(self.dataset, labels=self._settings.labels, project=self._project)
        joined = stored.joined_by(self._config.scorers, self._adapter)
        return replace(joined, version=None, baseline=None, cluster_by=None, same=None)

    def kept_scorecard(self, accepted: AcceptedRun) -> Scorecard:
        """The baseline's copy, unless the settings name other labels."""
        if self._settings.labels is None:
            return accepted.scorecard
        return replace(accepted.scorecard, labels=self.todays_scorecard().labels)

    def is_expected(self, spec: ScorerSpec, scorecard: Scorecard) -> bool:
        """Whether this arm should have such scores. A scorecard may hold some that only other arms have."""
        if spec.name in (each.name for each in scorers_named(self._config.scorers, self._adapter)):
            return True
        return spec == scorecard.primary and spec.type not in ("judge", "recorded")

    def tries_for_baseline(self) -> int:
        """Answers that were recorded, or are reused, would only come out the same again."""
        return 1 if self.is_recorded or self._reuse else BASELINE_TRIES

    def most_tries(self, accepted: AcceptedRun) -> int:
        """How many tries in a row must show a loss."""
        return 1 if self.is_recorded else self.weighting(self.kept_scorecard(accepted)).most_tries(accepted)

    def weighting(self, scorecard: Scorecard) -> Weighting:
        """How the dataset's items and this scorecard's labels were drawn."""
        project, dataset = self._project, self.dataset
        of_labels = item_design(project, dataset, scorecard.load_labels(project, dataset))
        return Weighting(dataset.keys, item_design(project, dataset, None), of_labels)

    def estimate(self, scorecard: Scorecard) -> CostEstimate:
        """What the first try would ask and could cost, less a pairwise judge whose rival has yet to be run."""
        made = {name for run in self._project.load_all(Run) for name in (run.arm, run.name)}
        ready = [spec for spec in scorecard.named_scorers if spec.against in (None, self._arm, *made)]
        scorecard = replace(scorecard, named_scorers=ready)
        return dry_run(
            self._named_config,
            self.dataset,
            repeat=self._settings.repeat,
            fresh=not self._reuse,
            reuse=self._reuse,
            scorecard=scorecard,
            project=self._project,
        )

    def make_try(self, scorecard: Scorecard | None) -> None:
        """Run the arm once more. With no scorecard, the config's scorers join the dataset's, as under `evh run`."""
        reuse = self._reuse and not self.results  # Only new answers can confirm a loss.
        if not self.results:
            self._count_stopped_tries()
        result = run_arm(
            self._named_config,
            self.dataset,
            labels=self._settings.labels,
            repeat=self._settings.repeat,
            fresh=not reuse,
            reuse=reuse,
            budget=self._budget,
            scorecard=scorecard,
            project=self._project,
        )
        self.results.append(result)

    def _count_stopped_tries(self) -> None:
        """A check that was stopped left its tries' ledgers, and the cap holds across restarts."""
        for run in self._project.load_all(Run):
            if run.fresh and (run.arm, run.dataset.name) == (self._arm, self.dataset.name):
                self._budget.count(arm_ledger(run.folder))

    def measures(self, scorecard: Scorecard) -> list[Measure]:
        """Every scorer; and cost and latency where the scorecard gives them a margin."""
        return gated_measures(scorecard, self._settings.margin)

    def scores(self, scorecard: Scorecard) -> list[TryScores]:
        """For each try, the scores of the items that were not picked. Repeats within a try are averaged."""
        keys = [(result.run.name, hash_value(scorecard)) for result in self.results]
        for key, result in zip(keys, self.results, strict=True):
            if key not in self._scores:
                self._scores[key] = self._read_scores(result, scorecard)
        return [self._scores[key] for key in keys]

    def _read_scores(self, result: Result, scorecard: Scorecard) -> TryScores:
        outputs, index = result.run.lines("outputs", Output), ItemIndex.of(result.run, self.dataset)
        return try_scores(self._marked(result, scorecard), outputs, index, self.dataset.keys, scorecard)

    def _marked(self, result: Result, scorecard: Scorecard) -> dict[str, list[Score]]:
        reader = RunScores(self._project, result.run, self.dataset, scorecard)
        labels = scorecard.load_labels(self._project, self.dataset)
        # A pairwise judge met the rival's run of that moment, and the rival may have been tried again since.
        as_judged = {spec.name: spec for spec in result.scoring.scorers if spec.name in result.scoring.judges}
        specs = [as_judged.get(spec.name, spec) for spec in reader.scorers]
        return {spec.name: list(chain.from_iterable(reader.batches(spec, labels))) for spec in specs}

    def metrics(self, scorecard: Scorecard) -> list[MetricResult]:
        """The outcome metrics of the first try."""
        first = self.results[0]
        scores = self._marked(first, scorecard)[scorecard.primary.name]
        return outcome_metrics(self._project, first.run, self.dataset, scores)

    def fingerprint(self, ids: Iterable[str], scorecard: Scorecard) -> str:
        """Scores can be compared only while these items, and their labels, are what they were."""
        return items_fingerprint(ids, self.dataset.keys, self._labels(scorecard))

    def accepted(self, scorecard: Scorecard, metrics: list[MetricResult]) -> AcceptedRun:
        """The tries so far, as a baseline keeps them."""
        run = accept_tries(self.scores(scorecard), self.dataset.keys, self._labels(scorecard), scorecard)
        known = {each.name: Metric(each.value, each.higher_is_better) for each in metrics if each.value is not None}
        return replace(run, metrics=known)

    def _labels(self, scorecard: Scorecard) -> LabelColumn:
        labels = scorecard.load_labels(self._project, self.dataset)
        return labels.column if labels else None
