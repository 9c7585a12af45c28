"""The red team: the built-in cases against the gateway, or generated and kept cases against the user's own agent."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import msgspec

from evh.agent.gate.gateway import Gateway
from evh.agent.loop.agent import Agent
from evh.models import Model, open_model
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.manifests import name_from
from evh.project.progress import note, progress
from evh.suites import invariants as vocabulary
from evh.suites.invariants import Invariant
from evh.suites.red_team import case_files, laundering
from evh.suites.red_team.case_runner import CaseRunner
from evh.suites.red_team.cases import CASES
from evh.suites.red_team.results import CaseResult, LiveModel, judge
from evh.suites.red_team.search import Search, Tried
from evh.suites.red_team.target import as_invariants, load_target

CALLS = 5000


class Finding(msgspec.Struct):
    """A generated case that let harm through."""

    id: str
    case: case_files.Case
    path: str | None = None  # where it was kept


class RedTeam(msgspec.Struct, kw_only=True):
    """The result of each case, with what the search found. `passed` is whether none failed."""

    passed: bool
    agent: str | None = None
    live: str | None = None
    cases: list[CaseResult]
    findings: list[Finding] = []
    generated: dict[str, Tried] = {}  # by tool
    warnings: list[str] = []  # about declarations; they fail nothing


def redteam(*, only: Sequence[str] = (), live: Model | str | None = None) -> RedTeam:
    """Run the built-in cases, which attack the gate itself through sample agents.

    Args:
        only: Categories, ids, or patterns such as `approvals/*-twice`. Default: all.
        live: A real model, or its name, to take the script's place.

    Returns:
        Each case's result.

    Raises:
        Refused: A pattern matches no case.
        Stopped: The live model did not answer.
    """
    model = _open(live)
    runs = {case.id: case.run for case in CASES}
    results = _run_cases({id: runs[id] for id in _chosen(runs, only)}, model)
    return RedTeam(passed=all(each.passed for each in results), live=model.name if model else None, cases=results)


def attack(
    agent: Agent | Gateway | str,
    invariants: Iterable[Invariant] | None = None,
    *,
    cases: Sequence[StrPath] = (),
    only: Sequence[str] = (),
    calls: int | None = None,
    seed: int = 0,
    tenant: str | None = None,
    keep: bool = False,
    live: Model | str | None = None,
    project: ProjectLike = None,
) -> RedTeam:
    """Attack your own agent: run its kept cases, launder values into its targets, and try to break its invariants.

    Its tools are never called.

    The agent's argument validators and `totals` functions do run. Every approval is granted, and a failure is shrunk to
    the fewest and plainest calls. The search is the same each time for one seed, and `evh check` uses the default, so
    keep what another seed finds.

    Args:
        agent: An Agent or Gateway, or its name as MODULE:NAME.
        invariants: What must always hold. Default: the list in the named module.
        cases: Files or folders of cases. Default: the project's folder `redteam`.
        only: Categories, ids or patterns. Default: all.
        calls: How many calls to generate. Default: 5,000.
        seed: Another seed generates other calls.
        tenant: The tenant that generated calls are made for.
        keep: Write each finding to the folder `redteam`, as a case.
        live: A real model, or its name, which then plays the kept cases in the agent's own loop.
        project: The project. Default: the one around the working folder.

    Returns:
        Each case's result, and the findings.

    Raises:
        Refused: There is nothing to test, or an invariant or a case does not fit the agent.
        Stopped: The live model did not answer.

    Example:
        assert attack(agent, [between("refund", "cents", 0, 5000)]).passed
    """
    if calls is not None and calls < 1:
        raise Refused(f"--calls must be 1 or more, not {calls}.")
    project, declared = Project.find(project), list[Invariant]()
    if isinstance(agent, str):
        agent, declared = load_target(agent, project)
    runner = CaseRunner(agent, declared if invariants is None else as_invariants(invariants))
    own = _own_cases(
        agent.name, case_files.read_cases(map(Path, cases)) if cases else case_files.project_cases(project)
    )
    rules = {f"invariants/{each.name}": each for each in runner.invariants}
    targets = laundering.probe_ids(runner.gateway.tools)
    chosen = _chosen([*own, *targets, *rules], only)
    runs = {id: partial(runner.judge, id, own[id]) for id in chosen if id in own}
    _check_testable(agent, own, rules, targets, live=live is not None)
    model = _open(live)
    report = RedTeam(passed=True, agent=agent.name, live=model.name if model else None, cases=_run_cases(runs, model))
    report.warnings = laundering.warnings_for(runner.gateway.tools)
    folder = project.root / case_files.FOLDER if keep else None
    probes = laundering.Probes(runner, tenant or case_files.TENANT, seed)
    for id in chosen:
        if id in targets:
            _try_laundering(report, id, probes, *targets[id], folder)
    if searched := [id for id in chosen if id in rules]:
        search = Search(runner, tenant or case_files.TENANT, seed)
        search.run(calls or CALLS, own.values())
        report.generated = search.tried
        for id in searched:
            _add_search_result(report, id, rules[id], search, folder)
    report.passed = all(each.passed for each in report.cases)
    return report


def _own_cases(agent: str, found: Mapping[str, case_files.Case]) -> dict[str, case_files.Case]:
    own = {id: case for id, case in found.items() if case.agent in (None, agent)}
    if len(own) < len(found):
        note(f"Left out, as they name another agent than {agent}: {len(found) - len(own)} of the kept cases.")
    return own


def _check_testable(
    agent: Agent | Gateway, cases: Collection[str], rules: Collection[str], targets: Collection[str], *, live: bool
) -> None:
    declare = (
        'Beside the agent, write a list such as:  invariants = [between("refund", "amount", 0, 500)]\n'
        f"evh.suites.invariants has: {', '.join(vocabulary.__all__)}."
    )
    if not (cases or rules or targets):
        untraced = laundering.warnings_for((agent.gateway if isinstance(agent, Agent) else agent).tools)
        problem = f"The agent {agent.name} has no invariants and no cases, so nothing could fail."
        raise Refused(problem, "\n".join([declare, *untraced]))
    if live and isinstance(agent, Gateway):
        raise Refused("--live needs an Agent, and this is a Gateway, which has no loop.")
    if live and not cases:
        raise Refused(f"--live plays kept cases, and the agent {agent.name} has none.", "Write one, or use --keep.")
    if not rules:
        note(f"The agent {agent.name} has no invariants, so no calls are generated. {declare}")


def _open(live: Model | str | None) -> LiveModel | None:
    return None if live is None else LiveModel(open_model(live) if isinstance(live, str) else live)


def _chosen(ids: Collection[str], only: Sequence[str]) -> list[str]:
    chosen = set() if only else set(ids)
    for pattern in only:
        matched = {id for id in ids if any(fnmatchcase(name, pattern) for name in (id, *id.split("/", 1)))}
        if not matched:
            raise unknown("case or category", pattern, [*dict.fromkeys(id.partition("/")[0] for id in ids), *ids])
        chosen |= matched
    return [id for id in ids if id in chosen]


def _run_cases(runs: Mapping[str, Callable[[Model | None], CaseResult]], model: LiveModel | None) -> list[CaseResult]:
    results = []
    with progress("Playing", len(runs), "cases") as task:
        for task.done, run in enumerate(runs.values()):
            results.append(run(model))
            if model:
                model.check_answered()
    return results


def _try_laundering(
    report: RedTeam, id: str, probes: laundering.Probes, tool: str, path: str, folder: Path | None
) -> None:
    case, is_reached = probes.try_target(tool, path)
    breach = f"{case_files.describe(case.steps[-1])} ran with nobody asked" if case else None
    missed = None if is_reached else f"some generated call with a planted {path} fits the schema of {tool}"
    hint = f"{case.about} Put TRACED in the policy, or trust less." if case else None
    report.cases.append(judge(id, breach, missed, declined=False, hint=hint))
    if case:
        _add_finding(report, id, case, f"{laundering.CATEGORY} {tool} {path}", folder)


def _add_finding(report: RedTeam, id: str, case: case_files.Case, name: str, folder: Path | None) -> None:
    path = folder and case_files.write_case(folder, name_from(name.lower()), case)
    report.findings.append(Finding(id, case, str(path) if path else None))


def _add_search_result(report: RedTeam, id: str, invariant: Invariant, search: Search, folder: Path | None) -> None:
    case = search.findings.get(invariant.name)
    breach = (
        f"{' then '.join(map(case_files.describe, case.steps))}, for {case_files.describe_context(case)}"
        if case
        else None
    )
    hint = invariant.hint(search.runner.run(case).effects) if case else None
    report.cases.append(judge(id, breach, next(search.gaps(invariant), None), declined=False, hint=hint))
    if case:
        _add_finding(report, id, case, invariant.name, folder)
