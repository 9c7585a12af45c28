"""`evh scorecard`: changing a dataset's scorecard, scoring again what is free, and pricing what is not."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evh.datasets import Dataset, find_dataset
from evh.labels import Labels, find_labels
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import command, unknown
from evh.project.ids import written_id
from evh.project.values import as_list
from evh.runs.adapters import Adapter
from evh.runs.answer_cache import CallSettings
from evh.runs.clusters import item_clusters
from evh.runs.config import with_scorer
from evh.runs.cost_estimate import CostEstimate, estimate_judges
from evh.runs.run import Run, latest_runs
from evh.runs.run_scores import RunScores, make_scorer
from evh.runs.scorecard import Scorecard, checked_margin, margin_spans_scores, read_scorecard, update_scorecard
from evh.runs.scorecard_file import with_file
from evh.runs.scores import open_judges, rescore_free
from evh.scoring import Output, ScorerSpec, parse_scorer


class Unjudged(msgspec.Struct):
    """A run that one of the scorecard's judges has not scored, and what asking it would take."""

    run: str
    judge: str
    command: str
    calls: int | None = None
    cost_at_most: float | None = None  # US dollars; None is unknown
    problem: str | None = None  # why the judge could not be asked as things stand


class ScorecardChange(msgspec.Struct):
    """What `change_scorecard` did, or in a dry run would do."""

    dataset: str
    scorecard: Scorecard
    changed: bool
    rescored: list[str]  # runs
    unjudged: list[Unjudged]


def change_scorecard(
    dataset: Dataset | str | None = None,
    *,
    file: StrPath | None = None,
    labels: str | None = None,
    add: str | Sequence[str] = (),
    remove: str | Sequence[str] = (),
    primary: str | None = None,
    edit: str | None = None,
    options: Mapping[str, Any] | None = None,
    margin: float | Mapping[str, float | None] | None = None,
    cluster_by: str | None = None,
    baseline: str | None = None,
    dry_run: bool = False,
    project: ProjectLike = None,
) -> ScorecardChange:
    """Put a new version of a dataset's scorecard in force, and score its arms by whatever costs nothing.

    The changes apply in the order of the arguments. What is left as None stays as it is, and an empty text clears it.

    Args:
        dataset: The dataset, or its name. Default: the only one.
        file: A YAML file, as `evh scorecard --yaml` prints it.
        labels: The label set to score against. Join several with commas.
        add: Scorers to add, each as TYPE or NAME=TYPE.
        remove: The names of scorers to take off.
        primary: The new primary scorer: the name of one on the scorecard, or a type.
        edit: The scorer that `options` and a single `margin` are for. Default: the primary one.
        options: That scorer's options, such as `range` or `extract`. None clears one.
        margin: That scorer's margin, or margins by name, also for `cost` and `latency`. None by a name clears it.
        cluster_by: The field whose equal values make items count as one.
        baseline: The arm that the others are compared with.
        dry_run: Check the change and price its judges, and write nothing.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The scorecard, the runs that were scored again, and what its judges would cost. No judge is asked.

    Raises:
        Refused: A name is unknown, or the scorecard could not work. Nothing is written.

    Example:
        >>> change_scorecard("tickets", add="f1", margin={"match": 0.02}).rescored  # doctest: +SKIP
        ['old-1f0c2b7a', 'new-9d41e6c3']
    """
    project = Project.find(project)
    dataset = find_dataset(project, dataset)

    def change(before: Scorecard) -> Scorecard:
        scorecard = with_file(project, before, Path(file)) if file is not None else before
        scorecard = _with_scorers(scorecard, as_list(add), as_list(remove), primary)
        scorecard = _with_options(scorecard, edit, options or {}, margin)
        given = {"labels": labels, "cluster_by": cluster_by, "baseline": baseline}
        scorecard = replace(scorecard, **{key: value or None for key, value in given.items() if value is not None})
        return _checked(project, dataset, scorecard, before)

    before = read_scorecard(dataset, project=project)
    after, rescored = change(before), list[Run]()
    if after != before and not dry_run:
        with project.batch():
            after = update_scorecard(project, dataset, change, "scorecard")
            rescored = rescore_free(project, dataset, after)
    unjudged = list(_unjudged(project, dataset, after))
    return ScorecardChange(dataset.name, after, after != before, [run.name for run in rescored], unjudged)


def _with_scorers(scorecard: Scorecard, add: list[str], remove: list[str], primary: str | None) -> Scorecard:
    for word in add:
        name, equals, kind = word.partition("=")
        spec = parse_scorer({"name": name, "type": kind} if equals else word, "--add")
        named = {each.name: each for each in scorecard.scorers} | {spec.name: spec}
        scorecard = replace(scorecard, named_scorers=list(named.values()))
    if primary:
        spec = with_scorer(scorecard.scorers, primary, None, None)[0]
        scorecard = scorecard.with_primary(spec)
    for name in remove:
        removed = scorecard.known_scorer(name)
        kept = [spec for spec in scorecard.scorers if spec != removed]
        if not kept:
            raise Refused(f"{name} is the only scorer, so it cannot be removed.", "Put another first with --primary.")
        scorecard = replace(scorecard, named_scorers=kept)
    return scorecard


