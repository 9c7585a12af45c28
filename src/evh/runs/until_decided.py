"""Running arms only until their verdicts are in. `sequential_test` has the rounds and the rule."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from msgspec import structs

from evh.labels.design import item_design
from evh.project import Refused, Stopped
from evh.project.errors import command
from evh.runs.answer_cache import run_lock
from evh.runs.anytime_figures import any_time_of
from evh.runs.clusters import item_clusters
from evh.runs.grid import prepare_grid
from evh.runs.item_index import ItemIndex
from evh.runs.plan import Plan
from evh.runs.promotions import promoted_run
from evh.runs.recorded_arms import recorded_outputs
from evh.runs.run import Result, Run, Stopping, arm_and_steps, find_run, latest_runs
from evh.runs.run_scores import RunScores
from evh.runs.runner import PlannedArm, check_calls, run_planned, score_planned
from evh.runs.score_sources import CalledRun, FinishedRun, NewRun, RecordedRun
from evh.runs.sequential_test import (
    ArmProgress,
    Order,
    ScoreSource,
    SequentialTest,
    ask_in_rounds,
    random_order,
    rounds,
)

SEED = 0  # One order for every arm, so that runs which stopped at different points still share their first items.


def run_until_decided(
    planned: Sequence[PlannedArm],
    *,
    baseline: str | None = None,
    margin: float | None = None,
    scheduler: str | None = None,
) -> list[Result]:
    """Ask arms for items in a random order, until each has a verdict on the primary scorer or is surely beaten.

    An arm whose whole run is there already, or costs nothing, is not cut short.

    Args:
        planned: The arms, all on one dataset, one scorecard and one budget.
        baseline: One of them, or a stored run or its arm. Default: the scorecard's, else the oldest arm. If that
            is the only one of them, it is compared with its own last complete run.
        margin: A loss that is acceptable, so that `no_worse` ends a run too. Default: the scorecard's.
        scheduler: The address of a Dask scheduler, whose workers then make the arms' calls.

    Returns:
        A result for each arm, in the same order. Its run's `stopping` says how it ended.

    Raises:
        Refused: No verdict could be reached, as there is no baseline or nothing to score by.
        Stopped: The cap was reached, or a model cannot be used. The answers so far are saved.
    """
    _check_scoring(planned)
    if len(planned) == 1 and _runs_whole(planned[0]):
        return [run_planned(planned[0], scheduler)]
    baseline, stored = _find_baseline(planned, baseline)
    stopping = _stopping_rule(planned, baseline, stored, margin)
    order = _order(planned[0].plan, stored)
    with planned[0].settings.budget:
        planned = prepare_grid([each if _runs_whole(each) else _with_rule(each, stopping) for each in planned])
        results = {each.plan.arm: run_planned(each, scheduler) for each in planned if not each.plan.stopping}
        whole = {name: result.run for name, result in results.items()} | ({baseline: stored} if stored else {})
        with_rule = [each for each in planned if each.plan.stopping]
        made = _make_runs(with_rule, whole, stopping, order, scheduler) if with_rule else {}
        for each in with_rule:
            results[each.plan.arm] = score_planned(each, *made[each.plan.arm], also_judge=stopping.scorer)
    return [results[each.plan.arm] for each in planned]


def _with_rule(planned: PlannedArm, stopping: Stopping) -> PlannedArm:
    return planned._replace(plan=replace(planned.plan, stopping=stopping))


def _check_scoring(planned: Sequence[PlannedArm]) -> None:
    if any(each.plan.limit is not None for each in planned):
        raise Refused("--until-decided and --limit both say when to stop.", "Give one. --max-cost bounds the spending.")
    plan = planned[0].plan
    primary = plan.scorecard.primary
    if primary.needs_labels and primary.type != "adapter" and plan.labels is None:
        choose = command("scorecard", "--dataset-id", plan.dataset.name, "--labels", "SET")
        raise Refused(
            f"--until-decided waits for a verdict on {primary.name}, which needs labels.", f"Name them: {choose}"
        )
    rival_arm, steps_back = arm_and_steps(primary.against or "")
    if steps_back and any(each.plan.arm == rival_arm for each in planned):
        problem = f"{primary.name} compares with {primary.against}, which would be another run once this one is made."
        raise Refused(problem, "For --until-decided, give `against` that run's id. See: evh runs")
    design = item_design(plan.project, plan.dataset, plan.labels if primary.needs_labels else None)
    if design and design.has_draw:
        problem = f"--until-decided cannot wait for a verdict on {primary.name}, as its labels are a drawn sample."
        raise Refused(problem, "Leave it out: the estimate from such labels needs every item's answer.")


def _find_baseline(planned: Sequence[PlannedArm], name: str | None) -> tuple[str, Run | None]:
    """What the baseline is called, and its run unless it is one of the planned arms."""
    plan, arms = planned[0].plan, [each.plan.arm for each in planned]
    name = name or plan.scorecard.baseline or next(chain(latest_runs(plan.runs, plan.dataset), arms))
    if arms == [name]:
        run = _last_complete_run(plan)
    elif name in arms:
        return name, None
    else:
        run = find_run(plan.project, name, plan.dataset)[1]
    name = run.arm if name == run.arm and name not in arms else run.name
    if not _has_scores(plan, run):
        judge = command("rescore", "--run", run.name, "--judge", plan.scorecard.primary.name)
        raise Refused(f"The baseline {name} has not been judged by {plan.scorecard.primary.name}.", f"First: {judge}")
    if run.drew_other_groups(plan.scorecard.cluster_by):
        raise Refused(f"The baseline {name} stopped early, on items grouped in another way.", "Run it in full first.")
    return name, run


def _last_complete_run(plan: Plan) -> Run:
    for run in reversed(plan.runs):
        if (run.arm, run.dataset.name) == (plan.arm, plan.dataset.name) and not run.partial and not run.stopping:
            return run
    raise Refused(
        f"--until-decided needs another run to compare {plan.arm} with.",
        f"Run the baseline first, or both at once: --config BASELINE {plan.arm}",
    )


def _has_scores(plan: Plan, run: Run) -> bool:
    """Whether the primary scorer's scores for a run cost nothing."""
    reader = RunScores(plan.project, run, plan.dataset, plan.scorecard)
    primary = reader.scorers[0]
    return not primary.model or run.is_rival(primary) or reader.stored(primary, plan.labels) is not None


