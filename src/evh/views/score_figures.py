"""For each scorer, and for cost and latency: every run's mean, and its verdict against the baseline."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import filterfalse
from math import ceil

from evh.labels.design import ItemDesign
from evh.project.errors import unknown
from evh.runs.anytime_figures import any_time_mean
from evh.runs.run_scores import mean_score
from evh.runs.weighted_means import weighted_mean_score
from evh.scoring import BAD_ANSWERS, UNREADABLE, Output, ScorerSpec
from evh.stats import Comparison, Design, Estimate, Paired, decide, estimate, pair, weighted_estimate, weighted_pair
from evh.stats.series import Series
from evh.views.columns import Column, Usage, reusable_series
from evh.views.early_stops import any_time_for, as_allowed, explain_early_stop, has_stopping_rule
from evh.views.formatting import SHORTEST_TIME
from evh.views.more_items import more_items
from evh.views.positions import at, held_by, packed
from evh.views.run_table import RunTable
from evh.views.sheet_data import Example, Measure, ScoreFigures
from evh.views.weighted_figures import (
    basis_for,
    design_for,
    more_labels,
    unscored_share,
    weighted_quantile,
    weighted_scorer_pair,
    without_excused,
)

LATENCY_DRIFT = 1.25  # Arms are timed at different moments, and load alone changes times by about this factor.

_EXPLAINED = (*UNREADABLE, "scorer_failed")  # the faults whose reason is worth showing


def sheet_measures(run_table: RunTable) -> list[Measure]:
    """What the sheet compares runs on: the scorecard's scorers, the primary first, then cost and latency."""
    scorecard = run_table.scorecard
    measures = []
    for number, spec in enumerate(scorecard.scorers):
        scales = {run_table.scale(column, number) for column in run_table.columns}
        is_share = not spec.lower_wins and (spec.is_share or scales == {"binary"})
        has_range = spec.bounds is not None or "unknown" not in scales
        margin = scorecard.margins.get(spec.name)
        is_function = spec.type == "function"
        measures.append(
            Measure(spec.name, "scorer", spec.lower_wins, is_share, has_range, margin, spec.needs_labels, is_function)
        )
    cost, latency = scorecard.cost_name, scorecard.latency_name
    measures.append(Measure(cost, "cost", True, False, False, scorecard.margins.get(cost)))
    measures.append(Measure(latency, "latency", True, False, False, scorecard.margins.get(latency)))
    return measures


def measure_named(run_table: RunTable, name: str | None) -> Measure:
    """One of the sheet's measures. With no name it is the primary scorer."""
    measures = {measure.name: measure for measure in sheet_measures(run_table)}
    if name is not None and name not in measures:
        raise unknown("scorer", name, measures, "this sheet")
    return measures[name or run_table.scorecard.primary.name]


def scorer_number(run_table: RunTable, measure: Measure) -> int | None:
    """A measure's place among the scorers. Cost and latency have none."""
    names = [spec.name for spec in run_table.scorecard.scorers]
    return names.index(measure.name) if measure.kind == "scorer" else None


def item_values(run_table: RunTable, column: Column, measure: Measure) -> Series:
    """A run's score, cost or latency on each item of the dataset, averaged over its repeats."""
    number = scorer_number(run_table, measure)
    if number is not None:
        return column.score_series(column.scorers[number], run_table.labels)
    usage = column.costs if measure.kind == "cost" else column.latencies
    items = run_table.dataset.items
    return usage.by_item if usage else reusable_series([None] * items, items=items)


def compared_items(run_table: RunTable, column: Column, measure: Measure, positions: Sequence[int]) -> Sequence[int]:
    """Those of these items on which the figures compare a run with the baseline, where both have a score."""
    number = scorer_number(run_table, measure)
    return (
        _held_by_both(run_table, column, positions)
        if number is None
        else _compared(run_table, column, number, positions)
    )


