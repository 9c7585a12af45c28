"""Scoring a ranked list of retrieved ids against the ids that a label calls relevant, as trec_eval does."""

from collections.abc import Callable, Iterable, Sequence
from math import fsum, isfinite, log2
from typing import Any

from evh.project.embedded_json import parse_cell
from evh.project.values import as_key, example, is_blank
from evh.scoring.built_in_interface import Mark, Measure
from evh.scoring.outputs import Unlabelled, Unscorable
from evh.scoring.spec import ScorerSpec

Grades = dict[str, float]  # how relevant each id is; all are above 0

_ID_KEYS = ("id", "doc_id", "document_id")
_SEPARATORS = frozenset(",;|")
_SHOWN_IDS = 5


def recall(ranked: Sequence[str], grades: Grades, k: int | None) -> float:
    """The share of the relevant ids that are among the first k."""
    return len(grades.keys() & ranked[:k]) / len(grades)


def reciprocal_rank(ranked: Sequence[str], grades: Grades, k: int | None) -> float:
    """One over the rank of the first relevant id, or 0 if none is among the first k."""
    return next((1 / rank for rank, found in enumerate(ranked[:k], 1) if found in grades), 0.0)


def ndcg(ranked: Sequence[str], grades: Grades, k: int | None) -> float:
    """The discounted gain of the first k, over that of the best possible order. An id gains only where it is first."""
    unmet = dict(grades)
    gains = [unmet.pop(found, 0.0) for found in ranked[:k]]
    best = sorted(grades.values(), reverse=True)[:k]
    return min(_discounted(gains) / _discounted(best), 1.0)


def _discounted(gains: Iterable[float]) -> float:
    return fsum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


_FORMULAS: dict[str, Callable[[Sequence[str], Grades, int | None], float]] = {
    "recall": recall,
    "mrr": reciprocal_rank,
    "ndcg": ndcg,
}


def retrieval_measure(spec: ScorerSpec) -> Measure:
    """The scorer recall, mrr or ndcg. An answer is right if it scores 1."""
    formula = _FORMULAS[spec.type]

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        grades, ranked = _grades(accepts), _ids(answer, "output")
        score = formula(ranked, grades, spec.k)
        found = set(ranked[: spec.k])
        missed = [each for each in grades if each not in found]
        return Mark(score, score == 1, _missed(missed) if missed and score < 1 else None)

    return measure


def _missed(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _SHOWN_IDS:,} more" if ids[_SHOWN_IDS:] else ""
    return f"missed {', '.join(ids[:_SHOWN_IDS])}{more}"


def _grades(accepts: list[Any]) -> Grades:
    """Every id in the label is relevant. A mapping from ids to numbers says how much."""
    grades: Grades = {}
    for label in map(_unpacked, accepts):
        if isinstance(label, str) and len(accepts) == 1 and not _SEPARATORS.isdisjoint(label):
            raise Unscorable(f'the label {example(label)} may be several ids; write them as ["a", "b"]')
        if isinstance(label, dict) and label.keys().isdisjoint(_ID_KEYS):
            grades |= {as_key(found): _grade(grade, label) for found, grade in label.items()}
        else:
            grades |= dict.fromkeys(_ids(label, "label"), 1.0)
    relevant = {found: grade for found, grade in grades.items() if grade > 0}
    if not relevant:
        raise Unlabelled("the label names no relevant id")
    return relevant


def _grade(value: Any, label: Any) -> float:
    if value is None:  # Parquet gives each row the keys of all the others.
        return 0.0
    if not isinstance(value, int | float) or not isfinite(value):
        raise Unscorable(f"the label {example(label)} is neither a list of ids nor a grade for each")
    return float(value)


def _ids(value: Any, what: str) -> list[str]:
    """From a list of ids, or of documents that have one. A single word is one id."""
    value = _unpacked(value)
    if isinstance(value, str) and what == "output" and (len(value.split()) > 1 or not _SEPARATORS.isdisjoint(value)):
        raise Unscorable(f"the output {example(value)} is not a list of ids; write it as JSON, or name it with `path`")
    ids = []
    for each in value if isinstance(value, list) else [value]:
        found = next((each[key] for key in _ID_KEYS if key in each), None) if isinstance(each, dict) else each
        if is_blank(found) or isinstance(found, dict | list | bool):
            raise Unscorable(f"the {what} {example(value)} is not a list of ids, or of objects with an `id`")
        ids.append(as_key(found))
    return ids


def _unpacked(value: Any) -> Any:
    """A table's cell holds a list as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "```")):
        return parse_cell(value)
    return value
