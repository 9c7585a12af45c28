"""Scorers: from an output and a label to a score, with the answer that was read and the reason.

Start with `scorer.Scorer`, which sets reasoning aside and hands the answer to one of the measures in `built_in`.
`final_answer` finds where a reply states its answer, and `numbers` reads a number. `spec` has each scorer's options.
`judge` writes a judge's prompts, and `verdicts` reads its replies. `ready_judges` has the rubrics that come with evh.
Nothing here calls a model or writes a file.
"""

from evh.scoring.outputs import BAD_ANSWERS, FAILURES, UNREADABLE, UNSCORED, Output, Score
from evh.scoring.scorer import Scorer
from evh.scoring.spec import ScorerSpec, decision_reader, parse_scorer, parse_scorers

__all__ = [
    "BAD_ANSWERS",
    "FAILURES",
    "UNREADABLE",
    "UNSCORED",
    "Output",
    "Score",
    "Scorer",
    "ScorerSpec",
    "decision_reader",
    "parse_scorer",
    "parse_scorers",
]
