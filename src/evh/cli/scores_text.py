"""The sheet's footer in the terminal: each run's score, its verdict, and what qualifies them."""

from collections.abc import Iterator
from itertools import count, product
from string import ascii_uppercase
from typing import TYPE_CHECKING

from evh.cli.terminal import table, text
from evh.views.formatting import SHORTEST_TIME, Numbers, dollars, p_value, remarks, verdict

if TYPE_CHECKING:
    from rich.console import Console

    from evh.stats import ClassReport
    from evh.views.sheet_data import RunFigures, Sheet

STYLES = {
    "better": "bold green",
    "worse": "bold red",
    "no_worse": "bold cyan",
    "better_on_most": "green",
    "worse_on_most": "red",
    "undecided": "yellow",
}


def letters() -> Iterator[str]:
    """A, B, … Z, AA: what the runs are called where their names do not fit."""
    return ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))


def show_figures(out: "Console", sheet: "Sheet", runs: list["RunFigures"], *, classes: bool = False) -> None:
    numbers, named = Numbers(sheet.is_share), dict(zip(letters(), runs, strict=False))
    if scored := any(run.scored for run in runs):
        _show_scores(out, numbers, named)
    else:
        out.print(table(["", "arm", "items"], ([k, run.name, f"{run.total:,}"] for k, run in named.items())))
    if scored and len(runs) > 1:
        out.print()
        _show_verdicts(out, numbers, named)
    notes = table(["", ""], [])
    notes.show_header = False
    for letter, said in zip(named, remarks(runs, numbers, sheet.margin, sheet.labels), strict=True):
        for remark in said:
            notes.add_row(text(letter, "bold"), text(remark))
    if notes.rows:
        out.print("", notes)
    for command in dict.fromkeys(judge.rescore for run in runs for judge in run.judges if judge.rescore):
        out.print(text(f"To judge it: {command}"), soft_wrap=True)  # in one line, to be copied
    for letter, run in named.items():
        if classes and run.classes:
            out.print()
            _show_classes(out, f"{letter} {run.name}", run.classes)


def _show_scores(out: "Console", numbers: Numbers, named: dict[str, "RunFigures"]) -> None:
    columns = ["", "arm", "mean", "95% interval", "scored"]
    priced, timed = (any(getattr(run, key) is not None for run in named.values()) for key in ("cost", "latency"))
    timed = timed and any(run.latency and run.latency.p95 >= SHORTEST_TIME for run in named.values())
    rows = [
        [
            text(letter, "bold"),
            run.name,
            text(numbers.mean(run.mean), "bold"),
            numbers.span(run.low, run.high),
            f"{run.scored:,}/{run.total:,}",
            *[dollars(run.cost)] * priced,
            *[f"{run.latency.median:.2f}, {run.latency.p95:.2f} s" if run.latency else "unknown"] * timed,
        ]
        for letter, run in named.items()
    ]
    columns += ["cost"] * priced + ["median, p95"] * timed
    out.print(table(columns, rows, right=columns[2:], whole=columns[2:]))


def _show_verdicts(out: "Console", numbers: Numbers, named: dict[str, "RunFigures"]) -> None:
    columns = ["", "against A", "change", "95% interval", "better", "worse", "win rate", "p"]
    rows = [
        [
            text(letter, "bold"),
            text(verdict(run.verdict), STYLES[run.verdict]),
            numbers.plain(run.difference, "+"),
            numbers.span(run.difference_low, run.difference_high, "+"),
            f"{run.better:,}",
            f"{run.worse:,}",
            "" if run.win_rate is None else f"{run.win_rate:.1%}",
            p_value(run.p),
        ]
        for letter, run in list(named.items())[1:]
    ]
    out.print(table(columns, rows, right=columns[2:], whole=columns))


def _show_classes(out: "Console", title: str, report: "ClassReport") -> None:
    figures = ["items", "precision", "recall", "F1"]
    rows = [
        [
            each.name,
            f"{each.support:,}",
            *(map(Numbers(False).plain, (each.precision, each.recall, each.f1))),
            ", ".join(
                f"{other} {n:,}" for other, n in report.confusion.get(each.name, {}).items() if other != each.name
            ),
        ]
        for each in report.classes
        if each.support
    ]
    out.print(table([title, *figures, "mistaken for"], rows, right=figures, whole=figures))
