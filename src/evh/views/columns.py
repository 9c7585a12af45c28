"""One run as columns beside its dataset: decisions, scores, costs. Long outputs are read only for the rows shown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec

from evh.datasets import Dataset
from evh.labels import Labels
from evh.project import Project
from evh.project.values import MISSING, as_text
from evh.runs import Run, Scorecard
from evh.runs.item_index import ItemIndex
from evh.runs.run_scores import RunScores
from evh.runs.scores import kept_adapter
from evh.runs.stored_scores import StoredScores
from evh.scoring import OUR_FAILURES, Output, Score, ScorerSpec, decision_reader
from evh.scoring.tool_calls import calls_made

SHORT_TEXT = 80  # Longer decisions are compared by their hash, so that they need not be held.


class _Mark(msgspec.Struct, gc=False):
    score: float | None = None
    right: bool | None = None
    fault: str | None = None


class ScoreColumns(msgspec.Struct):
    """One scorer's results, a value for each of the run's lines."""

    scores: list[float | None] = []
    rights: list[bool | None] = []
    faults: list[str | None] = []
    by_item: list[float | None] = []
    classes: list[tuple[str, str] | None] = []  # each true class and answered class that go together
    class_numbers: list[int] = []  # for each line, its place among those


class OutputColumns(msgspec.Struct):
    """From the outputs, a value for each line. A decision is None where a failure of ours left none."""

    decisions: list[str | int | None] = []
    costs: list[float | None] = []
    latencies: list[float | None] = []
    rulings: dict[int, dict[int, list[Any]]] = {}  # of an agent: by line, then by call, what its gate made of each try
    has_calls: bool = False  # whether any output has tool calls beside what it says


class Column:
    def __init__(self, project: Project, run: Run, dataset: Dataset, name: str, scorecard: Scorecard) -> None:
        self.run, self.dataset, self.name = run, dataset, name
        self.layout = ItemIndex.of(run, dataset)
        self.reader = RunScores(project, run, dataset, scorecard)
        self.scorers = self.reader.scorers
        self.adapter = kept_adapter(project, self.reader)
        self._marks: dict[tuple[str, str | None], ScoreColumns] = {}

    @property
    def primary(self) -> ScorerSpec:
        return self.scorers[0]

    def stored(self, spec: ScorerSpec, labels: Labels | None) -> StoredScores | None:
        return self.reader.stored(spec, labels)

    def marks(self, spec: ScorerSpec, labels: Labels | None) -> ScoreColumns:
        """From the stored scores if there are any; else they are worked out here, and not kept."""
        key = (repr(spec), labels.hash if labels else None)
        if key not in self._marks:
            stored, marks = self.stored(spec, labels), ScoreColumns()
            batches: Iterator[Sequence[Score | _Mark]] = (
                stored.batches(_Mark) if stored else self.reader.score_anew(spec, labels)
            )
            for batch in batches:
                marks.scores += [each.score for each in batch]
                marks.rights += [each.right for each in batch]
                marks.faults += [each.fault for each in batch]
            self._marks[key] = marks
        return self._marks[key]

    def item_scores(self, spec: ScorerSpec, labels: Labels | None) -> list[float | None]:
        """For each item, averaged over its repeats."""
        marks = self.marks(spec, labels)
        if not marks.by_item:
            marks.by_item = self.layout.means(marks.scores)
        return marks.by_item

    def scores_at(
        self, spec: ScorerSpec, labels: Labels | None, lines: list[int], outputs: list[Output]
    ) -> list[Score]:
        if stored := self.stored(spec, labels):
            return stored.take(lines)
        positions = [self.layout.positions[line] for line in lines]
        scores = self.reader.score_some(spec, labels, outputs, positions)
        rights = self.marks(spec, labels).rights  # What is right may depend on the run's other scores.
        return [msgspec.structs.replace(each, right=rights[line]) for line, each in zip(lines, scores, strict=True)]

    @property
    def _decides_by_calls(self) -> bool:
        return self.primary.type == "tool_calls" and not self.primary.reads_a_part

    def decisions_of(self, outputs: Sequence[Output]) -> list[Any]:
        if self._decides_by_calls:
            return [_calls(each, self.primary) if each.status == "ok" else each.output for each in outputs]
        read = decision_reader(self.primary)
        found = [each.output for each in outputs]
        return [None if each is MISSING else each for each in map(read, found)] if read else found

    @cached_property
    def facts(self) -> OutputColumns:
        facts, shared = OutputColumns(), dict[str, str]().setdefault
        short = (
            -1 if self._decides_by_calls else SHORT_TEXT
        )  # An export keeps short decisions, and must not keep calls.
        for outputs in self.run.batches("outputs", Output):
            texts = [each if type(each) is str else as_text(each) for each in self.decisions_of(outputs)]
            keys: list[str | int | None] = [shared(t, t) if len(t) <= short else hash(t) for t in texts]
            costs = [each.cost for each in outputs]
            if self.run.statuses.keys() & OUR_FAILURES:
                for at, output in enumerate(outputs):
                    if output.status in OUR_FAILURES:
                        keys[at], costs[at] = None, output.cost or 0.0
            for line, output in enumerate(outputs, len(facts.decisions)):
                if output.tool_calls:
                    facts.has_calls |= output.tool_calls != output.output
                    if "verdict" in output.tool_calls[0]:
                        facts.rulings[line] = _rulings(output.tool_calls)
            facts.decisions += keys
            facts.costs += costs
            facts.latencies += [each.latency for each in outputs]
        return facts

    @cached_property
    def typical_lines(self) -> Sequence[int | None]:
        """For each item, a line that holds its commonest decision."""
        decisions = self.facts.decisions
        if self.layout.one_each and None not in decisions:
            return range(len(decisions))

        def commonest(lines: Sequence[int]) -> int | None:
            counts = Counter(decisions[line] for line in lines)
            known = [line for line in lines if decisions[line] is not None]
            return max(known, key=lambda line: counts[decisions[line]], default=None)

        return self.layout.by_item(range(len(decisions)), commonest, None)

    @cached_property
    def decisions(self) -> list[str | int | None]:
        """For each item."""
        found = self.facts.decisions
        return found if self.layout.one_each else [None if at is None else found[at] for at in self.typical_lines]

    def whole_outputs(self) -> list[Any]:
        """For each item; MISSING where there is none. Only an adapter's `same` needs them all."""
        found = [each.output for each in self.run.lines("outputs", Output)]
        return [MISSING if at is None else found[at] for at in self.typical_lines]


def _calls(output: Output, spec: ScorerSpec) -> list[Any]:
    """As much of an output's calls as the scorer looks at."""
    calls = [
        name if arguments is MISSING or spec.arguments is False else {"name": name, "arguments": arguments}
        for name, arguments in calls_made(output.output if output.tool_calls is None else output.tool_calls)
    ]
    return calls if spec.order else sorted(calls, key=as_text)


def _rulings(calls: list[dict[str, Any]]) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    for call in calls:
        found.setdefault(hash(as_text([call.get("name"), call.get("arguments")])), []).append(call.get("verdict"))
    return found
