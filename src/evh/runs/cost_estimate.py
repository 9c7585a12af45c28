"""What a run or a rescore would ask and could cost. Nothing is called or written."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from evh.models.interface import BYTES_A_TOKEN
from evh.runs.answer_cache import Answers, read_journal, succeeded
from evh.runs.arms.base import Arm, Question
from evh.runs.call_arm import ARRIVED, checked_keys, questions, reusable
from evh.runs.plan import Plan
from evh.runs.run import Run
from evh.scoring import Output

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls


class CostEstimate(msgspec.Struct):
    """The tokens and the cost cover the judges too."""

    arm: str
    dataset: str
    items: int
    calls: int = 0
    reused: int = 0
    judge_calls: int = 0  # at most
    judge_reused: int = 0
    input_tokens: int | None = 0  # roughly
    cost_at_most: float | None = 0.0  # None is unknown
    first_request: list[tuple[str, str]] = []  # each turn's role and text


def estimate_arm(result: CostEstimate, plan: Plan, arm: Arm) -> list[Output]:
    """Count an arm's calls, and give the outputs that a judge would meet: those it has, and stand-ins for the rest."""
    checked_keys(plan, arm)
    result.first_request = arm.turns(next(iter(questions(plan, arm))).item)
    held = reusable(plan) | succeeded(read_journal(plan.project.folder(Run, plan.run_id) / ARRIVED))
    result.calls, result.reused = _count(result, arm, questions(plan, arm), held)
    if not any(spec.model for spec in plan.config.scorers):
        return []
    if result.calls and arm.max_tokens is None:
        result.cost_at_most = None  # Nothing bounds what the judge will have to read.
    longest = "x" * BYTES_A_TOKEN * (arm.max_tokens or 0)
    return [
        held.get(each.key) or Output(each.item.id, each.key + longest, repeat=each.repeat)
        for each in questions(plan, arm)
    ]


def estimate_judges(result: CostEstimate, judges: Iterable["JudgeCalls"], outputs: Sequence[Output]) -> CostEstimate:
    for judge in judges:
        calls, reused = _count(result, judge.arm, judge.questions(outputs), judge.reusable())
        result.judge_calls += calls
        result.judge_reused += reused
    return result


def _count(result: CostEstimate, arm: Arm, asked: Iterable[Question], held: Answers) -> tuple[int, int]:
    """Add the tokens and the cost of what is not held, and give how many are new and how many held."""
    seen = set[str]()
    for question in asked:
        if question.key not in held and question.key not in seen:
            tokens, most = arm.estimate(question) or (None, None)
            result.input_tokens = (
                None if tokens is None or result.input_tokens is None else result.input_tokens + tokens
            )
            result.cost_at_most = None if most is None or result.cost_at_most is None else result.cost_at_most + most
        seen.add(question.key)
    return len(seen - held.keys()), len(seen & held.keys())
