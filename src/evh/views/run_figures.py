"""The figures under the sheet: each run's mean, and its verdict against the first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from math import ceil, fsum
from operator import itemgetter
from typing import TypeVar

from evh.labels import Accepts
from evh.project.values import as_text
from evh.runs.item_index import mean_of_known
from evh.runs.metrics import MetricResult, measure_all, run_results
from evh.runs.run_scores import mean_score
from evh.scoring import BAD_ANSWERS, decision_reader
from evh.scoring.built_in import normalized_text
from evh.stats import MOST_CLASSES, ClassReport, Paired, class_report, decide, pair, pass_k
from evh.views.columns import Column, ScoreColumns
from evh.views.grid import Grid
from evh.views.judges import judge_notes
from evh.views.sheet_data import Latency, Picked, RunFigures

T = TypeVar("T")

OTHER = "(other)"


def at(values: Sequence[T], places: Sequence[int]) -> Sequence[T]:
    """`places` ascend and never repeat, so as many as there are values means all of them."""
    if len(places) == len(values):
        return values
    return itemgetter(*places)(values) if len(places) > 1 else [values[place] for place in places]


def run_figures(grid: Grid, positions: Sequence[int], *, classes: bool = True) -> list[RunFigures]:
    """For the items at `positions`. Picked ones get a line of their own, as they were chosen for failing."""
    picked, fair = [], positions
    if grid.dataset.picked:
        flags = grid.dataset.keys.picked
        picked, fair = [each for each in positions if flags[each]], [each for each in positions if not flags[each]]
    found = [_footer(grid, number, fair, picked, classes) for number in range(len(grid.columns))]
    pairs = [_pair(grid, number, fair) for number in range(1, len(found))]
    for footer, comparison in zip(
        found[1:], decide(pairs, margin=grid.scorecard.margins.get(grid.scorecard.primary.name)), strict=True
    ):
        for name in ("verdict", "reason", "pairs", "difference", "detectable", "win_rate", "better", "worse", "p"):
            setattr(footer, name, getattr(comparison, name))
        footer.difference_low, footer.difference_high = comparison.low, comparison.high
    return found


def _held(column: Column, positions: Sequence[int]) -> Sequence[int]:
    """A partial run drew its items at random. Any other run that lacks an item should have had it."""
    return positions if not column.run.partial else [each for each in positions if column.layout.lines(each)]


def _footer(grid: Grid, number: int, fair: Sequence[int], picked: Sequence[int], classes: bool) -> RunFigures:
    column, scores = grid.columns[number], grid.scores[number]
    positions, marks = _held(column, fair), column.marks(column.primary, grid.labels)
    lines = column.layout.lines_of(positions)
    clusters = grid.clusters and at(grid.clusters, positions)
    mean = mean_score(column.run, column.primary, at(scores, positions), clusters)
    faults = Counter(filter(None, at(marks.faults, lines)))
    if not column.layout.whole:
        faults += Counter("missing" for each in positions if not column.layout.lines(each))
    return RunFigures(
        name=column.name,
        run=column.run.name,
        partial=column.run.partial,
        mean=mean.mean,
        low=mean.low,
        high=mean.high,
        scored=mean.scored,
        total=mean.total,
        picked=_picked(column, scores, marks, _held(column, picked)),
        pass_k=_pass_k(column, marks, positions),
        bad_answers={kind: n for kind, n in sorted(faults.items()) if kind in BAD_ANSWERS},
        unscored={kind: n for kind, n in sorted(faults.items()) if kind not in BAD_ANSWERS},
        other_scores={
            spec.name: mean_score(column.run, spec, at(column.item_scores(spec, grid.labels), positions), clusters)
            for spec in column.scorers[1:]
        },
        classes=_classes(grid, column, marks, lines) if classes else None,
        cost=_cost(column, lines),
        spent=column.run.spent,
        latency=_latency(at(column.facts.latencies, lines)),
        metrics=_metrics(grid, column, marks, lines),
        judges=judge_notes(grid, column, positions),
    )


def _metrics(grid: Grid, column: Column, marks: ScoreColumns, lines: Sequence[int]) -> list[MetricResult]:
    return measure_all(
        grid.metrics, lambda: run_results(column.run, grid.dataset, grid.labels, marks.scores, marks.rights, lines)
    )


def _pair(grid: Grid, number: int, positions: Sequence[int]) -> Paired:
    first, other = grid.columns[0], grid.columns[number]
    shared, spec = _held(other, _held(first, positions)), first.primary
    if grid.labels and spec.needs_labels and not all(labels := grid.labels.column):
        shared = [each for each in shared if labels[each]]  # These were never to be scored, so they overturn nothing.
    if spec.model:
        faults, lines = other.marks(other.primary, grid.labels).faults, other.layout.lines
        shared = [each for each in shared if not any(faults[line] == "nothing_to_judge" for line in lines(each))]
    return pair(
        at(grid.scores[0], shared),
        at(grid.scores[number], shared),
        lower_is_better=spec.lower_wins,
        clusters=grid.clusters and at(grid.clusters, shared),
        bounds=spec.bounds,
    )


def _picked(column: Column, scores: list[float | None], marks: ScoreColumns, positions: Sequence[int]) -> Picked:
    scored = [each for each in positions if scores[each] is not None]
    tries = ({marks.rights[line] for line in column.layout.lines(each)} - {None} for each in scored)
    right = sum(each == {True} for each in tries)
    return Picked(mean_of_known([scores[each] for each in scored]), len(scored), right, len(positions))


def _pass_k(column: Column, marks: ScoreColumns, positions: Sequence[int]) -> list[float]:
    if column.run.repeats == 1:
        return []
    tries = (marks.rights[lines.start : lines.stop] for lines in map(column.layout.lines, positions))
    return pass_k((len(each) - each.count(None), each.count(True)) for each in tries)


def _cost(column: Column, lines: Sequence[int]) -> float | None:
    """Unknown if any answer's cost is, or if there is no answer."""
    costs, decisions = at(column.facts.costs, lines), column.facts.decisions
    return None if None in costs or all(decisions[line] is None for line in lines) else fsum(filter(None, costs))


