"""`evh eval`: from one file to a scored sheet, by the ordinary steps."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evh import captures
from evh.captures import Capture
from evh.datasets import Dataset, dataset_from_capture
from evh.importers.long import ARMS, ONLY_ARM
from evh.importers.record import Record
from evh.labels import Labels, LabelSet
from evh.labels.from_capture import label_from_capture
from evh.labels.sets import EXPECTED
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import Taken, command, unknown
from evh.project.hashing import hash_stream, hash_value
from evh.project.manifests import check_name, name_from, numbered_names
from evh.project.progress import note
from evh.project.text import open_file
from evh.project.urls import is_url
from evh.project.values import MISSING, as_list, lookup
from evh.runs import Run
from evh.runs.config import Config, Recording, with_scorer
from evh.runs.runner import record_arms
from evh.runs.scorecard import DEFAULT_SCORER, Scorecard, read_scorecard, update_scorecard
from evh.runs.scores import rescore_free
from evh.scoring import ScorerSpec
from evh.tables import match_column, open_table, table_format
from evh.views import Inspector, Selection, Sheet, Subject
from evh.views.grid import Grid

EVAL_TAG = "eval"  # It ties a dataset's versions to their file.

Columns = str | Sequence[str] | None


@dataclass(frozen=True)
class _File:
    """A file, and what its columns mean."""

    path: str  # or a URL
    id: str | None
    input: list[str]
    messages: str | None
    expected: str | None
    fields: list[str]
    arm_by: str | None
    repeat_by: str | None
    encoding: str | None

    @property
    def long(self) -> bool:
        return bool(self.arm_by or self.repeat_by)


@dataclass(frozen=True)
class _ScorecardFlags:
    """What the flags say of the scorecard. What they leave out stays as it is."""

    scorers: list[ScorerSpec]  # none, or the one that they name
    has_expected: bool
    margin: float | None
    cluster_by: str | None

    def primary(self, scorecard: Scorecard) -> ScorerSpec:
        if not self.scorers:
            return DEFAULT_SCORER if scorecard.primary.type == "recorded" else scorecard.primary
        (named,) = self.scorers
        known = scorecard.scorer(named.name)
        return known if known and known.type == named.type == "recorded" else named.lent()  # Its range stays.

    def apply(self, scorecard: Scorecard, dataset: Dataset, labels: Labels | None, baseline: str | None) -> Scorecard:
        primary, earlier = self.primary(scorecard), scorecard.primary
        if self.scorers or self.has_expected or primary != earlier:
            kept = scorecard.named_scorers if earlier.model else scorecard.named_scorers[1:]
            others = [spec for spec in kept if spec.name != primary.name]
            scorecard = replace(scorecard, named_scorers=[primary, *others])
        scorecard = replace(scorecard, labels=labels.name if labels else _without_old_answers(scorecard, dataset))
        return scorecard.with_flags(margin=self.margin, cluster_by=self.cluster_by, baseline=baseline)


def _without_old_answers(scorecard: Scorecard, dataset: Dataset) -> str | None:
    """The scorecard's labels, less the column of answers that an earlier version of the file had."""
    kept = []
    for name in (scorecard.labels or "").split(","):
        owner, _, short_name = name.partition("/")
        if owner == dataset.name or not re.fullmatch(rf"{EXPECTED}(_\d+)?", short_name):
            kept.append(name)
    return ",".join(kept) or None


def _as_configs_name_it(primary: ScorerSpec) -> list[ScorerSpec]:
    """The scorers of the arms' configs when no flag names one: the same as when a flag did."""
    if primary == DEFAULT_SCORER or primary.type in ("judge", "adapter"):
        return []
    return [replace(primary, or_whole=None)]


def evaluate(
    file: StrPath,
    *,
    input: Columns = None,
    output: Columns | Mapping[str, str] = None,
    expected: str | None = None,
    id: str | None = None,
    fields: Columns = None,
    dataset: str | None = None,
    scorer: str | None = None,
    extract: str | Sequence[str] | None = None,
    decision: str | None = None,
    messages: str | None = None,
    margin: float | None = None,
    cluster_by: str | None = None,
    arm_by: str | None = None,
    repeat_by: str | None = None,
    score_from: Columns = None,
    baseline: str | None = None,
    cost: Columns = None,
    latency: Columns = None,
    encoding: str | None = None,
    limit: int = 20,
    project: ProjectLike = None,
) -> Sheet:
    """Capture a file, freeze and label a dataset, record each output column as an arm, and give the sheet.

    What an earlier call made is reused; a changed file makes a new version. A refusal writes nothing.
    """
    project = Project.find(project)
    kept = list(dict.fromkeys([*as_list(fields), *as_list(cluster_by)]))
    source = _File(os.fspath(file), id, as_list(input), messages, expected, kept, arm_by, repeat_by, encoding)
    scores = as_list(score_from)
    outputs, scorers = _outputs(source, output, scores), _scorers(scorer, extract, decision, scores)
    figures = {"score_field": scores, "cost_field": as_list(cost), "latency_field": as_list(latency)}
    _check(source, outputs, figures, dataset)

    @project.batch()
    def steps() -> Sheet:
        capture = _capture(project, source, [*filter(None, outputs.values()), *chain(*figures.values())])
        items = _dataset(project, source, capture, dataset)
        flags = _ScorecardFlags(scorers, expected is not None, margin, cluster_by)
        primary = flags.primary(read_scorecard(items, project=project))
        labels = _labels(project, items, capture, [primary]) if expected else None
        arms = _baseline_first(_recordings(source, capture, outputs, figures), baseline)
        first = next(iter(arms)) if baseline or len(arms) > 1 else None
        change = partial(flags.apply, dataset=items, labels=labels, baseline=first)
        scorecard = update_scorecard(project, items, change, "eval")
        own = scorers or _as_configs_name_it(primary)
        configs = {name: Config(provider="recorded", scorers=own, recording=each) for name, each in arms.items()}
        recorded = record_arms(project, items, configs, scorecard, partial(_is_ours, project))
        rescore_free(project, items, scorecard)
        runs = [result.run for result in recorded]
        grid = Grid(project, items, runs, Subject())
        return Inspector(grid).sheet(Selection(limit=limit))

    try:
        return steps()
    except Taken:  # The same command finished elsewhere meanwhile, so its work can be reused.
        with project.lock():
            return steps()


