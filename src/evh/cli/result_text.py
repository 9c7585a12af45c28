"""What is said of each new run, whether it was made alone or beside others."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from evh.views.formatting import Numbers, count, dollars, verdict

if TYPE_CHECKING:
    from evh.runs import Result
    from evh.views.changes import Change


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
