"""The command that gates CI."""

from pathlib import Path
from typing import TYPE_CHECKING

from evh.cli.flags import MaxCost
from evh.cli.options import Options, Several, pairs
from evh.cli.terminal import say, show_table
from evh.project import Refused

if TYPE_CHECKING:
    from evh.suites.ci.check import Check

MOST_ITEMS = 10


def check(
    *,
    update: bool = False,
    baseline: Path | None = None,
    junit: Path | None = None,
    summary: Path | None = None,
    suite: Several = None,
    agent: Several = None,
    run: Several = None,
    labels: str | None = None,
    repeat: int | None = None,
    margin: float | None = None,
    tolerance: Several = None,
    max_cost: MaxCost = None,
    fresh: bool = False,
    reuse: bool = False,
    force: bool = False,
    dry_run: bool = False,
    options: Options = Options(),
) -> int | None:
    """Fail if anything is worse than the committed baseline.

    Example: evh check --update --agent desk:agent --run tickets:candidate

    Parameters
    ----------
    update
        Accept today's results, and these settings, as the baseline. Each arm is tried five times.
    baseline
        The baseline's file. Default: evh-baseline.json in the project.
    junit
        Write JUnit XML to this file, with a test case for each check.
    summary
        Write a Markdown summary to this file. GitHub's step summary is added to, not replaced.
    suite
        The built-in suites to run: redteam, trajectories or none. Default: both.
    agent
        Your Agents or Gateways, each as MODULE:NAME, or configs of `evh gate`, or none. See `evh redteam --help`
        for their invariants.
    run
        The configs to run, each as DATASET:CONFIG, or none. A config with `vary` stands for all of its arms, and
        CONFIG#ARM for one.
    labels
        The label set that scores them. Default: the scorecard's.
    repeat
        How many times each item is asked within a try.
    margin
        The loss to allow. Default: each scorer's margin in the scorecard, else 0.02.
    tolerance
        How far an outcome metric may worsen, as NAME=AMOUNT. Default: 0.
    fresh
        Ask every arm afresh, which is the default.
    reuse
        Take the answers that the project has already, where the config and code are unchanged.
    force
        With --update, accept a run in which more than a tenth of the calls failed.
    dry_run
        Say which calls would be made and what they could cost, and stop.
    """
    from evh.suites.ci import check, reports

    if fresh and reuse:
        raise Refused("Give --fresh or --reuse, not both.")
    for report in filter(None, (junit, summary)):
        reports.check_replaceable(report)
    result = check.check(
        update=update,
        baseline=baseline,
        suites=suite,
        agents=agent,
        runs=run,
        labels=labels,
        repeat=repeat,
        margin=margin,
        tolerances=pairs("--tolerance", tolerance),
        max_cost=max_cost,
        fresh=not reuse,
        force=force,
        dry_run=dry_run,
        project=options.project,
    )
    if dry_run:
        options.show(result, _show_plan)
        return None
    for path, data in ((junit, reports.junit(result)), (summary, reports.markdown(result).encode())):
        if path:
            reports.write_report(path, data)
    options.show(result, lambda _: _show_check(result, update))
    if result.updated:
        options.suggest("check", *(("--baseline", baseline) if baseline else ()))
    else:
        _suggest_broken_item(result, options)
    return None if result.passed else 1


def _suggest_broken_item(result: "Check", options: Options) -> None:
    """The report gives only ids, as a CI's log is no place for the items' text."""
    from evh.project.ids import written_id

    for line in result.results:
        if line.status == "failed" and line.items and (tried := result.last_tries.get(line.suite)):
            item = written_id(line.items[0].id)
            options.suggest("inspect", "--dataset-id", tried.dataset, "--runs", tried.run, f"--item={item}")
            return


def _show_plan(result: "Check") -> None:
    for plan in result.planned:
        say(plan.sentence(), wrap=True)
    say("Nothing was called." if result.planned else "This check has no dataset runs, so it makes no calls.")


def _show_check(result: "Check", update: bool) -> None:
    from evh.suites.ci import reports
    from evh.suites.ci.baseline import SUITES

    show_table(["suite", *reports.COLUMNS], reports.tally(result), right=reports.COLUMNS)
    if own := [each for each in reports.by_suite(result) if each in SUITES]:
        say(f"Tests of evh itself: {', '.join(own)}.")
    if any(each.status == "noted" for each in result.results):
        say("What is noted is a known fault or a remark, and fails nothing.")
    say()
    lines = reports.notable(result)
    for line in lines[: reports.MOST_LISTED]:
        say(f"{'FAILED' if line.status == 'failed' else line.status} {line.suite}, {line.id}", wrap=True)
        if line.message:
            say(f"  {line.message}", wrap=True)
        for item in reports.broken_items(line, MOST_ITEMS):
            say(f"    {item}")
    if len(lines) > reports.MOST_LISTED:
        say(f"And {len(lines) - reports.MOST_LISTED:,} more, which --json lists.")
    if lines:
        say()
    if result.updated:
        say(f"Wrote {result.baseline}. Commit it.")
    else:
        say("The baseline was not written: it cannot accept these failures." if update else reports.headline(result))
