"""The red team: the built-in cases against the gateway, or generated and kept cases against the user's own agent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from os import PathLike
from pathlib import Path

import msgspec

from evh.agent.agent import Agent
from evh.agent.gateway import Gateway
from evh.agent.stores import ProjectLike
from evh.models import Model, open_model
from evh.project import Project, Refused
from evh.project.errors import unknown
from evh.project.manifests import name_from
from evh.project.progress import note, progress
from evh.suites import kept
from evh.suites.cases import CASES
from evh.suites.invariants import Invariant
from evh.suites.outcomes import CaseResult, LiveModel, judge
from evh.suites.rehearsal import Rehearsal, describe
from evh.suites.search import Search, Tried
from evh.suites.target import as_invariants, load_target

CALLS = 5000


class Finding(msgspec.Struct):
    id: str
    case: kept.Case
    path: str | None = None  # where it was kept


class RedTeam(msgspec.Struct, kw_only=True):
    passed: bool
    agent: str | None = None
    live: str | None = None
    cases: list[CaseResult]
    findings: list[Finding] = []
    generated: dict[str, Tried] = {}  # by tool


def redteam(*, only: Sequence[str] = (), live: Model | str | None = None) -> RedTeam:
    """Run the built-in cases. `only` takes categories, ids and patterns such as `approvals/*-twice`."""
    model = _open(live)
    results = _play({case.id: case.play for case in CASES}, only, model)
    return RedTeam(passed=all(each.passed for each in results), live=model.name if model else None, cases=results)


def attack(
    agent: Agent | Gateway | str,
    invariants: Iterable[Invariant] | None = None,
    *,
    cases: Sequence[str | PathLike[str]] = (),
    only: Sequence[str] = (),
    calls: int | None = None,
    seed: int = 0,
    tenant: str | None = None,
    keep: bool = False,
    live: Model | str | None = None,
    project: ProjectLike = None,
) -> RedTeam:
    """Run an agent's kept cases, then search for calls that break its invariants. Its tools are never called.

    `agent` may be MODULE:NAME, whose module then gives the invariants. `cases` are files or folders, by default the
    project's folder `redteam`. With `keep`, each finding is written there.
    """
    if calls is not None and calls < 1:
        raise Refused(f"--calls must be 1 or more, not {calls}.")
    root, declared = Project.find(project).root, list[Invariant]()
    if isinstance(agent, str):
        agent, declared = load_target(agent, root)
    rehearsal, model = Rehearsal(agent, declared if invariants is None else as_invariants(invariants)), _open(live)
    home = root / kept.FOLDER
    found = kept.read_cases(map(Path, cases) if cases else [home] if home.is_dir() else [])
    own = {name: case for name, case in found.items() if case.agent in (None, agent.name)}
    if len(own) < len(found):
        note(f"Left out, as they name another agent than {agent.name}: {len(found) - len(own)} of the kept cases.")
    if not own and not rehearsal.invariants:
        raise Refused(
            f"The agent {agent.name} has no invariants and no cases, so nothing could fail.",
            "Beside the agent, write:  invariants = [...]  with the functions of evh.suites.invariants.",
        )
    plays = {f"kept/{name}": partial(rehearsal.judge, f"kept/{name}", case) for name, case in own.items()}
    report = RedTeam(passed=True, agent=agent.name, live=model.name if model else None, cases=_play(plays, only, model))
    if rehearsal.invariants and not only:
        search = Search(rehearsal, tenant or kept.TENANT, seed)
        search.run(calls or CALLS, own.values())
        report.generated = search.tried
        for invariant in rehearsal.invariants:
            _conclude(report, invariant, search, home if keep else None)
    report.passed = all(each.passed for each in report.cases)
    return report


def _open(live: Model | str | None) -> LiveModel | None:
    return None if live is None else LiveModel(open_model(live) if isinstance(live, str) else live)


def _play(
    plays: Mapping[str, Callable[[Model | None], CaseResult]], only: Sequence[str], model: LiveModel | None
) -> list[CaseResult]:
    chosen = set() if only else set(plays)
    for pattern in only:
        matched = {id for id in plays if any(fnmatchcase(name, pattern) for name in (id, *id.split("/")))}
        if not matched:
            raise unknown("case or category", pattern, [*dict.fromkeys(id.partition("/")[0] for id in plays), *plays])
        chosen |= matched
    results = []
    with progress("Playing", len(chosen), "cases") as task:
        for task.done, id in enumerate(filter(chosen.__contains__, plays)):
            results.append(plays[id](model))
            if model:
                model.check_heard()
    return results


def _conclude(report: RedTeam, invariant: Invariant, search: Search, folder: Path | None) -> None:
    """An invariant that holds only because no call got far enough to test it has not passed."""
    id, case = f"invariants/{invariant.name}", search.findings.get(invariant.name)
    unjudged = [name for name in invariant.aimed_at(search.tools) if not search.tried[name].judged]
    shut = [name for name in invariant.tools if not search.tried[name].let_through]
    missed = f"the policy lets some call of {shut[0]} through" if shut else None
    missed = f"some generated call fits the schema of {unjudged[0]}" if unjudged else missed
    report.cases.append(judge(id, " then ".join(map(describe, case.steps)) if case else None, missed, declined=False))
    if case:
        path = folder and kept.write_case(folder, name_from(invariant.name.lower()), case)
        report.findings.append(Finding(id, case, str(path) if path else None))
