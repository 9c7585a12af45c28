"""Runs in the terminal: one that has just been scored, a forecast, and the listing."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

from evh.cli.options import Options, advice
from evh.cli.result_text import change_lines, headline, result_document, spent, stopping_line
from evh.cli.terminal import console, say, table, warn
from evh.project.errors import Stopped, command
from evh.project.ids import written_id
from evh.views.basis_remarks import basis_note, basis_remarks
from evh.views.formatting import FAULTS, Numbers, count, dollars, joined, judge_lines, line, metric_line

if TYPE_CHECKING:
    from evh.labels.design import Basis
    from evh.runs import Result, Scoring
    from evh.runs.cost_estimate import CostEstimate
    from evh.runs.metrics import MetricResult
    from evh.scoring import ScorerSpec
    from evh.views.changes import Change
    from evh.views.run_listing import RunSummary
    from evh.views.sheet_data import JudgeNote

SHOWN_REASON = 200
SHOWN_TURNS, SHOWN_TURN = 4, 200


def show_runs(found: list["RunSummary"], root: Path) -> None:
    """Print the listing of the runs of the project in `root`, and how to carry on those that are not finished."""
    if not found:
        say("There are no runs yet. See: evh run --help")
        return
    rows = [
        (
            each.run,
            each.dataset,
            each.scorer,
            each.score and Numbers(each.is_share).mean(each.score.mean),
            each.score and f"{each.score.scored:,}/{each.score.total:,}",
            _run_notes(each),
        )
        for each in found
    ]
    figures = ("Mean", "Scored")
    console().print(
        table(("Run", "Dataset", "Scorer", *figures, "Notes"), rows, right=figures, whole=("Run", *figures))
    )
    for each in found:
        if each.command or each.state in ("running", "stopped", "damaged"):
            say()
            say(f"{each.run} is {each.state}. {each.detail}", wrap=True)
        if each.command:
            say(f"  {_from_here(each.command, root)}")


def _from_here(line: str, root: Path) -> str:
    """A command for the project's folder, as it must be typed in the working directory."""
    return line if Path.cwd() == root or line.startswith("cd /") else f"cd {shlex.quote(str(root))} && {line}"


def _run_notes(run: "RunSummary") -> str:
    return joined(
        run.state != "finished" and run.state,
        run.promoted and ("promoted" if run.promoted.current else "promoted earlier"),
        run.basis and basis_note(run.basis),
        run.partial and run.stopping and "stopped early",
        run.finished and (run.stopping or not run.partial) and not run.latest and "older",
        run.repeats > 1 and f"{run.repeats} repeats",
        "failed" in run.statuses and f"{run.statuses['failed']:,} failed",
        run.spent and dollars(run.spent),
    )


def show_result(result: "Result", options: Options, failure: str | None, changes: Sequence["Change"] = ()) -> int:
    """Print a run and its scores, and give the exit code. `failure` says why, if too much of it failed."""
    from evh.datasets import find_dataset
    from evh.runs.failure_limit import too_many_failed_calls
    from evh.runs.metrics import outcome_metrics
    from evh.views.run_listing import basis_of_result

    run, scoring, project = result.run, result.scoring, options.open()
    dataset = find_dataset(project, run.dataset.name)
    basis = basis_of_result(project, dataset, result)
    metrics, judges = outcome_metrics(project, run, dataset), list["JudgeNote"]()
    if any(spec.model for spec in scoring.scorers):
        from evh.views.judges import notes_on

        judges = notes_on(project, result)
    document = result_document(result) | {"metrics": metrics, "judges": judges, "changes": changes, "basis": basis}
    if failure:
        document |= {"error": failure, "exit_code": Stopped.exit_code}
    options.show(document, lambda _: _describe(result, metrics, judges, changes, basis))
    if failure:
        again = "`evh run`" if too_many_failed_calls(run) else f"`{options.command('rescore', run.name)}`"
        warn(f"error: {failure}\nThe rest is saved. Mend the cause, and {again} tries those again.")
        return Stopped.exit_code
    if not options.json:
        _advise_on_labels(result, options)
        _advise_on_full_stops(result, options)
        if run.stopping and run.partial:
            options.advise("To complete it, run the same command without --until-decided.")
        elif run.stopping and run.stopping.verdict == "undecided":
            options.advise("Without --until-decided, the same command makes no calls and applies the usual test.")
    shown = ["--runs", run.name] if run.partial else []
    if run.stopping:
        shown = ["--runs", f"{run.stopping.baseline},{run.arm}", "--disagree"]
    options.suggest("inspect", "--dataset-id", run.dataset.name, *shown)
    return 0


