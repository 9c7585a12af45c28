"""`evh.evaluate` and `evh eval`: from rows and arms to a scored sheet, by the ordinary steps.

`evaluate` only checks its arguments, and makes a `request.Request` of them. Its data becomes a `source.Source`: tables
(`table_source`), other tools' logs (`log_source`) or rows in memory (`memory_source`). `steps.evaluate_source` does the
rest, in the same way for any source. Start reading there.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evh.datasets import Dataset
from evh.project import Project, ProjectLike, Refused
from evh.project.manifests import check_name
from evh.project.values import as_list
from evh.runs.answer_cache import CallSettings
from evh.runs.config import with_scorer
from evh.runs.cost_cap import Budget
from evh.runs.cost_estimate import CostEstimate
from evh.runs.runner import check_counts
from evh.scoring import ScorerSpec
from evh.views import Sheet
from evh.workflows.evaluate.calls import Calls
from evh.workflows.evaluate.columns import Columns, Names, parse_outputs, parse_score_map
from evh.workflows.evaluate.files import Files, parse_files
from evh.workflows.evaluate.given_arms import Arms, name_arms
from evh.workflows.evaluate.given_judges import place_context, read_judges
from evh.workflows.evaluate.given_scorers import Scorers, read_scorers
from evh.workflows.evaluate.keywords import naming_keywords
from evh.workflows.evaluate.live_code import LiveCode, async_caller
from evh.workflows.evaluate.memory_source import Frame, encode_rows, names_files
from evh.workflows.evaluate.request import Request
from evh.workflows.evaluate.scorecard_flags import ScorecardFlags

__all__ = ["evaluate"]


@naming_keywords()
def evaluate(
    file: Files | Iterable[Any] | Frame,
    *,
    input: Names = None,
    output: Names | Mapping[str, str] = None,
    expected: str | None = None,
    arms: "Arms | None" = None,
    scorers: Scorers | None = None,
    judge: Names = None,
    judge_model: str | Mapping[str, Any] | None = None,
    context: Names = None,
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
    repeat: int = 1,
    concurrency: int | None = None,
    max_cost: float | None = None,
    until_decided: bool = False,
    fresh: bool = False,
    before_calls: Callable[[list[CostEstimate]], object] | None = None,
    progress: bool = True,
    limit: int = 20,
    project: ProjectLike = None,
) -> Sheet:
    """Call arms on a table of items, or take their answers from it, then score and compare them.

    Given rows in memory and no `project`, it leaves no files. Otherwise it leaves a capture, a dataset, its labels and
    scorecard, and a run for each arm. Changed data makes a new version of the dataset, and a call that was stopped
    carries on. A column's name matches in any letter case, and may be a dotted path such as `turns.-1.text`.

    Args:
        file: The data: a list of dicts, or a pandas, Polars, Arrow or Hugging Face table. Or the path of a table
            (JSONL, JSON, CSV, TSV, a workbook, Parquet, Arrow or a Hugging Face dataset's folder), or of a log of
            Inspect AI, promptfoo or lm-evaluation-harness, which needs no other argument. In a list of paths, or a
            mapping from names to paths, each is an arm.
        input: The column that the arms are given, or several, which they get as one dict.
        output: The column of each arm's answers, or a mapping from the arms' names to their columns. With a file for
            each arm, one column for them all, or one for each.
        expected: The column of right answers. Without it, the sheet shows where the arms disagree.
        arms: The arms to call, by name. Each is a function of the input (plain or async), a model such as
            "openai:my-model", a config (a dict, or its name or path), or an `Agent`. An agent's reads are real, and
            its writes never run: each is approved and told that it worked.
        scorers: The scorers by name, the primary first. Each is a type such as "number", a dict of a type and its
            options, or a function that takes any of `output`, `expected`, `input` and `fields` by name. That returns a
            number or a boolean, alone or as `(score, reason)`. To give it options, write
            `{"function": f, "range": (1, 5), "lower_is_better": True}`.
        judge: Judges to ask about every arm: `faithful`, `relevant`, `context_recall`, `correct`, `refused`, or the
            path of a file that holds a rubric. They come after `scorers`.
        judge_model: Their model, as "PROVIDER:MODEL" or a dict of a model's keys.
        context: What was retrieved, for those judges: a column, one for each output, or `output.PATH` for a part of
            each arm's output.
        id: The column that names each item, and joins several files. Default: the column `id`, or else the input.
            For logs, "id" pairs the samples that have the same id even if their inputs differ.
        fields: Columns, or keys of a log's metadata, to keep with the items for filtering and grouping. With
            `arms`, or a function that takes `fields`, every column is kept.
        dataset: The dataset's name. Default: the file's, or that of the logs' task.
        scorer: How an answer is compared with the expected one, such as "number" or "json". Default: the dataset's
            scorecard, which starts as "match", or the scores that a log holds.
        extract: Regular expressions, tried in order. The first group of the last match is the answer, in outputs and
            labels alike.
        decision: The dotted path to the part of a structured output that is scored. Like `extract`, it holds for
            the primary scorer, and for each of `scorers` that names no part of its own.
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
        repeat: How many times to ask each of `arms` for each item.
        concurrency: The most calls to an arm at once. Default: 16 for a model, and 8 for a function, in threads.
        max_cost: The most that the models and judges may spend together, in US dollars.
        until_decided: Ask `arms` and judges for items in a random order, and stop once each arm has its verdict
            against the baseline on the primary scorer, or another arm surely beats it.
        fresh: Ask again instead of reusing a model's answers, or carrying on a stopped run.
        before_calls: Given what each arm and its judges would ask and could cost, before anything is stored or paid
            for. To stop there, raise.
        progress: Whether to show progress, notes and first tracebacks on stderr, when there is anything to call.
        limit: How many rows the sheet holds. Its figures are always those of all the items.
        project: The project, or its folder. Default: none for rows in memory. For a path, the nearest, or a new one
            in the working directory.

    Returns:
        The sheet. `runs` has each arm's mean, interval and verdict, the baseline first.

    Raises:
        Refused: The data cannot be read, or the arguments do not fit it. Nothing is written.
        Stopped: The cost cap was reached, a model cannot be used, or an arm or a function failed on every item.

    Example:
        sheet = evh.evaluate(rows, input="question", expected="answer", arms={"old": old, "new": new})
        print(sheet.runs[1].mean, sheet.runs[1].verdict)
    """
    data = parse_files(file) if names_files(file) else encode_rows(file)
    lasting_project = Project.find(project) if project is not None or isinstance(data, list) else None
    code = LiveCode(is_stored=lasting_project is not None)
    check_counts(repeat, None)
    calls = Calls(
        arms=name_arms(arms),
        scorers=read_scorers(scorers, code),
        code=code,
        settings=_settings(max_cost, concurrency, fresh),
        repeat=repeat,
        until_decided=until_decided,
        before_calls=before_calls,
    )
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
        has_arms_to_call=bool(calls.arms),
        keeps_all=bool(calls.arms or calls.scorers.take("fields")),
    )
    has_file_for_each_arm = isinstance(data, list) and (len(data) > 1 or data[0].arm is not None)
    place, columns = place_context(
        as_list(context), columns, is_long=has_file_for_each_arm or bool(arm_by or repeat_by)
    )
    judges = read_judges(as_list(judge), judge_model, place, decision)
    given = [_reading_the_answer(spec, extract, decision) for spec in calls.scorers.specs]
    specs = _scorers([*given, *judges], scorer, extract, decision, columns)
    request = Request(
        data=data,
        columns=columns,
        flags=ScorecardFlags(specs, margin, cluster_by, baseline),
        calls=calls,
        dataset=dataset,
        limit=limit,
        project=lasting_project,
        shows_progress=progress and bool(arms or scorers or judges),
    )
    return request.run()


def _settings(max_cost: float | None, concurrency: int | None, fresh: bool) -> CallSettings:
    settings = CallSettings(Budget(max_cost), concurrency, fresh)
    caller = async_caller.get()
    return replace(settings, cancelled=caller.cancelled) if caller else settings


def _reading_the_answer(spec: ScorerSpec, extract: str | Sequence[str] | None, decision: str | None) -> ScorerSpec:
    return spec if spec.reads_a_part else with_scorer([spec], None, extract, decision)[0]


def _scorers(
    given: list[ScorerSpec],
    scorer: str | None,
    extract: str | Sequence[str] | None,
    decision: str | None,
    columns: Columns,
) -> list[ScorerSpec]:
    if columns.score_from and scorer:
        raise Refused("--score-from takes scores that are recorded already, so there is nothing for --scorer to do.")
    names = [spec.name for spec in given]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Refused(f"{repeated[0]!r} names both a judge and another scorer.", "Rename that scorer.")
    if scorer == "recorded":
        raise Refused("Say which column holds the recorded scores, with --score-from.")
    kind = "recorded" if columns.score_from and (extract or decision) and not given else scorer
    return with_scorer(given, kind, extract, decision)
