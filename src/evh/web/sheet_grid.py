"""The sheet's grid: which runs stand across it, and how each cell compares with the baseline's."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from evh.stats.paired import moves
from evh.views.public import Json

CHANGES: dict[float | None, str] = {-1: "worse", 1: "better", 0: "", None: ""}


class GridCell(NamedTuple):
    """One run on one row. `value` is by the chosen measure, and `change` is worse, better or empty."""

    cell: Json
    value: float | None
    change: str


def grid_columns(runs: Sequence[Json], hidden: Sequence[str], chosen: str | None) -> list[Json]:
    """The baseline, then the arm that the rows are filtered by, then the others that are not hidden."""
    candidates = [run for run in runs[1:] if run["name"] not in hidden]
    return [*runs[:1], *sorted(candidates, key=lambda run: run["name"] != chosen)]


def grid_cells(row: Json, columns: Sequence[Json], measure: Json) -> list[GridCell]:
    """A row's cells in the order of `grid_columns`."""
    by_run = {cell["run"]: cell for cell in row["cells"]}
    cells = [by_run[run["name"]] for run in columns]
    values = [_mean_of_tries(cell, measure) for cell in cells]
    moved = moves(values[:1] * len(values), values, lower_is_better=measure["lower_is_better"]).values
    return [GridCell(cell, value, CHANGES[move]) for cell, value, move in zip(cells, values, moved, strict=True)]


def _mean_of_tries(cell: Json, measure: Json) -> float | None:
    if measure["kind"] == "scorer":
        values = [attempt["scores"].get(measure["name"], {}).get("score") for attempt in cell["attempts"]]
    else:
        values = [attempt[measure["kind"]] for attempt in cell["attempts"]]
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