@advice()
def _advise_on_labels(result: "Result", options: Options) -> None:
    from evh.runs import read_scorecard

    dataset, used = result.run.dataset.name, result.scoring.labels
    if used and used.name != read_scorecard(dataset, project=options.project).labels:
        keep = options.command("scorecard", "--dataset-id", dataset, "--labels", used.name)
        options.advise(f"Those labels held for this command alone. To score every arm by them:\n  {keep}")


@advice()
def _advise_on_full_stops(result: "Result", options: Options) -> None:
    from evh.runs.trailing_period import WITHOUT_STOP, wrong_by_a_period

    if found := wrong_by_a_period(options.open(), result):
        rescore = options.command("rescore", result.run.name, "--extract", WITHOUT_STOP)
        options.advise(f"Wrong only by a final full stop: {count(found, 'answer')}. To overlook that:\n  {rescore}")


def _describe(
    result: "Result",
    metrics: list["MetricResult"],
    judges: list["JudgeNote"],
    changes: Sequence["Change"],
    basis: "Basis | None",
) -> None:
    run, scoring = result.run, result.scoring
    say(headline(result), wrap=True)
    if ended := stopping_line(run):
        say(f"  {ended}", wrap=True)
    lines = [each for spec in scoring.scorers for each in _score_lines(scoring, spec, judges)]
    if scoring.labels is None and any(spec.needs_labels and spec.type != "adapter" for spec in scoring.scorers):
        lines.append("It has no labels to be scored against; `evh scorecard --labels SET` scores it later.")
    if (picked := run.items - scoring.means[scoring.scorers[0].name].total) > 0:
        lines.append(f"{count(picked, 'picked item')} left out of these figures")
    if basis:
        lines += basis_remarks(basis, has_mean=scoring.means[scoring.scorers[0].name].mean is not None)
    for each in (*lines, *map(metric_line, metrics)):
        say(f"  {each}", wrap=True)
    for each in change_lines(changes):
        say(each, wrap=True)
    for rescore in {judge.rescore for judge in judges if judge.rescore}:
        say(f"To judge it: {rescore}")
    if any(not (judge.calibration or judge.rescore or judge.against) for judge in judges):
        say(f"To calibrate it: {command('label-sheet', '--runs', run.name, '--sample', 50, '--out', 'review.csv')}")
    if "failed" in run.statuses:
        from evh.scoring import Output

        first = next(each for each in run.lines("outputs", Output) if each.status == "failed")
        say(f"  `evh run` tries the failed calls again. The first, on {written_id(first.id)}: {first.error}", wrap=True)


def _score_lines(scoring: "Scoring", spec: "ScorerSpec", judges: list["JudgeNote"]) -> Iterator[str]:
    from evh.scoring import UNREADABLE

    mean, numbers = scoring.means[spec.name], Numbers(spec.is_share)
    figure = f"{numbers.estimate(mean)}, " if mean.mean is not None else ""
    yield f"{spec.name}: {figure}{mean.scored:,}/{mean.total:,} scored" + ", lower is better" * spec.lower_wins
    for judge in judges:
        if judge.scorer == spec.name:
            yield from judge_lines(judge, numbers)
    if (asked := scoring.judges.get(spec.name)) and asked.calls:
        facts = [count(asked.calls, "call"), f"{asked.reused:,} reused", spent(asked.spent)]
        facts += [f"{asked.failed:,} failed, which the same command tries again"] * bool(asked.failed)
        yield f"{spec.name}: {', '.join(facts)}"
    if mean.scored < mean.total:
        from evh.runs.stored_scores import StoredScores

        scores = StoredScores(scoring, spec.name)
        if first := next((each for each in scores if each.fault in ("scorer_failed", *UNREADABLE)), None):
            reason = shorten(first.reason or "", SHOWN_REASON, placeholder=" …")
            yield f"{spec.name}: the first {FAULTS[first.fault or '']}, {written_id(first.id)}: {reason}"


def show_cost_estimate(forecast: "CostEstimate") -> None:
    """Print what a run would call and cost, and how its first request starts."""
    say(f"{forecast.arm} on {forecast.dataset}: {count(forecast.calls, 'call')} for {count(forecast.items, 'item')}.")
    if forecast.judge_calls:
        unknown = ", at a cost that depends on the arm's answers" * (forecast.input_tokens is None)
        say(f"  up to {count(forecast.judge_calls, 'call')} to judges{unknown}")
    if reused := forecast.reused + forecast.judge_reused:
        say(f"  {count(reused, 'answer')} would be reused")
    if forecast.input_tokens:
        most = forecast.cost_at_most
        cost = "unknown without a price and max_tokens" if most is None else dollars(most)
        say(f"  about {count(forecast.input_tokens, 'input token')}; the most that it can cost is {cost}", wrap=True)
    if forecast.first_request:
        say("The first request starts:")
    for role, text in forecast.first_request[:SHOWN_TURNS]:
        say(f"  {role}: {line(text, SHOWN_TURN)}", wrap=True)
