"""The sheet's figures in the terminal: each run's scores, its verdicts, and what qualifies them."""

from collections.abc import Iterator
from itertools import count, product
from string import ascii_uppercase
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from evh.cli.terminal import table, text
from evh.views.formatting import FRONTIER, Numbers, dollars, p_value, shown_measures, verdict
from evh.views.remarks import remarks, sheet_remarks

if TYPE_CHECKING:
    from rich.console import Console

    from evh.stats import ClassReport
    from evh.views.sheet_data import Measure, RunFigures, Sheet

GAP = 2  # between columns
LETTER_WIDTH = 2
STYLES = {
    "better": "bold green",
    "worse": "bold red",
    "no_worse": "bold cyan",
    "better_on_most": "green",
    "worse_on_most": "red",
    "undecided": "yellow",
    "stopped_early": "yellow",
}


def letters() -> Iterator[str]:
    """A, B, … Z, AA: what the runs are called where their names do not fit."""
    return ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))


def show_figures(out: "Console", sheet: "Sheet", runs: list["RunFigures"], *, classes: bool = False) -> None:
    """Arms by scorers, a sentence for each arm, the figures behind each verdict, and the remarks."""
    by_letter = dict(zip(letters(), runs, strict=False))
    measures = shown_measures(sheet.measures, runs)
    if any(run.scores[measure.name].scored for run in runs for measure in measures):
        _show_arms_by_measures(out, measures, by_letter)
        if len(runs) > 1:
            out.print("", *(text(run.summary) for run in runs[1:]), sep="\n")
        for measure in measures:
            if any(run.scores[measure.name].scored for run in runs):
                out.print()
                _show_details(out, measure, by_letter)
    else:
        rows = ([letter, run.name, f"{run.total:,}"] for letter, run in by_letter.items())
        out.print(table(["", "arm", "items"], rows))
    _show_remarks(out, sheet, by_letter)
    for letter, run in by_letter.items():
        if classes and run.classes:
            out.print()
            _show_classes(out, f"{letter} {run.name}", run.classes)
    if classes and sheet.classes_left_out:
        out.print("", text(sheet.classes_left_out), sep="\n")


def _show_arms_by_measures(out: "Console", measures: list["Measure"], by_letter: dict[str, "RunFigures"]) -> None:
    """Measures that do not fit beside the others go on in a further table."""
    runs = list(by_letter.values())
    room = out.width - max(len(letter) + cell_len(_marked(run)) for letter, run in by_letter.items()) - 2 * GAP
    groups: list[dict[str, list[Text]]] = [{}]
    used = 0
    for measure in measures:
        cells = _means_with_verdicts(measure, runs)
        width = GAP + max(cell_len(measure.name), *(cell.cell_len for cell in cells))
        if groups[-1] and used + width > room:
            groups.append({})
            used = 0
        groups[-1][measure.name] = cells
        used += width
    for group in groups:
        rows = zip((text(letter, "bold") for letter in by_letter), map(_marked, runs), *group.values(), strict=True)
        if group is not groups[0]:
            out.print()
        out.print(table(["", "arm", *group], rows))


def _marked(run: "RunFigures") -> str:
    return f"{run.name} {FRONTIER}" if run.frontier else run.name


def _means_with_verdicts(measure: "Measure", runs: list["RunFigures"]) -> list[Text]:
    figures = [run.scores[measure.name] for run in runs]
    means = [Numbers.of(measure).mean(each.mean) for each in figures]
    width = max(map(len, means))
    cells = []
    for mean, each, run in zip(means, figures, runs, strict=True):
        cell = Text.assemble((mean.rjust(width), "bold"))
        if 0 < each.scored < each.total:  # A mean of some of the items must never pass for one of all.
            cell.append(f" ({each.scored:,}/{each.total:,})", "dim")
        elif each.scored and run.partial:
            cell.append(f" (on {each.scored:,})", "dim")
        if each.verdict != "baseline" and each.scored:
            cell.append(f" {verdict(each.verdict)}", STYLES[each.verdict])
        cells.append(cell)
    return cells


