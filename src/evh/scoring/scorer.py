"""Scoring outputs. An arm's bad answer is wrong; what evh cannot read, or fails at, is unscored."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from msgspec.structs import replace

from evh.datasets import Item
from evh.execution.plugins import describe_failure
from evh.labels import Accepts
from evh.messages import read_reply
from evh.messages.reasoning import without_reasoning
from evh.project.extract import part_reader
from evh.project.patterns import PatternTimeout
from evh.project.values import MISSING, as_number
from evh.scoring.built_in import MEASURES
from evh.scoring.built_in_interface import RIGHT, WRONG, Mark
from evh.scoring.functions import UserScore, lent_function
from evh.scoring.outputs import UNSCORED, Fault, NoAnswer, Output, Score, ScorerFailed, Unscorable
from evh.scoring.spec import TIE, ScorerSpec
from evh.scoring.text_scorers import CostMatrix
from evh.scoring.time_limit import ScoreTimeout, TimeLimit
from evh.scoring.tool_calls import calls_of

_OUT_OF_REACH = "only the program that passed this function to evh.evaluate can score with it"


class Scorer:
    """One scorer that calls no model.

    Args:
        spec: What to measure.
        user_score: An adapter's `score`, for the type `adapter`.
        is_rival: Whether the run is the one that a pairwise judge compares with, and so ties with itself. A judge is
            not asked here, so it leaves any other run unscored.

    Example:
        >>> scorer = Scorer(parse_scorer("number", "my script"))
        >>> scorer.score([Output("a", "So the answer is **1,000**.")], [[1000]])[0].right
        True
    """

    def __init__(self, spec: ScorerSpec, user_score: UserScore | None = None, *, is_rival: bool = False) -> None:
        self.spec = spec
        self._user_score = user_score or lent_function(spec)
        self._time_limit = TimeLimit()
        self._is_rival = is_rival
        self._measure = MEASURES[spec.type](spec) if spec.type in MEASURES else None
        self._read_output = part_reader(spec.path, spec.extract, or_whole=bool(spec.or_whole), raise_timeouts=True)
        self._read_label = part_reader(spec.path, spec.extract, or_whole=True, raise_timeouts=True)
        self._reads_calls = spec.type == "tool_calls" and not spec.reads_a_part
        self._equal_is_right = spec.type in ("match", "exact") and not spec.reads_a_part
        self._skips_reasoning = not spec.sees_reasoning
        self._labels_are_replies = spec.type not in ("tool_calls", "regex", "schema", "adapter", "function")

    def score(
        self, outputs: Sequence[Output], labels: Sequence[Accepts | None] | None, items: Sequence[Item] | None = None
    ) -> list[Score]:
        """Score each output.

        Args:
            outputs: What an arm answered.
            labels: For each output its accepted answers, or None if it has none. None if there is no label set.
            items: For each output its item. Only users' code needs them, and it may do without a label set.

        Returns:
            A score for each output. One that is wrong for want of an answer, or unscored, has a `fault`.
        """
        if self.spec.type == "recorded":
            return list(map(self._recorded, outputs))
        if self.spec.type == "judge":
            return list(map(self._without_judge, outputs))
        if self.spec.type == "function":
            if self._user_score is None:
                return [Score(each.id, repeat=each.repeat, reason=_OUT_OF_REACH, fault="no_score") for each in outputs]
            labels = labels and [accepts and accepts[:1] for accepts in labels]  # It is called once, with them all.
        if not self.spec.needs_labels or (labels is None and self._measure is None):
            labels = [[]] * len(outputs)
        if items:
            items = list(map(_as_played, items, outputs))
        nothing = [None] * len(outputs)
        if self._equal_is_right and labels:
            return self._score_texts(outputs, labels)
        with self._time_limit.enforced() if self._user_score else nullcontext():
            return list(map(self._score, outputs, labels or nothing, items or nothing))

    def _score_texts(self, outputs: Sequence[Output], labels: Sequence[Accepts | None]) -> list[Score]:
        """The commonest case, one text against one, needs no reading if they are equal or were met before."""
        scores = []
        met: dict[tuple[str, str], Score] = {}
        for output, accepts in zip(outputs, labels, strict=True):
            answer = output.output
            if not accepts or type(answer) is not str or output.status != "ok":
                scores.append(self._score(output, accepts, None))
            elif answer == accepts[0]:
                scores.append(Score(output.id, 1.0, True, output.repeat))
            elif len(accepts) > 1 or type(accepts[0]) is not str:
                scores.append(self._score(output, accepts, None))
            else:
                pair = answer, accepts[0]
                if pair not in met:
                    met[pair] = self._score(output, accepts, None)
                scores.append(replace(met[pair], id=output.id, repeat=output.repeat))
        return scores

    def _score(self, output: Output, accepts: Accepts | None, item: Item | None) -> Score:
        answer, shown, why_none = output.output, None, "nothing to extract"
        try:
            if self._reads_calls:
                answer = calls_of(output)
            elif type(answer) is str and self._skips_reasoning:
                answer = without_reasoning(answer)
                if answer is not output.output:
                    shown = answer or None
                    if not answer:
                        answer, why_none = MISSING, "nothing but reasoning"
            if self._read_output and answer is not MISSING:
                answer = self._read_output(answer)
                shown = None if answer is MISSING else answer
            if accepts is None:
                return Score(output.id, None, None, output.repeat, shown, None, "unlabelled")
            accepts = list(map(self._label, accepts))
            if output.status != "ok":
                return self._not_ok(output, output.status, accepts, item, None)
            try:
                if answer is MISSING:
                    raise NoAnswer(why_none)
                mark = self._measure(answer, accepts) if self._measure else self._ask_user(answer, accepts, item)
            except NoAnswer as error:
                return self._not_ok(output, "no_answer", accepts, item, str(error))
        except Unscorable as error:
            return Score(output.id, None, None, output.repeat, shown, str(error), error.fault)
        except PatternTimeout as error:
            return Score(output.id, None, None, output.repeat, shown, str(error), "scorer_failed")
        if mark.answer is not None:
            shown = mark.answer
        return Score(output.id, mark.score, mark.right, output.repeat, shown, mark.reason)

    def _label(self, label: Any) -> Any:
        """A label may be a model's whole reply, so it is read as an output is."""
        is_bare = "<" not in label and "{" not in label if type(label) is str else type(label) not in (dict, list)
        if self._labels_are_replies and not is_bare:
            reply = None if self.spec.path else read_reply(label)
            if reply and reply.text:
                label = reply.text
            if type(label) is str and self._skips_reasoning:
                label = without_reasoning(label) or label
        return self._read_label(label) if self._read_label else label

    def _not_ok(self, output: Output, fault: Fault, accepts: Accepts, item: Item | None, reason: str | None) -> Score:
        """Unscored for a failure of ours, and the worst score for a bad answer."""
        if fault in UNSCORED:
            return Score(output.id, repeat=output.repeat, reason=output.error, fault=fault)
        if self.spec.field is not None:
            from evh.scoring.json_scorers import wanted_fields

            wanted_fields(self.spec, accepts)  # An item without this field is left out, however it was answered.
        if isinstance(self._measure, CostMatrix):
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
        call, score = self._time_limit.call, self._user_score
        try:
            if len(accepts) < 2:
                return self._user_mark(call(score, answer, accepts[0] if accepts else None, item))
            marks = [self._user_mark(call(score, answer, label, item)) for label in accepts]
        except Unscorable:
            raise
        except KeyboardInterrupt:
            raise
        except ScoreTimeout as error:
            raise ScorerFailed(str(error)) from None
        except BaseException as error:  # even SystemExit or CancelledError
            raise ScorerFailed(describe_failure(error)) from None
        best_of = min if self.spec.lower_wins else max
        return best_of(marks, key=lambda mark: mark.score)

    def _user_mark(self, returned: Any) -> Mark:
        """From a number or a boolean, alone or with a reason."""
        value, reason = returned if isinstance(returned, tuple) else (returned, None)
        if type(returned) is bool and not (self.spec.range or self.spec.lower_is_better):
            return RIGHT if returned else WRONG
        if value is None:
            raise ScorerFailed(str(reason or "the scorer's function gave None"))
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
        if output.status in UNSCORED:
            return Score(output.id, repeat=output.repeat, reason=output.error, fault=output.status)
        return Score(output.id, TIE, False, output.repeat, fault=output.status)

    def _recorded(self, output: Output) -> Score:
        score = output.score if output.scores is None else output.scores.get(self.spec.name)
        if score is None:
            fault: Fault = "failed" if output.status == "failed" else "no_score"
            return Score(output.id, repeat=output.repeat, reason=output.error, fault=fault)
        if self.spec.range and not self.spec.range[0] <= score <= self.spec.range[1]:
            reason = f"the score {score:g} is outside the scorer's range"
            return Score(output.id, repeat=output.repeat, reason=reason, fault="unreadable")
        return Score(output.id, score, self._is_right(score), output.repeat)


def _as_played(item: Item, output: Output) -> Item:
    return item if output.history is None else replace(item, body=output.input_for(item.body))
