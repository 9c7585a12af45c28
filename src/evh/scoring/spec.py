"""A scorer as a config describes it."""

import re
from math import isfinite
from typing import Any

import msgspec

from evh.models import ModelSpec
from evh.project import Refused
from evh.project.errors import unknown
from evh.project.extract import Reader, part_reader
from evh.project.manifests import check_name
from evh.project.values import BAD_PATTERN, members
from evh.project.yaml_files import check_shape

TYPES = (
    "match", "exact", "number", "contains", "regex", "json", "f1", "tool_calls", "cost", "judge", "adapter", "recorded",
)  # fmt: skip
TIE = 0.5

# The options that only some types take.
_OPTIONS = {
    "tolerance": ["number"],
    "pattern": ["regex"],
    "costs": ["cost"],
    **{option: ["tool_calls"] for option in ("expected", "forbidden", "order", "arguments")},
    **{option: ["judge"] for option in ("model", "rubric", "choices", "against", "reference", "fields")},
    **{option: ["adapter", "recorded"] for option in ("lower_is_better", "range")},
}


class ScorerSpec(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    name: str
    type: str
    path: str | None = None  # the part of a structured output that is the decision
    extract: str | None = None  # a regular expression: the first group of its last match
    or_whole: bool | None = None  # an output without that part is taken whole, as when the scorer is another arm's
    tolerance: float | None = None
    pattern: str | None = None  # in place of labels
    costs: dict[str, dict[str, float]] | None = None  # label -> answer -> cost
    expected: list[Any] | None = None  # in place of labels
    forbidden: list[str] | None = None
    order: bool | None = None
    arguments: bool | None = None
    lower_is_better: bool | None = None
    range: tuple[float, float] | None = None  # of an adapter's or a recorded score
    model: ModelSpec | None = None  # the judge
    rubric: str | None = None
    choices: dict[str, float] | None = None  # verdict -> score
    against: str | None = None  # the arm or run that a pairwise judge compares with; a scoring keeps the run's id
    reference: bool | None = None  # whether the judge sees the accepted answers
    fields: list[str] | None = None  # those that the judge sees

    @property
    def measure(self) -> "ScorerSpec":
        """What is measured, apart from where each arm puts its answer. Equal measures can be compared."""
        return msgspec.structs.replace(
            self, name="", path=None, extract=None, or_whole=None, model=self.model and self.model.behaviour
        )

    @property
    def reads_a_part(self) -> bool:
        return bool(self.path or self.extract)

    def reading_as(self, other: "ScorerSpec") -> "ScorerSpec":
        """This measure, of the part of an output that `other` reads."""
        return msgspec.structs.replace(self, path=other.path, extract=other.extract, or_whole=other.or_whole)

    def lent(self) -> "ScorerSpec":
        """For another arm, which may give its answer bare."""
        return msgspec.structs.replace(self, or_whole=self.reads_a_part or None)

    @property
    def verdicts(self) -> dict[str, float]:
        """A judge's verdicts on one output, and their scores."""
        return {"win": 1.0, "tie": TIE, "loss": 0.0} if self.against else self.choices or {"pass": 1.0, "fail": 0.0}

    @property
    def lower_wins(self) -> bool:
        return self.type == "cost" or bool(self.lower_is_better)

    @property
    def is_share(self) -> bool:
        """Whether every score is sure to be 0 or 1, so that a mean is a share of right answers."""
        if self.type == "judge":
            return {*self.verdicts.values()} == {0, 1}
        return self.type not in ("f1", "cost", "adapter", "recorded")

    @property
    def needs_labels(self) -> bool:
        if self.type == "judge":
            return bool(self.reference)
        return self.type != "recorded" and (self.pattern, self.expected, self.forbidden) == (None, None, None)

    @property
    def bounds(self) -> tuple[float, float] | None:
        if self.type == "judge":
            return min(self.verdicts.values()), max(self.verdicts.values())
        if self.costs:
            cells = [0.0, *(cost for row in self.costs.values() for cost in row.values())]
            return min(cells), max(cells)
        return self.range if self.type in _OPTIONS["range"] else (0.0, 1.0)


def decision_reader(spec: ScorerSpec, *, or_whole: bool = False) -> Reader | None:
    """What reads the part of a value that a scorer looks at, if it names one."""
    return part_reader(spec.path, spec.extract, or_whole=or_whole or bool(spec.or_whole))


def check_margin(margin: float | None, bounds: tuple[float, float] | None) -> None:
    if margin and bounds and margin >= bounds[1] - bounds[0]:
        raise Refused(
            f"A margin of {margin:g} spans every score from {bounds[0]:g} to {bounds[1]:g}, so any arm would pass.",
            "A margin is in the score's own units: two points of a share is 0.02.",
        )


def parse_scorers(written: Any, where: str) -> list[ScorerSpec]:
    """A list of types or mappings, or a mapping from each name to one of those."""
    if isinstance(written, dict):
        written = [{**_entry(each or {}), "name": name} for name, each in written.items()]
    specs = [parse_scorer(each, where) for each in members(written)]
    names = [spec.name for spec in specs]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise Refused(f"{where} has two scorers named {repeated.pop()!r}.", "Give each a `name` of its own.")
    return specs


def _entry(written: Any) -> dict[str, Any]:
    return written if isinstance(written, dict) else {"type": written}


def parse_scorer(written: Any, where: str) -> ScorerSpec:
    entry = {key: value for key, value in _entry(written).items() if value is not None}
    implied = next((kind for key, kind in (("costs", "cost"), ("rubric", "judge")) if key in entry), "match")
    entry.setdefault("type", entry["name"] if entry.get("name") in TYPES else implied)
    entry.setdefault("name", entry["type"])
    if entry["type"] not in TYPES:
        raise unknown("scorer", str(entry["type"]), TYPES)
    if isinstance(entry.get("model"), str):
        entry["model"] = msgspec.to_builtins(ModelSpec.parse(entry["model"]))
    spec = check_shape(entry, ScorerSpec, f"{where}, scorer {entry['name']!r}")
    check_name(spec.name, "scorer")
    for option in entry.keys() & _OPTIONS.keys():
        if spec.type not in _OPTIONS[option]:
            raise Refused(f"{where}: {option!r} is an option of the {_OPTIONS[option][0]} scorer, not of {spec.type}.")
    _check_values(spec, where)
    if spec.type == "judge":
        _check_judge(spec, where)
    return spec


def _check_values(spec: ScorerSpec, where: str) -> None:
    cells = [cost for row in (spec.costs or {}).values() for cost in row.values()]
    if not all(map(isfinite, [spec.tolerance or 0, *cells, *(spec.range or ()), *(spec.choices or {}).values()])):
        raise Refused(f"{where}: every number of the scorer {spec.name!r} must be finite.")
    if (spec.tolerance or 0) < 0:
        raise Refused(f"{where}: a tolerance cannot be negative.")
    if spec.range and spec.range[0] >= spec.range[1]:
        raise Refused(f"{where}: a range is [LOWEST, HIGHEST].", "If less is better, add `lower_is_better: true`.")
    if spec.type == "cost" and not cells:
        raise Refused(f"{where}: the cost scorer needs `costs`.", "In a config:  costs: {LABEL: {ANSWER: COST}}")
    for pattern in filter(None, (spec.extract, spec.pattern)):
        try:
            re.compile(pattern)
        except BAD_PATTERN as error:
            raise Refused(f"{pattern!r} is not a regular expression: {error}.") from None


def _check_judge(spec: ScorerSpec, where: str) -> None:
    if not spec.model or not (spec.rubric or "").strip():
        raise Refused(
            f"{where}: a judge needs a `model` and a `rubric`.",
            "Write them under `scorers:` in a config, for `evh run --config` or `evh rescore --config`.",
        )
    if spec.choices is not None:
        if spec.against:
            raise Refused(f"{where}: a judge with `against` says which answer is better, so it takes no `choices`.")
        words = {choice.strip().casefold() for choice in spec.choices if choice.strip() and choice.isprintable()}
        if len(words) < len(spec.choices) or len({*spec.choices.values()}) < 2:
            raise Refused(
                f"{where}: a judge's choices must be different words, with at least two different scores.",
                "For example:  choices: {good: 1, partly: 0.5, bad: 0}",
            )
