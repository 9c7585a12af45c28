"""What an arm answered, and what that scored."""

from typing import Any, Literal

import msgspec

Status = Literal["ok", "empty", "cut_off", "refused", "failed", "off_recording"]
Fault = Literal[
    "empty", "cut_off", "refused", "no_answer",
    "failed", "off_recording", "scorer_failed", "unreadable_verdict", "no_score", "not_judged",
    "unlabelled", "nothing_to_judge",
]  # fmt: skip

BAD_ANSWERS: tuple[Fault, ...] = ("empty", "cut_off", "refused", "no_answer")  # the arm's own, so wrong
OUR_FAILURES: tuple[Fault, ...] = (
    "failed",
    "off_recording",
    "scorer_failed",
    "unreadable_verdict",
    "no_score",
    "not_judged",
)


class Output(msgspec.Struct, omit_defaults=True, gc=False):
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


class Score(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    score: float | None = None  # None is unscored
    right: bool | None = None
    repeat: int = 0
    answer: Any = None  # what was extracted, when that is not the whole output
    reason: str | None = None
    fault: Fault | None = None


class NoAnswer(Exception):
    """The output holds nothing that this scorer can read, which is the arm's fault."""


class Unscorable(Exception):
    """The label does not suit the scorer, which is ours."""
