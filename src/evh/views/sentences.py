"""One plain sentence for each arm: "cheaper is no worse on right, worse on polite, and costs 61% less"."""

from collections.abc import Sequence

from evh.views.formatting import SHORTEST_TIME, Numbers
from evh.views.sheet_data import Measure, RunFigures, ScoreFigures

_PHRASES = {
    "better": "better on",
    "worse": "worse on",
    "no_worse": "no worse on",
    "better_on_most": "better for most items on",
    "worse_on_most": "worse for most items on",
    "undecided": "not shown to differ on",
    "stopped_early": "compared on too few items for a verdict on",
}
_NOT_COMPARED = "not compared on"
_SMALLEST_CHANGE = 0.005  # of the baseline's cost or latency


def summary_sentence(run: RunFigures, measures: Sequence[Measure], *, alone: bool) -> str:
    """What a run's verdicts come to. One with nothing to be compared with has its means instead."""
    scorers = [measure for measure in measures if measure.kind == "scorer"]
    if alone:
        return _means_sentence(run, scorers)
    if run.verdict == "baseline":
        return f"{run.name} is the baseline."
    names_by_phrase: dict[str, list[str]] = {}
    for measure in scorers:
        figures = run.scores[measure.name]
        phrase = _PHRASES[figures.verdict] if figures.pairs else _NOT_COMPARED
        names_by_phrase.setdefault(phrase, []).append(measure.name)
    clauses = [f"{phrase} {_and(names)}" for phrase, names in names_by_phrase.items()]
    clauses[0] = f"is {clauses[0]}"
    for measure in measures:
        if measure.kind != "scorer":
            clauses += _usage_clauses(measure, run.scores[measure.name])
    return f"{run.name} {_and(clauses, comma=True)}."


def _means_sentence(run: RunFigures, scorers: Sequence[Measure]) -> str:
    scored = [measure for measure in scorers if run.scores[measure.name].mean is not None]
    means = [f"{Numbers.of(measure).mean(run.scores[measure.name].mean)} on {measure.name}" for measure in scored]
    if means:
        return f"{run.name} scores {_and(means)}."
    return f"{run.name} has no mean that its labels can support." if run.scored else f"{run.name} has no scores."


def _usage_clauses(measure: Measure, figures: ScoreFigures) -> list[str]:
    """Cost is told as it was on these items. Time varies by itself, so only a change that has a verdict is."""
    ratio = figures.ratio
    if ratio is None:
        return []
    if measure.kind == "cost":
        if abs(ratio - 1) < _SMALLEST_CHANGE:
            return ["costs the same"]
        return [f"costs {_change(ratio, 'less', 'more', 'as much')}"]
    is_brief = max(figures.mean or 0, (figures.mean or 0) - (figures.difference or 0)) < SHORTEST_TIME
    if figures.verdict in ("undecided", "stopped_early") or is_brief or abs(ratio - 1) < _SMALLEST_CHANGE:
        return []
    return [f"takes {_change(ratio, 'less time', 'more time', 'as long')}"]


def _change(ratio: float, less: str, more: str, times: str) -> str:
    if ratio >= 3:
        return f"{ratio:,.1f} times {times}"
    if 0 < ratio < 0.01:
        return f"over 99% {less}"
    return f"{abs(ratio - 1):.0%} {less if ratio < 1 else more}"


def _and(parts: Sequence[str], *, comma: bool = False) -> str:
    if len(parts) == 1:
        return parts[0]
    return ", ".join(parts[:-1]) + (", and " if comma else " and ") + parts[-1]
