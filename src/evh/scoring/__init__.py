"""Scorers: from an output and a label to a score, with the answer that was read and the reason."""

from evh.scoring.outputs import BAD_ANSWERS, FAILURES, OUR_FAILURES, UNREADABLE, Output, Score
from evh.scoring.scorer import Scorer
from evh.scoring.spec import ScorerSpec, decision_reader, parse_scorer, parse_scorers

__all__ = [
    "BAD_ANSWERS",
    "FAILURES",
    "OUR_FAILURES",
    "UNREADABLE",
    "Output",
    "Score",
    "Scorer",
    "ScorerSpec",
    "decision_reader",
    "parse_scorer",
    "parse_scorers",
]
