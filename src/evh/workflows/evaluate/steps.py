"""The ordinary steps, from any source to its sheet."""

from dataclasses import replace
from functools import partial

import msgspec

from evh.datasets import Dataset
from evh.project import Project
from evh.project.errors import Taken, unknown
from evh.project.manifests import name_from, numbered_names
from evh.runs import Run
from evh.runs.config import Config, Recording
from evh.runs.runner import record_arms
from evh.runs.scorecard import read_scorecard, update_scorecard
from evh.runs.scores import rescore_free
from evh.scoring import ScorerSpec
from evh.views import Inspector, Selection, Sheet, Subject
from evh.views.grid import Grid
from evh.workflows.evaluate.items import EVAL_TAG, ensure_capture, ensure_dataset, ensure_labels
from evh.workflows.evaluate.scorecard_flags import ScorecardFlags
from evh.workflows.evaluate.source import Source


def evaluate_source(project: Project, source: Source, flags: ScorecardFlags, dataset: str | None, limit: int) -> Sheet:
    """Capture a source, freeze and label its items, record its arms and give their sheet. A refusal writes nothing."""
    steps = project.batch()(partial(_steps, project, source, flags, dataset, limit))
    try:
        return steps()
    except Taken:  # The same command finished elsewhere meanwhile, so its work can be reused.
        with project.lock():
            return steps()


def _steps(project: Project, source: Source, flags: ScorecardFlags, dataset_name: str | None, limit: int) -> Sheet:
    capture = ensure_capture(project, source.capture_request())
    contents = source.contents(capture)
    dataset = ensure_dataset(project, capture, contents, source.origin, dataset_name)
    arms = _baseline_first(contents.arms, flags.baseline)
    flags = replace(
        flags,
        scorers=_with_recorded(flags.scorers, contents.recorded_scorers),
        baseline=next(iter(arms)) if flags.baseline or len(arms) > 1 else None,
    )
    primary = flags.primary(read_scorecard(dataset, project=project))
    labels = ensure_labels(project, dataset, capture, primary) if contents.has_expected else None
    scorecard = update_scorecard(project, dataset, partial(flags.apply, dataset=dataset, labels=labels), "eval")
    scorers = flags.for_configs(primary)
    configs = {name: Config(provider="recorded", scorers=scorers, recording=each) for name, each in arms.items()}
    results = record_arms(project, dataset, configs, scorecard, partial(_was_made_here, project))
    rescore_free(project, dataset, scorecard)
    grid = Grid(project, dataset, [result.run for result in results], Subject())
    return Inspector(grid).sheet(Selection(limit=limit))


def _with_recorded(named: list[ScorerSpec], recorded: list[ScorerSpec]) -> list[ScorerSpec]:
    """The scorers that flags name, and then the recorded ones. A recorded score is found by its name, and keeps it."""
    if named and named[0].type == "recorded":  # The flags only say which part of an output to show and compare.
        return [recorded[0].reading_as(named[0]), *recorded[1:]]
    taken = {spec.name for spec in recorded}
    renamed = [
        msgspec.structs.replace(spec, name=next(name for name in numbered_names(spec.name) if name not in taken))
        for spec in named
    ]
    return renamed + recorded


def _baseline_first(arms: dict[str, Recording], baseline: str | None) -> dict[str, Recording]:
    if baseline is None:
        return arms
    name = baseline if baseline in arms else name_from(baseline)
    if name not in arms:
        raise unknown("arm", baseline, arms)
    return {name: arms[name], **arms}


def _was_made_here(project: Project, run: Run) -> bool:
    return project.has(Dataset, run.dataset.name) and EVAL_TAG in project.load(Dataset, run.dataset.name).tags
