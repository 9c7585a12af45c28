"""The part of an evaluation that calls arms, judges and functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from evh.captures import Capture
from evh.datasets import Dataset
from evh.labels.sets import EXPECTED
from evh.project import Project, Refused
from evh.runs.answer_cache import CallSettings
from evh.runs.cost_estimate import CostEstimate
from evh.runs.runner import PlannedArm, plan_arm
from evh.runs.scorecard import Scorecard
from evh.runs.scores import open_judges
from evh.scoring import ScorerSpec
from evh.workflows.evaluate.given_arms import OpenedArm
from evh.workflows.evaluate.given_scorers import GivenScorers
from evh.workflows.evaluate.live_code import LiveCode


@dataclass(frozen=True, kw_only=True)
class Calls:
    """What is to be called, and how.

    Attributes:
        arms: What the user gave for each arm, by name. Recorded arms come from the source instead.
        scorers: The scorers that were given, with their functions.
        code: What those functions and the arms' share.
        settings: One cost cap for all the arms and judges, and the concurrency.
        repeat: How many times each item is asked.
        until_decided: Whether the arms and judges are asked only until their verdicts are in.
        before_calls: Given the arms' estimates before anything is stored.
        is_retry: Whether this is a further try of `arms` alone, which leaves out the recorded arms.
        first_errors: The first exception of each arm that raised one, filled in as they run.
    """

    arms: Mapping[str, Any]
    scorers: GivenScorers
    code: LiveCode
    settings: CallSettings
    repeat: int = 1
    until_decided: bool = False
    before_calls: Callable[[list[CostEstimate]], object] | None = None
    is_retry: bool = False
    first_errors: dict[str, BaseException] = field(default_factory=dict)


class _Outcome(msgspec.Struct, gc=False):
    id: str
    outcome: dict[str, Any] = {}


def give_expected(scorers: GivenScorers, capture: Capture, *, has_expected: bool) -> None:
    """Let the functions that take `expected` have it."""
    if takers := scorers.take("expected"):
        if not has_expected:
            raise Refused(f"The scorer {takers[0]!r} takes `expected`.", "Say which column holds that: expected=COLUMN")
        expected = {record.id: record.outcome.get(EXPECTED) for record in capture.lines("records", _Outcome)}
        for function in scorers.functions.values():
            function.expected = expected


def plan_arms(
    project: Project,
    dataset: Dataset,
    arms: Mapping[str, OpenedArm],
    scorers: Sequence[ScorerSpec],
    scorecard: Scorecard,
    calls: Calls,
) -> list[PlannedArm]:
    """Plan every arm, and refuse any that could not work before the first is paid for."""
    planned = []
    for name, (config, arm) in arms.items():
        own = {spec.name for spec in config.scorers}
        shared = [spec for spec in scorers if spec.name not in own]
        config = msgspec.structs.replace(config, scorers=[*config.scorers, *shared])
        repeat = 1 if config.recording else calls.repeat
        planned.append(plan_arm(project, name, config, dataset, scorecard, calls.settings, repeat=repeat, arm=arm))
        _check(planned[-1])
    return planned


def _check(planned: PlannedArm) -> None:
    plan, arm = planned.plan, planned.arm
    if arm and arm.calls_models and not plan.finished:
        arm.prepare()
        if planned.settings.budget.max_cost is not None:
            arm.check_cost_cap()
    judges = [spec for spec in plan.config.scorers if spec.model and not spec.against]  # A rival has yet to be run.
    if judges:
        labels = plan.scorecard.load_labels(plan.project, plan.dataset)
        open_judges(plan.project, judges, plan.dataset, labels, plan.arm, planned.settings)
