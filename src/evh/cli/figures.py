"""The sheet's footer in the terminal: each run's score, its verdict, and what qualifies them."""

from collections.abc import Iterator
from itertools import count, product
from string import ascii_uppercase
from typing import TYPE_CHECKING

from evh.cli import terminal
from evh.cli.terminal import table, text

if TYPE_CHECKING:
    from rich.console import Console

    from evh.runs.metrics import MetricResult
    from evh.stats import ClassReport, Estimate
    from evh.views.shapes import Footer, JudgeNote, Sheet

VERDICTS = {
    "better": ("▲ better", "bold green"),
    "worse": ("▼ worse", "bold red"),
    "no_worse": ("= no worse", "bold cyan"),
    "undecided": ("? undecided", "yellow"),
}
FAULTS = {
    "cut_off": "cut off",
    "no_answer": "with no answer to extract",
    "failed": "failed to run",
    "off_recording": "off the recording",
    "scorer_failed": "that the scorer failed on",
    "unreadable_verdict": "with an unreadable verdict",
    "missing": "with no row",
    "no_score": "with no score",
    "not_judged": "not judged",
    "nothing_to_judge": "with nothing to judge by",
    "unlabelled": "with no label",
}


def letters() -> Iterator[str]:
    """A, B, … Z, AA: what the runs are called where their names do not fit."""
    return ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))


class Numbers:
    """Shares are written as percentages, and their differences in points."""

    def __init__(self, share: bool) -> None:
        self._share = share

    def plain(self, value: float, sign: str = "") -> str:
        if self._share:
            return f"{value * 100:{sign}.1f}"
        return f"{value:{sign}.3f}" if abs(value) < 100 else f"{value:{sign},.1f}"

    def mean(self, value: float | None) -> str:
        return "–" if value is None else self.plain(value) + "%" * self._share

    def span(self, low: float | None, high: float | None, sign: str = "") -> str:
        return "" if low is None or high is None else f"{self.plain(low, sign)} to {self.plain(high, sign)}"

    def estimate(self, mean: "Estimate") -> str:
        return self.mean(mean.mean) + (f" ({self.span(mean.low, mean.high)})" if mean.low is not None else "")

    def size(self, value: float) -> str:
        return self.plain(value) + " points" * self._share


def dollars(value: float | None) -> str:
    if value and value < 0.0001:
        return "<$0.0001"
    return "unknown" if value is None else f"${value:,.2f}" if value >= 1 or not value else f"${value:.4f}"


def show_figures(out: "Console", sheet: "Sheet", runs: list["Footer"], *, classes: bool = False) -> None:
    numbers, named = Numbers(sheet.is_share), dict(zip(letters(), runs, strict=False))
    if scored := any(run.scored for run in runs):
        _show_scores(out, numbers, named)
    else:
        out.print(table(["", "arm", "items"], ([k, run.name, f"{run.total:,}"] for k, run in named.items())))
    if scored and len(runs) > 1:
        out.print()
        _show_verdicts(out, numbers, named)
    remarks = table(["", ""], [])
    remarks.show_header = False
    for letter, run in named.items():
        for remark in _remarks(sheet, run, numbers):
            remarks.add_row(text(letter, "bold"), text(remark))
    if remarks.rows:
        out.print("", remarks)
    for command in dict.fromkeys(judge.rescore for run in runs for judge in run.judges if judge.rescore):
        out.print(text(f"To judge it: {command}"), soft_wrap=True)  # in one line, to be copied
    for letter, run in named.items():
        if classes and run.classes:
            out.print()
            _show_classes(out, f"{letter} {run.name}", run.classes)


def _show_scores(out: "Console", numbers: Numbers, named: dict[str, "Footer"]) -> None:
    columns = ["", "arm", "mean", "95% interval", "scored"]
    priced, timed = (any(getattr(run, key) is not None for run in named.values()) for key in ("cost", "latency"))
    timed = timed and any(run.latency and run.latency.p95 >= 0.05 for run in named.values())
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


