"""`evh eval`: from files of recorded answers to a scored sheet, by the ordinary steps.

`evaluate` only makes a `source.Source` of its arguments: tables (`table_source`) or other tools' logs (`log_source`).
`steps.evaluate_source` does the rest, in the same way for any source.
"""

from collections.abc import Mapping, Sequence

from evh.datasets import Dataset
from evh.project import Project, ProjectLike, Refused
from evh.project.manifests import check_name
from evh.project.values import as_list
from evh.runs.config import with_scorer
from evh.scoring import ScorerSpec
from evh.views import Sheet
from evh.workflows.evaluate.columns import Columns, Names, parse_outputs, parse_score_map
from evh.workflows.evaluate.files import File, Files, parse_files
from evh.workflows.evaluate.scorecard_flags import ScorecardFlags
from evh.workflows.evaluate.source import Source
from evh.workflows.evaluate.steps import evaluate_source
from evh.workflows.evaluate.table_source import TableSource

__all__ = ["evaluate"]


def evaluate(
    file: Files,
    *,
    input: Names = None,
    output: Names | Mapping[str, str] = None,
    expected: str | None = None,
    id: str | None = None,
    fields: Names = None,
    dataset: str | None = None,
    scorer: str | None = None,
    extract: str | Sequence[str] | None = None,
    decision: str | None = None,
    messages: str | None = None,
    margin: float | None = None,
    cluster_by: str | None = None,
    arm_by: str | None = None,
    repeat_by: str | None = None,
    score_from: Names = None,
    score_map: Mapping[str, float | str] | None = None,
    baseline: str | None = None,
    cost: Names = None,
    latency: Names = None,
    rows: str | None = None,
    encoding: str | None = None,
    limit: int = 20,
    project: ProjectLike = None,
) -> Sheet:
    """Score the answers that are recorded in files, and compare the arms that gave them.

    It leaves a capture, a dataset, its labels and scorecard, and a run for each arm. What an earlier call made is
    reused, and a changed file makes a new version of the dataset. A column's name matches in any letter case, and may
    be a dotted path such as `turns.-1.text`.

    Args:
        file: A table (JSONL, JSON, CSV, TSV, a workbook, Parquet, Arrow or a Hugging Face dataset's folder), or a log
            of Inspect AI, promptfoo or lm-evaluation-harness, which needs no other argument. In a list of files, or
            a mapping from names to files, each is an arm.
        input: The column, or the columns, that the arms were given.
        output: The column of each arm's answers, or a mapping from the arms' names to their columns. With a file for
            each arm, one column for them all, or one for each.
        expected: The column of right answers. Without it, the sheet shows where the arms disagree.
        id: The column that names each item, and joins several files. Default: the column `id`, or else the input.
            For logs, "id" pairs the samples that have the same id even if their inputs differ.
        fields: Columns, or keys of a log's metadata, to keep with the items for filtering and grouping.
        dataset: The dataset's name. Default: the file's, or that of the logs' task.
        scorer: How an answer is compared with the expected one, such as "number" or "json". Default: the dataset's
            scorecard, which starts as "match", or the scores that a log holds.
        extract: Regular expressions, tried in order. The first group of the last match is the answer, in outputs and
            labels alike.
        decision: The dotted path to the part of a structured output that is scored.
        messages: A column of conversations, in place of `input` and `output`. The last assistant turn is the output.
        margin: The largest loss that is acceptable, in the score's units: 0.02 is two points of a share.
        cluster_by: A column whose equal values make items count as one, such as the document that they ask about.
        arm_by: In a long file, the column that names each row's arm.
        repeat_by: In a long file, the column that names each row's trial.
        score_from: The column of scores that are recorded already, one for each output. A blank is unscored. For
            logs, the names of the scores to use, the primary first.
        score_map: The score of each recorded value, as in `{"C": 1, "I": 0}`. In a table any other is refused.
        baseline: The arm that the others are compared with. Default: the first.
        cost: The column of costs in US dollars, one for each output.
        latency: The column of latencies, one for each output. They are seconds, unless the name is followed by a
            unit: "took:ms", or `:us` or `:ns`.
        rows: Which rows, where there are several tables: the dotted path of a list in JSON, a workbook's sheet, or a
            dataset's split.
        encoding: That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        limit: How many rows the sheet holds. Its figures are always those of all the items.
        project: The project, or its folder. Default: the nearest, or a new one in the working directory.

    Returns:
        The sheet. `runs` has each arm's mean, interval and verdict, the baseline first.

    Raises:
        Refused: A file cannot be read, or the arguments do not fit it. Nothing is written.

    Example:
        sheet = evh.evaluate("results.csv", input="question", expected="answer", output=["old", "new"])
        print(sheet.runs[1].mean, sheet.runs[1].verdict)
    """
    project = Project.find(project)
    if dataset is not None:
        check_name(dataset, Dataset.NOUN)
    columns = Columns(
        id=id,
        input=as_list(input),
        messages=messages,
        expected=expected,
        outputs=parse_outputs(output),
        fields=list(dict.fromkeys([*as_list(fields), *as_list(cluster_by)])),
        arm_by=arm_by,
        repeat_by=repeat_by,
        score_from=as_list(score_from),
        score_map=parse_score_map(score_map),
        cost=as_list(cost),
        latency=as_list(latency),
        rows=rows,
        encoding=encoding,
    )
    flags = ScorecardFlags(_scorers(scorer, extract, decision, columns), margin, cluster_by, baseline)
    source = _source(project, parse_files(file), columns, dataset)
    return evaluate_source(project, source, flags, dataset, limit)


def _scorers(
    scorer: str | None, extract: str | Sequence[str] | None, decision: str | None, columns: Columns
) -> list[ScorerSpec]:
    if columns.score_from and scorer:
        raise Refused("--score-from takes scores that are recorded already, so there is nothing for --scorer to do.")
    if scorer == "recorded":
        raise Refused("Say which column holds the recorded scores, with --score-from.")
    return with_scorer([], "recorded" if columns.score_from and (extract or decision) else scorer, extract, decision)


def _source(project: Project, files: list[File], columns: Columns, dataset: str | None) -> Source:
    if not columns.describe_a_table:
        from evh.workflows.evaluate.log_source import LogSource

        if logs := LogSource.find(project, files, columns):
            return logs
    return TableSource(project, files, columns, dataset)
