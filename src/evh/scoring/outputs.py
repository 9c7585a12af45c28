"""What an arm answered, and what that scored."""

from typing import Any, ClassVar, Literal

import msgspec

Status = Literal["ok", "empty", "cut_off", "refused", "failed", "off_recording"]
Fault = Literal[
    "empty", "cut_off", "refused", "no_answer",
    "failed", "off_recording", "scorer_failed", "unreadable", "unreadable_verdict", "no_score", "not_judged",
    "unlabelled", "nothing_to_judge",
]  # fmt: skip

# The arm's own faults, which count as wrong answers.
BAD_ANSWERS: tuple[Fault, ...] = ("empty", "cut_off", "refused", "no_answer")
# Something broke: a call failed, a scorer crashed or a judge was not reached. Trying again may help.
FAILURES: tuple[Fault, ...] = ("failed", "scorer_failed")
# Nothing broke, but evh could not read an output, a label or a judge's reply.
UNREADABLE: tuple[Fault, ...] = ("unreadable", "unreadable_verdict")
# Every fault that leaves an item unscored although it has all that its scorer needs.
UNSCORED: tuple[Fault, ...] = (*FAILURES, *UNREADABLE, "off_recording", "no_score", "not_judged")


class Output(msgspec.Struct, omit_defaults=True, gc=False):
    """What an arm answered to one item, on one try."""

    id: str
    output: Any = None
    status: Status = "ok"
    repeat: int = 0
    cost: float | None = None  # US dollars; None is unknown
    latency: float | None = None  # seconds
    score: float | None = None  # one that came recorded with it
    tool_calls: list[dict[str, Any]] | None = None
    error: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_at_most: float | None = None  # what a cost cap counts when the cost is unknown
    key: str | None = None  # names the question, so that the answer can be reused
    scores: dict[str, float] | None = None  # those that came recorded with it, by scorer
    context: Any = None  # what was retrieved for it, if that came recorded with it
    history: list[dict[str, Any]] | None = None  # of an item that was played turn by turn: all that came before it
    reasoning: str | None = None  # what the model thought, if that came recorded apart from its words; never scored

    def input_for(self, body: Any) -> Any:
        """What this answers: the item's body or, if that was played, the conversation with its earlier replies."""
        if self.history is None:
            return body
        return {**body, "messages": self.history} if isinstance(body, dict) else self.history


class Score(msgspec.Struct, omit_defaults=True, gc=False):
    """What one scorer made of one output."""

    id: str
    score: float | None = None  # None is unscored
    right: bool | None = None
    repeat: int = 0
    answer: Any = None  # what was read, when that is not the whole output
    reason: str | None = None
    fault: Fault | None = None


class NoAnswer(Exception):
    """The output plainly holds no answer. That is the arm's fault, so it is wrong."""


class Unscorable(Exception):
    """evh cannot read the output or its label, so the item is unscored. The message says why, with an example."""

    fault: ClassVar[Fault] = "unreadable"


class Unlabelled(Unscorable):
    """The label says nothing about what this scorer measures."""

    fault = "unlabelled"


class ScorerFailed(Unscorable):
    """The scorer itself crashed or ran out of time, so the item is unscored and counts as a failure."""

    fault = "scorer_failed"
