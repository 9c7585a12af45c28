"""Running an arm on a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from evh.datasets import Dataset, find_dataset
from evh.execution.plugins import entry_points
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import command
from evh.project.hashing import hash_value
from evh.project.progress import note
from evh.runs.adapters import Adapter
from evh.runs.answer_cache import CallSettings
from evh.runs.arm_dependencies import deps_hash, unload_arm_code
from evh.runs.arms.base import Arm
from evh.runs.arms.python import PythonArm
from evh.runs.call_arm import ask_all, clear_leftovers
from evh.runs.clusters import item_clusters
from evh.runs.config import (
    Config,
    NamedConfig,
    one_config,
)
from evh.runs.cost_cap import arm_ledger
from evh.runs.cost_estimate import CostEstimate, estimate_arm, estimate_judges
from evh.runs.plan import Plan
from evh.runs.recorded_arms import recorded_outputs, recorded_plan, replay_recorded
from evh.runs.run import Result, Run, arm_and_steps, run_of_arm
from evh.runs.scorecard import Scorecard, read_scorecard, scorers_named, update_scorecard
from evh.runs.scores import open_judges, rescore_free, score_run
from evh.scoring import ScorerSpec

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls

MOST_REPEATS = 10_000
ARM_PLUGINS = "evh.arms"


class PlannedArm(NamedTuple):
    """An arm that is ready to be run."""

    plan: Plan
    arm: Arm | None  # None for a recorded one
    settings: CallSettings
    joins_scorecard: bool = False  # whether its config's scorers are yet to be added to the dataset's
    outside_cap: bool = False  # whether the user has been told that the cost cap bounds only other arms


def run_planned(planned: PlannedArm, scheduler: str | None = None) -> Result:
    """Ask an arm for the answers that it lacks, and score its run. The judges that its config names are asked."""
    plan, arm, settings = planned.plan, planned.arm, planned.settings
    with settings.budget:
        if arm and (run := plan.finished):
            advice = "" if plan.fresh else f": reusing its {run.outputs:,} answers; --fresh asks again"
            note(f"The run {run.name} is finished already{advice}.")
            return score_planned(planned, run, 0)
        check_calls(planned)
        run, calls = _ask(plan, arm, settings, scheduler) if arm else (replay_recorded([plan])[0], 0)
        return score_planned(planned, run, calls)


def check_calls(planned: PlannedArm, *, also_judge: str | None = None) -> None:
    """Refuse a judge or a cost cap that could not work, before the arm is paid for."""
    judges = _judges(planned.plan, planned.settings, also_judge)
    for judge in judges:
        judge.arm.prepare()
    if planned.arm and planned.settings.budget.max_cost is not None and not planned.outside_cap:
        _check_cost_cap(planned.arm, has_judges=bool(judges))


def score_planned(planned: PlannedArm, run: Run, calls: int, *, also_judge: str | None = None) -> Result:
    """Score an arm's run, for which `calls` were made just now. `also_judge` is asked beside its config's judges."""
    plan, settings = planned.plan, planned.settings
    judges = [spec.name for spec in _judge_specs(plan, also_judge)]
    clear_leftovers(plan.project, run)
    settings.budget.runs_made.add(run.name)
    if arm_ledger(run.folder).exists():  # Else a command that has ended paid for it.
        settings.budget.count(arm_ledger(run.folder), run.charged)
    if "failed" in run.statuses and not plan.fresh:
        settings.budget.keep(arm_ledger(run.folder))
    with _joining(plan) if planned.joins_scorecard else nullcontext():
        scoring = score_run(
            plan.project, run, plan.dataset, plan.scorecard, plan.adapter, judges=judges, settings=settings
        )
    return Result(run, scoring, calls)


@contextmanager
def _joining(plan: Plan) -> Iterator[None]:
    """Add an arm's scorers to the scorecard before its run is scored, and afterwards score the other arms by them."""
    project, dataset = plan.project, plan.dataset
    before = read_scorecard(dataset, project=project)
    join = partial(Scorecard.joined_by, scorers=plan.config.scorers, adapter=plan.adapter)
    after = update_scorecard(project, dataset, join, f"config of {plan.arm}")
    yield
    if after.version == before.version:
        return
    rescore_free(project, dataset, after)
    named = scorers_named(plan.config.scorers, plan.adapter)
    first = named[0].name if named else after.primary.name  # An adapter may bring only its `same`.
    if first != after.primary.name and before.scorer(first) is None:
        promote = command("scorecard", "--dataset-id", dataset.name, "--primary", first)
        note(f"The scorer {first} joins the scorecard, whose primary stays {after.primary.name}. To change: {promote}")


