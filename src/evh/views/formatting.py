"""How figures, faults and remarks are worded, in the terminal and on the pages alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import floor, log10
from typing import TYPE_CHECKING, Any, NamedTuple

from evh.project.score_text import score_text as score_text
from evh.project.values import as_text

if TYPE_CHECKING:
    from decimal import Decimal

    from evh.runs.metrics import MetricResult
    from evh.stats import Estimate
    from evh.views.sheet_data import JudgeNote, Measure, RunFigures

SIGNS = {
    "better": "▲",
    "worse": "▼",
    "better_on_most": "△",
    "worse_on_most": "▽",
    "no_worse": "=",
    "undecided": "?",
    "stopped_early": "…",
}
FAULTS = {
    "cut_off": "cut off",
    "no_answer": "with no answer to extract",
    "failed": "failed to run",
    "off_recording": "off the recording",
    "scorer_failed": "that the scorer failed on",
    "unreadable": "that could not be read",
    "unreadable_verdict": "with an unreadable verdict",
    "missing": "with no row",
    "no_score": "with no score",
    "not_judged": "not judged",
    "nothing_to_judge": "with nothing to judge by",
    "unlabelled": "with no label to score against",
}
FRONTIER = "★"  # beside an arm that no other beats on both score and cost
PREVIEW = 240  # characters in a cell
SHORTEST_TIME = 0.05  # seconds; times below it are not worth a column


class CellWords(NamedTuple):
    """What one run's cell says on one row."""

    outcome: str  # right, wrong or unscored
    score: str  # where a sign cannot say it
    decision: str
    output: str  # where the decision is only a part of it


class Numbers:
    """Shares are written as percentages, and their differences in points."""

    def __init__(self, share: bool, minus: str = "-") -> None:
        self._share, self._minus = share, minus

    @staticmethod
    def of(measure: "Measure", minus: str = "-") -> "Numbers":
        """How one measure's figures are written."""
        if measure.kind == "scorer":
            return Numbers(measure.is_share, minus)
        return _Amounts(measure.kind, minus)

    def plain(self, value: float | None, sign: str = "") -> str:
        """A figure without its unit. A `sign` of + writes one before a gain too."""
        if value is None:
            return "–"
        places = 3 if abs(value) < 100 else 1
        written = f"{value * 100:{sign}.1f}" if self._share else f"{value:{sign},.{places}f}"
        is_zero = not written.strip("-0.")
        return written.replace("-", "" if is_zero else self._minus)

    def mean(self, value: float | None) -> str:
        """A mean, with % if it is a share."""
        return f"{self.plain(value)}%" if self._share and value is not None else self.plain(value)

    def span(self, low: float | None, high: float | None, sign: str = "") -> str:
        """An interval as LOW to HIGH, or nothing if there is none."""
        return "" if low is None or high is None else f"{self.plain(low, sign)} to {self.plain(high, sign)}"

    def estimate(self, mean: "Estimate") -> str:
        """A mean with its interval in brackets."""
        return self.mean(mean.mean) + (f" ({self.span(mean.low, mean.high)})" if mean.low is not None else "")

    def size(self, value: float) -> str:
        """The size of a difference, in points if the scores are shares."""
        return f"{self.plain(value)} points" if self._share else self.plain(value)


