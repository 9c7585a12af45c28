"""The sheet's comparisons where either run was asked only until it was decided."""

from collections.abc import Sequence

from msgspec.structs import replace

from evh.labels.design import ItemDesign
from evh.runs.anytime_figures import allows_a_test, any_time_of
from evh.stats import AnyTime, Paired
from evh.views.columns import Column
from evh.views.run_table import RunTable
from evh.views.sheet_data import ScoreFigures


def has_stopping_rule(run_table: RunTable, column: Column) -> bool:
    """Whether a run or its baseline has one, so that the fixed-size test may not compare them."""
    return bool(column.run.stopping or run_table.columns[0].run.stopping)


def any_time_for(run_table: RunTable, column: Column, positions: Sequence[int]) -> AnyTime | None:
    """What `pair` must be told, for a run against the baseline on these items."""
    return (
        any_time_of(run_table.dataset, run_table.clusters).at(positions)
        if has_stopping_rule(run_table, column)
        else None
    )


def as_allowed(run_table: RunTable, column: Column, paired: Paired, design: ItemDesign | None) -> Paired:
    """The comparison, without its evidence if no test holds for it."""
    return paired if _has_a_test(run_table, column, design) else replace(paired, seen=None, worst=None, best=None)


def explain_early_stop(run_table: RunTable, column: Column, figures: ScoreFigures, design: ItemDesign | None) -> None:
    """Call a comparison `stopped_early`, and not `undecided`, if a run without the rule might decide it."""
    runs = (run_table.columns[0].run, column.run)
    is_cut_short = figures.reason == "too_close" and any(run.stopping and run.partial for run in runs)
    if is_cut_short or (figures.pairs and not _has_a_test(run_table, column, design)):
        figures.verdict = figures.reason = "stopped_early"


def _has_a_test(run_table: RunTable, column: Column, design: ItemDesign | None) -> bool:
    return all(
        allows_a_test(each.run, run_table.scorecard.cluster_by, design) for each in (run_table.columns[0], column)
    )
