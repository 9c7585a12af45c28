"""The dataset runs of a check: how often each arm is tried, and what its tries come to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from evh.runs.cost_estimate import CostEstimate
from evh.runs.failure_limit import too_many_failures
from evh.runs.metrics import MetricResult
from evh.runs.scorecard import Scorecard, checked_margin
from evh.suites.ci.baseline import AcceptedRun, Settings
from evh.suites.ci.compare import Line, compare_metrics
from evh.suites.ci.compare_scores import cannot_compare, compare_scores, describe_new
from evh.suites.ci.gated_run import GatedRun


class PlannedCalls(msgspec.Struct):
    """What a check would ask of one arm.

    Attributes:
        run: The run, as DATASET:CONFIG.
        each_try: The calls of one try, and what they could cost.
        tries: How many tries are sure to be made.
        most_tries: How many there could be, if a loss needs confirming.
    """

    run: str
    each_try: CostEstimate
    tries: int
    most_tries: int

    def sentence(self) -> str:
        """The same, for a person."""
        calls = self.each_try.calls + self.each_try.judge_calls
        said = f"{self.run}: {calls * self.tries:,} calls"
        if self.tries > 1:
            said += f" in {self.tries} tries"
        if self.each_try.cost_at_most:
            said += f", for at most ${self.each_try.cost_at_most * self.tries:,.2f}"
        if self.most_tries > self.tries:
            said += f". A loss is confirmed by up to {self.most_tries - self.tries} more tries"
        return f"{said}."


class CheckedRun(NamedTuple):
    """What one run came to."""

    lines: list[Line]
    metrics: list[MetricResult]
    accepted: AcceptedRun | None = None  # under --update
    objections: Sequence[Line] = ()  # why it cannot be the baseline


def plan_calls(run: GatedRun, before: AcceptedRun | None, *, update: bool) -> PlannedCalls:
    """Nothing is called or written."""
    if update or before is None:
        tries = run.tries_for_baseline() if update else 1
        return PlannedCalls(run.name, run.estimate(run.todays_scorecard()), tries, tries)
    return PlannedCalls(run.name, run.estimate(run.kept_scorecard(before)), 1, run.most_tries(before))


def check_run(run: GatedRun, before: AcceptedRun | None, settings: Settings, margin: float | None) -> CheckedRun:
    """Try the arm until a try shows no loss, or so many have that noise is no explanation."""
    suite = f"run {run.name}"
    scorecard = run.kept_scorecard(before) if before else run.todays_scorecard()
    run.make_try(scorecard)
    metrics = run.metrics(scorecard)
    if before is None:
        lines = describe_new(suite, run, run.accepted(scorecard, metrics))
    else:
        lines = _against(run, before, margin)
        while _needs_confirming(lines) and len(run.results) < run.most_tries(before):
            run.make_try(scorecard)
            lines = _against(run, before, margin)
        lines += _remarks(run, before)
    lines += compare_metrics(suite, before.metrics if before else {}, metrics, settings.tolerances)
    return CheckedRun([*lines, *_reused(run)], metrics)


def accept_run(
    run: GatedRun, before: AcceptedRun | None, settings: Settings, margin: float | None, *, force: bool
) -> CheckedRun:
    """Make the rest of a baseline's tries, after the first has brought the config's scorers into the scorecard."""
    suite = f"run {run.name}"
    scorecard = _with_margin(run.todays_scorecard(), margin)
    metrics = run.metrics(scorecard)

    def objections() -> list[Line]:
        found = describe_new(suite, run, run.accepted(scorecard, metrics))
        reason = None if force else next(filter(None, map(too_many_failures, run.results)), None)
        if reason:
            found.append(Line(suite, "failures", "failed", f"{reason} To accept that, add --force."))
        return [line for line in found if line.status == "failed"]

    while len(run.results) < run.tries_for_baseline() and not objections():
        run.make_try(scorecard)
    accepted = run.accepted(scorecard, metrics)
    is_comparable = before is not None and before.scorecard.scorers == scorecard.scorers
    lines = _against(run, before, margin) if before and is_comparable else describe_new(suite, run, accepted)
    lines += compare_metrics(suite, before.metrics if before else {}, metrics, settings.tolerances)
    return CheckedRun([*lines, *_reused(run)], metrics, accepted, objections())


def _against(run: GatedRun, before: AcceptedRun, margin: float | None) -> list[Line]:
    suite, scorecard = f"run {run.name}", run.kept_scorecard(before)
    if before.fingerprint != run.fingerprint(before.ids, scorecard):
        return [cannot_compare(suite)]
    measures = run.measures(_with_margin(scorecard, margin))
    return compare_scores(
        suite, before, run.scores(scorecard), measures, run.weighting(scorecard), scorecard.primary.name
    )


def _needs_confirming(lines: list[Line]) -> bool:
    return any(line.status == "failed" and line != cannot_compare(line.suite) for line in lines)


def _with_margin(scorecard: Scorecard, margin: float | None) -> Scorecard:
    """The flag outranks the primary scorer's own margin. Without one, the settings have it already."""
    primary = scorecard.primary
    if margin is None:
        return scorecard
    checked_margin(margin, primary.bounds)
    if primary.name not in scorecard.margins:
        return scorecard
    return replace(scorecard, margins=scorecard.margins | {primary.name: margin})


def _remarks(run: GatedRun, before: AcceptedRun) -> Iterator[Line]:
    suite, today, kept = f"run {run.name}", run.todays_scorecard(), run.kept_scorecard(before)
    if (today.scorers, today.labels, today.code) != (kept.scorers, kept.labels, kept.code):
        yield Line(suite, "scorecard", "noted", "It has changed. The baseline's copy holds until --update.")
    if before.tries == 1 and not run.is_recorded:
        yield Line(suite, "variation", "noted", "The baseline has one try. --update measures how much the arm varies.")


def _reused(run: GatedRun) -> Iterator[Line]:
    first = run.results[0]
    if first.reused and not run.is_recorded:
        message = f"{first.reused:,} of {first.run.outputs:,} answers were reused, so the arm was not asked for those."
        yield Line(f"run {run.name}", "reused", "noted", message)
