"""One run as columns beside its dataset: decisions, scores, costs. Long outputs are read only for the rows shown."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import msgspec

from evh.datasets import Dataset
from evh.labels import Labels
from evh.project import Project
from evh.project.values import MISSING
from evh.runs import Run, Scorecard
from evh.runs.item_index import ItemIndex
from evh.runs.output_columns import OutputColumns, decisions_of
from evh.runs.run_scores import RunScores
from evh.runs.same_decision import Same, same_function
from evh.runs.stored_scores import ScoreTable, ScoreValues
from evh.scoring import UNSCORED, Output, Score, ScorerSpec
from evh.stats.series import Scores, Series

MANY_ITEMS = 20_000  # With fewer, importing NumPy takes longer than it saves.

_EXCUSED = frozenset(["unlabelled", "nothing_to_judge"])


class ScoreColumns(msgspec.Struct):
    """One scorer's results, a value for each of the run's lines."""

    scores: list[float | None] = []
    rights: list[bool | None] = []
    faults: list[str | None] = []
    by_item: list[float | None] = []
    classes: list[tuple[str, str] | None] = []  # each true class and answered class that go together
    class_numbers: list[int] = []  # for each line, its place among those
    series: Series | None = None  # `by_item`, for the statistics
    excused: set[int] | None = None


class Usage(NamedTuple):
    """A run's costs, or its latencies."""

    by_line: Series
    by_item: Series  # averaged over repeats


def reusable_series(values: Scores, *, items: int) -> Series:
    """A series that will be summed up many times. Those of datasets with as many `items` can be combined."""
    if items < MANY_ITEMS:
        return Series(values)
    from evh.stats.array_series import ArraySeries

    return ArraySeries(values)


