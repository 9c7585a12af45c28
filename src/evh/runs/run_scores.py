"""One run's scores under a scorecard: the stored ones where they fit, else worked out without writing."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import msgspec
from msgspec.structs import replace

from evh.datasets import Dataset
from evh.labels import Accepts, Labels
from evh.labels.design import item_design
from evh.project import Project, Refused
from evh.project.progress import progress
from evh.runs.adapters import Adapter
from evh.runs.anytime_figures import any_time_mean
from evh.runs.clusters import item_clusters
from evh.runs.item_index import ItemIndex
from evh.runs.output_columns import DECISIONS, Chunk, chunks_from_outputs, stored_chunks
from evh.runs.run import Run, Scoring, run_of_arm, scorings
from evh.runs.scorecard import Scorecard
from evh.runs.stored_scores import ScoreValues, StoredScores
from evh.runs.weighted_means import weighted_mean_score
from evh.scoring import Output, Score, Scorer, ScorerSpec
from evh.stats import Estimate, estimate
from evh.stats.series import Scores, Series


class RunScores:
    """Reads a run's scores. It writes nothing and asks no judge: a run that was not judged is unscored.

    Attributes:
        scorers: The scorecard's scorers as they apply to this run, the primary first. Pass these to the methods.
    """

    def __init__(self, project: Project, run: Run, dataset: Dataset, scorecard: Scorecard) -> None:
        self._project = project
        self.run, self.dataset, self.scorecard = run, dataset, scorecard
        self.scorers = [self._for_this_run(spec) for spec in scorecard.scorers]
        self._scorers: dict[str, Scorer] = {}

    def _for_this_run(self, spec: ScorerSpec) -> ScorerSpec:
        """An arm whose config names a part must give that part, and a judge's rival is a run, not an arm."""
        promised = [(own.path, own.extract) for own in self.run.config.scorers if not own.or_whole]
        if (spec.path, spec.extract) in promised:
            spec = replace(spec, or_whole=None)
        format_1_part = self.scorecard.run_parts.get(spec.name, {}).get(self.run.name)
        if format_1_part is not None:
            spec = replace(spec, **{"path": None, "extract": None, "or_whole": None, **format_1_part})
        if spec.against is None:
            return spec
        if spec.against == self.run.arm and self.run.partial:
            return replace(spec, against=self.run.name)
        rival = run_of_arm(self._project.load_all(Run), self.dataset, spec.against)
        return replace(spec, against=rival.name) if rival else spec

    @cached_property
    def scorings(self) -> list[Scoring]:
        """The run's scorings, oldest first."""
        return scorings(self._project, self.run)

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> StoredScores | None:
        """The newest stored scores that this scorer gave against these labels."""
        wanted, labels_hash = _settings(spec), labels.hash if labels else None
        for scoring in reversed(self.scorings):
            if spec.needs_labels and labels_hash != (scoring.labels.hash if scoring.labels else None):
                continue
            for kept in scoring.scorers:
                if _settings(kept) == wanted and self._was_applied(spec, scoring, kept.name):
                    return StoredScores(scoring, kept.name)
        return None

    def _was_applied(self, spec: ScorerSpec, scoring: Scoring, name: str) -> bool:
        """A judge must have been asked, and an adapter's `score` must have been the scorecard's."""
        if spec.model:
            return name in scoring.judges
        if spec.type == "function":
            return scoring.code.get(name) == spec.code
        if spec.type == "adapter":
            return scoring.code_hash(name) == self.scorecard.code[spec.name].sha256
        return True

    def batches(self, spec: ScorerSpec, labels: Labels | None) -> Iterator[list[Score]]:
        """A score for each of the run's outputs, so one for each try. `ItemIndex` says which item each belongs to."""
        stored = self.stored(spec, labels)
        return stored.table.batches() if stored else self.score_anew(spec, labels)

    def values(self, spec: ScorerSpec, labels: Labels | None) -> ScoreValues:
        """The same as columns, which for stored scores is far quicker."""
        stored = self.stored(spec, labels)
        return stored.table.values() if stored else ScoreValues.of(self.score_anew(spec, labels))

    def output_chunks(self) -> Iterator[Chunk]:
        """The table of decisions, costs and latencies: a stored one, if it read decisions as the primary does."""
        primary = self.scorers[0]
        for scoring in reversed(self.scorings):
            if DECISIONS in scoring.files and _settings(scoring.scorers[0]) == _settings(primary):
                return stored_chunks(scoring)
        return chunks_from_outputs(self.run, primary)

    def mean(self, spec: ScorerSpec, labels: Labels | None) -> Estimate:
        """The run's mean, as the sheet shows it. Where a scoring holds that, no score is read."""
        stored = self.stored(spec, labels)
        # Format 1 stored its means unweighted.
        is_weighted = item_design(self._project, self.dataset, labels if spec.needs_labels else None)
        if stored and stored.scoring.cluster_by == self.scorecard.cluster_by and not is_weighted:
            return stored.scoring.means[stored.name]
        return self.mean_of(spec, labels, self.values(spec, labels).scores)

    def mean_of(self, spec: ScorerSpec, labels: Labels | None, values: list[float | None]) -> Estimate:
        """The same from a value for each output: repeats are averaged, picked items left out, and weights applied."""
        run, dataset = self.run, self.dataset
        index, clusters = ItemIndex.of(run, dataset), item_clusters(dataset, self.scorecard.cluster_by)
        means = index.means(values)
        design = item_design(self._project, dataset, labels if spec.needs_labels else None)
        if not (design or dataset.picked or run.partial or run.stopping):
            return mean_score(run, spec, means, clusters)
        positions = self.counted_positions()
        if run.stopping and not (design and design.has_draw):
            return any_time_mean(run, dataset, spec, means, positions, clusters, self.scorecard.cluster_by)
        if design:
            return weighted_mean_score(run, spec, means, positions, design, clusters)
        return mean_score(run, spec, [means[at] for at in positions], clusters and [clusters[at] for at in positions])

    def counted_positions(self) -> list[int]:
        """The items that the run's mean is about: those that it answers for, less the picked ones."""
        run, dataset = self.run, self.dataset
        positions = dict.fromkeys(ItemIndex.of(run, dataset).positions) if run.partial else range(dataset.items)
        return [at for at in positions if not dataset.keys.picked[at]]

    def score_anew(self, spec: ScorerSpec, labels: Labels | None) -> Iterator[list[Score]]:
        """The same, whatever is stored."""
        batches = self._score(spec, labels)
        if spec.bounds:
            return batches
        scores = list(chain.from_iterable(batches))
        if not all(0 <= each.score <= 1 for each in scores if each.score is not None):
            for each in scores:  # On a scale whose ends no one gave, no score is known to be the best.
                each.right = each.right if each.fault else None
        if spec.type == "function" and not spec.lower_wins:
            _put_bad_answers_last(scores)
        return iter([scores])

    def score_some(
        self, spec: ScorerSpec, labels: Labels | None, outputs: Sequence[Output], positions: Sequence[int]
    ) -> list[Score]:
        """Score chosen outputs, given their items' positions in the dataset."""
        column = labels.column if labels else None
        return self.score_with(spec, column and [column[at] for at in positions], outputs, positions)

    def score_with(
        self,
        spec: ScorerSpec,
        accepts: Sequence[Accepts | None] | None,
        outputs: Sequence[Output],
        positions: Sequence[int],
    ) -> list[Score]:
        """The same, given each output's label."""
        items = self.dataset.items_at(positions) if spec.type in ("adapter", "function") else None
        return self._scorer(spec).score(outputs, accepts, items)

    def _score(self, spec: ScorerSpec, labels: Labels | None) -> Iterator[list[Score]]:
        positions = ItemIndex.of(self.run, self.dataset).positions
        with progress(f"Scoring {self.run.arm}", self.run.outputs) as task:
            start = 0
            for outputs in self.run.batches("outputs", Output):
                end = start + len(outputs)
                yield self.score_some(spec, labels, outputs, positions[start:end])
                task.done = start = end

    def _scorer(self, spec: ScorerSpec) -> Scorer:
        key = repr(spec)
        if key not in self._scorers:
            source = self.scorecard.code.get(spec.name)
            adapter = Adapter(self._project, source.path, source.source) if source else None
            self._scorers[key] = make_scorer(spec, adapter, run=self.run)
        return self._scorers[key]


