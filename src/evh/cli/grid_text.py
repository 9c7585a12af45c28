"""Several arms in the terminal: what they would cost, and the sheet that they end with."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evh.cli.options import Options
from evh.cli.result_text import change_lines, headline, result_document, stopping_line
from evh.cli.runs_text import show_cost_estimate, show_result
from evh.cli.terminal import console, say, table, warn
from evh.project.errors import Stopped
from evh.project.ids import written_id
from evh.runs import Result, too_many_failures
from evh.runs.cost_estimate import CostEstimate, total_estimate
from evh.views.formatting import count, dollars, line

if TYPE_CHECKING:
    from evh.views import Sheet
    from evh.views.changes import Change

SHOWN_ROWS = 10


def show_estimates(estimates: Sequence[CostEstimate], options: Options) -> None:
    """Print a dry run: of one arm in full, or a line for each of several and their total."""
    if len(estimates) == 1:
        options.show(estimates[0], show_cost_estimate)
        return
    total = total_estimate(estimates)
    options.show({"arms": estimates, "total": total}, lambda _: _show_estimates(estimates, total))


def _show_estimates(estimates: Sequence[CostEstimate], total: CostEstimate) -> None:
    figures = ("Calls", "To judges", "Reused", "At most")
    rows = [
        (
            each.arm,
            f"{each.calls:,}",
            f"{each.judge_calls:,}",
            f"{each.reused + each.judge_reused:,}",
            dollars(each.cost_at_most),
        )
        for each in estimates
    ]
    console().print(table(("Arm", *figures), rows, right=figures, whole=figures), "", sep="\n")
    show_cost_estimate(total)


def show_results(results: Sequence[Result], options: Options) -> int:
    """Print one run with its scores, or several with their sheet. Give the exit code."""
    from evh.views.changes import changes_of

    if len(results) == 1:
        (only,) = results
        is_decided = only.run.stopping is not None and only.run.stopping.verdict != "undecided"  # It says so itself.
        changed = changes_of(options.open(), only, with_baseline=not is_decided)
        return show_result(only, options, too_many_failures(only), changed)
    changes = [changes_of(options.open(), result, with_baseline=False) for result in results]
    sheet, names = _sheet_of(results, options)
    failures = list(filter(None, map(too_many_failures, results)))
    runs = [result_document(result) | {"changes": each} for result, each in zip(results, changes, strict=True)]
    document: dict[str, object] = {"runs": runs, "sheet": sheet}
    if failures:
        document |= {"error": " ".join(failures), "exit_code": Stopped.exit_code}
    options.show(document, lambda _: _describe(results, changes, sheet))
    if failures:
        warn(f"error: {' '.join(failures)}\nThe rest is saved. Mend the cause, and the same command tries those again.")
        return Stopped.exit_code
    options.suggest("inspect", "--dataset-id", sheet.dataset, "--runs", ",".join(names), "--disagree")
    return 0


def _sheet_of(results: Sequence[Result], options: Options) -> tuple["Sheet", list[str]]:
    """These runs beside the dataset's baseline, and the shortest names that stand for them all."""
    from evh.datasets import find_dataset
    from evh.runs.run import find_run
    from evh.views import Selection, open_sheet
    from evh.views.changes import baseline_run

    project, first = options.open(), results[0]
    dataset = find_dataset(project, first.run.dataset.name)
    by_arm = {result.run.arm: result.run for result in results}
    if rule := next(filter(None, (result.run.stopping for result in results)), None):
        by_arm = {rule.baseline: find_run(project, rule.baseline, dataset)[1]} | by_arm
    elif baseline := baseline_run(project, dataset):
        by_arm = {baseline.arm: baseline} | by_arm
    labels = first.scoring.labels.name if first.scoring.labels else None
    inspector = open_sheet(dataset.name, [run.name for run in by_arm.values()], labels=labels, project=project)
    names = [name if run.limit is None else run.name for name, run in by_arm.items()]
    return inspector.sheet(Selection(limit=SHOWN_ROWS, slices=False), classes=options.json), names


def _describe(results: Sequence[Result], changes: Sequence[Sequence["Change"]], sheet: "Sheet") -> None:
    from evh.cli.sheet_text import show_sheet
    from evh.scoring import Output

    for result, changed in zip(results, changes, strict=True):
        say(headline(result), wrap=True)
        for each in filter(None, [stopping_line(result.run), *change_lines(changed)]):
            say(f"  {each}", wrap=True)
        if failed := result.run.statuses.get("failed"):
            first = next(each for each in result.run.lines("outputs", Output) if each.status == "failed")
            say(
                f"  The first of {count(failed, 'failed call')}, on {written_id(first.id)}: {line(first.error)}",
                wrap=True,
            )
    say("")
    show_sheet(sheet)