class Column:
    """One run on the sheet. Each of its columns of values is read once, when it is first needed."""

    def __init__(self, project: Project, run: Run, dataset: Dataset, name: str, scorecard: Scorecard) -> None:
        self.run, self.dataset, self.name = run, dataset, name
        self.index = ItemIndex.of(run, dataset)
        self.reader = RunScores(project, run, dataset, scorecard)
        self.scorers = self.reader.scorers
        self._project = project
        self._score_columns: dict[tuple[str, str | None], ScoreColumns] = {}

    @property
    def primary(self) -> ScorerSpec:
        """The scorecard's primary scorer, as it applies to this run."""
        return self.scorers[0]

    @property
    def result_fields(self) -> list[str]:
        """The dataset's fields that hold this run's own outputs, scores, costs or latencies."""
        recording = self.run.config.recording
        if recording is None:
            return []
        names = (recording.field, recording.score_field, recording.cost_field, recording.latency_field)
        return [name for name in self.dataset.fields if name in names]

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> ScoreTable | None:
        """The table of this scorer's scores against these labels, if one is stored."""
        stored = self.reader.stored(spec, labels)
        return stored.table if stored else None

    def score_columns(self, spec: ScorerSpec, labels: Labels | None) -> ScoreColumns:
        """From the stored scores if there are any; else they are worked out here, and not kept."""
        key = (repr(spec), labels.hash if labels else None)
        if key not in self._score_columns:
            stored = self.stored(spec, labels)
            values = stored.values() if stored else ScoreValues.of(self.reader.score_anew(spec, labels))
            self._score_columns[key] = ScoreColumns(*values)
        return self._score_columns[key]

    def item_scores(self, spec: ScorerSpec, labels: Labels | None) -> list[float | None]:
        """For each item, averaged over its repeats."""
        results = self.score_columns(spec, labels)
        if not results.by_item:
            results.by_item = self.index.means(results.scores)
        return results.by_item

    def score_series(self, spec: ScorerSpec, labels: Labels | None) -> Series:
        """`item_scores` as a series that is quick to sum up again and again."""
        results = self.score_columns(spec, labels)
        if results.series is None:
            results.series = reusable_series(self.item_scores(spec, labels), items=self.dataset.items)
        return results.series

    def excused_items(self, spec: ScorerSpec, labels: Labels | None) -> set[int]:
        """The positions of the items that have no label, or nothing to judge by."""
        results = self.score_columns(spec, labels)
        if results.excused is None:
            results.excused = set()
            if not (_EXCUSED.isdisjoint(results.faults) and self.index.whole):
                results.excused.update(compress(self.index.positions, map(_EXCUSED.__contains__, results.faults)))
                if labels and spec.needs_labels:
                    results.excused.update(position for position, accepts in enumerate(labels.column) if not accepts)
        return results.excused

    @cached_property
    def costs(self) -> Usage | None:
        """None if none is known. A call that failed gave no answer, so it says nothing of what an answer costs."""
        costs, decisions = self.output_columns.costs, self.output_columns.decisions
        if not self.decided_all:
            costs = [None if decision is None else cost for cost, decision in zip(costs, decisions, strict=True)]
        return self._usage(costs)

    @cached_property
    def latencies(self) -> Usage | None:
        """None if none is known."""
        return self._usage(self.output_columns.latencies)

    def _usage(self, values: list[float | None]) -> Usage | None:
        if values.count(None) == len(values):
            return None
        by_line = reusable_series(values, items=self.dataset.items)
        if self.index.one_each:
            return Usage(by_line, by_line)
        return Usage(by_line, reusable_series(self.index.means(values), items=self.dataset.items))

    def scores_at(
        self, spec: ScorerSpec, labels: Labels | None, lines: list[int], outputs: list[Output]
    ) -> list[Score]:
        """The whole scores, with answers and reasons, of chosen lines and their outputs."""
        if stored := self.stored(spec, labels):
            return stored.take(lines)
        positions = [self.index.positions[line] for line in lines]
        scores = self.reader.score_some(spec, labels, outputs, positions)
        rights = self.score_columns(spec, labels).rights  # What is right may depend on the run's other scores.
        return [msgspec.structs.replace(each, right=rights[line]) for line, each in zip(lines, scores, strict=True)]

    def judging_cost(self, spec: ScorerSpec, labels: Labels | None) -> float | None:
        """What a scorer costs for one answer, in US dollars. None is unknown."""
        if not spec.model or self.run.is_rival(spec):
            return 0.0
        stored = self.reader.stored(spec, labels)
        judged = stored.scoring.judges[stored.name] if stored else None
        if judged is None or judged.spent is None or judged.calls == judged.reused:
            return None
        return judged.spent / (judged.calls - judged.reused) * judged.calls / self.run.outputs

    def decisions_of(self, outputs: Sequence[Output]) -> list[Any]:
        """The part of each output that the primary scorer looks at."""
        return decisions_of(outputs, self.primary)

    @cached_property
    def output_columns(self) -> OutputColumns:
        """The decision, cost and latency of each output."""
        return OutputColumns.of(self.reader.output_chunks())

    @property
    def decided_all(self) -> bool:
        """Whether the run has every item, and no failure of ours left an output without a decision."""
        return self.index.whole and self.run.statuses.keys().isdisjoint(UNSCORED)

    @cached_property
    def typical_lines(self) -> Sequence[int | None]:
        """For each item, a line that holds its commonest decision."""
        decisions = self.output_columns.decisions
        if self.index.one_each and self.decided_all:
            return range(len(decisions))

        def commonest(lines: Sequence[int]) -> int | None:
            counts = Counter(decisions[line] for line in lines)
            known = [line for line in lines if decisions[line] is not None]
            return max(known, key=lambda line: counts[decisions[line]], default=None)

        return self.index.by_item(range(len(decisions)), commonest, None)

    @cached_property
    def decisions(self) -> list[str | int | None]:
        """For each item."""
        found = self.output_columns.decisions
        return found if self.index.one_each else [None if at is None else found[at] for at in self.typical_lines]

    def same_function(self) -> Same | None:
        """The scorecard's `same`, which says whether two of `whole_outputs` agree, if it has one."""
        return same_function(self._project, self.dataset, self.reader.scorecard)

    def whole_outputs(self) -> list[Any]:
        """For each item; MISSING where there is none. Only an adapter's `same` needs them all."""
        found = [each.output for each in self.run.lines("outputs", Output)]
        return [MISSING if at is None else found[at] for at in self.typical_lines]