def _put_bad_answers_last(scores: list[Score]) -> None:
    """A blank or refused answer is given 0, which on a scale that goes below 0 would beat the real answers."""
    real = [each.score for each in scores if each.score is not None and not each.fault]
    lowest = min(0.0, *real) if real else None  # With no real answer, nothing is known of the scale.
    for each in scores:
        if each.fault and each.score is not None:
            each.score = lowest
            each.right = None if lowest is None else each.right


def _settings(spec: ScorerSpec) -> tuple[object, ...]:
    """All that decides a score. A judge's price does not, and a name only says which recorded score to take."""
    return spec.measure, spec.path, spec.extract, bool(spec.or_whole), spec.type == "recorded" and spec.name


def make_scorer(spec: ScorerSpec, adapter: Adapter | None, *, run: Run | None = None) -> Scorer:
    """A scorer that is ready to use, or a refusal if it cannot work."""
    if spec.type != "adapter":
        return Scorer(spec, is_rival=bool(run and run.is_rival(spec)))
    if adapter is None:
        raise Refused("The scorer `adapter` needs an adapter with a function `score`.", "Name one in the config.")
    return Scorer(spec, adapter.function("score"))


def mean_score(
    run: Run, spec: ScorerSpec, scores: Scores | Series, clusters: Sequence[Hashable] | None = None
) -> Estimate:
    """The mean of items' scores. A run's ties with itself under a pairwise judge are certain: they have no interval."""
    mean = estimate(scores, clusters=clusters, bounds=spec.bounds)
    return msgspec.structs.replace(mean, low=None, high=None) if run.is_rival(spec) else mean
