"""How figures, faults and remarks are worded, in the terminal and on the pages alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from evh.project.values import as_text

if TYPE_CHECKING:
    from decimal import Decimal

    from evh.runs.metrics import MetricResult
    from evh.stats import Estimate
    from evh.views.sheet_data import JudgeNote, Picked, RunFigures

SIGNS = {"better": "▲", "worse": "▼", "no_worse": "=", "undecided": "?"}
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
    "unlabelled": "with no label",
}
PREVIEW = 240  # characters in a cell
SHORTEST_TIME = 0.05  # seconds; times below it are not worth a column


class CellWords(NamedTuple):
    outcome: str  # right, wrong or unscored
    score: str  # where a sign cannot say it
    decision: str
    output: str  # where the decision is only a part of it


class Numbers:
    """Shares are written as percentages, and their differences in points."""

    def __init__(self, share: bool, minus: str = "-") -> None:
        self._share, self._minus = share, minus

    def plain(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return "–"
        written = f"{value * 100:{sign}.1f}" if self._share else f"{value:{sign},.{3 if abs(value) < 100 else 1}f}"
        return written.replace("-", self._minus)

    def mean(self, value: float | None) -> str:
        return self.plain(value) + "%" * (self._share and value is not None)

    def span(self, low: float | None, high: float | None, sign: str = "") -> str:
        return "" if low is None or high is None else f"{self.plain(low, sign)} to {self.plain(high, sign)}"

    def estimate(self, mean: "Estimate") -> str:
        return self.mean(mean.mean) + (f" ({self.span(mean.low, mean.high)})" if mean.low is not None else "")

    def size(self, value: float) -> str:
        return self.plain(value) + " points" * self._share


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def joined(*remarks: object) -> str:
    """Those that apply, with commas between."""
    return ", ".join(str(each) for each in remarks if each)


def line(value: Any, most: int = PREVIEW) -> str:
    """The start of a value, on one line. Of a conversation it is the last turn, and of an object its values."""
    if isinstance(value, list) and value and isinstance(value[-1], dict) and "content" in value[-1]:
        value = value[-1]["content"]
    whole = " · ".join(map(as_text, value.values())) if isinstance(value, dict) else as_text(value)
    return " ".join(whole[:most].split()) + "…" * (len(whole) > most)


def cell(across: Mapping[str, Any], is_share: bool) -> CellWords:
    """Of a `Cell` as JSON. Of several tries, the commonest decision is shown."""
    attempts, score = across["attempts"], across["score"]
    marks = [next(iter(each["scores"].values())).get("right") for each in attempts]
    rights = [each for each in marks if each is not None]
    said = [_answer(each["decision"]) or _why_none(each) for each in attempts]
    at = said.index(Counter(said).most_common(1)[0][0]) if len(said) > 1 else 0
    output = attempts[at]["output"]
    tally = f"{sum(rights)}/{len(rights)}" if len(rights) > 1 else ""
    return CellWords(
        ("right" if all(rights) else "wrong") if rights else "unscored",
        tally if is_share or score is None else f"{score:.3g}",
        said[at],
        "" if output == attempts[at]["decision"] else _answer(output),
    )


def _answer(value: Any) -> str:
    """With an object's keys, or {"label": "bug"} would pass for the label that it fails to match."""
    return line(as_text(value, sort_keys=False))


def _why_none(attempt: Mapping[str, Any]) -> str:
    if attempt["status"] != "ok":
        return f"({attempt['status'].replace('_', ' ')})"
    return "" if attempt["output"] is None else "(no answer)"


def dollars(value: "float | Decimal | str | None") -> str:
    if value is None:
        return "unknown"
    if 0 < (amount := float(value)) < 0.0001:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def verdict(name: str) -> str:
    return f"{SIGNS.get(name, '')} {name.replace('_', ' ')}".strip()


def kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {FAULTS.get(kind, kind.replace('_', ' '))}" for kind, number in counts.items())


def remarks(
    runs: Sequence["RunFigures"], numbers: Numbers, margin: float | None, labels: str | None
) -> list[list[str]]:
    """For each run, what qualifies its figures. Items with no label are told of once, unless a run has others."""
    found = []
    for run in runs:
        unscored = dict(run.unscored)
        if not labels or (run is not runs[0] and unscored.get("unlabelled") == runs[0].unscored.get("unlabelled")):
            unscored.pop("unlabelled", None)
        found.append(list(_remarks(run, numbers, margin, unscored)))
    return found


def _remarks(run: "RunFigures", numbers: Numbers, margin: float | None, unscored: Mapping[str, int]) -> Iterator[str]:
    if run.partial:
        yield f"a partial run, of {count(run.total + run.picked.total, 'item')}"
    if run.verdict == "undecided" and run.scored:
        yield f"undecided: {_why_undecided(run, numbers)}"
    if run.verdict == "no_worse" and margin is not None:
        yield f"shown to lose less than the margin of {numbers.size(margin)}"
    for title, faults in (("counted as wrong", run.bad_answers), ("unscored", unscored)):
        if faults:
            yield f"{title}: {kinds(faults)}"
    if run.picked.total:
        yield f"picked cases: {_picked(run.picked, numbers)}, left out of the figures above"
    if run.pass_k:
        yield "   ".join(f"pass^{k}\xa0{value:.3f}" for k, value in enumerate(run.pass_k, 1))
    for name, mean in run.other_scores.items():
        yield f"{name}: {Numbers(False).estimate(mean)}, {mean.scored:,}/{mean.total:,}"
    for judge in run.judges:
        yield from judge_lines(judge, numbers if judge.scorer not in run.other_scores else Numbers(False))
    yield from map(metric_line, run.metrics)


def _picked(picked: "Picked", numbers: Numbers) -> str:
    if not picked.scored:
        return f"{picked.total:,} unscored"
    if picked.mean is not None and not picked.right and not 0 <= picked.mean <= 1:
        return f"a mean of {numbers.mean(picked.mean)} on {picked.scored:,}"
    return f"{picked.right:,} of {picked.scored:,} right"


def _why_undecided(run: "RunFigures", numbers: Numbers) -> str:
    if run.reason == "unscored":
        return "its unscored items could overturn the verdict"
    if run.reason == "no_items":
        return "no item is scored in both runs"
    if run.reason == "few_groups":
        return "the items are too few, or fall in too few groups"
    items = count(run.pairs or 0, "item")
    if run.detectable is None:
        return f"{items} cannot show a difference"
    return f"{items} can show a difference of about {numbers.size(run.detectable)} or more"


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