def _show_verdicts(out: "Console", numbers: Numbers, named: dict[str, "Footer"]) -> None:
    columns = ["", "against A", "change", "95% interval", "better", "worse", "win rate", "p"]
    rows = [
        [
            text(letter, "bold"),
            text(*VERDICTS[run.verdict]),
            "–" if run.difference is None else numbers.plain(run.difference, "+"),
            numbers.span(run.difference_low, run.difference_high, "+"),
            f"{run.better:,}",
            f"{run.worse:,}",
            "" if run.win_rate is None else f"{run.win_rate:.1%}",
            "" if run.p is None else "<0.001" if run.p < 0.001 else f"{run.p:.3f}",
        ]
        for letter, run in list(named.items())[1:]
    ]
    out.print(table(columns, rows, right=columns[2:], whole=columns))


def _remarks(sheet: "Sheet", run: "Footer", numbers: Numbers) -> Iterator[str]:
    if run.partial:
        yield f"a partial run, of {terminal.count(run.total + run.picked.total, 'item')}"
    if run.verdict == "undecided" and run.scored:
        yield _why_undecided(run, numbers)
    if run.verdict == "no_worse" and sheet.margin is not None:
        yield f"shown to lose less than the margin of {numbers.size(sheet.margin)}"
    unscored = {kind: n for kind, n in run.unscored.items() if kind != "unlabelled" or sheet.labels}
    if run.verdict != "baseline" and unscored.get("unlabelled") == sheet.runs[0].unscored.get("unlabelled"):
        unscored.pop("unlabelled", None)
    for title, faults in (("counted as wrong", run.bad_answers), ("unscored", unscored)):
        if faults:
            yield f"{title}: " + ", ".join(f"{number:,} {FAULTS.get(kind, kind)}" for kind, number in faults.items())
    if run.picked.total:
        yield f"picked cases: {run.picked.right:,} of {run.picked.scored:,} right, left out of the figures above"
    if run.pass_k:
        yield "   ".join(f"pass^{k}\xa0{value:.3f}" for k, value in enumerate(run.pass_k, 1))
    for name, mean in run.other_scores.items():
        yield f"{name}: {Numbers(False).estimate(mean)}, {mean.scored:,}/{mean.total:,}"
    for judge in run.judges:
        yield from judge_lines(judge, numbers if judge.scorer not in run.other_scores else Numbers(False))
    yield from map(metric_line, run.metrics)


def judge_lines(judge: "JudgeNote", numbers: Numbers) -> Iterator[str]:
    name, people = judge.scorer, judge.calibration
    if judge.is_rival:
        yield f"{name}: the others are judged against this run, which ties with itself"
        return
    if judge.rescore:
        yield f"{name}: not judged yet"
        return
    if judge.against:
        yield f"{name}: judged against {judge.against}; a win is 1 and a tie 0.5"
    if people is None:
        yield f"{name}: not calibrated"
        return
    kappa = "" if people.kappa is None else f", kappa {people.kappa:.2f}"
    yield f"{name}: agrees with people on {people.agreed:.1%} of {people.items:,} ({people.labels}){kappa}"
    if mean := people.corrected:
        yield f"{name}: corrected by their labels, {numbers.estimate(mean)}"


def metric_line(metric: "MetricResult") -> str:
    if metric.error:
        return f"{metric.name}: failed ({metric.error})"
    return f"{metric.name}: {Numbers(False).mean(metric.value)}" + ", lower is better" * (not metric.higher_is_better)


def _why_undecided(run: "Footer", numbers: Numbers) -> str:
    if run.reason == "unscored":
        return "undecided: its unscored items could overturn the verdict"
    if run.reason == "no_items":
        return "undecided: no item is scored in both runs"
    if run.reason == "few_groups":
        return "undecided: the items are too few, or fall in too few groups"
    items = terminal.count(run.pairs or 0, "item")
    if run.detectable is None:
        return f"undecided: {items} cannot show a difference"
    return f"undecided: {items} can show a difference of about {numbers.size(run.detectable)} or more"


def _show_classes(out: "Console", title: str, report: "ClassReport") -> None:
    figures = ["items", "precision", "recall", "F1"]
    rows = [
        [
            each.name,
            f"{each.support:,}",
            *("–" if value is None else f"{value:.3f}" for value in (each.precision, each.recall, each.f1)),
            ", ".join(
                f"{other} {n:,}" for other, n in report.confusion.get(each.name, {}).items() if other != each.name
            ),
        ]
        for each in report.classes
        if each.support
    ]
    out.print(table([title, *figures, "mistaken for"], rows, right=figures, whole=figures))
