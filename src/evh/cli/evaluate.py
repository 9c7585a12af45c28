"""The command that goes from files of answers to a scored sheet."""

from functools import partial
from typing import TYPE_CHECKING

from evh.cli.flags import ClusterBy, Decision, Encoding, Extract, Margin, MaxCost, RowLimit, Rows
from evh.cli.options import Options, Several, advice, pairs
from evh.cli.terminal import say, warn
from evh.project.errors import Refused, Stopped

if TYPE_CHECKING:
    from evh.runs.cost_estimate import CostEstimate
    from evh.views import Sheet


class _DryRun(Exception):
    """Ends an evaluation once its cost is known."""

    def __init__(self, estimates: list["CostEstimate"]) -> None:
        self.estimates = estimates


def _stop_before_calls(estimates: list["CostEstimate"]) -> None:
    if not estimates:
        raise Refused("--dry-run shows what --model and --judge would cost, and nothing here is called.")
    raise _DryRun(estimates)


def evaluate(
    *files: str,
    input: Several = None,
    output: Several = None,
    expected: str | None = None,
    model: Several = None,
    prompt: Several = None,
    judge: Several = None,
    judge_model: str | None = None,
    context: Several = None,
    id: str | None = None,
    field: Several = None,
    dataset_id: str | None = None,
    scorer: str | None = None,
    extract: Extract = None,
    decision: Decision = None,
    messages: str | None = None,
    margin: Margin = None,
    cluster_by: ClusterBy = None,
    arm_by: str | None = None,
    repeat_by: str | None = None,
    score_from: Several = None,
    score_map: Several = None,
    baseline: str | None = None,
    cost: Several = None,
    latency: Several = None,
    rows: Rows = None,
    encoding: Encoding = None,
    max_tokens: int | None = None,
    max_cost: MaxCost = None,
    concurrency: int | None = None,
    until_decided: bool = False,
    fresh: bool = False,
    dry_run: bool = False,
    limit: RowLimit = 20,
    options: Options = Options(),
) -> int:
    """Score the outputs recorded in files, or ask models for them, and compare them.

    Example: evh eval results.csv --input question --expected answer --output old new

    To ask models, give --model PROVIDER:A PROVIDER:B --prompt old.md new.md in place of --output, or beside it.

    A blank output is a wrong answer, and a blank expected cell leaves the item unscored. If the expected cell is a
    list, any of its members is right. Repeats of an item are averaged, and give pass^k.

    Parameters
    ----------
    files
        A table (JSONL, JSON, CSV, TSV, XLSX, Parquet, Arrow), or several, each an arm: FILE or NAME=FILE. Or logs of
        Inspect AI, promptfoo or lm-evaluation-harness, which need no flag.
    input
        The columns that the arms were given. A column may be a dotted path, such as turns.-1.
    output
        Each arm's answers, as COLUMN or NAME=COLUMN. The first is the baseline.
    expected
        The column of right answers. Without it, the sheet shows where the arms disagree.
    model
        Models to ask, as PROVIDER:MODEL[@BASE_URL]. Each is an arm with each prompt.
    prompt
        Text files. One with {{ input }} in it is the user's turn, and any other the system's.
    judge
        faithful, relevant, context_recall, correct, refused, or a file that holds a rubric. See `evh judges`.
    judge_model
        The judges' model, as PROVIDER:MODEL[@BASE_URL].
    context
        What was retrieved, for the judges: a column, one for each output, or output.PATH for a part of each output.
    id
        The column that names each item. Default: `id`, else the input; in a long file, the input.
    field
        Columns to keep with the items, for --where and --by.
    dataset_id
        The dataset's name. Default: the file's.
    scorer
        match (the default), exact, number, math, choice, contains, regex, json, fields, schema:FILE, f1, tool_calls,
        recall@K, mrr or ndcg@K.
    messages
        A column of conversations: the last assistant turn is the output, and those before it are the input.
    arm_by
        In a long file, the column that names each row's arm.
    repeat_by
        In a long file, the column that names each row's trial.
    score_from
        The column of scores already recorded, one for each output. A blank is unscored. For logs, a score's name.
    score_map
        What each recorded value is worth, as VALUE=SCORE: C=1 P=0.5 I=0.
    baseline
        The arm that the others are compared with.
    cost
        The column of costs in US dollars, one for each output.
    latency
        The column of latencies, one for each output. Seconds, or COLUMN:ms.
    max_tokens
        The cap on each reply of the models and judges. --max-cost needs one.
    concurrency
        Calls at once. Default: 16.
    until_decided
        Ask the models and judges only until each arm's verdict is in.
    fresh
        Ask again instead of reusing answers.
    dry_run
        Show what the models and judges could cost, and stop.
    """
    from evh.workflows import evaluate
    from evh.workflows.evaluate.model_grid import model_arms, with_cap

    call = partial(
        evaluate.evaluate,
        files,
        arms=model_arms(model or (), prompt or (), max_tokens) or None,
        judge=judge,
        judge_model=judge_model and with_cap(judge_model, max_tokens),
        context=context,
        max_cost=max_cost,
        concurrency=concurrency,
        until_decided=until_decided,
        fresh=fresh,
        input=input,
        output=output,
        expected=expected,
        id=id,
        fields=field,
        dataset=dataset_id,
        scorer=scorer,
        extract=extract,
        decision=decision,
        messages=messages,
        margin=margin,
        cluster_by=cluster_by,
        arm_by=arm_by,
        repeat_by=repeat_by,
        score_from=score_from,
        score_map=pairs("--score-map", score_map),
        baseline=baseline,
        cost=cost,
        latency=latency,
        rows=rows,
        encoding=encoding,
        limit=limit,
        project=options.project,
    )
    try:
        sheet = call(before_calls=_stop_before_calls if dry_run else None)
    except _DryRun as ended:
        from evh.cli.grid_text import show_estimates

        show_estimates(ended.estimates, options)
        return 0
    return _show_outcome(sheet, options)


