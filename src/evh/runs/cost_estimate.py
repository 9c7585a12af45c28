"""What a run or a rescore would ask and could cost. Nothing is called or written."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import msgspec

from evh.models.interface import BYTES_A_TOKEN
from evh.runs.answer_cache import AnswerCache, succeeded
from evh.runs.arms.base import Arm, Question
from evh.runs.call_arm import answer_cache, checked_keys, questions
from evh.runs.plan import Plan
from evh.scoring import Output

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls

Number = TypeVar("Number", int, float)


class CostEstimate(msgspec.Struct):
    """What a dry run found. The tokens and the cost cover the judges too, for one try of each call."""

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


def estimate_arm(estimate: CostEstimate, plan: Plan, arm: Arm) -> list[Output]:
    """Count an arm's calls, and give the outputs that a judge would meet: those it has, and stand-ins for the rest."""
    cache = answer_cache(plan, checked_keys(plan, arm))
    estimate.first_request = arm.turns(next(questions(plan, arm)).item)
    estimate.calls, estimate.reused = len(cache.missing), cache.ready
    _add_missing(estimate, arm, cache, questions(plan, arm))
    if not any(spec.model for spec in plan.config.scorers):
        return []
    if estimate.calls and arm.max_tokens is None:
        estimate.cost_at_most = None  # Nothing bounds what the judge will have to read.
    longest = "x" * BYTES_A_TOKEN * (arm.max_tokens or 0)
    answers = succeeded(cache.outputs())
    return [
        answers.get(each.key) or Output(each.item.id, each.key + longest, repeat=each.repeat)
        for each in questions(plan, arm)
    ]


def estimate_judges(estimate: CostEstimate, judges: Iterable["JudgeCalls"], outputs: Sequence[Output]) -> CostEstimate:
    """Add the calls that these judges would make for those outputs."""
    for judge in judges:
        cache = judge.answer_cache(outputs, None)
        estimate.judge_calls += len(cache.missing)
        estimate.judge_reused += cache.ready
        _add_missing(estimate, judge.arm, cache, judge.questions(outputs))
    return estimate


def total_estimate(estimates: Sequence[CostEstimate]) -> CostEstimate:
    """Several arms' estimates on one dataset as one. It shows the first request that any of them would send."""
    total = CostEstimate(f"{len(estimates)} arms", estimates[0].dataset, estimates[0].items)
    for each in estimates:
        total.calls += each.calls
        total.reused += each.reused
        total.judge_calls += each.judge_calls
        total.judge_reused += each.judge_reused
        total.input_tokens = _sum_if_known(total.input_tokens, each.input_tokens)
        total.cost_at_most = _sum_if_known(total.cost_at_most, each.cost_at_most)
        total.first_request = total.first_request or each.first_request
    return total


def _add_missing(estimate: CostEstimate, arm: Arm, cache: AnswerCache, asked: Iterable[Question]) -> None:
    for question in cache.unanswered(asked):
        tokens, most = arm.estimate(question) or (None, None)
        estimate.input_tokens = _sum_if_known(estimate.input_tokens, tokens)
        estimate.cost_at_most = _sum_if_known(estimate.cost_at_most, most)


def _sum_if_known(total: Number | None, more: Number | None) -> Number | None:
    return None if total is None or more is None else total + more
