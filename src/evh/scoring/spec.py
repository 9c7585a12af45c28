"""A scorer as a config describes it."""

import re
from importlib.util import find_spec
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

import msgspec

from evh.messages.reasoning import mentions_reasoning, without_reasoning
from evh.models import ModelSpec
from evh.project import Refused
from evh.project.errors import missing_extra, unknown
from evh.project.extract import Reader, part_reader
from evh.project.manifests import check_name
from evh.project.patterns import BadPattern, UserPattern
from evh.project.text import read_text
from evh.project.values import as_list, members
from evh.project.yaml_files import check_shape, read_yaml
from evh.scoring.ready_judges import READY_JUDGES

RETRIEVAL_TYPES = ("recall", "mrr", "ndcg")
TYPES = (
    "match", "exact", "number", "math", "choice", "contains", "regex", "json", "fields", "schema", "f1", "tool_calls",
    "cost", "judge", "adapter", "recorded", "function", *RETRIEVAL_TYPES,
)  # fmt: skip
TIE = 0.5

# The options that only some types take.
_OPTIONS = {
    "tolerance": ["number"],
    "pattern": ["regex"],
    "costs": ["cost"],
    "schema": ["schema"],
    "field": ["fields"],
    "k": list(RETRIEVAL_TYPES),
    **{option: ["tool_calls"] for option in ("expected", "forbidden", "order", "arguments")},
    **{option: ["judge"] for option in ("model", "rubric", "choices", "against", "fields", "context", "sees_answer")},
    "reference": ["judge", "function"],
    "code": ["function"],
    "range": ["adapter", "recorded", "function"],
    "lower_is_better": ["adapter", "recorded", "function", "judge"],
}
_OUTLINE = ("name", "type", "path", "extract", "or_whole", "lower_is_better", "against", "field")
_IMPLIED_TYPES = {"costs": "cost", "rubric": "judge", "schema": "schema"}
_WITH_CUT_OFF = re.compile(rf"(?P<type>{'|'.join(RETRIEVAL_TYPES)})@(?P<k>.*)")