def _show_outcome(sheet: "Sheet", options: Options) -> int:
    options.show(sheet, _show_sheet)
    if not options.json:
        _show_changes(sheet, options)
        _advise_on_full_stops(sheet, options)
    if failure := _too_many_failures(sheet, options):
        warn(f"error: {failure}\nThe rest is saved. Mend the cause, and run the same command again.")
        return Stopped.exit_code
    runs = ",".join(run.name for run in sheet.runs)
    options.suggest("inspect", "--dataset-id", sheet.dataset, "--runs", runs, *_worth_a_look(sheet))
    return 0


def _show_changes(sheet: "Sheet", options: Options) -> None:
    """For each arm that was called, what changed since its previous run."""
    from evh.cli.result_text import change_lines
    from evh.runs import Result, Run, scorings
    from evh.views.changes import changes_of

    project = options.open()
    for run in (project.load(Run, figures.run) for figures in sheet.runs):
        if run.config.recording:
            continue
        for line in change_lines(changes_of(project, Result(run, scorings(project, run)[-1]), with_baseline=False)):
            say(line, wrap=True)


@advice()
def _advise_on_full_stops(sheet: "Sheet", options: Options) -> None:
    """One prompt's habit of ending with a full stop can decide the comparison."""
    from shlex import quote

    from evh.runs import Result, Run, scorings
    from evh.runs.trailing_period import WITHOUT_STOP, wrong_by_a_period
    from evh.views.formatting import count

    project, counts = options.open(), []
    for figures in sheet.runs:
        run = project.load(Run, figures.run)
        if found := wrong_by_a_period(project, Result(run, scorings(project, run)[-1])):
            counts.append(f"{count(found, 'answer')} of {figures.name}")
    if counts:
        remedy = f"To overlook that, repeat the command with --extract {quote(WITHOUT_STOP)}"
        options.advise(f"Wrong only by a final full stop: {', '.join(counts)}.\n{remedy}")


def _too_many_failures(sheet: "Sheet", options: Options) -> str | None:
    from evh.runs import Run, scorings
    from evh.runs.failure_limit import too_many_failed_calls, too_many_failed_scorings

    project = options.open()
    for figures in sheet.runs:
        if "failed" in figures.unscored and (failure := too_many_failed_calls(project.load(Run, figures.run))):
            return failure
        if any("scorer_failed" in each.unscored for each in figures.scores.values()):
            scoring = scorings(project, project.load(Run, figures.run))[-1]
            if failure := too_many_failed_scorings(scoring):
                return f"Of {figures.name}, {failure}"
    return None


def _worth_a_look(sheet: "Sheet") -> list[str]:
    """Where there are scores they lead, as answers may differ in ways that the scorer ignores."""
    disagree = ["--disagree"] if sheet.signals["disagree"] else []
    if any(run.worse for run in sheet.runs):
        return ["--worse"]
    if sheet.signals["wrong"]:
        return ["--wrong"]
    return [] if any(run.scored for run in sheet.runs) else disagree


def _show_sheet(sheet: "Sheet") -> None:
    from evh.cli.sheet_text import show_sheet

    show_sheet(sheet)
