"""The sheet in the terminal: its title, figures and rows, or chosen items in full."""

from rich.text import Text

from evh.cli.item_text import show_item
from evh.cli.rows_text import show_rows, shown_signals
from evh.cli.scores_text import show_figures
from evh.cli.slices_text import show_slices
from evh.cli.terminal import console, text
from evh.project.errors import command
from evh.views.formatting import count, signal_words
from evh.views.sheet_data import Sheet


def show_sheet(sheet: Sheet, *, in_full: bool = False, classes: bool = False, slices: bool = False) -> None:
    """Print a sheet.

    `in_full` prints only its rows, each whole. `classes` adds the figures for each class, and `slices` the slices whose
    change could be luck.
    """
    out = console()
    out.print(_title(sheet), "", sep="\n")
    if in_full:
        for row in sheet.rows:
            show_item(out, row)
        return
    if sheet.runs:
        show_figures(out, sheet, sheet.runs, classes=classes)
        out.print()
    show_slices(out, sheet, unmarked=slices)
    for group in sheet.groups:
        out.print(text(f"{sheet.by}: {group.value or '(none)'} · {count(group.items, 'item')}", "bold"))
        show_figures(out, sheet, group.runs)
        out.print()
    if sheet.rows:
        show_rows(out, sheet)
    out.print(_legend(sheet))
    unused = [each.name for each in sheet.sets if not each.verdicts_on]
    if unused and sheet.runs and not sheet.labels:
        choose = command("scorecard", "--dataset-id", sheet.dataset, "--labels", unused[-1])
        out.print(text(f"To score against a label set: {choose}"), soft_wrap=True)


def _title(sheet: Sheet) -> Text:
    items = count(sheet.items, "item")
    facts = [items if sheet.in_subset == sheet.items else f"{sheet.in_subset:,} of {items}"]
    if any(run.scored or run.picked.scored for run in sheet.runs):
        how = "recorded scores" if sheet.scorer == "recorded" else f"scored by {sheet.scorer}"
        if sheet.labels and sheet.measures[0].reads_labels:
            how += f" against {sheet.labels.replace(f'{sheet.dataset}/', '')}"
        facts.append(f"{how}, lower is better" if sheet.lower_is_better else how)
    elif sheet.runs and not sheet.labels:
        facts.append("no labels, so no scores")
    if sheet.cluster_by:
        facts.append(f"grouped by {sheet.cluster_by}")
    return Text(" · ").join([text(sheet.dataset, "bold"), *map(text, facts)])


def _legend(sheet: Sheet) -> Text:
    shown = f"{len(sheet.rows):,} of {count(sheet.matched, 'row')}" if sheet.matched else "No row matches"
    signals = []
    for name, number in shown_signals(sheet).items():
        words = signal_words(name, len(sheet.sets))
        signals.append(f"{name[0]} {words} {number:,}".replace(" ", "\xa0"))
    return text(" · ".join([shown, "  ".join(signals)] if signals else [shown]), "dim")