def _with_options(
    scorecard: Scorecard,
    edit: str | None,
    options: Mapping[str, Any],
    margin: float | Mapping[str, float | None] | None,
) -> Scorecard:
    spec = scorecard.known_scorer(edit) if edit else scorecard.primary
    if options:
        if spec.type == "function":  # No score would fit the new options, and none could be made here.
            example = f'scorers={{"{spec.name}": {{"function": ..., "range": (LOW, HIGH)}}}}'
            raise Refused(
                f"{spec.name!r} is a function, so its options are given to evh.evaluate.", f"Write: {example}"
            )
        edited = parse_scorer(msgspec.to_builtins(spec) | dict(options), f"the scorer {spec.name!r}")
        scorers = [edited if each == spec else each for each in scorecard.scorers]
        scorecard = replace(scorecard, named_scorers=scorers)
    if margin is None:
        return scorecard
    margins = margin if isinstance(margin, Mapping) else {"": margin}
    known = [*(each.name for each in scorecard.scorers), scorecard.cost_name, scorecard.latency_name]
    for name in margins:
        if name and name not in known:
            raise unknown("scorer", name, known, "the scorecard")
    return scorecard.with_margins({name or spec.name: value for name, value in margins.items()})


def _checked(project: Project, dataset: Dataset, scorecard: Scorecard, before: Scorecard) -> Scorecard:
    """Refuse whatever is new and could not work. Labels get their full names."""
    if scorecard.labels and scorecard.labels != before.labels:
        scorecard = replace(scorecard, labels=find_labels(project, dataset, scorecard.labels).name)
    if scorecard.cluster_by != before.cluster_by:
        item_clusters(dataset, scorecard.cluster_by)
    runs = latest_runs(project.load_all(Run), dataset)
    if runs and scorecard.baseline not in (None, before.baseline, *runs):
        raise unknown("arm", scorecard.baseline or "", runs, f"the dataset {dataset.name!r}")
    for spec in scorecard.scorers:
        source = scorecard.code.get(spec.name)
        if (spec, source) != (before.scorer(spec.name), before.code.get(spec.name)):
            make_scorer(spec, Adapter(project, source.path, source.source) if source else None)
            for run in runs.values():
                _check_range(project, run, dataset, spec)
    for name, margin in scorecard.margins.items():
        scorer = scorecard.scorer(name)
        checked_margin(margin, scorer.bounds if scorer else None)
        is_new = (margin, scorer) != (before.margins.get(name), before.scorer(name))
        if is_new and scorer and scorer.bounds is None and margin >= 1:
            readers = [RunScores(project, run, dataset, scorecard) for run in runs.values()]
            if _all_from_0_to_1(readers, name, scorecard.load_labels(project, dataset)):
                raise margin_spans_scores(dataset.name, scorer, margin)
    return scorecard


def _all_from_0_to_1(readers: list[RunScores], name: str, labels: Labels | None) -> bool:
    """Whether the runs have scores by this scorer, and the sheet would take their range to be 0 to 1."""
    scores = set[float | None]()
    for reader in readers:
        spec = next(each for each in reader.scorers if each.name == name)
        scores.update(reader.values(spec, labels).scores)
    known = [score for score in scores if score is not None]
    return bool(known) and min(known) >= 0 and max(known) <= 1


def _check_range(project: Project, run: Run, dataset: Dataset, spec: ScorerSpec) -> None:
    """A range that leaves recorded scores out would drop the very ones that matter most."""
    if spec.type != "recorded" or spec.range is None:
        return
    unranged, (low, high) = replace(spec, range=None), spec.range
    for batch in RunScores(project, run, dataset, Scorecard()).score_anew(unranged, None):
        for each in batch:
            if each.score is not None and not low <= each.score <= high:
                item_id = written_id(each.id)
                problem = f"{run.arm} scores {each.score:g} on {item_id!r}, which is not from {low:g} to {high:g}."
                raise Refused(problem, "Give the lowest and the highest score that are possible.")


def _unjudged(project: Project, dataset: Dataset, scorecard: Scorecard) -> Iterator[Unjudged]:
    if not any(spec.model for spec in scorecard.scorers):
        return
    labels = scorecard.load_labels(project, dataset)
    for run in latest_runs(project.load_all(Run), dataset).values():
        reader = RunScores(project, run, dataset, scorecard)
        for spec in reader.scorers:
            if not spec.model or run.is_rival(spec) or reader.stored(spec, labels):
                continue
            unjudged = Unjudged(run.name, spec.name, command("rescore", "--run", run.name, "--judge", spec.name))
            try:
                judges = open_judges(project, [spec], dataset, labels, run.arm, CallSettings())
                estimate = CostEstimate(run.arm, dataset.name, run.items)
                estimate_judges(estimate, judges.values(), list(run.lines("outputs", Output)))
                unjudged.calls, unjudged.cost_at_most = estimate.judge_calls, estimate.cost_at_most
            except Refused as refusal:
                unjudged.problem = refusal.message
            yield unjudged
