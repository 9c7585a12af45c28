"""What is said of each new run, whether it was made alone or beside others."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from evh.views.formatting import Numbers, count, dollars, verdict
from evh.views.remarks import more_items_remark

if TYPE_CHECKING:
    from evh.runs import Result, Run
    from evh.views.changes import Change

_THAN = {
    "better": "better than",
    "worse": "worse than",
    "no_worse": "no worse than",
    "better_on_most": "better for most items than",
    "worse_on_most": "worse for most items than",
}


def result_document(result: "Result") -> dict[str, Any]:
    """A run for --json: its manifest, its primary mean and its scoring."""
    run, scoring = result.run, result.scoring
    primary = msgspec.to_builtins(scoring.means[scoring.scorers[0].name])
    return {"run": run.name, **msgspec.to_builtins(run), **primary, "partial": run.partial, "scoring": scoring}


def headline(result: "Result") -> str:
    """A run's id, its outputs by kind, and what it reused and spent."""
    run = result.run
    facts = [
        count(run.outputs, "output"),
        *(f"{n:,} {kind.replace('_', ' ')}" for kind, n in run.statuses.items() if kind != "ok"),
    ]
    if not run.config.recording:
        facts.append(f"{result.reused:,} reused")
    if run.config.model and result.calls:
        facts.append(spent(run.spent))
    return f"{'Partial run' if run.partial else 'Run'} {run.name} on {run.dataset.name}: {', '.join(facts)}."


def stopping_line(run: "Run") -> str | None:
    """How a run that was asked until it was decided ended. The baseline has nothing to say."""
    rule = run.stopping
    if rule is None or rule.verdict is None:
        return None
    items = count(run.items + rule.unasked, "item")
    after = f"after {run.items:,} of {items}" if rule.unasked else f"after all {items}"
    if rule.beaten_by:
        return f"Dropped out {after}: worse than {rule.beaten_by} on {rule.scorer}."
    if rule.verdict == "undecided":
        return f"Undecided {after}, against {rule.baseline} on {rule.scorer}."
    return f"Decided {after}: {_THAN[rule.verdict]} {rule.baseline} on {rule.scorer}."


def spent(cost: float | None) -> str:
    """What was paid, in words."""
    return "cost unknown" if cost is None else f"spent {dollars(cost)}"


def change_lines(changes: Sequence["Change"]) -> Iterator[str]:
    """For each earlier run and each scorer: the difference, its interval and the verdict."""
    for change in changes:
        yield f"Against {change.against}, {'the baseline' if change.is_baseline else 'its previous run'}:"
        for measure in change.measures:
            figures, numbers = change.scores[measure.name], Numbers.of(measure)
            difference = numbers.plain(figures.difference, "+") + (" points" if measure.is_share else "")
            interval = numbers.span(figures.difference_low, figures.difference_high, "+")
            yield f"  {measure.name}: {difference}{interval and f' ({interval})'}, {verdict(figures.verdict)}"
            if figures.more_items:
                yield f"    {more_items_remark(figures.more_items, needs_labels=measure.reads_labels)}"
