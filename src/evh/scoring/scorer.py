"""Scoring outputs. An arm's bad answer is wrong; a failure of ours is unscored."""

from collections.abc import Callable, Sequence
from typing import Any

from evh.datasets import Item
from evh.execution.plugins import describe_failure
from evh.labels import Accepts
from evh.project.values import MISSING, as_number
from evh.scoring.built_in import MEASURES, Costs, Mark
from evh.scoring.outputs import OUR_FAILURES, Fault, NoAnswer, Output, Score, ScorerFailed, Unscorable
from evh.scoring.spec import TIE, ScorerSpec, decision_reader

UserScore = Callable[[Any, Any, Item], Any]


class Scorer:
    """One scorer that calls no model. `user_score` is an adapter's `score`, for the type `adapter`.

    A judge is not asked here, so it leaves all unscored, unless this run `is_rival`: the one that it compares with.
    """

    def __init__(self, spec: ScorerSpec, user_score: UserScore | None = None, *, is_rival: bool = False) -> None:
        self.spec, self._user_score, self._is_rival = spec, user_score, is_rival
        self._measure = MEASURES[spec.type](spec) if spec.type in MEASURES else None
        self._read_output = decision_reader(spec)
        self._read_label = decision_reader(spec, or_whole=True)
        self._reads_calls = spec.type == "tool_calls" and not self._read_output

    def score(
        self, outputs: Sequence[Output], labels: Sequence[Accepts | None] | None, items: Sequence[Item] | None = None
    ) -> list[Score]:
        """`labels` is None when there is no set. Only an adapter's scorer needs `items`; it may do without a set."""
        if self.spec.type == "recorded":
            return list(map(self._recorded, outputs))
        if self.spec.type == "judge":
            return list(map(self._without_judge, outputs))
        if not self.spec.needs_labels or (labels is None and self._measure is None):
            labels = [[]] * len(outputs)
        nothing = [None] * len(outputs)
        return list(map(self._score, outputs, labels or nothing, items or nothing))

    def _score(self, output: Output, accepts: Accepts | None, item: Item | None) -> Score:
        answer, shown = output.output, None
        if self._read_output:
            answer = self._read_output(answer)
            shown = None if answer is MISSING else answer
        elif self._reads_calls and output.tool_calls is not None:
            answer = output.tool_calls
        if accepts is None:
            return Score(output.id, None, None, output.repeat, shown, None, "unlabelled")
        if self._read_label:
            accepts = list(map(self._read_label, accepts))
        try:
            if output.status != "ok":
                return self._not_ok(output, output.status, accepts, item, None)
            try:
                if answer is MISSING:
                    raise NoAnswer("nothing to extract")
                mark = self._measure(answer, accepts) if self._measure else self._ask_user(answer, accepts, item)
            except NoAnswer as error:
                return self._not_ok(output, "no_answer", accepts, item, str(error))
        except Unscorable as error:
            return Score(output.id, None, None, output.repeat, shown, str(error), error.fault)
        return Score(output.id, mark[0], mark[1], output.repeat, shown, mark[2])

    def _not_ok(self, output: Output, fault: Fault, accepts: Accepts, item: Item | None, reason: str | None) -> Score:
        if fault in OUR_FAILURES:
            return Score(output.id, repeat=output.repeat, reason=output.error, fault=fault)
        if isinstance(self._measure, Costs):
            worst = self._measure.worst(accepts)
        elif self.spec.range:
            worst = self.spec.range[self.spec.lower_wins]
        elif self.spec.lower_wins:  # Only the adapter knows what is worst on its own scale.
            worst = self._ask_user("", accepts, item).score
        else:
            worst = 0.0
        return Score(output.id, worst, False, output.repeat, None, reason, fault)

    def _ask_user(self, answer: Any, accepts: Accepts, item: Item | None) -> Mark:
        assert self._user_score is not None
        assert item is not None
        try:
            marks = [self._user_mark(self._user_score(answer, label, item)) for label in accepts or [None]]
        except Unscorable:
            raise
        except (Exception, SystemExit) as error:
            raise ScorerFailed(describe_failure(error)) from None
        return (min if self.spec.lower_wins else max)(marks, key=lambda mark: mark.score)

    def _user_mark(self, returned: Any) -> Mark:
        """From a number or a boolean, alone or with a reason."""
        value, reason = returned if isinstance(returned, tuple) else (returned, None)
        if value is None:
            raise ScorerFailed(str(reason or "the adapter's score gave None"))
        score = as_number(float(value))
        if self.spec.range and not self.spec.range[0] <= score <= self.spec.range[1]:
            raise ScorerFailed(f"the score {score:g} is outside the scorer's range")
        return Mark(score, self._is_right(score), None if reason is None else str(reason))

    def _is_right(self, score: float) -> bool:
        floor, ceiling = self.spec.range or (0, 1)
        return score <= floor if self.spec.lower_wins else score >= ceiling

    def _without_judge(self, output: Output) -> Score:
        if not self._is_rival:
            return Score(output.id, repeat=output.repeat, fault="not_judged")
        if output.status == "ok":
            return Score(output.id, TIE, True, output.repeat)
        if output.status in OUR_FAILURES:
            return Score(output.id, repeat=output.repeat, reason=output.error, fault=output.status)
        return Score(output.id, TIE, False, output.repeat, fault=output.status)

    def _recorded(self, output: Output) -> Score:
        if output.score is None:
            return Score(output.id, repeat=output.repeat, fault="no_score")
        return Score(output.id, output.score, self._is_right(output.score), output.repeat)