def _is_ours(project: Project, run: Run) -> bool:
    return project.has(Dataset, run.dataset.name) and EVAL_TAG in project.load(Dataset, run.dataset.name).tags


def _outputs(source: _File, given: Columns | Mapping[str, str], score_from: list[str]) -> dict[str, str | None]:
    """Each arm's column."""
    if isinstance(given, Mapping):
        given = [f"{name}={column}" for name, column in given.items()]
    outputs: dict[str, str | None] = {}
    for word in as_list(given):
        name, equals, column = word.partition("=")
        name = check_name(name, "arm") if equals else name_from(word)
        if equals and not column:
            raise Refused(f"--output {word} names no column.", "Write NAME=COLUMN.")
        if name in outputs:
            raise Refused(f"Two outputs are named {name!r}.", "Give each a name of its own: --output NAME=COLUMN")
        outputs[name] = column if equals else word
    if outputs and source.messages and "output" not in outputs.values():
        note("To compare these with the conversations' own last turns, add `output` to --output.")
    if outputs or not (source.messages or score_from):
        return outputs
    return {"output": "output"} if source.messages else dict.fromkeys(map(name_from, score_from))


def _scorers(
    scorer: str | None,
    extract: str | Sequence[str] | None,
    decision: str | None,
    score_from: list[str],
) -> list[ScorerSpec]:
    if score_from and scorer:
        raise Refused("--score-from takes scores that are recorded already, so there is nothing for --scorer to do.")
    if scorer == "recorded":
        raise Refused("Say which column holds the recorded scores, with --score-from.")
    return with_scorer([], "recorded" if score_from else scorer, extract, decision)  # type: ignore[arg-type]


def _check(source: _File, outputs: dict[str, Any], figures: dict[str, list[str]], dataset: str | None) -> None:
    if dataset is not None:
        check_name(dataset, Dataset.NOUN)
    if os.path.isdir(source.path):
        raise Refused(f"{source.path} is a folder, not a file.")
    open_file(source.path).close()
    if source.input and source.messages:
        raise Refused("--input and --messages both say what the arms were given.", "Give one of them.")
    if not (source.input or source.messages or (source.id and figures["score_field"])):
        raise Refused("Say which column holds what the arms were given, with --input.", _columns_hint(source))
    if not outputs:
        other = f"With no answers yet, make a dataset, and `evh run` your prompts on it:\n  {_create(source, dataset)}"
        raise Refused("Say which columns hold the arms' answers, with --output.", f"{_columns_hint(source)}\n{other}")
    if source.arm_by and len(outputs) > 1:
        raise Refused("With --arm-by each row has one arm's answer, so --output takes one column.")
    for flag, columns in zip(("--score-from", "--cost", "--latency"), figures.values(), strict=True):
        if columns and len(columns) != len(outputs):
            raise Refused(f"{flag} needs one column for each of the {len(outputs)} outputs, in the same order.")


def _create(source: _File, dataset: str | None) -> str:
    given = {"--id": source.id, "--body": source.input, "--expected": source.expected, "--encoding": source.encoding}
    flags = [word for flag, value in given.items() if value for word in (flag, *as_list(value))]
    return command("dataset-create", "--dataset-id", dataset or _stem(source), "--source", source.path, *flags)


def _columns(source: _File) -> list[str]:
    return list(open_table(source.path, encoding=source.encoding).first_columns() or ())


def _columns_hint(source: _File) -> str:
    columns = _columns(source)
    return f"The columns are: {', '.join(columns)}." if columns else f"{source.path} is empty."