class _Amounts(Numbers):
    """Dollars or seconds, to about three digits however small."""

    def __init__(self, kind: str, minus: str) -> None:
        super().__init__(False, minus)
        self._kind = kind

    def plain(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return "–"
        places = 2
        if self._kind == "cost" and 0 < abs(value) < 1:
            places = min(2 - floor(log10(abs(value))), 8)
        digits = f"{abs(value):,.{places}f}"
        minus = self._minus if digits.strip("0.") else ""
        prefix = minus if value < 0 else sign
        return f"{prefix}${digits}" if self._kind == "cost" else f"{prefix}{digits} s"


def count(number: int, noun: str = "") -> str:
    """A number with separators, and its noun in the singular or the plural."""
    if not noun:
        return f"{number:,}"
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def joined(*remarks: object) -> str:
    """Those that apply, with commas between."""
    return ", ".join(str(each) for each in remarks if each)


def line(value: Any, most: int = PREVIEW) -> str:
    """The start of a value, on one line. Of a conversation it is the last turn, and of an object its values."""
    if isinstance(value, list) and value and isinstance(value[-1], dict) and "content" in value[-1]:
        value = value[-1]["content"]
    whole = " · ".join(map(as_text, value.values())) if isinstance(value, dict) else as_text(value)
    start = " ".join(whole[:most].split())
    return f"{start}…" if len(whole) > most else start


def cell(across: Mapping[str, Any], is_share: bool) -> CellWords:
    """Of a `Cell` as JSON. Of several tries, the commonest decision is shown."""
    attempts, score = across["attempts"], across["score"]
    right, scored = across["right"], across["scored"]
    decisions = list(map(_decision, attempts))
    said = [_answer(decision) or _why_none(each) for decision, each in zip(decisions, attempts, strict=True)]
    commonest = said.index(Counter(said).most_common(1)[0][0]) if len(said) > 1 else 0
    output = attempts[commonest]["output"]
    tally = f"{right} of {scored}" if len(attempts) > 1 and scored else ""
    return CellWords(
        ("right" if right == scored else "wrong") if scored else "unscored",
        tally if is_share or score is None else score_text(score),
        said[commonest],
        "" if output == decisions[commonest] else _answer(output),
    )


def _primary(attempt: Mapping[str, Any]) -> Mapping[str, Any]:
    """What the primary scorer made of one try."""
    score: Mapping[str, Any] = next(iter(attempt["scores"].values()))
    return score


def _decision(attempt: Mapping[str, Any]) -> Any:
    """What the primary scorer read, such as the number in a long reply."""
    read = _primary(attempt).get("answer")
    return attempt["decision"] if read is None else read


def _answer(value: Any) -> str:
    """With an object's keys, or {"label": "bug"} would pass for the label that it fails to match."""
    return line(as_text(value, sort_keys=False))


def _why_none(attempt: Mapping[str, Any]) -> str:
    if attempt["status"] != "ok":
        return f"({attempt['status'].replace('_', ' ')})"
    if attempt["output"] is None:
        return ""
    return "null" if _primary(attempt).get("right") and attempt["decision"] is None else "(no answer)"


def dollars(value: "float | Decimal | str | None") -> str:
    """An amount of US dollars, with four places below one dollar."""
    if value is None:
        return "unknown"
    if 0 < (amount := float(value)) < 0.0001:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def p_value(p: float | None) -> str:
    """A p-value to three places."""
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def verdict(name: str) -> str:
    """A verdict in words, after its sign."""
    return f"{SIGNS.get(name, '')} {name.replace('_', ' ')}".strip()


def kinds(counts: Mapping[str, int]) -> str:
    """Counts of faults by kind, in words."""
    return ", ".join(f"{number:,} {FAULTS.get(kind, kind.replace('_', ' '))}" for kind, number in counts.items())


def shown_measures(measures: Sequence["Measure"], runs: Sequence["RunFigures"]) -> list["Measure"]:
    """Every scorer, with cost where any is known and latency where any is long enough to matter."""
    shown = []
    for measure in measures:
        figures = [run.scores[measure.name] for run in runs]
        if measure.kind == "cost" and not any(each.scored for each in figures):
            continue
        if measure.kind == "latency" and not any((each.p95 or 0) >= SHORTEST_TIME for each in figures):
            continue
        shown.append(measure)
    return shown


def judge_lines(judge: "JudgeNote", numbers: Numbers) -> Iterator[str]:
    """What to say beside a judge's mean: whom it compares with, and how far people agree."""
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
    labelled = f"of items, weighted from {people.items:,}" if people.weighted else f"of {people.items:,}"
    yield f"{name}: agrees with people on {people.agreed:.1%} {labelled} ({people.labels}){kappa_words(people.kappa)}"
    if mean := people.corrected:
        yield f"{name}: corrected by their labels, {numbers.estimate(mean)}"


def signal_words(signal: str, label_sets: int) -> str:
    """A signal's name. With several sets, more items may lack a label to score against than lack every label."""
    return "unlabelled in every set" if signal == "unlabelled" and label_sets > 1 else signal


def kappa_words(kappa: float | None) -> str:
    """Cohen's kappa with its scale, to follow a share that was agreed on."""
    return "" if kappa is None else f", kappa {kappa:z.2f} (0 is chance, 1 is perfect)"


def metric_line(metric: "MetricResult") -> str:
    """An outcome metric's name and value."""
    if metric.error:
        return f"{metric.name}: failed ({metric.error})"
    said = f"{metric.name}: {Numbers(False).mean(metric.value)}"
    return said if metric.higher_is_better else f"{said}, lower is better"
