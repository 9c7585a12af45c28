"""The command that shows the sheet."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from evh.cli.flags import ClusterBy, Margin, RowLimit
from evh.cli.options import Options, Several
from evh.cli.row_filters import NO_FILTERS, RowFilters
from evh.project.progress import note
from evh.views.formatting import count

MOST_TO_SLICE = 200_000  # items; finding the slices of more would double the time and memory of their sheet


def inspect(
    *,
    sheet: bool = False,
    dataset_id: str | None = None,
    runs: Several = None,
    baseline: str | None = None,
    labels: str | None = None,
    filters: RowFilters = NO_FILTERS,
    item: Several = None,
    by: str | None = None,
    sort: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    limit: RowLimit = 20,
    margin: Margin = None,
    cluster_by: ClusterBy = None,
    classes: bool = False,
    slices: bool = False,
    csv: Path | None = None,
    options: Options = Options(),
) -> None:
    """Show the sheet: each arm's verdicts, then items down and runs across.

    Example: evh inspect --runs production,candidate --worse

    Parameters
    ----------
    sheet
        Show the sheet, which is the default.
    dataset_id
        The dataset. Default: the only one that has these runs.
    runs
        Run ids, or arms for their latest run. The first is the baseline. Default: every arm.
    baseline
        The arm that the others are compared with. Default: the scorecard's.
    labels
        The set to score against. Default: --wrong-against, else the scorecard's.
    item
        Show these items in full.
    by
        Repeat the figures for each value of this field, or of `expected` or `input_length`.
    sort
        A signal, `signals`, `id`, a run or a field. A leading - reverses it.
    classes
        Also show precision, recall, F1 and confusion for each class.
    slices
        Also show the slices that changed most, where that could be luck. Over 200,000 items, slices need this.
    csv
        Write every matching row, whole, to this file.
    """
    from evh.cli.sheet_text import show_sheet
    from evh.project.ids import written_id
    from evh.views import open_sheet

    chosen = filters.selection()
    inspector = open_sheet(
        dataset_id,
        runs or (),
        baseline=baseline,
        labels=labels,
        wrong_against=filters.wrong_against,
        new_vs=filters.new_vs,
        margin=margin,
        cluster_by=cluster_by,
        project=options.project,
    )
    limit = max(limit, len(item)) if item and limit > 0 else limit
    finds_slices = slices or options.json or inspector.run_table.dataset.items <= MOST_TO_SLICE
    selection = replace(chosen, items=tuple(item or ()), by=by, sort=sort, limit=limit, slices=finds_slices)
    result = inspector.sheet(selection, classes=classes or options.json, brief=bool(item) and not options.json)
    if csv:
        from evh.views.sheet_csv import write_sheet_csv

        write_sheet_csv(inspector, selection, csv)
        note(f"Wrote {count(result.matched, 'row')} to {csv}.")
    options.show(result, lambda each: show_sheet(each, in_full=bool(item), classes=classes, slices=slices))
    if not finds_slices and not item and len(result.runs) > 1:
        note("To see where the arms changed, add --slices.")
    if result.rows and (selection.signals or selection.worse):
        target = ("--for", filters.new_vs) if filters.new_vs else ()
        options.suggest("pick", "--dataset-id", result.dataset, f"--item={written_id(result.rows[0].id)}", *target)
