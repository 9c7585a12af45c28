"""The gate for CI: run the suites, the chosen dataset runs and their metrics, and compare them with the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.progress import note
from evh.project.yaml_files import check_shape
from evh.runs.cost_cap import Budget
from evh.stats import decide
from evh.suites.ci.baseline import FILE, SUITES, Baseline, Settings, read_baseline, write_baseline
from evh.suites.ci.check_runs import CheckedRun, PlannedCalls, accept_run, check_run, plan_calls
from evh.suites.ci.compare import ACCEPT, Line, Outcome, compare_cases
from evh.suites.ci.gated_run import GatedRun
from evh.suites.ci.run_names import full_names
from evh.suites.red_team import case_files

if TYPE_CHECKING:
    from evh.suites.red_team.attack import RedTeam

NONE = "none"


class LastTry(msgspec.Struct):
    """The names by which `evh inspect` finds a try's answers."""

    dataset: str
    run: str


class Check(msgspec.Struct):
    """How a check came out.

    Attributes:
        passed: Whether nothing failed. A dry run has checked nothing, so it has not passed.
        updated: Whether the baseline was written.
        baseline: The baseline's file.
        results: A line for each thing that was checked.
        planned: For each run, the calls that the check set out to make.
        calls: How many calls its arms really got.
        last_tries: By the suite of each run, where the answers of its last try are kept.
    """

    passed: bool
    updated: bool
    baseline: str
    results: list[Line]
    planned: list[PlannedCalls] = []
    calls: int = 0
    last_tries: dict[str, LastTry] = {}


def check(
    *,
    update: bool = False,
    baseline: StrPath | None = None,
    suites: Sequence[str] | None = None,
    agents: Sequence[str] | None = None,
    runs: Sequence[str] | None = None,
    labels: str | None = None,
    repeat: int | None = None,
    margin: float | None = None,
    tolerances: Mapping[str, float | str] | None = None,
    max_cost: float | None = None,
    fresh: bool | None = None,
    force: bool = False,
    dry_run: bool = False,
    project: ProjectLike = None,
) -> Check:
    """Run the suites, agents and dataset runs of a baseline, and say whether anything is worse.

    Settings that are not given come from the baseline, and `update` stores those that are.

    Args:
        update: Accept today's results as the baseline. Each arm is tried five times, to measure how much it varies.
            A failing red-team case is never accepted, nor a run with nothing scored or nothing right.
        baseline: The baseline's file. Default: evh-baseline.json in the project.
        suites: The built-in suites to run: "redteam" and "trajectories", or ["none"].
        agents: Agents or gateways to attack, each as MODULE:NAME.
        runs: Configs to run, each as DATASET:CONFIG. One with `vary` stands for all of its arms, and
            CONFIG#ARM for one.
        labels: A label set to score against, in place of the scorecard's.
        repeat: How many times each item is asked within a try.
        margin: The loss to allow on the primary scorer, and on any other that the scorecard gives no margin.
        tolerances: By outcome metric, how far it may worsen.
        max_cost: The most that all the arms and judges may spend, in US dollars.
        fresh: False takes the answers that the project has already. Otherwise every arm is asked afresh.
        force: With `update`, accept a run in which more than a tenth of the calls failed.
        dry_run: Only work out which calls would be made.
        project: The project, or its folder. Default: the nearest.

    Returns:
        Whether it passed, and a line for each thing that was checked. A fault that the baseline already had is
        `noted` and fails nothing, but a red-team case must always pass. Whatever the baseline holds must be checked.

    Raises:
        Refused: The baseline is missing or damaged, or a setting is of no use.
        Stopped: An arm could not be reached, or `max_cost` was. The same call carries on.

    Example:
        >>> check(update=True, runs=["tickets:candidate"]).passed  # doctest: +SKIP
        True
    """
    project = Project.find(project)
    path = project.root / FILE if baseline is None else Path(baseline)
    is_first = update and not path.exists()
    before = Baseline(settings=Settings(), cases={}, runs={}) if is_first else read_baseline(path, project)
    given = {"suites": suites, "agents": agents, "runs": runs, "labels": labels, "repeat": repeat, "margin": margin}
    settings = _settings(project, before.settings, given | {"max_cost": max_cost}, tolerances or {})

    with Budget(settings.max_cost) as budget:
        gated = [GatedRun(project, name, settings, budget, reuse=fresh is False) for name in settings.runs]
        planned = [plan_calls(run, before.runs.get(run.name), update=update) for run in gated]
        if dry_run:
            return Check(False, False, str(path), [], planned)
        for plan in planned:
            note(plan.sentence())
        cases = dict(_cases(project, settings))
        checked = _check_runs(gated, before, settings, margin, update=update, force=force)

    _require_metrics(tolerances or {}, checked)
    lines = [*_lines(before, cases, checked), *_unplayed(project, cases)]
    calls = sum(result.calls for run in gated for result in run.results)
    last_tries = {f"run {run.name}": LastTry(run.dataset.name, run.results[-1].run.name) for run in gated}
    passed = all(line.status != "failed" for line in lines)
    result = Check(passed, False, str(path), lines, planned, calls, last_tries)
    return _update(result, settings, cases, checked) if update else result


