"""The command that goes from files of answers to a scored sheet."""

from typing import TYPE_CHECKING

from evh.cli.flags import ClusterBy, Decision, Encoding, Extract, Margin, RowLimit, Rows
from evh.cli.options import Options, Several, pairs
from evh.cli.terminal import warn
from evh.project.errors import Stopped

if TYPE_CHECKING:
    from evh.views import Sheet


def evaluate(
    *files: str,
    input: Several = None,
    output: Several = None,
    expected: str | None = None,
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
    limit: RowLimit = 20,
    options: Options = Options(),
) -> int:
    """Score the outputs recorded in files, and compare them.

    Example: evh eval results.csv --input question --expected answer --output old new

    With no outputs yet, as when trying two prompts, see `evh dataset-create` and then `evh run`.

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
    id
        The column that names each item. Default: `id`, else the input.
    field
        Columns to keep with the items, for --where and --by.
    dataset_id
        The dataset's name. Default: the file's.
    scorer
        match (the default), exact, number, math, choice, contains, regex, json, fields, schema:FILE, f1 or tool_calls.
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
    """
    from evh.workflows import evaluate

    sheet = evaluate.evaluate(
        files,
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
    options.show(sheet, _show_sheet)
    if failure := _failed_scorings(sheet, options):
        warn(f"error: {failure}\nThe rest is saved. Mend the scorer, and run the same command again.")
        return Stopped.exit_code
    runs = ",".join(run.name for run in sheet.runs)
    options.suggest("inspect", "--dataset-id", sheet.dataset, "--runs", runs, *_worth_a_look(sheet))
    return 0


def _failed_scorings(sheet: "Sheet", options: Options) -> str | None:
    from evh.runs import Run, scorings
    from evh.runs.failure_limit import too_many_failed_scorings

    project = options.open()
    for figures in sheet.runs:
        if any("scorer_failed" in each.unscored for each in figures.scores.values()):
            scoring = scorings(project, project.load(Run, figures.run))[-1]
            if failure := too_many_failed_scorings(scoring):
                return f"Of {figures.name}, {failure}"
    return None


def _worth_a_look(sheet: "Sheet") -> list[str]:
    """Where there are scores they lead, as answers may differ in ways that the scorer ignores."""
    disagree = ["--disagree"] if sheet.signals["disagree"] else []
    if lost := max((run for run in sheet.runs if run.worse), key=lambda run: run.worse or 0, default=None):
        return [*disagree, "--sort", lost.name]
    if sheet.signals["wrong"]:
        return ["--wrong"]
    return [] if any(run.scored for run in sheet.runs) else disagree


def _show_sheet(sheet: "Sheet") -> None:
    from evh.cli.sheet_text import show_sheet

    show_sheet(sheet)