def _check_cost_cap(arm: Arm, *, has_judges: bool) -> None:
    if has_judges and not arm.calls_models:
        note("--max-cost covers only the judges: evh cannot see what a Python arm spends.")
    else:
        arm.check_cost_cap()


def _ask(plan: Plan, arm: Arm, settings: CallSettings, scheduler: str | None) -> tuple[Run, int]:
    if scheduler is None:
        return ask_all(plan, arm, settings)
    from evh.runs.call_on_cluster import on_cluster

    with on_cluster(plan, arm, scheduler) as cluster_arm:
        return ask_all(plan, cluster_arm, settings)


def dry_run(
    config: StrPath | NamedConfig,
    dataset: Dataset | str | None = None,
    *,
    labels: str | None = None,
    repeat: int = 1,
    limit: int | None = None,
    fresh: bool = False,
    reuse: bool = False,
    scorecard: Scorecard | None = None,
    project: ProjectLike = None,
) -> CostEstimate:
    """Count what `run_arm` would ask and could cost. Nothing is called or written.

    Args:
        config: NAME for data/configs/NAME.yaml, a YAML file, or one arm that was loaded from such a file.
        dataset: The dataset. Default: the only one.
        labels: Another label set, for judges that see the accepted answers.
        repeat: How many times each item would be asked.
        limit: Count only this many items, drawn by hash.
        fresh: Count as if no answer were reused.
        reuse: Count as if a finished run of a Python or agent arm were reused.
        scorecard: The one that would score it. Default: the dataset's.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The calls to the arm and its judges, and the most that they could cost.

    Raises:
        Refused: The config or an argument cannot work.
    """
    settings = CallSettings(fresh=fresh, reuse=reuse)
    return estimate_planned(
        plan_one(Project.find(project), config, dataset, labels, repeat, limit, settings, scorecard)
    )


def estimate_planned(planned: PlannedArm) -> CostEstimate:
    """What `run_planned` would ask and could cost."""
    plan, arm, settings = planned.plan, planned.arm, planned.settings
    estimate = CostEstimate(plan.arm, plan.dataset.name, len(plan.positions))
    judges = _judges(plan, settings)
    outputs = estimate_arm(estimate, plan, arm) if arm else recorded_outputs(plan)
    return estimate_judges(estimate, judges, outputs)


def _judge_specs(plan: Plan, also: str | None) -> list[ScorerSpec]:
    named = [spec for spec in plan.config.scorers if plan.scorecard.scorer(spec.name)]
    return [spec for spec in (*named, *plan.scorecard.scorers) if spec.model and (spec in named or spec.name == also)]


def _judges(plan: Plan, settings: CallSettings, also: str | None = None) -> list["JudgeCalls"]:
    specs = [_before_the_run(plan, spec) for spec in _judge_specs(plan, also)]
    return list(open_judges(plan.project, specs, plan.dataset, plan.labels, plan.arm, settings).values())


def _before_the_run(plan: Plan, spec: ScorerSpec) -> ScorerSpec:
    """What a judge will call ARM~1 is that arm's latest run, until the new one is made."""
    arm, steps = arm_and_steps(spec.against or "")
    if arm != plan.arm or not steps or plan.limit is not None or plan.finished:
        return spec
    rival = run_of_arm(plan.runs, plan.dataset, f"{arm}~{steps - 1}")
    return msgspec.structs.replace(spec, against=rival.name) if rival else spec


