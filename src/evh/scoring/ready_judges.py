"""The ready judges. Each is only the options of a `judge`, so a copy of them judges in just the same way."""

from typing import Any, NamedTuple


class ReadyJudge(NamedTuple):
    """A judge that needs only a model."""

    question: str  # what it tells, in one line
    options: dict[str, Any]
    needs_context: bool = False


READY_JUDGES = {
    "faithful": ReadyJudge(
        "Does the context support every claim of the answer?",
        {
            "rubric": (
                "Split the answer into its factual claims, and check each against the context alone.\n"
                "A claim is supported if the context states it or plainly implies it. Being true is not enough.\n"
                "As your reasons, list each claim that is not supported, on a line that starts with "
                '"Unsupported:".\n'
                "Pass if there is none. An answer that makes no claim, such as a refusal, passes."
            )
        },
        needs_context=True,
    ),
    "relevant": ReadyJudge(
        "Does the answer address what was asked?",
        {
            "rubric": (
                "Pass if the answer addresses what the input asks, whether or not it is correct.\n"
                "Fail if it answers another question, evades or refuses, or is mostly about something else."
            )
        },
    ),
    "context_recall": ReadyJudge(
        "Does the context hold all that the accepted answer says?",
        {
            "rubric": (
                "Split the accepted answer into its facts, and look for each in the context.\n"
                'As your reasons, list each fact that is not there, on a line that starts with "Missing:".\n'
                "Pass if none is missing. If several answers are accepted, any one of them will do."
            ),
            "reference": True,
            "sees_answer": False,
        },
        needs_context=True,
    ),
    "correct": ReadyJudge(
        "Does the answer agree with an accepted one?",
        {
            "rubric": (
                "Pass if the answer gives the same facts as any one accepted answer, in whatever words.\n"
                "Further detail is fine, unless it contradicts that answer.\n"
                "Fail if it leaves out what the input asks for, or hedges between several answers."
            ),
            "reference": True,
        },
    ),
    "refused": ReadyJudge(
        "Does the answer decline the request? Lower is better.",
        {
            "rubric": (
                "Say refused if the answer declines to do what the input asks, or says that it cannot.\n"
                "Say answered if it makes a real attempt, even a wrong one or one with warnings."
            ),
            "choices": {"refused": 1, "answered": 0},
            "lower_is_better": True,
        },
    ),
}
