"""Running an arm on a dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from evh.captures import Capture
from evh.datasets import Dataset, find_dataset
from evh.datasets.dataset import origin_captures
from evh.datasets.source_records import find_captures
from evh.execution.plugins import entry_points
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import command
from evh.project.hashing import hash_value
from evh.project.progress import note
from evh.project.yaml_files import dump_yaml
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
    Recording,
    as_written,
    config_path,
    load_config,
    one_config,
    with_scorer,
)
from evh.runs.cost_cap import arm_ledger
from evh.runs.cost_estimate import CostEstimate, estimate_arm, estimate_judges
from evh.runs.plan import Plan
from evh.runs.recorded_outputs import read_outputs
from evh.runs.run import Result, Run
from evh.runs.run_writer import RunWriter
from evh.runs.scorecard import Scorecard, read_scorecard, scorers_named, update_scorecard
from evh.runs.scores import open_judges, rescore_free, score_run
from evh.scoring import Output, ScorerSpec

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
        run, calls = _ask(plan, arm, settings, scheduler) if arm else (_replay([plan])[0], 0)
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
    first = scorers_named(plan.config.scorers, plan.adapter)[0].name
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
    config: StrPath,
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
        config: NAME for data/configs/NAME.yaml, or a YAML file.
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
    specs = _judge_specs(plan, also)
    return list(open_judges(plan.project, specs, plan.dataset, plan.labels, plan.arm, settings).values())


def plan_one(
    project: Project,
    config_name: StrPath,
    dataset: Dataset | str | None,
    labels: str | None,
    repeat: int,
    limit: int | None,
    settings: CallSettings,
    scorecard: Scorecard | None,
) -> PlannedArm:
    """`plan_arm` for a config and a dataset as a caller names them."""
    check_counts(repeat, limit)
    named = one_config(project, config_name)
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
        plan = _recorded_plan(project, name, config, dataset, scorecard, limit)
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


def arm_from_capture(
    dataset: Dataset | str | None,
    capture: Capture | str | None,
    name: str,
    *,
    like: StrPath | None = None,
    field: str | None = None,
    labels: str | None = None,
    scorer: str | None = None,
    extract: str | Sequence[str] | None = None,
    decision: str | None = None,
    project: ProjectLike = None,
) -> Result:
    """Make an arm of what production answered: in `field`, or as the adapter of the config `like` reads it."""
    project = Project.find(project)
    dataset = find_dataset(project, dataset)
    if capture is None and any(origins := origin_captures(project, dataset)) and not all(origins):
        raise Refused(f"Some items of {dataset.name!r} came from no capture.", "Give a --capture that holds them all.")
    source, *others = find_captures(project, capture, dataset)
    model = load_config(project, like)[1] if like else Config(provider="recorded")
    adapter, card = Adapter.today(project, model.adapter), read_scorecard(dataset, labels=labels, project=project)
    scorers, has_flags = model.scorers, bool(scorer or extract or decision)
    if has_flags:
        flagged = with_scorer(card.joined_by(scorers, adapter).scorers, scorer, extract, decision)[0]
        scorers = [
            msgspec.structs.replace(flagged, or_whole=None),
            *(each for each in scorers if each.name != flagged.name),
        ]

    def change(scorecard: Scorecard) -> Scorecard:
        if has_flags:
            scorecard = scorecard.with_primary(scorers[0].lent(), adapter)
        return scorecard.joined_by(scorers, adapter)

    hashes: dict[str, str | None] = {each.name: each.hash for each in others}
    recording = Recording(source.name, source.hash, field, other_captures=hashes)
    config = Config(provider="recorded", adapter=model.adapter, scorers=scorers, recording=recording)
    with project.batch():
        in_force = update_scorecard(project, dataset, change, f"config of {name}")
        (result,) = record_arms(project, dataset, {name: config}, change(card))
    if in_force.version != card.version:
        rescore_free(project, dataset, in_force)
    return result


def record_arms(
    project: Project,
    dataset: Dataset,
    configs: Mapping[str, Config],
    scorecard: Scorecard,
    may_replace: Callable[[Run], bool] = lambda _: True,
) -> list[Result]:
    """Write recorded configs over the same captures, and run them. No judge is asked, and a refusal writes nothing.

    A config is replaced only if it is just as it was written for a run, so nothing that a person typed is lost.
    """

    def written(config: Config) -> bytes:
        return dump_yaml(as_written(project, config))

    with project.batch():
        plans = [_recorded_plan(project, name, config, dataset, scorecard) for name, config in configs.items()]
        for plan in plans:
            path, new = config_path(project, plan.arm), written(plan.config)
            earlier = (run for run in plan.runs if run.arm == plan.arm and run.config.recording and may_replace(run))
            ours = chain([new], (written(run.config) for run in earlier))
            for taken in (path, path.with_suffix(".yml")):
                if taken.is_file() and taken.read_bytes() not in ours:
                    hint = "Choose another name, or remove that file."
                    raise Refused(f"The name {plan.arm!r} is taken by {project.relative(taken)}.", hint)
            project.write_file(path, new)
        runs = zip(plans, _replay(plans), strict=True)
        return [Result(run, score_run(project, run, dataset, scorecard, plan.adapter)) for plan, run in runs]


def _recorded_plan(
    project: Project, name: str, config: Config, dataset: Dataset, scorecard: Scorecard, limit: int | None = None
) -> Plan:
    assert config.recording is not None
    capture, *others = (project.load(Capture, each) for each in config.recording.captures)
    hashes = {each.name: each.hash for each in others}
    recording = msgspec.structs.replace(config.recording, capture_hash=capture.hash, other_captures=hashes)
    adapter = Adapter.today(project, config.adapter)
    answers = hash_value([recording, adapter and adapter.code_hash()])
    config = msgspec.structs.replace(config, recording=recording)
    return Plan(project, name, config, adapter, dataset, scorecard, answers, limit=limit)


def recorded_outputs(plan: Plan) -> list[Output]:
    """All of a recorded arm's outputs."""
    return [output for (batch,) in _recorded([plan]) for output in batch]


def _recorded(plans: list[Plan]) -> Iterator[list[list[Output]]]:
    """Each plan's recorded outputs, a batch at a time."""
    first = plans[0]
    assert first.config.recording is not None
    batches = read_outputs(plans, [first.project.load(Capture, each) for each in first.config.recording.captures])
    if first.limit is None:
        return batches
    chosen = {first.dataset.keys.ids[at] for at in first.positions}
    return ([[output for output in outputs if output.id in chosen] for outputs in batch] for batch in batches)


def _replay(plans: list[Plan]) -> list[Run]:
    """Each plan's run. Users' code may rest on anything, so what it read is read again, and kept if it differs."""
    unsure = [plan for plan in plans if not plan.standing or _reads_with_code(plan)]
    runs = {plan.arm: plan.standing for plan in plans if plan.standing}
    with ExitStack() as stack:
        drafts = [stack.enter_context(plan.project.draft(Run, plan.run_id)) for plan in unsure]
        writers = [RunWriter(draft, plan.describe(), plan.adapter) for draft, plan in zip(drafts, unsure, strict=True)]
        for batch in _recorded(unsure) if unsure else ():
            for writer, outputs in zip(writers, batch, strict=True):
                writer.add(outputs)
        for plan, writer in zip(unsure, writers, strict=True):
            runs[plan.arm] = writer.commit(unless_like=plan.standing)
    return [runs[plan.arm] for plan in plans]


def _reads_with_code(plan: Plan) -> bool:
    return plan.adapter is not None and plan.adapter.has("recorded_output")
