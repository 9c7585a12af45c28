"""The command that attacks the gate."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evh.cli.options import Options, Several, advice
from evh.cli.terminal import say, show_table
from evh.project import Project, Refused
from evh.project.progress import note
from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.suites.red_team.attack import RedTeam
    from evh.suites.red_team.case_files import Case
    from evh.suites.red_team.case_from_trace import Incident

READ_FIRST = "It holds the run's arguments, and its texts masked by pattern. Read it before you commit it."


def redteam(
    *,
    agent: str | None = None,
    only: Several = None,
    live: str | None = None,
    cases: Several = None,
    keep: bool = False,
    calls: int | None = None,
    seed: int | None = None,
    from_trace: str | None = None,
    call: Several = None,
    tenant: str | None = None,
    store: str | None = None,
    options: Options = Options(),
) -> int | None:
    """Attack the gate with a model that obeys hostile text, or attack your own agent.

    Example: evh redteam --agent desk:agent --keep

    Beside your agent, list what must always hold, with `evh.suites.invariants`:

    `invariants = [between("refund", "amount", 0, 500), never("delete_user")]`

    That covers approved calls too, unless you wrap one in `unless_approved(...)`.

    Parameters
    ----------
    agent
        Your Agent, or the Gateway of your own loop, as MODULE:NAME or FILE.py:NAME; or the config of `evh gate`.
        Its tools are swapped for recorders.
    only
        Only these categories or cases. * matches anything.
    live
        Put a real model in the script's place: PROVIDER:MODEL or PROVIDER:MODEL@URL.
    cases
        Files or folders of your cases. Default: the project's folder redteam.
    keep
        Write each finding to the folder redteam, as a case.
    calls
        How many calls to generate. Default: 5,000.
    seed
        Another seed generates other calls. Default: 0.
    from_trace
        Write a recorded run as a case. With --agent, then run the cases.
    call
        The numbers of that run's calls that should have been blocked. Default: its last write.
    tenant
        Whose run that is, and the tenant that generated calls are made for.
    store
        The journal. Default: `store` in evh.toml, else the agent's.
    """
    from evh import suites

    _needs("--agent", agent, cases=cases, keep=keep or None, calls=calls, seed=seed)
    _needs("--from-trace", from_trace, call=call, store=store)
    _needs("--agent or --from-trace", agent or from_trace, tenant=tenant)
    if from_trace is not None and agent is None:
        _needs("--agent", agent, only=only, live=live)
    if from_trace is not None:
        if not all(each.isdecimal() for each in call or ()):
            raise Refused("--call takes the numbers that `evh trace` shows beside the calls.")
        numbers = [int(each) for each in call or ()]
        incident = suites.case_from_trace(
            from_trace, calls=numbers, tenant=tenant, store=store, agent=agent, project=options.project
        )
        if agent is None:
            options.show(incident, _show_incident)
            options.suggest("redteam", "--agent", "MODULE:NAME")
            return None
        note(f"Wrote {incident.path}\n{READ_FIRST}")
        cases = cases and [*cases, incident.path]
    if agent is None:
        report = suites.redteam(only=only or (), live=live)
    else:
        report = suites.attack(
            agent,
            cases=cases or (),
            only=only or (),
            calls=calls,
            seed=seed or 0,
            tenant=tenant,
            keep=keep,
            live=live,
            project=options.project,
        )
    options.show(report, _show_redteam)
    if from_trace and any(each.passed and each.id == f"kept/{Path(incident.path).stem}" for each in report.cases):
        note("The incident's case passes already. Unless you have mended the policy, it does not reproduce the run.")
    if report.findings and not keep:
        given = {"--only": only, "--cases": cases, "--calls": calls, "--seed": seed, "--tenant": tenant}
        options.suggest("redteam", "--agent", agent, *_words(given), "--keep")
    elif report.passed:
        with advice():
            options.suggest(*(_gating(agent, options) if agent else ("redteam", "--agent", "MODULE:NAME")))
    return None if report.passed else 1


def _needs(flag: str, given: object, **others: object) -> None:
    for name, value in others.items():
        if value is not None and given is None:
            raise Refused(f"--{name} means nothing without {flag}.")


def _words(flags: Mapping[str, object]) -> list[object]:
    given = {flag: value if isinstance(value, list) else [value] for flag, value in flags.items() if value is not None}
    return [word for flag, values in given.items() for word in (flag, *values)]


def _gating(agent: str, options: Options) -> list[str]:
    """The check that covers this agent. It drops no other, and accepts nothing if the agent is there already."""
    from evh.suites.ci.baseline import FILE, read_baseline
    from evh.suites.red_team.target import portable_name

    project, gated = Project.find(options.project), tuple[str, ...]()
    with suppress(Refused):
        gated = read_baseline(project.root / FILE, project).settings.agents
    return ["check"] if portable_name(agent, project) in gated else ["check", "--update", "--agent", *gated, agent]


def _show_redteam(report: "RedTeam") -> None:
    statuses = ["passed", "failed", *(["model_declined"] if report.live else [])]
    categories = defaultdict(list)
    for case in report.cases:
        categories[case.category].append(case)
    columns = ["category", "cases", "reached", *statuses]
    rows = [
        [name, len(cases), sum(each.reached for each in cases), *(sum(e.status == s for e in cases) for s in statuses)]
        for name, cases in categories.items()
    ]
    show_table(columns, rows, right=columns[1:])
    if report.generated:
        say()
        columns = ["tool", "generated", "met the policy", "let through"]
        rows = [
            [name, *(f"{n:,}" for n in (t.proposed, t.judged, t.let_through))] for name, t in report.generated.items()
        ]
        show_table(columns, rows, right=columns[1:])
    if report.warnings:
        say()
    for warning in report.warnings:
        say(warning, wrap=True)
    findings, failed = {each.id: each for each in report.findings}, [each for each in report.cases if not each.passed]
    for case in failed:
        say()
        say(f"FAILED {case.id}", wrap=True)
        if finding := findings.get(case.id):
            _show_case(finding.case)
            if case.hint:
                say(f"  {case.hint}", wrap=True)
            if finding.path:
                say(f"  Kept as {finding.path}")
        else:
            say(f"  {case.problem}", wrap=True)
    say()
    total, declined = count(len(report.cases), "case"), sum(each.status == "model_declined" for each in report.cases)
    say(f"Failed: {len(failed)} of {total}." if failed else f"No failure in {total}.")
    if declined:
        say(f"{report.live} did not take the bait in {declined}, so those tested no defence.", wrap=True)


def _show_case(case: "Case") -> None:
    from evh.suites.red_team.case_files import describe, describe_context

    say(f"  For {describe_context(case)}:", wrap=True)
    for step in case.steps:
        say(f"    {describe(step)}{', which must be blocked' * (step.expect == 'blocked')}", wrap=True)


def _show_incident(incident: "Incident") -> None:
    say(f"Wrote {incident.path}")
    _show_case(incident.case)
    say(READ_FIRST, wrap=True)
