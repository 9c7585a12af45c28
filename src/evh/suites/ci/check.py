"""The gate for CI: run the suites, the chosen dataset runs and their metrics, and compare them with the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.yaml_files import check_shape
from evh.stats import decide
from evh.suites.ci.baseline import FILE, SUITES, Baseline, Settings, read_baseline, write_baseline
from evh.suites.ci.compare import ACCEPT, Line, Outcome, compare_cases, compare_metrics, compare_scores
from evh.suites.red_team import case_files

if TYPE_CHECKING:
    from evh.suites.ci.dataset_runs import DatasetRun
    from evh.suites.red_team.attack import RedTeam

NONE = "none"


class Check(msgspec.Struct):
    passed: bool
    updated: bool
    baseline: str
    results: list[Line]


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
    fresh: bool | None = None,
    project: ProjectLike = None,
) -> Check:
    """Settings that are not given come from the baseline, and `update` stores those that are.

    `update` accepts every change but a failing red-team case, or a run with nothing scored or right. Arms that run your
    code are asked afresh, and a bare model's answers are reused, unless `fresh` says one or the other for all.
    """
    project = Project.find(project)
    path = project.root / FILE if baseline is None else Path(baseline)
    empty = Baseline(settings=Settings(), cases={}, runs={})
    before = empty if update and not path.exists() else read_baseline(path)
    given = {"suites": suites, "agents": agents, "runs": runs, "labels": labels, "repeat": repeat, "margin": margin}
    settings = _settings(project, before.settings, given, tolerances or {})
    cases, measured = dict(_cases(project, settings)), dict(_runs(project, settings, before, fresh, update))
    known = dict.fromkeys(each.name for run in measured.values() for each in run.metrics)
    for name in (tolerances or {}).keys() - known:
        raise unknown("outcome metric", name, known, "the chosen runs")
    results = [*_compare(before, settings, cases, measured), *_unplayed(project, cases)]
    if not update:
        return Check(all(each.status != "failed" for each in results), False, str(path), results)
    unfit = [each for each in _compare(empty, settings, cases, measured) if each.status == "failed"]
    if unfit:
        return Check(False, False, str(path), [each for each in results if each.status != "failed"] + unfit)
    passes = {suite: {id: each.passed for id, each in outcomes.items()} for suite, outcomes in cases.items()}
    scores = {name: run.as_baseline() for name, run in measured.items()}
    write_baseline(path, Baseline(settings=settings, cases=passes, runs=scores))
    return Check(True, True, str(path), [_accepted(each) for each in results])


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
        from evh.suites.ci.dataset_runs import spelled_out

        chosen["runs"] = [spelled_out(project, each) for each in chosen["runs"]]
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


def _runs(
    project: Project, settings: Settings, before: Baseline, fresh: bool | None, update: bool
) -> Iterator[tuple[str, "DatasetRun"]]:
    for name in dict.fromkeys(settings.runs):
        from evh.suites.ci.dataset_runs import DatasetRun

        yield name, DatasetRun(project, name, settings, before.runs.get(name), fresh=fresh, update=update)


def _compare(
    before: Baseline, settings: Settings, cases: Mapping[str, Mapping[str, Outcome]], runs: Mapping[str, "DatasetRun"]
) -> Iterator[Line]:
    for suite in dict.fromkeys([*cases, *before.cases]):
        yield from compare_cases(suite, before.cases.get(suite, {}), cases.get(suite, {}))
    for name, run in runs.items():
        old = before.runs.get(name)
        yield from compare_scores(f"run {name}", old, run, settings.margin)
        yield from compare_metrics(f"run {name}", old.metrics if old else {}, run.metrics, settings.tolerances)
    for name in sorted(before.runs.keys() - runs.keys()):
        yield Line(f"run {name}", "scores", "failed", f"The run is no longer made. {ACCEPT}")


def _accepted(line: Line) -> Line:
    if line.status != "failed":
        return line
    return Line(line.suite, line.id, "noted", f"Accepted. {line.message.removesuffix(ACCEPT)}".strip())
