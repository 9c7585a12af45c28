"""What a run or a rescore would ask and could cost. Nothing is called or written."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import msgspec

from evh.models.interface import BYTES_A_TOKEN
from evh.runs.answer_cache import AnswerCache, succeeded
from evh.runs.arms.base import Arm, Question
from evh.runs.call_arm import answer_cache, checked_keys, questions
from evh.runs.plan import Plan
from evh.runs.turns import calls_for, first_call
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
    estimate.first_request = arm.turns(first_call(next(questions(plan, arm))).item)
    estimate.reused = cache.ready
    estimate.calls = _add_missing(estimate, arm, cache, questions(plan, arm))
    if not any(spec.model for spec in plan.config.scorers):
        return []
    if estimate.calls and arm.max_tokens is None:
        estimate.cost_at_most = None  # Nothing bounds what the judge will have to read.
    answers = succeeded(cache.outputs())
    return [answers.get(each.key) or _stand_in(plan, arm, each) for each in questions(plan, arm)]


def _stand_in(plan: Plan, arm: Arm, question: Question) -> Output:
    """The longest answer, which differs from every other, with each part that a judge reads."""
    text = question.key + _longest_reply(arm)
    judges = [spec for spec in plan.config.scorers if spec.model]
    paths = [spec.path for spec in judges if spec.path]
    paths += [path for place, path in (spec.context_place for spec in judges) if place == "output"]
    output = Output(question.item.id, dict.fromkeys(paths, text) or text, repeat=question.repeat)
    if question.turns:
        replies = [{"role": "assistant", "content": text}] * (len(question.turns) - 1)
        output.history = [*question.turns, *replies]
    return output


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


def _add_missing(estimate: CostEstimate, arm: Arm, cache: AnswerCache, asked: Iterable[Question]) -> int:
    """Add the tokens and the cost of the answers that are missing. Give the number of calls that they take."""
    calls = 0
    for call in chain.from_iterable(calls_for(each, _longest_reply(arm)) for each in cache.unanswered(asked)):
        calls += 1
        tokens, most = arm.estimate(call) or (None, None)
        estimate.input_tokens = _sum_if_known(estimate.input_tokens, tokens)
        estimate.cost_at_most = _sum_if_known(estimate.cost_at_most, most)
    return calls


def _longest_reply(arm: Arm) -> str:
    return "x" * BYTES_A_TOKEN * (arm.max_tokens or 0)


def _sum_if_known(total: Number | None, more: Number | None) -> Number | None:
    return None if total is None or more is None else total + more
