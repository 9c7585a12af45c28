"""Today against the baseline: what counts as a regression."""

from collections.abc import Iterator, Mapping, Sequence
from math import fsum, isclose
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from evh.stats import Comparison, decide, pair
from evh.suites.ci.baseline import Metric, Scores

if TYPE_CHECKING:
    from evh.runs.metrics import MetricResult
    from evh.suites.ci.dataset_runs import DatasetRun

Status = Literal["passed", "failed", "improved", "new", "noted"]

ACCEPT = "If that is meant, accept it with --update."


class Line(msgspec.Struct):
    """One thing that was checked. Only `failed` fails the gate; `noted` is a fault that the baseline already had."""

    suite: str
    id: str
    status: Status
    message: str = ""


class Outcome(NamedTuple):
    passed: bool
    message: str
    tolerated: bool = False  # whether the baseline may hold it as a known failure


def compare_cases(suite: str, before: Mapping[str, bool], now: Mapping[str, Outcome]) -> Iterator[Line]:
    if before and not now:
        yield Line(suite, "cases", "failed", f"It is no longer checked. {ACCEPT}")
        return
    for id, case in now.items():
        if case.passed:
            yield Line(suite, id, "new" if id not in before else "passed" if before[id] else "improved")
        else:
            yield Line(suite, id, "noted" if case.tolerated and not before.get(id) else "failed", case.message)
    yield from (Line(suite, id, "failed", f"The case has disappeared. {ACCEPT}") for id in before if id not in now)


def compare_metrics(
    suite: str, before: Mapping[str, Metric], now: Sequence["MetricResult"], tolerances: Mapping[str, float]
) -> Iterator[Line]:
    for metric in now:
        id, old = f"metric/{metric.name}", before.get(metric.name)
        if metric.value is None:
            problem = f"The metric is broken: {metric.error}." if metric.error else "The metric gave no value."
            yield Line(suite, id, "failed" if old else "noted", problem)
        elif old is None:
            yield Line(suite, id, "new", f"{metric.value:g}")
        elif old.higher_is_better != metric.higher_is_better:
            yield Line(suite, id, "failed", f"The metric has changed its direction. {ACCEPT}")
        else:
            loss, allowed = (
                (old.value - metric.value) * (1 if old.higher_is_better else -1),
                tolerances.get(metric.name, 0),
            )
            status: Status = (
                "failed" if _exceeds(loss, allowed) else "improved" if _exceeds(-loss, allowed) else "passed"
            )
            yield Line(suite, id, status, f"From {old.value:g} to {metric.value:g}, with a tolerance of {allowed:g}.")
    gone = [name for name in before if name not in (each.name for each in now)]
    yield from (Line(suite, f"metric/{name}", "failed", f"The metric has vanished. {ACCEPT}") for name in gone)


def compare_scores(suite: str, before: Scores | None, now: "DatasetRun", margin: float) -> Iterator[Line]:
    if before is None and not now.items:
        yield Line(suite, "scores", "failed", "No item was scored.")
    elif before is None and now.is_at_worst:
        problem = "Every item has the worst score, so no later run could fail. Does the config name the right scorer?"
        yield Line(suite, "scores", "failed", problem)
    elif before is None:
        yield Line(
            suite, "scores", "new", f"A mean of {_mean(list(now.items.values())):.4g} on {len(now.items):,} items."
        )
    elif before.scorer.measure != now.scorer.measure:
        yield Line(suite, "scores", "failed", f"The scorer has changed, so the scores cannot be paired. {ACCEPT}")
    elif before.fingerprint != now.fingerprint(before.items):
        yield Line(suite, "scores", "failed", f"Items or labels have changed, so scores cannot be paired. {ACCEPT}")
    else:
        shared = [id for id in before.items if id in now.items]
        counted = f"{len(shared):,} of the baseline's {len(before.items):,} items were scored."
        yield Line(suite, "items-scored", "failed" if len(shared) < len(before.items) else "passed", counted)
        if shared:
            yield _paired(suite, [before.items[id] for id in shared], [now.items[id] for id in shared], now, margin)


def _paired(suite: str, old: list[float], new: list[float], run: "DatasetRun", margin: float) -> Line:
    lower_wins = run.scorer.lower_wins
    (found,) = decide([pair(old, new, lower_is_better=lower_wins, bounds=run.scorer.bounds)], margin=margin)
    message = f"From {_mean(old):.4g} to {_mean(new):.4g}: {found.worse:,} worse, {found.better:,} better."
    if found.low is not None:
        message += f" The change is within {found.low:+.3g} to {found.high:+.3g} (95%)."
    if found.verdict == "worse" and _least_loss(found, lower_wins) > margin:
        return Line(suite, "scores", "failed", f"{message} That is worse by more than the margin of {margin:g}.")
    if found.verdict in ("worse", "undecided") and found.worse > found.better:
        message += f" A loss beyond the margin of {margin:g} is neither shown nor ruled out."
    return Line(suite, "scores", "improved" if found.verdict == "better" else "passed", message)


def _least_loss(found: Comparison, lower_wins: bool) -> float:
    """The whole interval must lie beyond the margin. A bare verdict of worse would fail one sound build in forty."""
    edge = found.low if lower_wins else found.high
    return ((found.difference or 0) if edge is None else edge) * (1 if lower_wins else -1)


def _exceeds(loss: float, allowed: float) -> bool:
    return loss > allowed and not isclose(loss, allowed, abs_tol=1e-12)


def _mean(values: list[float]) -> float:
    return fsum(values) / len(values)
