"""Scoring one answer, without a project."""

from evh.datasets import Item
from evh.scoring import Output, Scorer, parse_scorer


def score(spec, answer, *accepts, status="ok", user=None):
    scorer = Scorer(parse_scorer(spec, "the test"), user)
    return scorer.score([Output("a", answer, status)], [list(accepts) or None], [Item("a", "")])[0]


def outcome(spec, answer, *accepts):
    """The score, or the fault where there is one."""
    found = score(spec, answer, *accepts)
    return found.fault or found.score


# Ordinary ways to give an answer, with reasoning and asides that hold another.
STATED = [
    "{right}",
    " {right}\n",
    "**{right}**",
    "__{right}__",
    "`{right}`",
    "<think>Is it {other}? The answer is {other}.</think>\n\n{right}",
    "Perhaps {other}.\n</think>\n{right}",
    "[THINK]\\boxed{{{other}}}[/THINK]{right}",
    "At first I took it for {other}. The answer is {right}.",
    "The answer is **{right}**.\n\nSome would say {other}.",
    "**The answer is {right}.**",
    "**Final Answer:** {right}\nNot {other}.",
    "The answer is {other}.\nWait, that is off. The final answer is {right}, because that fits.",
    "ANSWER: {right}",
    "Not {other}.\n\n### Final answer\n\n{right}",
    "So we get $\\boxed{{{right}}}$, and not {other}.",
    "Not {other}.\n#### {right}",
    "<reasoning>{other}</reasoning>\n<answer>\n{right}\n</answer>",
    "不是{other}。答案是{right}。",
]
