"""The ordinary steps, from any source to its sheet."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from evh.datasets import Dataset
from evh.project import Project, Refused
from evh.project.errors import Taken, unknown
from evh.project.manifests import name_from, numbered_names
from evh.runs import Result, Run
from evh.runs.adapters import Adapter
from evh.runs.config import Config
from evh.runs.grid import estimate_grid, run_grid
from evh.runs.recorded_arms import record_arms
from evh.runs.runner import PlannedArm, run_planned
from evh.runs.scorecard import Scorecard, read_scorecard, update_scorecard
from evh.runs.scores import rescore_free
from evh.scoring import ScorerSpec
from evh.views import Inspector, Selection, Sheet, Subject
from evh.views.run_table import RunTable
from evh.workflows.evaluate.calls import Calls, give_expected, plan_arms
from evh.workflows.evaluate.failures import keeping_first_error, require_an_answer
from evh.workflows.evaluate.given_arms import OpenedArm, open_arm
from evh.workflows.evaluate.items import EVAL_TAG, ensure_capture, ensure_dataset, ensure_labels
from evh.workflows.evaluate.scorecard_flags import ScorecardFlags
from evh.workflows.evaluate.source import Source

MOST_TO_SLICE = 5000  # items; with more the slices take time that shows, so they are left to `evh inspect`


class _Prepared(NamedTuple):
    """What is stored before anything is called."""

    dataset: Dataset
    scorecard: Scorecard
    arms: list[str]  # the baseline first
    recorded: dict[str, Run]
    planned: list[PlannedArm]  # the arms to call, and the recorded ones if they are to be judged


def evaluate_source(
    project: Project, source: Source, flags: ScorecardFlags, calls: Calls, dataset: str | None, limit: int
) -> Sheet:
    """Capture a source, freeze and label its items, record or call its arms, and give their sheet.

    All that can be refused comes first, and is stored as one, so that a refusal writes nothing and pays for nothing.
    """
    if limit < 0:
        raise Refused("The number of rows cannot be negative.")
    prepare = project.batch()(partial(_prepare, project, source, flags, calls, dataset))
    try:
        prepared = prepare()
    except Taken:  # The same command finished elsewhere meanwhile, so its work can be reused.
        with project.lock():
            prepared = prepare()
    runs = prepared.recorded | _run_all(prepared, calls)
    rescore_free(project, prepared.dataset, prepared.scorecard)
    run_table = RunTable(project, prepared.dataset, [runs[name] for name in prepared.arms], Subject())
    return Inspector(run_table).sheet(Selection(limit=limit, slices=run_table.dataset.items <= MOST_TO_SLICE))


def _run_all(prepared: _Prepared, calls: Calls) -> dict[str, Run]:
    planned = prepared.planned
    if planned and calls.until_decided and not calls.is_retry:
        return _run_until_decided(planned, prepared.arms[0], calls)

    def run_one(arm: PlannedArm) -> Result:
        with keeping_first_error(arm, calls.first_errors):
            result = run_planned(arm)
        require_an_answer(result.run, calls.first_errors)
        return result

    return {result.run.arm: result.run for result in run_grid(planned, run_one)}


def _run_until_decided(planned: list[PlannedArm], baseline: str, calls: Calls) -> dict[str, Run]:
    from evh.runs.until_decided import run_until_decided

    with ExitStack() as stack:
        for arm in planned:
            stack.enter_context(keeping_first_error(arm, calls.first_errors))
        results = run_until_decided(planned, baseline=baseline)
    for result in results:
        require_an_answer(result.run, calls.first_errors)
    return {result.run.arm: result.run for result in results}


def _prepare(project: Project, source: Source, flags: ScorecardFlags, calls: Calls, name: str | None) -> _Prepared:
    capture = ensure_capture(project, source.capture_request())
    contents = source.contents(capture)
    dataset = ensure_dataset(project, capture, contents, source.origin, name, flags.cluster_by)
    give_expected(calls.scorers, capture, has_expected=contents.has_expected)
    recordings = {} if calls.is_retry else contents.arms
    arms = _in_order(recordings, calls.arms, flags.baseline)
    if calls.until_decided and len(arms) < 2 and not calls.is_retry:
        raise Refused("Running until decided needs two arms or more.", "The first is the baseline.")
    opened = {
        arm: open_arm(project, arm, given, dataset, calls.code, contents.classes) for arm, given in calls.arms.items()
    }
    flags = replace(
        flags,
        scorers=_with_recorded(flags.scorers, contents.recorded_scorers),
        baseline=arms[0] if flags.baseline or len(arms) > 1 else None,
    )
    primary = flags.primary(read_scorecard(dataset, project=project))
    # A function takes its right answers from the data, so the labels are shaped for the first other scorer.
    reads_labels = next((spec for spec in (primary, *flags.scorers) if spec.type != "function"), primary)
    labels = ensure_labels(project, dataset, capture, reads_labels) if contents.has_expected else None

    def change(scorecard: Scorecard) -> Scorecard:
        return _joined(project, flags.apply(scorecard, dataset, labels), opened.values())

    scorecard = update_scorecard(project, dataset, change, "eval")
    scorers = flags.for_configs(primary)
    configs = {
        arm: Config(provider="recorded", scorers=scorers, recording=recordings[arm])
        for arm in arms
        if arm in recordings
    }
    results = record_arms(project, dataset, configs, scorecard, partial(_was_made_here, project))
    if any(spec.model for spec in scorers):
        opened |= {arm: OpenedArm(config) for arm, config in configs.items()}
    planned = plan_arms(
        project, dataset, {arm: opened[arm] for arm in arms if arm in opened}, scorers, scorecard, calls
    )
    if calls.before_calls:
        calls.before_calls(estimate_grid(planned))
    return _Prepared(dataset, scorecard, arms, {result.run.arm: result.run for result in results}, planned)


def _joined(project: Project, scorecard: Scorecard, arms: Iterable[OpenedArm]) -> Scorecard:
    """With the scorers that the arms' own configs name."""
    for config, _ in arms:
        scorecard = scorecard.joined_by(config.scorers, Adapter.today(project, config.adapter))
    return scorecard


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


def _in_order(recorded: Collection[str], called: Collection[str], baseline: str | None) -> list[str]:
    """The arms' names, the baseline first."""
    for name in called:
        if name in recorded:
            raise Refused(f"{name!r} names both a column of answers and an arm to call.", "Rename the arm.")
    arms = [*recorded, *called]
    if baseline is None:
        return arms
    name = baseline if baseline in arms else name_from(baseline)
    if name not in arms:
        raise unknown("arm", baseline, arms)
    return list(dict.fromkeys([name, *arms]))


def _was_made_here(project: Project, run: Run) -> bool:
    return project.has(Dataset, run.dataset.name) and EVAL_TAG in project.load(Dataset, run.dataset.name).tags
