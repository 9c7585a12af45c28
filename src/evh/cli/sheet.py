"""The command that shows the sheet."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evh.cli.flags import ClusterBy, Margin, RowLimit
from evh.cli.options import Options, Several
from evh.project.progress import note
from evh.views.formatting import count


def inspect(
    *,
    sheet: bool = False,
    dataset_id: str | None = None,
    runs: Several = None,
    baseline: str | None = None,
    labels: str | None = None,
    wrong: bool = False,
    wrong_against: str | None = None,
    disagree: bool = False,
    split: bool = False,
    new_vs: str | None = None,
    unlabelled: bool = False,
    where: Several = None,
    item: Several = None,
    by: str | None = None,
    sort: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    limit: RowLimit = 20,
    margin: Margin = None,
    cluster_by: ClusterBy = None,
    classes: bool = False,
    csv: Path | None = None,
    options: Options = Options(),
) -> None:
    """Show the sheet: each arm's verdicts, then items down and runs across.

    Example: evh inspect --runs production,candidate --disagree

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
    wrong
        Only rows where the first run is wrong.
    wrong_against
        Only rows where the first run is wrong by this label set.
    disagree
        Only rows where another run decides otherwise than the first.
    split
        Only rows where the candidates differ among themselves.
    new_vs
        Only rows with a field value that this dataset and its earlier versions never had.
    unlabelled
        Only rows that no set labels.
    where
        FIELD:VALUE or FIELD!=VALUE. This narrows the figures too.
    item
        Show these items in full.
    by
        Repeat the figures for each value of this field.
    sort
        A signal, `signals`, `id`, a run or a field. A leading - reverses it.
    classes
        Also show precision, recall, F1 and confusion for each class.
    csv
        Write every matching row, whole, to this file.
    """
    from evh.cli.sheet_text import show_sheet
    from evh.views import Selection, open_sheet
    from evh.views.sheet_data import SIGNALS

    inspector = open_sheet(
        dataset_id,
        runs or (),
        baseline=baseline,
        labels=labels,
        wrong_against=wrong_against,
        new_vs=new_vs,
        margin=margin,
        cluster_by=cluster_by,
        project=options.project,
    )
    asked = (wrong or wrong_against, disagree, split, new_vs, unlabelled)
    signals = tuple(name for name, on in zip(SIGNALS, asked, strict=True) if on)
    limit = max(limit, len(item)) if item and limit > 0 else limit
    selection = Selection(
        signals=signals, where=tuple(where or ()), items=tuple(item or ()), by=by, sort=sort, limit=limit
    )
    result = inspector.sheet(selection, classes=classes or options.json, brief=bool(item) and not options.json)
    if csv:
        from evh.views.sheet_csv import write_sheet_csv

        write_sheet_csv(inspector, selection, csv)
        note(f"Wrote {count(result.matched, 'row')} to {csv}.")
    options.show(result, lambda each: show_sheet(each, in_full=bool(item), classes=classes))
    if result.rows and signals:
        target = ("--for", new_vs) if new_vs else ()
        options.suggest("pick", "--dataset-id", result.dataset, f"--item={result.rows[0].id}", *target)