def _runs_whole(planned: PlannedArm) -> bool:
    """A judge that compares answers needs the other arm's run to be finished."""
    plan = planned.plan
    if any(spec.against == plan.arm for spec in plan.scorecard.scorers):
        return True
    if planned.arm is None and not plan.scorecard.primary.model:
        return True
    return plan.finished is not None and _has_scores(plan, plan.finished)


def _stopping_rule(planned: Sequence[PlannedArm], baseline: str, stored: Run | None, margin: float | None) -> Stopping:
    plan = planned[0].plan
    scorecard = plan.scorecard.with_flags(margin=margin)
    # The sheet allows for all the arms that it shows, so the verdict must hold among them.
    others = latest_runs(plan.runs, plan.dataset).keys() - {stored.arm if stored else baseline}
    arms = others | ({each.plan.arm for each in planned} - {baseline})
    return Stopping(
        baseline=baseline,
        scorer=scorecard.primary.name,
        margin=scorecard.margins.get(scorecard.primary.name),
        arms=len(arms) + _shows_an_earlier_run(planned, stored),
        seed=SEED,
        cluster_by=scorecard.cluster_by,
    )


def _shows_an_earlier_run(planned: Sequence[PlannedArm], baseline: Run | None) -> bool:
    """Whether the sheet will have the promoted run as one more candidate, beside a later run of its arm."""
    plan = planned[0].plan
    promoted = promoted_run(plan.project, plan.dataset.name)
    if promoted is None or (baseline and baseline.name == promoted.name):
        return False
    is_run_again = any(each.plan.arm == promoted.arm and each.plan.finished != promoted for each in planned)
    return is_run_again or promoted not in latest_runs(plan.runs, plan.dataset).values()