class ScorerSpec(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """A scorer's name, type and options, as a scorecard or a config lists them under `scorers`.

    Args:
        name: What the sheet calls it.
        type: A built-in scorer such as `match`, or `judge`, `adapter`, `recorded` or `function`.
        path: The dotted path to the part of a structured output that is scored. It applies to labels too.
        extract: Regular expressions, tried in order, on outputs and labels. The first group of the last match is the
            answer. One that takes over a second on a text leaves the item unscored.
        or_whole: Take an output that lacks that part whole, as for an arm that answers without the wrapping.
        tolerance: For `number`: how far the answer may be from the label.
        pattern: For `regex`: the expression to find, in place of labels.
        costs: For `cost`: the cost of each answer for each label, as `{LABEL: {ANSWER: COST}}`.
        expected: For `tool_calls`: the calls to make, in place of labels. Each is a name or `{name, arguments}`.
        forbidden: For `tool_calls`: the names of tools that must not be called.
        order: For `tool_calls`: true if the expected calls must come in the order given.
        arguments: For `tool_calls`: false to compare names only.
        lower_is_better: For a judge, a function, an adapter or recorded scores: the lowest score is the best.
        range: For a function, an adapter or recorded scores: the lowest and highest possible. Default: 0 to 1.
        model: For a judge: its model.
        rubric: For a judge: what to judge by.
        choices: For a judge: each verdict and its score. Default: `{pass: 1, fail: 0}`.
        against: For a judge: the arm or run to compare answers with, in both orders. Two wins score 1, two losses 0,
            and anything else 0.5. A stored scoring has the run's id here.
        reference: Whether a judge or a function sees the accepted answers. Unlabelled items are then unscored.
        fields: For a judge: the item's fields to show it. An item in which one is empty is unscored.
        schema: For `schema`: a JSON Schema, in place of labels. References to other files are not followed.
        field: For `fields`: the one field to score, as a dotted path. Otherwise the 30 commonest are each scored.
        code: The hash of a function that was passed to `evaluate`. evh fills it in.
        context: For a judge: where the retrieved documents are. It is a field, `input.PATH`, `output.PATH`, or
            `recorded` for a recorded arm's `context_field`. An empty context is judged, and a missing one is unscored.
        sees_answer: For a judge: false has it judge the context alone.
        k: For `recall`, `mrr` and `ndcg`: how many of the retrieved ids count. Default: all.
    """

    name: str
    type: str
    path: str | None = None
    extract: str | tuple[str, ...] | None = None
    or_whole: bool | None = None
    tolerance: float | None = None
    pattern: str | None = None
    costs: dict[str, dict[str, float]] | None = None
    expected: list[Any] | None = None
    forbidden: list[str] | None = None
    order: bool | None = None
    arguments: bool | None = None
    lower_is_better: bool | None = None
    range: tuple[float, float] | None = None
    model: ModelSpec | None = None
    rubric: str | None = None
    choices: dict[str, float] | None = None
    against: str | None = None
    reference: bool | None = None
    fields: list[str] | None = None
    schema: dict[str, Any] | None = None
    field: str | None = None
    code: str | None = None
    context: str | None = None
    sees_answer: bool | None = None
    k: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None

    @property
    def measure(self) -> "ScorerSpec":
        """What is measured, apart from where each arm puts its answer. Equal measures can be compared."""
        name = self.name if self.type == "recorded" else ""  # An output may hold several recorded scores, by name.
        return msgspec.structs.replace(
            self, name=name, path=None, extract=None, or_whole=None, model=self.model and self.model.behaviour
        )

    @property
    def reads_a_part(self) -> bool:
        """Whether the answer is singled out by a `path` or an `extract`."""
        return bool(self.path or self.extract)

    @property
    def context_place(self) -> tuple[str, str]:
        """Where a judge's context lies, as `output`, `input`, `fields` or `recorded`, and its path there."""
        place, _, path = (self.context or "").partition(".")
        if (path and place in ("output", "input", "fields")) or self.context == "recorded":
            return place, path
        return "fields", self.context or ""

    @property
    def has_fields(self) -> bool:
        """Whether it scores all the fields of an answer together, and so has a further scorer for each."""
        return self.type == "fields" and self.field is None

    @property
    def sees_reasoning(self) -> bool:
        """Whether one of its patterns looks for a tag such as `<think>`, so that reasoning is not set aside."""
        return any(map(mentions_reasoning, [*as_list(self.extract), *as_list(self.pattern)]))

    @property
    def takes_lists_whole(self) -> bool:
        """Whether a label that is a list is one answer to this scorer, and not several accepted answers."""
        return self.type in ("json", "tool_calls", "function")

    def reading_as(self, other: "ScorerSpec") -> "ScorerSpec":
        """This measure, of the part of an output that `other` reads."""
        return msgspec.structs.replace(self, path=other.path, extract=other.extract, or_whole=other.or_whole)

    def outline(self) -> "ScorerSpec":
        """Its scale and where it looks, without what it looks for. It describes stored scores, and cannot give any."""
        return ScorerSpec(
            **{key: getattr(self, key) for key in _OUTLINE},
            range=self.bounds,
            reference=self.needs_labels,
            model=self.model and ModelSpec(provider=self.model.provider, model=self.model.model),
            choices=self.choices and {str(place): score for place, score in enumerate(self.choices.values())},
        )

    def or_whole_output(self) -> "ScorerSpec":
        """This scorer, reading the whole output where that lacks the part that it looks for."""
        return msgspec.structs.replace(self, or_whole=self.reads_a_part or None)

    @property
    def verdicts(self) -> dict[str, float]:
        """A judge's verdicts on one output, and their scores."""
        return {"win": 1.0, "tie": TIE, "loss": 0.0} if self.against else self.choices or {"pass": 1.0, "fail": 0.0}

    @property
    def worst_and_best(self) -> tuple[float, float]:
        """The scores of a judge's worst and best verdicts."""
        low, high = min(self.verdicts.values()), max(self.verdicts.values())
        return (high, low) if self.lower_wins else (low, high)

    @property
    def lower_wins(self) -> bool:
        """Whether a lower score is the better one."""
        return self.type == "cost" or bool(self.lower_is_better)

    @property
    def is_share(self) -> bool:
        """Whether every score is sure to be 0 or 1, so that a mean is a share of right answers."""
        if self.type == "judge":
            return {*self.verdicts.values()} == {0, 1}
        return not self.has_fields and self.type not in (
            "f1",
            "cost",
            "adapter",
            "recorded",
            "function",
            *RETRIEVAL_TYPES,
        )

    @property
    def needs_labels(self) -> bool:
        """Whether an item without a label is left unscored."""
        if self.type in ("judge", "function") or self.reference is not None:
            return bool(self.reference)
        in_place_of_labels = (self.pattern, self.expected, self.forbidden, self.schema)
        return self.type != "recorded" and all(option is None for option in in_place_of_labels)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest possible scores, where they are known."""
        if self.type == "judge":
            return min(self.verdicts.values()), max(self.verdicts.values())
        if self.costs:
            cells = [0.0, *(cost for row in self.costs.values() for cost in row.values())]
            return min(cells), max(cells)
        return self.range if self.range or self.type in _OPTIONS["range"] else (0.0, 1.0)


def decision_reader(spec: ScorerSpec, *, or_whole: bool = False, raise_timeouts: bool = False) -> Reader | None:
    """Make the function that reads the part of a value that a scorer looks at, outside any reasoning.

    Args:
        spec: The scorer.
        or_whole: Take a value without that part as it is, as labels are taken. Else it reads as MISSING.
        raise_timeouts: Let the function raise PatternTimeout, in place of finding nothing.

    Returns:
        The function, or None if the scorer names no part.
    """
    whole = or_whole or bool(spec.or_whole)
    read = part_reader(spec.path, spec.extract, or_whole=whole, raise_timeouts=raise_timeouts)
    if read is None or spec.sees_reasoning:
        return read
    return lambda value: read(without_reasoning(value) if type(value) is str else value)


def check_margin(margin: float | None, bounds: tuple[float, float] | None) -> None:
    """Refuse a margin so wide that no arm could be worse."""
    if margin and bounds and margin >= bounds[1] - bounds[0]:
        raise Refused(
            f"A margin of {margin:g} spans every score from {bounds[0]:g} to {bounds[1]:g}, so any arm would pass.",
            "A margin is in the score's own units: two points of a share is 0.02.",
        )


def parse_scorers(written: Any, where: str, folder: Path | None = None) -> list[ScorerSpec]:
    """Read the `scorers` of a config.

    Args:
        written: A list of what `parse_scorer` takes, or a mapping from each name to one of those.
        where: What to call the source in an error.
        folder: Where a schema's path starts. Default: the working folder.

    Returns:
        The scorers, in order.

    Raises:
        Refused: If one makes no sense, or two have the same name.
    """
    if isinstance(written, dict):
        written = [{**_entry(each or {}), "name": name} for name, each in written.items()]
    specs = [parse_scorer(each, where, folder) for each in members(written)]
    names = [spec.name for spec in specs]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise Refused(f"{where} has two scorers named {repeated.pop()!r}.", "Give each a `name` of its own.")
    return specs


def _entry(written: Any) -> dict[str, Any]:
    entry = written if isinstance(written, dict) else {"type": written}
    kind, colon, file = str(entry.get("type")).partition(":")
    return entry | {"type": kind, "schema": file.strip()} if kind == "schema" and colon else entry


def _with_type(entry: dict[str, Any], where: str) -> dict[str, Any]:
    """A scorer's keys with its type and name filled in, and with `recall@5` or a ready judge spelt out."""
    name = str(entry.get("name"))
    is_ready_judge = name in READY_JUDGES and "model" in entry and "rubric" not in entry
    implied = next((kind for option, kind in _IMPLIED_TYPES.items() if option in entry), "match")
    kind = str(entry.get("type", name if name in TYPES or _WITH_CUT_OFF.fullmatch(name) or is_ready_judge else implied))
    entry = {"name": kind, **entry, "type": kind}
    if cut_off := _WITH_CUT_OFF.fullmatch(kind):
        if not cut_off["k"].isdecimal():
            raise Refused(f"{where}: {kind} needs a number after the @.", f"For example: {cut_off['type']}@5")
        return entry | cut_off.groupdict()
    if ready := READY_JUDGES.get(kind):
        if "model" not in entry:
            hint = f"Write {{type: {kind}, model: PROVIDER:MODEL}}, or: evh eval --judge {kind} --judge-model MODEL"
            raise Refused(f"{where}: the judge {kind} needs a model.", hint)
        if ready.needs_context and "context" not in entry:
            hint = "Name a column, or output.PATH for a part of each output, with --context or `context:`."
            raise Refused(f"{where}: the judge {kind} needs the context that was retrieved.", hint)
        return ready.options | entry | {"type": "judge"}
    if kind not in TYPES:
        raise unknown("scorer", kind, [*TYPES, *READY_JUDGES])
    return entry


def parse_scorer(written: Any, where: str, folder: Path | None = None) -> ScorerSpec:
    """Read one scorer, and check its options.

    Args:
        written: A type such as `number`, `recall@5` or `schema:FILE`, or a mapping of a type and its options.
        where: What to call the source in an error.
        folder: Where a schema's path starts. Default: the working folder.

    Returns:
        The scorer. It is named after its type unless it has a `name`.

    Raises:
        Refused: If the type is unknown, or an option does not suit it.

    Example:
        >>> parse_scorer({"type": "number", "tolerance": 0.01}, "my script").name
        'number'
    """
    entry = _with_type({key: value for key, value in _entry(written).items() if value is not None}, where)
    if isinstance(entry.get("model"), str):
        entry["model"] = msgspec.to_builtins(ModelSpec.parse(entry["model"]))
    if isinstance(entry.get("schema"), str):
        entry["schema"] = _read_schema((folder or Path()) / entry["schema"])
    if isinstance(entry.get("extract"), list | tuple) and len(entry["extract"]) < 2:
        entry["extract"] = next(iter(entry["extract"]), None)  # One pattern is stored one way, however it came.
    spec = check_shape(entry, ScorerSpec, f"{where}, scorer {entry['name']!r}")
    check_name(spec.name, "scorer")
    for option in entry.keys() & _OPTIONS.keys():
        if spec.type not in _OPTIONS[option]:
            raise Refused(f"{where}: {option!r} is an option of the {_OPTIONS[option][0]} scorer, not of {spec.type}.")
    _check_values(spec, where)
    if spec.type == "function" and spec.code is None:
        raise Refused(f"{where}: only evh.evaluate can be given a function.", "Elsewhere, use an adapter's `score`.")
    if spec.type == "judge":
        _check_judge(spec, where)
    if spec.schema is not None:
        _check_schema(spec, where)
    if spec.type == "math" and find_spec("math_verify") is None:
        raise missing_extra("math", "The scorer math")
    return spec


def _read_schema(file: Path) -> Any:
    if file.suffix.lower() == ".json" and file.is_file():
        try:
            schema = msgspec.json.decode(read_text(file))
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refused(f"{file} is not valid JSON: {error}.") from None
    else:
        schema = read_yaml(file)
    if not isinstance(schema, dict):
        raise Refused(f"{file} holds no JSON Schema.", 'For example:  {"type": "object", "required": ["id"]}')
    return schema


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
    for pattern in (*as_list(spec.extract), *as_list(spec.pattern)):
        try:
            UserPattern(pattern)
        except BadPattern as error:
            raise Refused(f"{error}.") from None


def _check_schema(spec: ScorerSpec, where: str) -> None:
    from evh.project.json_schema import BadSchema, Schema

    try:
        Schema(spec.schema)
    except BadSchema as error:
        raise Refused(f"{where}: the schema {error}.", "For example:  schema: {type: object, required: [id]}") from None


def _check_judge(spec: ScorerSpec, where: str) -> None:
    if not spec.model or not (spec.rubric or "").strip():
        raise Refused(
            f"{where}: a judge needs a `model` and a `rubric`.",
            "Write them under `scorers:` in a config, for `evh run --config` or `evh rescore --config`.",
        )
    if spec.against and (spec.lower_is_better or spec.sees_answer is False):
        raise Refused(f"{where}: a judge with `against` sees both answers, and scores the better one higher.")
    if spec.sees_answer is False and not (spec.context or spec.fields):
        raise Refused(f"{where}: a judge that does not see the answer needs a `context` or `fields` to judge.")
    if spec.choices is not None:
        if spec.against:
            raise Refused(f"{where}: a judge with `against` says which answer is better, so it takes no `choices`.")
        words = {choice.strip().casefold() for choice in spec.choices if choice.strip() and choice.isprintable()}
        if len(words) < len(spec.choices) or len({*spec.choices.values()}) < 2:
            raise Refused(
                f"{where}: a judge's choices must be different words, with at least two different scores.",
                "For example:  choices: {good: 1, partly: 0.5, bad: 0}",
            )
