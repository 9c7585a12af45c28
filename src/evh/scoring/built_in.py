"""The table of built-in scorers that compare an answer with what a label accepts."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from evh.scoring.built_in_interface import RIGHT, Mark, Measure
from evh.scoring.spec import RETRIEVAL_TYPES, ScorerSpec
from evh.scoring.text_scorers import (
    CostMatrix,
    contains_measure,
    exact_measure,
    f1_measure,
    match_measure,
    normalized_text,
    regex_measure,
)
from evh.scoring.tool_calls import check_calls

__all__ = ["MEASURES", "normalized_text"]

MeasureMaker = Callable[[ScorerSpec], Measure]


def _tool_calls_measure(spec: ScorerSpec) -> Measure:
    def measure(answer: Any, accepts: list[Any]) -> Mark:
        reason = check_calls(spec, answer, accepts)
        return Mark(0.0, False, reason) if reason else RIGHT

    return measure


def _on_first_use(module: str, name: str) -> MeasureMaker:
    """These modules compile large patterns, which a command that does not use them should not wait for."""

    def make(spec: ScorerSpec) -> Measure:
        maker: MeasureMaker = getattr(import_module(f"evh.scoring.{module}"), name)
        return maker(spec)

    return make


MEASURES: dict[str, MeasureMaker] = {
    "match": lambda _: match_measure,
    "exact": lambda _: exact_measure,
    "contains": lambda _: contains_measure,
    "regex": regex_measure,
    "f1": lambda _: f1_measure,
    "cost": CostMatrix,
    "tool_calls": _tool_calls_measure,
    "number": _on_first_use("number_scorer", "number_measure"),
    "math": _on_first_use("math_scorer", "math_measure"),
    "choice": _on_first_use("choice_scorer", "choice_measure"),
    "json": _on_first_use("json_scorers", "json_measure"),
    "fields": _on_first_use("json_scorers", "fields_measure"),
    "schema": _on_first_use("json_scorers", "schema_measure"),
    **dict.fromkeys(RETRIEVAL_TYPES, _on_first_use("retrieval", "retrieval_measure")),
}