def paired_on(run_table: RunTable, column: Column, measure: Measure, positions: Sequence[int]) -> Paired:
    """The evidence behind a run's verdict on these items."""
    number = scorer_number(run_table, measure)
    if number is not None:
        return _scorer_pair(run_table, column, number, positions)
    shared = _held_by_both(run_table, column, positions)
    before, after = (item_values(run_table, each, measure).take(shared) for each in (run_table.columns[0], column))
    return _usage_pair(run_table, column, before, after, shared)


def faulty_items(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> dict[str, set[int]]:
    """By kind of fault, those of these items on which any try has it. An item with no try is `missing`."""
    faults, owners = column.score_columns(column.scorers[number], run_table.labels).faults, column.index.positions
    found = defaultdict[str, set[int]](set)
    for line in column.index.lines_of(positions):
        if fault := faults[line]:
            found[fault].add(owners[line])
    if not column.index.whole:
        found["missing"] = {position for position in positions if not column.index.lines(position)}
    return found


def score_figures(run_table: RunTable, positions: Sequence[int]) -> list[dict[str, ScoreFigures]]:
    """For each run, its figures by name, on the items at `positions`."""
    scorecard = run_table.scorecard
    by_name = {
        spec.name: _scorer_figures(run_table, number, positions) for number, spec in enumerate(scorecard.scorers)
    }
    by_name[scorecard.cost_name] = _usage_figures(run_table, [column.costs for column in run_table.columns], positions)
    latencies = [column.latencies for column in run_table.columns]
    by_name[scorecard.latency_name] = _usage_figures(run_table, latencies, positions)
    for column, figures in zip(run_table.columns, by_name[scorecard.latency_name], strict=True):
        if not (column.run.config.recording and run_table.columns[0].run.config.recording):  # evh timed one itself.
            _allow_for_drift(figures)
    return [{name: figures[number] for name, figures in by_name.items()} for number in range(len(run_table.columns))]


def _allow_for_drift(latency: ScoreFigures) -> None:
    """Drift moves all of a run's times together, so no number of items can tell it from a small real change."""
    if latency.verdict not in ("better_on_most", "worse_on_most") or latency.ratio is None:
        return
    if 1 / LATENCY_DRIFT < latency.ratio < LATENCY_DRIFT or abs(latency.difference or 0) < SHORTEST_TIME:
        latency.verdict, latency.reason = "undecided", "drift"


def _scorer_figures(run_table: RunTable, number: int, positions: Sequence[int]) -> list[ScoreFigures]:
    found = [_scorer_mean(run_table, column, number, positions) for column in run_table.columns]
    pairs = [_scorer_pair(run_table, column, number, positions) for column in run_table.columns[1:]]
    spec = run_table.scorecard.scorers[number]
    comparisons = decide(pairs, margin=run_table.scorecard.margins.get(spec.name))
    for column, figures, comparison in zip(run_table.columns[1:], found[1:], comparisons, strict=True):
        _add_comparison(figures, comparison)
        explain_early_stop(run_table, column, figures, design_for(run_table, spec))
        if figures.reason == "stopped_early":
            continue
        if figures.basis and figures.basis.labels == "drawn":
            figures.more_labels = more_labels(run_table, column, positions, figures)
        elif comparison.needed:
            figures.more_items = more_items(run_table, column, number, positions, comparison.pairs, comparison.needed)
    return found


def _scorer_mean(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> ScoreFigures:
    spec, positions = column.scorers[number], held_by(column, positions)
    scores = column.item_scores(spec, run_table.labels)
    design = design_for(run_table, spec)
    if column.run.stopping and not (design and design.has_draw):
        cluster_by = run_table.scorecard.cluster_by
        mean = any_time_mean(column.run, run_table.dataset, spec, scores, positions, run_table.clusters, cluster_by)
    elif design:
        mean = weighted_mean_score(column.run, spec, scores, positions, design, run_table.clusters)
    else:
        own = _scores_at(run_table, column, number, positions)
        mean = mean_score(column.run, spec, own, run_table.clusters and at(run_table.clusters, positions))
    figures = _from_estimate(mean)
    figures.basis = basis_for(run_table, spec, positions)
    figures.unscored_share = unscored_share(run_table, column, spec, positions)
    lines = column.index.lines_of(positions)
    faults = Counter(filter(None, at(column.score_columns(spec, run_table.labels).faults, lines)))
    if not column.index.whole:
        faults += Counter("missing" for position in positions if not column.index.lines(position))
    for kind, count in sorted(faults.items()):
        (figures.bad_answers if kind in BAD_ANSWERS else figures.unscored)[kind] = count
    figures.fault_rows = dict(sorted(faults.items()))
    if faults and not column.index.one_each:
        faulty = faulty_items(run_table, column, number, positions)
        figures.fault_rows = {kind: len(faulty[kind]) for kind in figures.fault_rows}
    if faults.keys() & _EXPLAINED:
        figures.unscored_example = _first_unread(run_table, column, spec, lines)
    return figures


def _scores_at(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> Series:
    """Where all scores are 0 or 1, counting them is quick enough without NumPy."""
    spec = column.scorers[number]
    if all(run_table.scale(each, number) == "binary" for each in run_table.columns):
        return Series(at(column.item_scores(spec, run_table.labels), positions))
    return column.score_series(spec, run_table.labels).take(positions)


def _first_unread(run_table: RunTable, column: Column, spec: ScorerSpec, lines: Sequence[int]) -> Example | None:
    faults = column.score_columns(spec, run_table.labels).faults
    first = [next(line for line in lines if faults[line] in _EXPLAINED)]
    (output,) = outputs = column.run.take("outputs", first, Output)
    (score,) = column.scores_at(spec, run_table.labels, first, outputs)
    return Example(output.id, score.reason) if score.reason else None


def _scorer_pair(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> Paired:
    baseline = run_table.columns[0]
    spec = baseline.scorers[number]
    shared = _compared(run_table, column, number, positions)
    scales = (run_table.scale(baseline, number), run_table.scale(column, number))
    unbounded = spec.bounds is None and "unknown" in scales  # A slice may look bounded where the run is not.
    design = design_for(run_table, spec)
    if design and _is_weighted(run_table, column, design):
        paired = weighted_scorer_pair(run_table, column, number, shared, design, unbounded=unbounded)
        return as_allowed(run_table, column, paired, design)
    paired = pair(
        _scores_at(run_table, baseline, number, shared),
        _scores_at(run_table, column, number, shared),
        lower_is_better=spec.lower_wins,
        clusters=run_table.clusters and at(run_table.clusters, shared),
        bounds=spec.bounds,
        unbounded=unbounded,
        any_time=any_time_for(run_table, column, shared),
    )
    return as_allowed(run_table, column, paired, design)


def _is_weighted(run_table: RunTable, column: Column, design: ItemDesign) -> bool:
    """The test for a run that may stop early weighs the items itself."""
    return design.has_draw or not has_stopping_rule(run_table, column)


def _held_by_both(run_table: RunTable, column: Column, positions: Sequence[int]) -> Sequence[int]:
    return held_by(column, held_by(run_table.columns[0], positions))


def _compared(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> Sequence[int]:
    shared = _held_by_both(run_table, column, positions)
    design = design_for(run_table, run_table.columns[0].scorers[number])
    if not (design and design.has_draw):
        shared = _to_be_scored(run_table, column, number, shared)
    if design and _is_weighted(run_table, column, design):
        return without_excused(run_table, column, number, design.described(shared))
    return shared


def _to_be_scored(run_table: RunTable, column: Column, number: int, positions: Sequence[int]) -> Sequence[int]:
    """An item with no label, or nothing to judge by, was never to be scored, so it can overturn no verdict."""
    excused = column.excused_items(column.scorers[number], run_table.labels)
    return packed(list(filterfalse(excused.__contains__, positions))) if excused else positions


def _usage_figures(run_table: RunTable, usages: list[Usage | None], positions: Sequence[int]) -> list[ScoreFigures]:
    """For cost or latency, from each run's own. Less is better, and no range is known."""
    found: list[ScoreFigures] = []
    for column, usage in zip(run_table.columns, usages, strict=True):
        held = held_by(column, positions)
        if usage is None:
            found.append(ScoreFigures(mean=None, low=None, high=None, scored=0, total=len(held)))
        elif run_table.dataset.weighted:
            found.append(_weighted_usage_mean(run_table, column, usage, held))
        else:
            found.append(_usage_mean(run_table, column, usage, held))
        if column.run.stopping:  # No interval holds at any stopping time for a mean with no known range.
            found[-1].low = found[-1].high = None

    pairs = []
    for column, figures, ours in zip(run_table.columns[1:], found[1:], usages[1:], strict=True):
        if ours is None or usages[0] is None:
            pairs.append(Paired(0))
            continue
        shared = _held_by_both(run_table, column, positions)
        before, after = usages[0].by_item.take(shared), ours.by_item.take(shared)
        pairs.append(_usage_pair(run_table, column, before, after, shared))
        if run_table.dataset.weighted:
            weights = at(run_table.dataset.item_weights(), shared)
            before, after = _times(before, weights), _times(after, weights)
        figures.ratio = _ratio(before, after)
    for column, figures, comparison in zip(run_table.columns[1:], found[1:], decide(pairs), strict=True):
        _add_comparison(figures, comparison)
        explain_early_stop(run_table, column, figures, None)
    return found


def _usage_pair(run_table: RunTable, column: Column, before: Series, after: Series, shared: Sequence[int]) -> Paired:
    clusters, any_time = run_table.clusters and at(run_table.clusters, shared), any_time_for(run_table, column, shared)
    design = design_for(run_table, None)
    if design and not any_time:
        own = design.whole.take(shared)
        return weighted_pair(before.values, after.values, own, lower_is_better=True, clusters=clusters, unbounded=True)
    paired = pair(before, after, lower_is_better=True, clusters=clusters, unbounded=True, any_time=any_time)
    return as_allowed(run_table, column, paired, None)


def _usage_mean(run_table: RunTable, column: Column, usage: Usage, positions: Sequence[int]) -> ScoreFigures:
    clusters = run_table.clusters and at(run_table.clusters, positions)
    figures = _from_estimate(estimate(usage.by_item.take(positions), clusters=clusters))
    figures.low = figures.low and max(figures.low, 0.0)
    if known := usage.by_line.take(column.index.lines_of(positions)).known():
        below, above, figures.p95 = known.ranked([(len(known) - 1) // 2, len(known) // 2, ceil(0.95 * len(known)) - 1])
        figures.median = (below + above) / 2
    return figures


def _weighted_usage_mean(run_table: RunTable, column: Column, usage: Usage, positions: Sequence[int]) -> ScoreFigures:
    by_item, by_line = usage.by_item.values, usage.by_line.values
    weights = run_table.dataset.item_weights()
    clusters = run_table.clusters and at(run_table.clusters, positions)
    design = Design.of_weights(at(weights, positions))
    figures = _from_estimate(weighted_estimate(at(by_item, positions), design, clusters=clusters))
    figures.low = figures.low and max(figures.low, 0.0)
    figures.basis = basis_for(run_table, None, positions)
    if lines := [line for line in column.index.lines_of(positions) if by_line[line] is not None]:
        known = [by_line[line] or 0.0 for line in lines]
        own = [weights[column.index.positions[line]] for line in lines]
        figures.median, figures.p95 = weighted_quantile(known, own, 0.5), weighted_quantile(known, own, 0.95)
    return figures


def _times(usage: Series, weights: Sequence[float]) -> Series:
    return Series([value and value * weight for value, weight in zip(usage.values, weights, strict=True)])


def _ratio(before: Series, after: Series) -> float | None:
    """The arm's total over the baseline's, on the items where both are known."""
    total = before.known(also_in=after).total()
    return after.known(also_in=before).total() / total if total > 0 else None


def _from_estimate(mean: Estimate) -> ScoreFigures:
    return ScoreFigures(mean=mean.mean, low=mean.low, high=mean.high, scored=mean.scored, total=mean.total)


def _add_comparison(figures: ScoreFigures, comparison: Comparison) -> None:
    for name in ("verdict", "reason", "pairs", "difference", "detectable", "win_rate", "better", "worse", "p"):
        setattr(figures, name, getattr(comparison, name))
    figures.difference_low, figures.difference_high = comparison.low, comparison.high
