"""The sheet's comparisons where items are weighted: by a stratified capture, or by how their labels were drawn."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from evh.labels.design import Basis, ItemDesign, basis_of, item_design
from evh.scoring import ScorerSpec
from evh.stats import Design, Paired, weighted_pair
from evh.stats.allocation import labels_to_decide
from evh.views.columns import Column
from evh.views.positions import at, held_by
from evh.views.run_table import RunTable
from evh.views.sheet_data import ScoreFigures

_FAILED = "failed"  # the stratum of items on which an arm left no answer, so that no label could help


def design_for(run_table: RunTable, spec: ScorerSpec | None) -> ItemDesign | None:
    """The design behind a scorer's figures, or without a scorer behind cost and latency. Usually there is none."""
    return item_design(run_table.project, run_table.dataset, run_table.labels if spec and spec.needs_labels else None)


def basis_for(run_table: RunTable, spec: ScorerSpec | None, positions: Sequence[int]) -> Basis | None:
    """What those figures speak for."""
    return basis_of(
        run_table.project, run_table.dataset, run_table.labels if spec and spec.needs_labels else None, positions
    )


def same_answers(first: Column, second: Column) -> list[bool | None]:
    """For each item, whether two runs' tries give the same decisions. None where either has none."""
    ours, theirs = _decisions_by_item(first), _decisions_by_item(second)
    return [None if a is None or b is None else a == b for a, b in zip(ours, theirs, strict=True)]


def _decisions_by_item(column: Column) -> Sequence[object | None]:
    """An item's one decision, or the share of its tries that gave each."""
    decisions = column.output_columns.decisions
    if column.index.one_each:
        return decisions

    def shares(tries: Sequence[str | int | None]) -> object | None:
        counts = Counter(decision for decision in tries if decision is not None)
        if len(counts) <= 1:
            return next(iter(counts), None)
        return {decision: number / counts.total() for decision, number in counts.items()}

    return column.index.by_item(decisions, shares, None)


def weighted_scorer_pair(
    run_table: RunTable, column: Column, number: int, positions: Sequence[int], design: ItemDesign, *, unbounded: bool
) -> Paired:
    """A run against the baseline by one scorer. `positions` are the described items of both, labelled or not."""
    baseline = run_table.columns[0]
    spec = baseline.scorers[number]
    own, tied = design.whole.take(positions), None
    if design.has_draw:
        same = at(same_answers(baseline, column), positions)
        strata = [_FAILED if each is None else stratum for each, stratum in zip(same, own.strata, strict=True)]
        drawn = [each is None or was_drawn for each, was_drawn in zip(same, own.drawn, strict=True)]
        if len(set(own.strata)) > 1:  # In a plain sample, a failure counts only if it was drawn.
            own = Design(strata, drawn, own.weights)
        tied = list(map(bool, same)) if _reads_as_primary(spec, baseline.primary) else None
    return weighted_pair(
        at(baseline.item_scores(spec, run_table.labels), positions),
        at(column.item_scores(column.scorers[number], run_table.labels), positions),
        own,
        tied=tied,
        lower_is_better=spec.lower_wins,
        clusters=run_table.clusters and at(run_table.clusters, positions),
        bounds=spec.bounds,
        unbounded=unbounded,
    )


def without_excused(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> Sequence[int]:
    """Leave out the items on which a scorer had nothing to judge by."""
    faults = column.score_columns(column.scorers[number], run_table.labels).faults
    if "nothing_to_judge" not in faults:
        return positions
    excused = {column.index.positions[line] for line, fault in enumerate(faults) if fault == "nothing_to_judge"}
    return [position for position in positions if position not in excused]


def _reads_as_primary(spec: ScorerSpec, primary: ScorerSpec) -> bool:
    """Decisions are what the primary reads. Equal ones say nothing of a scorer that reads something else."""
    return (spec.type, spec.path, spec.extract) == (primary.type, primary.path, primary.extract)


def unscored_share(run_table: RunTable, column: Column, spec: ScorerSpec, positions: Sequence[int]) -> float | None:
    """The weighted share of the items that were to be scored and have no score. None if no item is weighted."""
    design = design_for(run_table, spec)
    if design is None:
        return None
    labels = run_table.labels.column if run_table.labels and spec.needs_labels else None
    positions = without_excused(run_table, column, column.scorers.index(spec), design.described(positions))
    weights = design.whole.take(positions).expansion([labels[each] if labels else True for each in positions])
    if not weights:
        return None
    scores = at(column.item_scores(spec, run_table.labels), positions)
    return sum(weight for weight, score in zip(weights, scores, strict=True) if score is None) / sum(weights)


def more_labels(run_table: RunTable, column: Column, positions: Sequence[int], figures: ScoreFigures) -> int | None:
    """For an undecided run, about how many more of its disagreements with the baseline to label, if any are left."""
    if run_table.labels is None or figures.verdict != "undecided":
        return None
    baseline, labels = run_table.columns[0], run_table.labels.column
    same = same_answers(baseline, column)
    contested = [each for each in held_by(column, held_by(baseline, positions)) if same[each] is False]
    labelled = sum(bool(labels[each]) for each in contested)
    if figures.reason == "unscored" or labelled == len(contested):
        return None
    return labels_to_decide(labelled, len(contested) - labelled, figures.difference, figures.detectable)


def weighted_quantile(values: Sequence[float], weights: Sequence[float], share: float) -> float:
    """The smallest value with at least this share of the weight at or below it."""
    ordered = sorted(zip(values, weights, strict=True))
    totals = list(accumulate(weight for _, weight in ordered))
    return ordered[bisect_left(totals, share * totals[-1])][0]
