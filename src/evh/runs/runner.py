"""Running an arm on a dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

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
from evh.runs.answer_cache import Budget
from evh.runs.arms.base import Arm
from evh.runs.arms.python import PythonArm
from evh.runs.call_arm import ask_all, clear_leftovers
from evh.runs.clusters import item_clusters
from evh.runs.config import Config, Recording, as_written, config_path, load_config, with_scorer
from evh.runs.cost_estimate import CostEstimate, estimate_arm, estimate_judges
from evh.runs.plan import Plan
from evh.runs.recorded_outputs import read_outputs
from evh.runs.run import Result, Run
from evh.runs.scorecard import Scorecard, read_scorecard, scorers_named, update_scorecard
from evh.runs.scores import open_judges, rescore_free, score_run
from evh.scoring import Output

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls

MOST_REPEATS = 10_000
ARM_PLUGINS = "evh.arms"


def run_arm(
    config: StrPath,
    dataset: Dataset | str | None = None,
    *,
    labels: str | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    max_cost: float | None = None,
    limit: int | None = None,
    fresh: bool = False,
    scheduler: str | None = None,
    scorecard: Scorecard | None = None,
    project: ProjectLike = None,
) -> Result:
    """Run a config, by name or file, and score it. The same call again resumes, and reuses the answers it has.

    `scheduler` is the address of a Dask scheduler, whose workers then make the arm's calls. The config's scorers join
    the dataset's scorecard, unless another `scorecard` is given: the run is then scored by that, just as it is.
    """
    allowed = Budget(concurrency, max_cost, fresh)
    plan, arm = _plan(Project.find(project), config, dataset, labels, repeat, limit, allowed, scorecard)
    judges = _judges(plan, allowed)
    if run := plan.finished:
        note(f"The run {run.name} is finished already{'; --fresh asks again' * bool(arm)}.")
    else:
        for judge in judges:
            judge.arm.prepare()
        run = _ask(plan, arm, _for_arm(allowed, arm, judges), scheduler) if arm else _replay([plan])[0]
    clear_leftovers(plan.project, run)
    allowed.spent = run.charged
    with _joining(plan) if scorecard is None else nullcontext():
        named = [judge.spec.name for judge in judges]
        scoring = score_run(plan.project, run, plan.dataset, plan.scorecard, plan.adapter, judges=named, budget=allowed)
    return Result(run, scoring)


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


def _for_arm(allowed: Budget, arm: Arm, judges: list["JudgeCalls"]) -> Budget:
    if allowed.max_cost is None or not judges or not isinstance(arm, PythonArm):
        return allowed
    note("--max-cost covers only the judges: evh cannot see what a Python arm spends.")
    return replace(allowed, max_cost=None)


def _ask(plan: Plan, arm: Arm, allowed: Budget, scheduler: str | None) -> Run:
    if scheduler is None:
        return ask_all(plan, arm, allowed)
    from evh.runs.call_on_cluster import on_cluster

    with on_cluster(plan, arm, scheduler) as spread:
        return ask_all(plan, spread, allowed)


def dry_run(
    config: StrPath,
    dataset: Dataset | str | None = None,
    *,
    labels: str | None = None,
    repeat: int = 1,
    limit: int | None = None,
    fresh: bool = False,
    scorecard: Scorecard | None = None,
    project: ProjectLike = None,
) -> CostEstimate:
    """What `run_arm` would ask and could cost. Nothing is called or written."""
    allowed = Budget(fresh=fresh)
    plan, arm = _plan(Project.find(project), config, dataset, labels, repeat, limit, allowed, scorecard)
    result, judges = CostEstimate(plan.arm, plan.dataset.name, len(plan.positions)), _judges(plan, allowed)
    return estimate_judges(result, judges, estimate_arm(result, plan, arm) if arm else _recorded([plan])[0])


def _judges(plan: Plan, allowed: Budget) -> list["JudgeCalls"]:
    named = [spec for spec in plan.config.scorers if plan.scorecard.scorer(spec.name)]
    return list(open_judges(plan.project, named, plan.dataset, plan.labels, plan.arm, allowed).values())


def _plan(
    project: Project,
    config_name: StrPath,
    dataset: Dataset | str | None,
    labels: str | None,
    repeat: int,
    limit: int | None,
    allowed: Budget,
    scorecard: Scorecard | None,
) -> tuple[Plan, Arm | None]:
    for flag, value in (("repeat", repeat), ("limit", limit)):
        if value is not None and value < 1:
            raise Refused(f"--{flag} must be 1 or more, not {value}.")
    if repeat > MOST_REPEATS:
        raise Refused(f"--repeat may be at most {MOST_REPEATS:,}, not {repeat}.")
    name, config = load_config(project, config_name)
    allowed.concurrency = allowed.concurrency or config.concurrency
    dataset = find_dataset(project, dataset)
    card = scorecard or read_scorecard(dataset, labels=labels, project=project)
    if config.recording:
        if repeat > 1:
            raise Refused("A recorded arm has only the answers that were recorded, so it cannot be repeated.")
        plan, arm = _recorded_plan(project, name, config, dataset, card, limit), None
    else:
        adapter = Adapter.today(project, config.adapter)
        arm = _open_arm(project, config, adapter, allowed.concurrency, dataset)
        config = arm.as_run(config)
        plan = Plan(project, name, config, adapter, dataset, card, arm.answers_hash, repeat, limit, allowed.fresh)
    if scorecard is None:
        plan.scorecard = card.joined_by(config.scorers, plan.adapter)
    item_clusters(dataset, card.cluster_by)  # A field that is missing is refused before anything is paid for.
    return plan, arm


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
        flagged = with_scorer(card.joined_by(scorers, adapter).scorers, scorer, extract, decision)[0]  # type: ignore[arg-type]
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


def _recorded(plans: list[Plan]) -> list[list[Output]]:
    first = plans[0]
    assert first.config.recording is not None
    found = read_outputs(plans, [first.project.load(Capture, each) for each in first.config.recording.captures])
    if first.limit is None:
        return found
    chosen = {first.dataset.keys.ids[at] for at in first.positions}
    return [[each for each in outputs if each.id in chosen] for outputs in found]


def _replay(plans: list[Plan]) -> list[Run]:
    found = _recorded(new) if (new := [plan for plan in plans if not plan.finished]) else []
    return [plan.finished or plan.commit(found.pop(0)) for plan in plans]  # Each arm's outputs are let go once written.