def _show_details(out: "Console", measure: "Measure", by_letter: dict[str, "RunFigures"]) -> None:
    """One measure's intervals and counts. Where the terminal is narrow, the columns that say least go."""
    rows = [_details(measure, run) for run in by_letter.values()]
    headings = [heading for heading in max(rows, key=len) if any(row.get(heading) for row in rows)]
    widths = {heading: max(len(heading), *(len(row.get(heading, "")) for row in rows)) + GAP for heading in headings}
    for heading in ("win rate", "total", "scored"):  # The first table says so if not all are scored.
        if LETTER_WIDTH + sum(widths.values()) > out.width:
            widths.pop(heading, None)
    title = measure.name
    if cell_len(title) + sum(widths.values()) > out.width:  # It gets a line of its own.
        out.print(text(title, "bold"))
        title = ""
    columns = [heading.strip() for heading in widths]
    cells = [
        [text(letter, "bold"), *(row.get(heading, "") for heading in widths)]
        for letter, row in zip(by_letter, rows, strict=True)
    ]
    out.print(table([title, *columns], cells, right=columns))


def _details(measure: "Measure", run: "RunFigures") -> dict[str, str]:
    """By heading. The second "95% interval" has a space before it, to tell it from the first."""
    figures, numbers = run.scores[measure.name], Numbers.of(measure)
    row = {"95% interval": numbers.span(figures.low, figures.high)}
    if measure.kind == "scorer" or figures.scored < figures.total:
        row["scored"] = f"{figures.scored:,}/{figures.total:,}"
    else:
        row["scored"] = ""
    if measure.kind != "scorer":
        row |= {"median": numbers.plain(figures.median), "p95": numbers.plain(figures.p95)}
    if measure.kind == "cost":
        row["total"] = dollars(run.cost)
    if not figures.pairs:
        return row
    if measure.kind == "scorer":
        row["change"] = numbers.plain(figures.difference, "+")
        row[" 95% interval"] = numbers.span(figures.difference_low, figures.difference_high, "+")
    row |= {"better": f"{figures.better:,}", "worse": f"{figures.worse:,}"}
    if measure.kind == "scorer":
        row["win rate"] = "" if figures.win_rate is None else f"{figures.win_rate:.1%}"
    return row | {"p": p_value(figures.p)}


def _show_remarks(out: "Console", sheet: "Sheet", by_letter: dict[str, "RunFigures"]) -> None:
    runs = list(by_letter.values())
    notes = table(["", ""], [])
    notes.show_header = False
    for letter, said in zip(by_letter, remarks(runs, sheet.measures, labelled=bool(sheet.labels)), strict=True):
        for remark in said:
            notes.add_row(text(letter, "bold"), text(remark))
    if notes.rows:
        out.print("", notes)
    for command in dict.fromkeys(judge.rescore for run in runs for judge in run.judges if judge.rescore):
        out.print(text(f"To judge it: {command}"), soft_wrap=True)  # in one line, to be copied
    if runs == sheet.runs:  # not again for each group
        for remark in sheet_remarks(runs, sheet.measures, sheet.dataset):
            out.print(text(remark, "dim"))


def _with_interval(value: float | None, interval: tuple[float, float] | None) -> str:
    figure = Numbers(False).plain(value)
    return f"{figure} ({interval[0]:.2f}–{interval[1]:.2f})" if interval else figure


def _show_classes(out: "Console", title: str, report: "ClassReport") -> None:
    figures = ["items", "precision", "recall", "F1"]
    rows = [
        [
            each.name,
            f"{each.support:,}",
            _with_interval(each.precision, each.precision_interval),
            _with_interval(each.recall, each.recall_interval),
            Numbers(False).plain(each.f1),
            ", ".join(
                f"{other} {n:,}" for other, n in report.confusion.get(each.name, {}).items() if other != each.name
            ),
        ]
        for each in report.classes
        if each.support
    ]
    out.print(table([title, *figures, "mistaken for"], rows, right=figures, whole=figures))