def _capture(project: Project, source: _File, read_later: list[str]) -> Capture:
    """The capture is named by the file's bytes and the mapping, which is how the same call finds it again."""
    mapped = {each.casefold() for each in (source.id, source.messages, source.expected, *source.input) if each}
    twice = [column for column in read_later if column.casefold() in mapped]  # Else it would not stay a field.
    query: dict[str, Any] = {
        "id": source.id,
        "body": source.input or (None if source.messages else [source.id]),
        "messages": source.messages,
        "outcome": {EXPECTED: source.expected} if source.expected else None,
        "fields": source.fields if source.long else ["*", *source.fields, *twice],
        "arm": source.arm_by,
        "repeat": source.repeat_by,
        "encoding": source.encoding,
    }
    query = {key: value for key, value in query.items() if value} | ({} if source.long else {"created_at": None})
    importer = "long" if source.long else table_format(source.path)
    with open_file(source.path) as file:
        name = f"{_stem(source)}-{hash_value([hash_stream(file), importer, query])[:8]}"
    if project.has(Capture, name):
        return project.load(Capture, name)
    return captures.capture(importer, {"path": source.path, **query}, name, project=project)


def _stem(source: _File) -> str:
    return name_from(Path(source.path.removesuffix(".gz")).stem)


def _dataset(project: Project, source: _File, capture: Capture, chosen: str | None) -> Dataset:
    """The version that holds this capture. Versions are named D, D_v2, D_v3; another file's default name is D_2."""
    file = source.path if is_url(source.path) else project.relative(source.path)
    tagged = (each for each in project.load_all(Dataset) if each.tags.get(EVAL_TAG) == file)
    ours = {each.name: each for each in tagged if each.made_from and each.made_from.capture}  # Extensions inherit tags.
    if chosen and project.has(Dataset, chosen) and chosen not in ours:
        raise Refused(f"The dataset {chosen!r} already exists, and not from {file}.", "Choose another --dataset-id.")
    stems = numbered_names(_stem(source))
    first = chosen or next(stem for stem in stems if stem in ours or not project.has(Dataset, stem))
    parent = None
    for name in numbered_names(first, "_v"):
        if not project.has(Dataset, name):
            break
        if name in ours:
            parent = ours[name]
            if parent.made_from and parent.made_from.capture and parent.made_from.capture.name == capture.name:
                return parent
    if parent:
        note(f"The file or its columns changed since {parent.name}, so this is a new version, {name}.")
    tags = {EVAL_TAG: file}
    return dataset_from_capture(capture, name, fields=source.fields, tags=tags, parent=parent, project=project)


def _labels(project: Project, dataset: Dataset, capture: Capture, scorers: list[ScorerSpec]) -> Labels:
    """To some scorers a list is one answer, and to the others several, so a change between them needs a new set."""
    whole = {"whole": True} if scorers and scorers[0].takes_lists_whole else {}
    rules = [{"label_from": f"outcome.{EXPECTED}", **whole}]
    for name in numbered_names(EXPECTED):
        if not project.has(LabelSet, f"{dataset.name}/{name}"):
            return Labels([label_from_capture(dataset, capture, rules, name, project=project)], dataset)
        if (found := project.load(LabelSet, f"{dataset.name}/{name}")).how.get("rules") == rules:
            break
    return Labels([found], dataset)


def _recordings(
    source: _File, capture: Capture, outputs: dict[str, str | None], figures: dict[str, list[str]]
) -> dict[str, Recording]:
    path: Callable[[str], Any] = partial(_field_path, source, capture)
    recordings = {
        name: Recording(
            capture.name,
            field=column and path(column),
            shares_records=len(outputs) > 1,
            trials=f"{ARMS}.{ONLY_ARM}" if source.long else None,
            **{key: path(columns[number]) for key, columns in figures.items() if columns},
        )
        for number, (name, column) in enumerate(outputs.items())
    }
    if not source.arm_by:
        return recordings
    (shared,), by_arm = recordings.values(), dict[str, Recording]()
    for arm in msgspec.json.decode(capture.details[ARMS]):
        if name_from(arm) in by_arm:
            raise Refused(f"Two values of {source.arm_by!r} would both be the arm {name_from(arm)!r}.", "Rename one.")
        by_arm[name_from(arm)] = msgspec.structs.replace(shared, trials=f"{ARMS}.{arm}")
    return by_arm


def _field_path(source: _File, capture: Capture, column: str) -> str:
    """Where a column ended up in the records, spelt as the file spells it."""
    known: dict[str, None] = {}
    for records in capture.batches("records", Record):
        rows = [each.fields for each in records]
        if source.long:
            rows = [trial["row"] for row in rows for trials in row[ARMS].values() for trial in trials]
        known.update(dict.fromkeys(chain(*rows)))
        spelt = match_column(column, known)
        if spelt and any(lookup(row, spelt) is not MISSING for row in rows):
            return f"fields.{spelt}" if spelt.partition(".")[0] in Record.__struct_fields__ else spelt
    inner = [f"{key}.{step}" for key, value in rows[0].items() if isinstance(value, dict) for step in value]
    raise unknown("column", column, dict.fromkeys([*_columns(source), *inner]), source.path)


def _baseline_first(arms: dict[str, Recording], baseline: str | None) -> dict[str, Recording]:
    if baseline is None:
        return arms
    if (name := baseline if baseline in arms else name_from(baseline)) not in arms:
        raise unknown("arm", baseline, arms)
    return {name: arms[name], **arms}
