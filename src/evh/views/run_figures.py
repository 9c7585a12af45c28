"""Each run's figures on the sheet: its scores and verdicts, and all that stands beside them."""

from collections.abc import Sequence

import msgspec

from evh.runs.item_index import mean_of_known
from evh.runs.metrics import MetricResult, measure_all, run_results
from evh.stats import pass_k
from evh.stats.series import Series
from evh.views.class_figures import class_figures, confusion_rows
from evh.views.columns import Column, ScoreColumns
from evh.views.frontier import mark_frontier
from evh.views.judges import judge_notes
from evh.views.positions import at, held_by, packed, unpicked
from evh.views.run_table import RunTable
from evh.views.score_figures import score_figures, sheet_measures
from evh.views.sentences import summary_sentence
from evh.views.sheet_data import Figures, Latency, Picked, RunFigures, ScoreFigures
from evh.views.weighted_figures import design_for


def run_figures(run_table: RunTable, positions: Sequence[int], *, classes: bool = True) -> list[RunFigures]:
    """For the items at `positions`. Picked ones get a line of their own, as they were chosen for failing."""
    counted = packed(unpicked(run_table.dataset, positions))
    picked = sorted(set(positions).difference(counted)) if run_table.dataset.picked else []
    measures = sheet_measures(run_table)
    found = []
    for column, scores in zip(run_table.columns, score_figures(run_table, counted), strict=True):
        figures = _one_run(run_table, column, scores, held_by(column, counted), held_by(column, picked), classes)
        figures.summary = summary_sentence(figures, measures, alone=len(run_table.columns) == 1)
        found.append(figures)
    mark_frontier(found, measures)
    return found


def _one_run(
    run_table: RunTable,
    column: Column,
    scores: dict[str, ScoreFigures],
    positions: Sequence[int],
    picked: Sequence[int],
    classes: bool,
) -> RunFigures:
    results, lines = column.score_columns(column.primary, run_table.labels), column.index.lines_of(positions)
    primary = msgspec.structs.asdict(scores[column.primary.name])
    latency = scores[run_table.scorecard.latency_name]
    report = class_figures(run_table, column, results, positions) if classes else None
    return RunFigures(
        **{key: primary[key] for key in Figures.__struct_fields__},
        name=column.name,
        run=column.run.name,
        partial=column.run.partial,
        stopping=column.run.stopping,
        promoted=column.run.name == run_table.promoted,
        scores=scores,
        picked=_picked(column, column.item_scores(column.primary, run_table.labels), results, picked),
        pass_k=_pass_k(run_table, column, results, positions),
        classes=report,
        confusion_rows=confusion_rows(run_table, column, report, positions) if report else None,
        cost=_total_cost(column, lines),
        spent=column.run.spent,
        latency=None if latency.median is None or latency.p95 is None else Latency(latency.median, latency.p95),
        metrics=_metrics(run_table, column, results, lines),
        judges=judge_notes(run_table, column, positions),
    )


def _metrics(run_table: RunTable, column: Column, results: ScoreColumns, lines: Sequence[int]) -> list[MetricResult]:
    return measure_all(
        run_table.metrics,
        lambda: run_results(column.run, run_table.dataset, run_table.labels, results.scores, results.rights, lines),
    )


def _picked(column: Column, scores: list[float | None], results: ScoreColumns, positions: Sequence[int]) -> Picked:
    scored = [position for position in positions if scores[position] is not None]
    right = 0
    for position in scored:
        tries = {results.rights[line] for line in column.index.lines(position)}
        right += tries - {None} == {True}
    return Picked(mean_of_known([scores[position] for position in scored]), len(scored), right, len(positions))


def _pass_k(run_table: RunTable, column: Column, results: ScoreColumns, positions: Sequence[int]) -> list[float]:
    if column.run.repeats == 1:
        return []
    tries = (results.rights[lines.start : lines.stop] for lines in map(column.index.lines, positions))
    trials = [(len(rights) - rights.count(None), rights.count(True)) for rights in tries]
    design = design_for(run_table, column.primary)
    if design is None:
        return pass_k(trials)
    trials_at = dict(zip(positions, trials, strict=True))
    described = design.described(positions)
    weights = design.whole.take(described).expansion([trials_at[each][0] or None for each in described])
    return pass_k((trials_at[each] for each in described), weights) if weights else []


def _total_cost(column: Column, lines: Sequence[int]) -> float | None:
    """Unknown if any answer's cost is, or if there is no answer. What a failed call cost is part of it."""
    if column.costs is None:
        return None
    answers = column.costs.by_line.take(lines)
    every = answers if column.decided_all else Series(at(column.output_columns.costs, lines))
    return every.total() if answers.known() and not every.has_gaps() else None