def _latency(latencies: Sequence[float | None]) -> Latency | None:
    known = sorted([each for each in latencies if each is not None])
    if not known:
        return None
    median = (known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2
    return Latency(median, known[ceil(0.95 * len(known)) - 1])


def _classes(grid: Grid, column: Column, marks: ScoreColumns, lines: Sequence[int]) -> ClassReport | None:
    """Only when the labels are a few classes. An accepted answer is its own truth; otherwise the label's first is."""
    spec = column.primary
    if grid.labels is None or spec.type not in ("match", "exact", "cost"):
        return None
    key = ("classes", grid.labels.hash, spec.type, spec.path, spec.extract)
    if not (truths := grid.dataset.remember(key, lambda: _first_answers(grid, column))):
        return None
    if not marks.class_numbers:
        truths = truths if column.layout.one_each else [truths[each] for each in column.layout.positions]
        numbers = defaultdict[tuple[str, str | int | None, bool | None], int](count().__next__)
        marks.class_numbers = list(
            map(numbers.__getitem__, zip(truths, column.facts.decisions, marks.rights, strict=True))
        )
        known = set(truths)
        marks.classes = [_class_pair(*each, known, exact=spec.type == "exact") for each in numbers]
    counted = [
        (*both, n) for each, n in Counter(at(marks.class_numbers, lines)).items() if (both := marks.classes[each])
    ]
    return class_report(*zip(*counted, strict=True)) if counted else None


def _class_pair(
    label: str, decision: str | int | None, right: bool | None, known: set[str], *, exact: bool
) -> tuple[str, str] | None:
    if right is None:
        return None
    answer = (decision if exact else normalized_text(decision)) if type(decision) is str else label
    return (answer, answer) if right else (label, answer if answer in known and answer != label else OTHER)


def _first_answers(grid: Grid, column: Column) -> list[str] | None:
    assert grid.labels is not None
    read, exact = decision_reader(column.primary, or_whole=True), column.primary.type == "exact"
    labels: Sequence[Accepts | None] = grid.labels.column
    firsts = [as_text(accepts[0]) if accepts else "" for accepts in labels]
    names: dict[str, str] = {}
    classes: set[str] = set()
    for first in dict.fromkeys(firsts):
        decision = as_text(read(first) if read else first)
        classes.add(names.setdefault(first, decision if exact else normalized_text(decision)))
        if len(classes - {""}) > MOST_CLASSES:
            return None
    return [names[first] for first in firsts]
