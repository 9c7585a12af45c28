"""Running several arms as one job: under one cost cap and one progress display, and none before all are checked."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from evh.datasets import Dataset, find_dataset
from evh.project import Project, Refused, StrPath
from evh.project.progress import note, progress
from evh.runs.answer_cache import CallSettings
from evh.runs.arms.base import check_fields
from evh.runs.call_arm import answer_cache, checked_keys
from evh.runs.config import NamedConfig, load_configs
from evh.runs.cost_cap import Budget, arm_ledger, judges_ledger
from evh.runs.cost_estimate import CostEstimate
from evh.runs.plan import Plan
from evh.runs.run import Result, Run
from evh.runs.runner import (
    PlannedArm,
    check_calls,
    check_counts,
    estimate_planned,
    plan_config,
    run_planned,
)
from evh.runs.scorecard import read_scorecard
from evh.scoring import ScorerSpec


def plan_grid(
    project: Project,
    configs: Sequence[StrPath],
    dataset: Dataset | str | None,
    settings: CallSettings,
    *,
    labels: str | None = None,
    repeat: int = 1,
    limit: int | None = None,
) -> list[PlannedArm]:
    """Get every arm of these configs ready to run, on one scorecard, or refuse. Nothing is called or written."""
    check_counts(repeat, limit)
    arms = [arm for config in configs for arm in load_configs(project, config)]
    _check_comparable(arms)
    dataset = find_dataset(project, dataset)
    scorecard = read_scorecard(dataset, labels=labels, project=project)
    planned = [plan_config(project, arm, dataset, scorecard, settings, repeat=repeat, limit=limit) for arm in arms]
    for each in planned:
        scorecard = scorecard.joined_by(each.plan.config.scorers, each.plan.adapter)
    for each in planned:
        each.plan.scorecard = scorecard
    return [each._replace(joins_scorecard=True) for each in planned]


def _check_comparable(arms: Sequence[NamedConfig]) -> None:
    if not arms:
        raise Refused("No config is named.", "Give --config NAME or --config FILE.yaml.")
    names = set[str]()
    first_use: dict[str, tuple[str, ScorerSpec]] = {}
    for arm in arms:
        if arm.name in names:
            raise Refused(f"Two arms would be called {arm.name!r}.", "An arm is named after its file, so rename one.")
        names.add(arm.name)
        for spec in arm.config.scorers:
            other_arm, other = first_use.setdefault(spec.name, (arm.name, spec))
            if other.measure != spec.measure:
                raise Refused(
                    f"{other_arm} and {arm.name} have different scorers called {spec.name!r}.",
                    "One scorer measures every arm. Make the two equal, or give each a `name` of its own.",
                )


def run_grid(planned: Sequence[PlannedArm], run_one: Callable[[PlannedArm], Result] = run_planned) -> list[Result]:
    """Run and score arms that were planned with one `CallSettings`, each by `run_one`. The results keep their order."""
    if len(planned) < 2:
        return list(map(run_one, planned))
    results: dict[str, Result] = {}
    budget = planned[0].settings.budget
    with budget:
        planned = prepare_grid(planned)
        with progress(f"All {len(planned)} arms", sum(_answers(each.plan) for each in planned)) as task:
            for each in _rivals_first(planned):
                results[each.plan.arm] = run_one(each)
                task.done += _answers(each.plan)
    return [results[each.plan.arm] for each in planned]


def prepare_grid(planned: Sequence[PlannedArm]) -> list[PlannedArm]:
    """Refuse whatever would stop a later arm, and count what each has spent already. Do it before any call."""
    planned = _sharing_the_cap(planned)
    for each in planned:
        # On a copy, since a plan remembers the project's runs, and must see those that the arms before it make.
        ahead = _without_awaited_judges(each, planned)
        _count_earlier_spending(ahead.plan, each.settings.budget)
        _check_arm(ahead)
    return planned


def estimate_grid(planned: Sequence[PlannedArm]) -> list[CostEstimate]:
    """What each arm and its judges would ask and could cost. Nothing is called or written."""
    estimates = []
    for each in planned:
        ahead = _without_awaited_judges(each, planned)
        estimate = estimate_planned(ahead)
        if awaited := len(each.plan.scorecard.scorers) - len(ahead.plan.scorecard.scorers):
            estimate.judge_calls += 2 * awaited * _answers(each.plan)  # Each pair is asked in both orders.
            estimate.input_tokens = estimate.cost_at_most = None
        estimates.append(estimate)
    return estimates


def _answers(plan: Plan) -> int:
    return len(plan.positions) * plan.repeats


def _rivals_first(planned: Sequence[PlannedArm]) -> list[PlannedArm]:
    """A judge that compares answers needs the other arm's run."""
    rivals = {spec.against for each in planned for spec in each.plan.config.scorers}
    return sorted(planned, key=lambda each: each.plan.arm not in rivals)


def _without_awaited_judges(one: PlannedArm, planned: Sequence[PlannedArm]) -> PlannedArm:
    """A copy, less its judges that compare with another of these arms, whose run is yet to be made."""
    plan = one.plan
    others = {each.plan.arm for each in planned} - {plan.arm}
    awaited = {spec.name for spec in plan.config.scorers if spec.against in others}
    return one._replace(plan=replace(plan, scorecard=plan.scorecard.without(awaited)))


def _sharing_the_cap(planned: Sequence[PlannedArm]) -> list[PlannedArm]:
    """An arm whose spending cannot be seen may stand beside those that the cap does bound."""
    unseen = [each.plan.arm for each in planned if each.arm and not each.arm.calls_models]
    any_model = any(each.arm and each.arm.calls_models for each in planned)
    any_judge = any(spec.model for each in planned for spec in each.plan.config.scorers)
    if planned[0].settings.budget.max_cost is None or not unseen or not (any_model or any_judge):
        return list(planned)
    note(f"--max-cost does not cover {', '.join(unseen)}: evh cannot see what a Python arm spends.")
    return [each._replace(outside_cap=each.plan.arm in unseen) for each in planned]


def _count_earlier_spending(plan: Plan, budget: Budget) -> None:
    """Else an early arm could spend again what a later one spent before the command was stopped."""
    if budget.max_cost is None:
        return
    run = plan.standing if plan.config.recording else plan.finished
    if run:
        budget.count(arm_ledger(run.folder))
        budget.count(judges_ledger(run.folder))
    elif not plan.config.recording:
        budget.count(arm_ledger(plan.project.folder(Run, plan.run_id)), plan.spent_before)


def _check_arm(planned: PlannedArm) -> None:
    plan, arm = planned.plan, planned.arm
    if arm and plan.finished:
        return
    check_calls(planned)
    if arm is None:
        return
    check_fields(plan.dataset, arm.fields)
    if arm.calls_models and answer_cache(plan, checked_keys(plan, arm)).missing:
        arm.prepare()