def _order(plan: Plan, baseline: Run | None) -> Order:
    """Picked items are outside every verdict, and so are those that a partial baseline lacks."""
    dataset = plan.dataset
    unpicked = (position for position, picked in enumerate(dataset.keys.picked) if not picked)
    order = random_order(unpicked, dataset.keys.ids, item_clusters(dataset, plan.scorecard.cluster_by), SEED)
    if baseline and baseline.partial:
        held = set(ItemIndex.of(baseline, dataset).positions)
        order = [unit for unit in order if not held.isdisjoint(unit)]
    if not order:
        raise Refused(f"--until-decided has no item of {dataset.name!r} to go by, as picked ones do not count.")
    return order


def _make_runs(
    with_rule: Sequence[PlannedArm], whole: dict[str, Run], stopping: Stopping, order: Order, scheduler: str | None
) -> dict[str, tuple[Run, int]]:
    """Ask these arms in rounds, beside the whole runs. Give the run of each, and its number of calls."""
    plan = with_rule[0].plan
    project, dataset = plan.project, plan.dataset
    with ExitStack() as locks:
        new = [_new_run(each, scheduler, locks) for each in with_rule]
        for source in sorted(new, key=lambda each: each.name):  # In one order, or two processes could deadlock.
            locks.enter_context(run_lock(source.folder))
        if any(project.has(Run, each.plan.run_id) for each in new):
            return _made_meanwhile(new)
        sources: dict[str, ScoreSource] = {each.name: each for each in new}
        for name, run in whole.items():
            sources[name] = FinishedRun(name, RunScores(project, run, dataset, plan.scorecard), plan.labels)
        baseline = sources.pop(stopping.baseline)
        clusters = item_clusters(dataset, stopping.cluster_by)
        rule = SequentialTest(
            plan.scorecard.primary, stopping.margin, stopping.arms, clusters, any_time_of(dataset, clusters)
        )
        with ExitStack() as calling:
            for source in new:
                source.begin(calling, list(chain.from_iterable(order)))
            batches = rounds(order, max(each.items_at_once for each in new))
            ends = {each.source.name: each for each in ask_in_rounds(baseline, list(sources.values()), batches, rule)}
            asked = {each.name: _with_picked(each, ends[each.name].asked) for each in new}
        return {each.name: _commit(each, asked[each.name], ends[each.name], stopping) for each in new}


def _new_run(planned: PlannedArm, scheduler: str | None, stack: ExitStack) -> NewRun:
    plan, arm, settings = planned.plan, planned.arm, planned.settings
    check_calls(planned, also_judge=plan.scorecard.primary.name)
    if arm is None:
        return RecordedRun(plan, recorded_outputs(plan), settings)
    if scheduler is not None:
        from evh.runs.call_on_cluster import on_cluster

        arm = stack.enter_context(on_cluster(plan, arm, scheduler))
    return CalledRun(plan, arm, settings)


def _made_meanwhile(new: Sequence[NewRun]) -> dict[str, tuple[Run, int]]:
    """The runs of the process whose locks were waited for."""
    project = new[0].plan.project
    if not all(project.has(Run, each.plan.run_id) for each in new):
        raise Stopped("Another process has just made some of these runs.", "Run the same command again.")
    return {each.name: (project.load(Run, each.plan.run_id), 0) for each in new}


def _with_picked(source: NewRun, asked: list[int]) -> list[int]:
    """An arm that was asked for all the other items gets the picked ones too, so that its run is whole."""
    dataset = source.plan.dataset
    picked = [position for position, is_picked in enumerate(dataset.keys.picked) if is_picked]
    if picked and len(asked) + len(picked) == dataset.items:
        source.answers(picked)
        return sorted(asked + picked)
    return sorted(asked)


def _commit(source: NewRun, positions: list[int], end: ArmProgress, rule: Stopping) -> tuple[Run, int]:
    unasked = source.plan.dataset.items - len(positions)
    return source.commit(
        positions, structs.replace(rule, verdict=end.verdict, beaten_by=end.beaten_by, unasked=unasked)
    )