def _check_runs(
    gated: list[GatedRun], before: Baseline, settings: Settings, margin: float | None, *, update: bool, force: bool
) -> dict[str, CheckedRun]:
    if not update:
        return {run.name: check_run(run, before.runs.get(run.name), settings, margin) for run in gated}
    for run in gated:  # Every config's scorers join the scorecard before a copy is taken of it.
        run.make_try(None)
    return {run.name: accept_run(run, before.runs.get(run.name), settings, margin, force=force) for run in gated}


def _require_metrics(tolerances: Mapping[str, object], checked: Mapping[str, CheckedRun]) -> None:
    known = dict.fromkeys(metric.name for run in checked.values() for metric in run.metrics)
    for name in tolerances.keys() - known:
        raise unknown("outcome metric", name, known, "the chosen runs")


def _update(
    result: Check, settings: Settings, cases: Mapping[str, Mapping[str, Outcome]], checked: Mapping[str, CheckedRun]
) -> Check:
    """Write the baseline, unless something fails that no baseline may hold."""
    on_their_own = [line for suite, outcomes in cases.items() for line in compare_cases(suite, {}, outcomes)]
    objections = [line for line in on_their_own if line.status == "failed"]
    objections += [line for run in checked.values() for line in run.objections]
    if objections:
        others = [line for line in result.results if line.status != "failed"]
        return replace(result, passed=False, results=others + objections)
    passes = {suite: {id: each.passed for id, each in outcomes.items()} for suite, outcomes in cases.items()}
    runs = {name: run.accepted for name, run in checked.items() if run.accepted}
    write_baseline(Path(result.baseline), Baseline(settings=settings, cases=passes, runs=runs))
    return replace(result, passed=True, updated=True, results=list(map(_accepted, result.results)))


def _settings(project: Project, stored: Settings, given: dict[str, Any], tolerances: Mapping[str, Any]) -> Settings:
    chosen: dict[str, Any] = {key: each for key, each in given.items() if each is not None}
    chosen |= {key: [] for key, each in chosen.items() if each in ([NONE], (NONE,))}
    decide([], margin=chosen.get("margin"))
    if chosen.get("repeat", 1) < 1:
        raise Refused(f"--repeat must be 1 or more, not {chosen['repeat']}.")
    for name in set(chosen.get("suites", ())) - set(SUITES):
        raise unknown("suite", name, (*SUITES, NONE))
    if chosen.get("agents"):
        from evh.suites.red_team.target import portable_name

        chosen["agents"] = list(dict.fromkeys(portable_name(each, project) for each in chosen["agents"]))
    if chosen.get("runs"):
        names = [name for each in chosen["runs"] for name in full_names(project, each)]
        chosen["runs"] = list(dict.fromkeys(names))
    merged = msgspec.to_builtins(stored) | chosen | {"tolerances": {**stored.tolerances, **tolerances}}
    settings = check_shape(merged, Settings, "The settings of the check")
    if not (settings.suites or settings.agents or settings.runs):
        raise Refused("There is nothing to check.", "Give --suite, --agent or --run.")
    return settings


def _cases(project: Project, settings: Settings) -> Iterator[tuple[str, dict[str, Outcome]]]:
    if "redteam" in settings.suites:
        from evh.suites.red_team.attack import redteam

        yield "redteam", _outcomes(redteam())
    if "trajectories" in settings.suites:
        from evh.suites.trajectories import trajectories

        yield "trajectories", {each.id: Outcome(each.passed, each.mistake, tolerated=True) for each in trajectories()}
    for agent in settings.agents:
        from evh.suites.red_team.attack import attack

        yield f"agent {agent}", _outcomes(attack(agent, project=project))


def _unplayed(project: Project, cases: Mapping[str, Mapping[str, Outcome]]) -> Iterator[Line]:
    """A kept case that the check passes over in silence would seem to be guarding something."""
    for id, case in case_files.project_cases(project).items():
        if not any(id in outcomes for outcomes in cases.values()):
            whose = f"its agent, {case.agent}," if case.agent else "an agent"
            yield Line("not played", id, "noted", f"It guards nothing until {whose} is given to --update --agent.")


def _outcomes(report: "RedTeam") -> dict[str, Outcome]:
    return {each.id: Outcome(each.passed, each.problem) for each in report.cases}


def _lines(
    before: Baseline, cases: Mapping[str, Mapping[str, Outcome]], checked: Mapping[str, CheckedRun]
) -> Iterator[Line]:
    for suite in dict.fromkeys([*cases, *before.cases]):
        yield from compare_cases(suite, before.cases.get(suite, {}), cases.get(suite, {}))
    for run in checked.values():
        yield from run.lines
    for name in sorted(before.runs.keys() - checked.keys()):
        yield Line(f"run {name}", "scores", "failed", f"The run is no longer made. {ACCEPT}")


def _accepted(line: Line) -> Line:
    if line.status != "failed":
        return line
    return replace(line, status="noted", message=f"Accepted. {line.message.removesuffix(ACCEPT)}".strip())
