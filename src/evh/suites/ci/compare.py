"""Today's cases and outcome metrics against the baseline's, and the lines in which a check reports."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from evh.runs.metrics import MetricResult
from evh.stats.tries import exceeds
from evh.suites.ci.baseline import Metric

Status = Literal["passed", "failed", "improved", "new", "noted"]

ACCEPT = "If that is meant, accept it with --update."


class BrokenItem(msgspec.Struct):
    """An item that scores worse than in the baseline. Each score is the mean of its tries; None is unscored."""

    id: str
    old: float
    new: float | None


class Line(msgspec.Struct):
    """One thing that was checked.

    Attributes:
        suite: The suite, agent or run that it belongs to.
        id: What was checked. A run's primary scorer is `scores`, and each other one `scores/NAME`.
        status: Only `failed` fails the gate. `noted` is a known fault, or something else worth knowing.
        message: The figures, or what went wrong.
        items: For failed scores, the items that broke, the worst first.
    """

    suite: str
    id: str
    status: Status
    message: str = ""
    items: list[BrokenItem] = []


class Outcome(NamedTuple):
    """How one case came out."""

    passed: bool
    message: str
    tolerated: bool = False  # whether the baseline may hold it as a known failure


def compare_cases(suite: str, before: Mapping[str, bool], now: Mapping[str, Outcome]) -> Iterator[Line]:
    """A line for each case of a suite, and for each that has gone."""
    if before and not now:
        yield Line(suite, "cases", "failed", f"It is no longer checked. {ACCEPT}")
        return
    for id, case in now.items():
        if not case.passed:
            is_known = case.tolerated and not before.get(id)
            yield Line(suite, id, "noted" if is_known else "failed", case.message)
        elif id not in before:
            yield Line(suite, id, "new")
        else:
            yield Line(suite, id, "passed" if before[id] else "improved")
    for id in before:
        if id not in now:
            yield Line(suite, id, "failed", f"The case has disappeared. {ACCEPT}")


def compare_metrics(
    suite: str, before: Mapping[str, Metric], now: Sequence[MetricResult], tolerances: Mapping[str, float]
) -> Iterator[Line]:
    """A line for each outcome metric of a run, and for each that has gone."""
    for metric in now:
        status, message = _compare_metric(before.get(metric.name), metric, tolerances.get(metric.name, 0))
        yield Line(suite, f"metric/{metric.name}", status, message)
    present = {metric.name for metric in now}
    for name in before:
        if name not in present:
            yield Line(suite, f"metric/{name}", "failed", f"The metric has vanished. {ACCEPT}")


def _compare_metric(old: Metric | None, metric: MetricResult, tolerance: float) -> tuple[Status, str]:
    if metric.value is None:
        problem = f"The metric is broken: {metric.error}." if metric.error else "The metric gave no value."
        return ("failed" if old else "noted"), problem
    if old is None:
        return "new", f"{metric.value:g}"
    if old.higher_is_better != metric.higher_is_better:
        return "failed", f"The metric has changed its direction. {ACCEPT}"
    message = f"From {old.value:g} to {metric.value:g}, with a tolerance of {tolerance:g}."
    loss = old.value - metric.value if old.higher_is_better else metric.value - old.value
    if exceeds(loss, tolerance):
        return "failed", message
    return ("improved" if exceeds(-loss, tolerance) else "passed"), message