def plan_one(
    project: Project,
    config: StrPath | NamedConfig,
    dataset: Dataset | str | None,
    labels: str | None,
    repeat: int,
    limit: int | None,
    settings: CallSettings,
    scorecard: Scorecard | None,
) -> PlannedArm:
    """`plan_arm` for a config and a dataset as a caller names them."""
    check_counts(repeat, limit)
    named = config if isinstance(config, NamedConfig) else one_config(project, config)
    dataset = find_dataset(project, dataset)
    card = scorecard or read_scorecard(dataset, labels=labels, project=project)
    planned = plan_config(project, named, dataset, card, settings, repeat=repeat, limit=limit)
    if scorecard is None:
        planned.plan.scorecard = card.joined_by(planned.plan.config.scorers, planned.plan.adapter)
    return planned._replace(joins_scorecard=scorecard is None)


def plan_config(
    project: Project,
    named: NamedConfig,
    dataset: Dataset,
    scorecard: Scorecard,
    settings: CallSettings,
    *,
    repeat: int,
    limit: int | None,
) -> PlannedArm:
    """`plan_arm` for a config from a file, which the run remembers."""
    planned = plan_arm(project, named.name, named.config, dataset, scorecard, settings, repeat=repeat, limit=limit)
    if planned.arm:
        planned.plan.config_file = named.file
    return planned


def check_counts(repeat: int, limit: int | None) -> None:
    """Refuse a number of tries or of items that makes no sense."""
    for flag, value in (("repeat", repeat), ("limit", limit)):
        if value is not None and value < 1:
            raise Refused(f"--{flag} must be 1 or more, not {value}.")
    if repeat > MOST_REPEATS:
        raise Refused(f"--repeat may be at most {MOST_REPEATS:,}, not {repeat}.")


def plan_arm(
    project: Project,
    name: str,
    config: Config,
    dataset: Dataset,
    scorecard: Scorecard,
    settings: CallSettings,
    *,
    repeat: int = 1,
    limit: int | None = None,
    arm: Arm | None = None,
) -> PlannedArm:
    """Get an arm ready to run, or refuse it. Nothing is called or written. By default `arm` is the config's."""
    settings = replace(settings, concurrency=settings.concurrency or config.concurrency)
    unload_arm_code(project)
    if config.recording:
        if repeat > 1:
            raise Refused("A recorded arm has only the answers that were recorded, so it cannot be repeated.")
        plan = recorded_plan(project, name, config, dataset, scorecard, limit)
    else:
        adapter = Adapter.today(project, config.adapter)
        arm = arm or _open_arm(project, config, adapter, settings.concurrency, dataset)
        config = arm.as_run(config)
        plan = Plan(project, name, config, adapter, dataset, scorecard, arm.answers_hash, repeat, limit, settings.fresh)
        plan.just_made = frozenset(settings.budget.runs_made)
        runs_code = bool(config.agent) or not config.model  # which may read anything
        plan.reuse = settings.reuse or config.deps is not None or not runs_code
        if config.deps:
            plan.deps_hash = deps_hash(project, config.deps)
            plan.answers_hash = hash_value([arm.answers_hash, plan.deps_hash])
    plan.max_cost = settings.budget.max_cost
    item_clusters(dataset, scorecard.cluster_by)  # A field that is missing is refused before anything is paid for.
    return PlannedArm(plan, arm, settings)


def _open_arm(
    project: Project, config: Config, adapter: Adapter | None, concurrency: int | None, dataset: Dataset
) -> Arm:
    if config.agent:
        arm: Arm = entry_points(ARM_PLUGINS)[config.provider].load()(project, config, dataset)
        return arm
    if config.model:
        from evh.runs.arms.model import ModelArm

        return ModelArm(config, concurrency, dataset)
    return PythonArm(config, adapter)
