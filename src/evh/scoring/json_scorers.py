"""The scorers of structured answers: `json`, `fields` and `schema`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from evh.project.embedded_json import find_json, parse_cell
from evh.project.manifests import name_from, numbered_names
from evh.project.values import MISSING, as_key, as_text, example, parse_json, parsed, same_json
from evh.scoring.built_in_interface import Mark, Measure
from evh.scoring.number_scorer import whole_number
from evh.scoring.numbers import same_number
from evh.scoring.outputs import NoAnswer, Unlabelled, Unscorable
from evh.scoring.spec import ScorerSpec, decision_reader
from evh.scoring.text_scorers import normalized_text

MOST_FIELDS = 30  # that get a scorer of their own
_MOST_SCHEMAS = 256  # kept compiled, where labels are schemas


def json_measure(spec: ScorerSpec) -> Measure:
    """Right if the JSON in the answer equals a label."""

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        labels = list(map(parse_cell, accepts))
        if type(answer) is str and answer in labels:
            return Mark(1.0, True)
        given, shown = _json_in(answer, spec)
        right = any(same_json(given, label) for label in labels) or same_json(given, accepts)
        return Mark(float(right), right, None, shown)

    return measure


def _json_in(answer: Any, spec: ScorerSpec) -> tuple[Any, Any]:
    """The JSON that an answer gives, and the same again if it had to be picked out of other text."""
    if type(answer) is not str or spec.path:
        return parsed(answer), None
    whole = parse_json(answer)
    if whole is not MISSING:
        return whole, None
    found = find_json(answer)
    if found is MISSING:
        raise NoAnswer("not JSON")
    return found, found


def schema_measure(spec: ScorerSpec) -> Measure:
    """Right if the JSON in the answer is valid under the scorer's schema, or else under a label as a schema."""
    from evh.project.json_schema import BadSchema, Schema

    own = None if spec.schema is None else Schema(spec.schema)
    from_label = lru_cache(_MOST_SCHEMAS)(lambda text: Schema(parse_cell(text)))

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        try:
            schemas = [own] if own else [from_label(as_text(label)) for label in accepts]
            given, shown = _json_in(answer, spec)
            violations = [schema.violation(given) for schema in schemas]
        except BadSchema as error:
            raise Unscorable(f"the {'schema' if own else 'label'} {error}") from None
        return Mark(0.0, False, violations[0], shown) if all(violations) else Mark(1.0, True, None, shown)

    return measure


def fields_measure(spec: ScorerSpec) -> Measure:
    """The share of a label's fields that the answer has right, or with `field`, whether it has that one right."""

    def measure(answer: Any, accepts: list[Any]) -> Mark:
        labels = wanted_fields(spec, accepts)
        given, shown = _json_in(answer, spec)
        if not isinstance(given, dict):
            raise NoAnswer("not a JSON object")
        values = dict(_leaves(given, with_branches=True))
        best = max((_mark_fields(values, label, shown) for label in labels), key=lambda mark: mark.score)
        if spec.field is None:
            return best
        return Mark(best.score, best.right, None if spec.field in values else "missing", values.get(spec.field))

    return measure


def wanted_fields(spec: ScorerSpec, accepts: list[Any]) -> list[dict[str, Any]]:
    """For each accepted answer, the fields that this scorer checks. Raises Unscorable if there are none."""
    labels = [dict(_leaves(label)) for label in map(parse_cell, accepts) if isinstance(label, dict) and label]
    if not labels:
        raise Unscorable(f"the label {example(accepts[0])} is not a JSON object with fields")
    if spec.field is None:
        return labels
    with_field = [{spec.field: label[spec.field]} for label in labels if spec.field in label]
    if not with_field:
        raise Unlabelled("the label does not have this field")
    return with_field


def with_field_scorers(
    specs: Sequence[ScorerSpec], labels: Iterable[list[Any] | None], earlier: Sequence[ScorerSpec] = ()
) -> list[ScorerSpec]:
    """Give each field in the labels a scorer of its own, so that it gets its own mean and verdict.

    Args:
        specs: Scorers. Those of the type `fields` that name no `field` are split.
        labels: The accepted answers of each item.
        earlier: The scorers before a change. One that has changed or gone takes its fields' scorers with it.

    Returns:
        The same scorers, then one named SCORER.FIELD for each field that has none yet.
    """
    gone = [spec for spec in earlier if spec.has_fields and spec not in specs]
    result = [spec for spec in specs if spec is specs[0] or not any(_is_field_of(spec, whole) for whole in gone)]
    whole = [spec for spec in specs if spec.has_fields]
    accepted = [label for accepts in labels for label in accepts or ()] if whole else []
    for spec in whole:
        for field in _commonest_fields(spec, accepted):
            if any(each.field == field and _is_field_of(each, spec) for each in result):
                continue
            taken = {each.name for each in result}
            name = next(each for each in numbered_names(name_from(f"{spec.name}.{field}")) if each not in taken)
            result.append(msgspec.structs.replace(spec, name=name, field=field))
    return result


def _is_field_of(spec: ScorerSpec, whole: ScorerSpec) -> bool:
    return (
        spec.name.startswith(f"{whole.name}.") and msgspec.structs.replace(spec, name=whole.name, field=None) == whole
    )


def _commonest_fields(spec: ScorerSpec, labels: list[Any]) -> list[str]:
    read = decision_reader(spec, or_whole=True)
    counts = Counter[str]()
    for label in map(parse_cell, map(read, labels) if read else labels):
        if isinstance(label, dict):
            counts.update(path for path, _ in _leaves(label))
    if len(counts) <= MOST_FIELDS:
        return list(counts)
    # Among so many, a key that one label alone has is that item's data, such as a name, and not a field.
    return [field for field, count in counts.most_common(MOST_FIELDS) if count > 1 or len(labels) == 1]


def _leaves(value: dict[str, Any], prefix: str = "", *, with_branches: bool = False) -> Iterator[tuple[str, Any]]:
    """Each field by its dotted path. A nested object is its fields, and a list is one field."""
    for key, each in value.items():
        is_branch = isinstance(each, dict) and bool(each)
        if with_branches or not is_branch:
            yield f"{prefix}{key}", each
        if is_branch:
            yield from _leaves(each, f"{prefix}{key}.", with_branches=with_branches)


def _mark_fields(values: dict[str, Any], label: dict[str, Any], shown: Any) -> Mark:
    wrong = [path for path, wanted in label.items() if not _same_value(values.get(path), wanted)]
    reason = f"wrong: {', '.join(wrong)}" if wrong else None
    return Mark((len(label) - len(wrong)) / len(label), not wrong, reason, shown)


def _same_value(given: Any, wanted: Any) -> bool:
    """Texts compare as in `match`, and numbers as in `number`. A field that is left out is null."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_same_value(given.get(key), wanted.get(key)) for key in given | wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_same_value, given, wanted))
    if given is None or wanted is None:
        return given is wanted
    if type(wanted) in (int, float):
        number, label = whole_number(as_text(given)), whole_number(as_text(wanted))
        return bool(number and label and same_number(number, label))
    return normalized_text(wanted) in (normalized_text(given), as_key(given))
