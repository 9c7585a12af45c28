"""Writing a sheet for people to label."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from evh.datasets import find_dataset
from evh.labels import sheet_keys
from evh.labels.draws import store_draw
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.ids import written_id
from evh.project.values import as_list, is_blank
from evh.runs import find_runs
from evh.scoring import Output
from evh.tables import read_rows
from evh.tables.csv_writer import Columns, cell, csv_bytes
from evh.tables.workbook_writer import workbook_bytes
from evh.views.columns import Column
from evh.views.run_table import RunTable
from evh.views.sheet import Inspector
from evh.views.sheet_csv import input_columns, output_column, write_table
from evh.views.sheet_data import Selection, Subject
from evh.workflows.grade_columns import grade_heading, needs_grades
from evh.workflows.label_plans import Outlook, draw_among, plan_budget, plan_disagreements
from evh.workflows.verdict_columns import verdict_columns

Which = Literal["all", "unlabelled", "disagree"]

_ENCODERS = {".csv": csv_bytes, ".xlsx": workbook_bytes}
_FILLED = re.compile(rf"{sheet_keys.ID}|input|field: .*|link|.*: output|{sheet_keys.KEY}")  # the columns that evh fills


class LabelSheet(msgspec.Struct):
    """A label sheet that was just written."""

    file: str
    dataset: str
    rows: int
    runs: list[str]
    random_sample: bool  # whether it will count as one, once nearly every row is labelled
    verdicts: list[str]  # the first judge's words, if it shows one run
    verdict_columns: dict[str, list[str]]  # by heading, the words to write for each judge
    outlook: Outlook | None = None  # what its labels could show
    free_text: bool = False  # whether the answers are such that no label would match them
    graded_arms: list[str] = []  # then those with a column of grades: all, if every item had the same chance


def label_sheet(
    dataset: str | None,
    out: StrPath,
    *,
    items: Which = "all",
    ids: Sequence[str] = (),
    runs: Sequence[str] = (),
    sample: int | None = None,
    budget: int | None = None,
    by: str | None = None,
    seed: int = 0,
    force: bool = False,
    project: ProjectLike = None,
) -> LabelSheet:
    """Write items to a table for people to label. It shows no other labels and no scores, which could sway them.

    Beside the outputs of `runs` stand an empty column `label` for the right answer, and one for each judge's verdict.
    With no judge, free-text answers in a plain sample each get a column for a grade, which `evaluate` can read.

    Args:
        dataset: The dataset. Default: the only one, or the only one that has these runs.
        out: The file to write: .csv or .xlsx.
        items: Every item, those that no set labels, or those on which the runs disagree.
        ids: Of those, only these.
        runs: The runs whose outputs to show, by id or arm.
        sample: Draw this many rows at random.
        budget: Draw this many rows where they show the most: mostly where the runs disagree, and some of the rest.
            The labels of the last sheet that was imported count with them.
        by: A field or an arm. The rows are drawn evenly from each of its values, or each class that it answered.
        seed: The sample's seed.
        force: Replace the file even if someone has written in it.
        project: The project, or its folder. Default: the nearest.

    Returns:
        What was written, and the words to write in each judge's column.

    Raises:
        Refused: No item is chosen, or the file holds someone's work.
    """
    project, path = Project.find(project), Path(out)
    if items not in ("all", "unlabelled", "disagree"):
        raise unknown("choice of items", items, ["all", "unlabelled", "disagree"])
    _check_sizes(items, ids, sample, budget, by)
    _check_target(path, force)
    run_table = _run_table(project, dataset, as_list(runs), items)
    if budget or by:
        plan = plan_budget(run_table, budget or sample or 0, by=by, seed=seed)
        rows = _Rows(plan.rows, sheet_keys.Origin(draw=store_draw(project, run_table.dataset, plan.draw)), plan.outlook)
        is_even = len(set(plan.draw.strata)) == 1 and not plan.outlook.builds_on
    else:
        rows = _matching_rows(run_table, items, ids, sample, seed)
        is_even = bool(rows.origin.size)
    free_text = needs_grades(run_table)
    graded_arms = [column.name for column in run_table.columns] if free_text and is_even else []
    shown = [column.run for column in run_table.columns]
    origin = rows.origin._replace(run=shown[0].hash[: sheet_keys.RUN_DIGITS] if len(shown) == 1 else None)
    write_table(
        path,
        run_table,
        rows.positions,
        lambda some: _columns(run_table, some, str(origin), graded_arms),
        _ENCODERS[path.suffix.lower()],
    )
    words = verdict_columns(run_table.columns)
    return LabelSheet(
        file=str(path),
        dataset=run_table.dataset.name,
        rows=len(rows.positions),
        runs=[run.name for run in shown],
        random_sample=bool(origin.size or budget or by),
        verdicts=next(iter(words.values()), []) if len(shown) == 1 else [],
        verdict_columns=words,
        outlook=rows.outlook,
        free_text=free_text,
        graded_arms=graded_arms,
    )


class _Rows(NamedTuple):
    """A sheet's rows, and how they were chosen."""

    positions: Sequence[int]
    origin: sheet_keys.Origin
    outlook: Outlook | None = None


def _check_sizes(items: Which, ids: Sequence[str], sample: int | None, budget: int | None, by: str | None) -> None:
    for flag, size in (("--sample", sample), ("--budget", budget)):
        if size is not None and size < 1:
            raise Refused(f"{flag} is {size}, and must be a number of rows, at least 1.")
    if sample and budget:
        raise Refused("--sample draws plainly at random, and --budget where labels show the most.", "Give one.")
    if by and not (budget or sample):
        raise Refused("--by shares out a number of rows.", "Say how many, as in --budget 100.")
    if (budget or by) and (items != "all" or ids):
        raise Refused("--budget and --by choose among all the items.", "Leave out --items and --item.")


def _matching_rows(run_table: RunTable, items: Which, ids: Sequence[str], sample: int | None, seed: int) -> _Rows:
    """The rows that --items and --item leave, or a plain sample of those. Nothing records why ids were named."""
    dataset = run_table.dataset
    matching = Inspector(run_table).matching(Selection(signals=() if items == "all" else (items,), items=tuple(ids)))
    if not matching:
        what = "is unlabelled" if items == "unlabelled" else "has runs that disagree"
        item = "such item" if ids else "item"
        raise Refused(f"No {item} of {dataset.name!r} {what}, so there is nothing to label.")
    unpicked = [] if ids else [at for at in matching if not dataset.keys.picked[at]]
    rows = matching if sample is None else sheet_keys.sample(dataset, unpicked or matching, sample, seed)
    if not unpicked:
        return _Rows(rows, sheet_keys.Origin())
    if items == "all":
        return _Rows(rows, sheet_keys.Origin(size=min(sample or len(unpicked), len(unpicked)), seed=seed))
    if items == "unlabelled":
        draw, outlook = draw_among(run_table, unpicked, rows, seed=seed), None
    else:
        draw, _, outlook = plan_disagreements(run_table, rows, seed=seed)
    return _Rows(rows, sheet_keys.Origin(draw=store_draw(run_table.project, dataset, draw)), outlook)


def _run_table(project: Project, dataset: str | None, runs: Sequence[str], items: Which) -> RunTable:
    wanted = bool(runs) or items == "disagree"
    found, shown = find_runs(project, runs, dataset) if wanted else (find_dataset(project, dataset), [])
    if items == "disagree" and len(shown) < 2:
        raise Refused("It takes two runs to disagree.", "Name them with --runs A,B. See: evh runs")
    return RunTable(project, found, shown, Subject())


def _check_target(path: Path, force: bool) -> None:
    if path.suffix.lower() not in _ENCODERS:
        raise Refused(f"A label sheet is a CSV file or a workbook, so {path} should end in .csv or .xlsx.")
    if force or not path.is_file():
        return
    try:
        untouched = all(
            sheet_keys.KEY in row and all(is_blank(value) or _FILLED.fullmatch(name) for name, value in row.items())
            for _, row in read_rows(path)
        )
    except Refused:
        untouched = False
    if not untouched:
        raise Refused(f"{path} exists, and may hold someone's work.", "Choose another --out, or add --force.")


def _columns(run_table: RunTable, positions: Sequence[int], origin: str, graded: list[str]) -> Iterator[Columns]:
    items = run_table.dataset.items_at(positions)
    yield sheet_keys.ID, [cell(written_id(item.id)) for item in items]
    yield from input_columns(run_table.dataset, items)
    if run_table.dataset.remember("has links", lambda: _has_links(run_table)):
        yield "link", [cell(item.source) for item in items]
    for_judges = verdict_columns(run_table.columns)
    for column in run_table.columns:
        yield _first_tries(column, positions) if for_judges else output_column(column, positions)
    for heading in (*for_judges, *map(grade_heading, graded), sheet_keys.LABEL):
        yield heading, [""] * len(items)
    yield sheet_keys.NOTE, [""] * len(items)
    yield sheet_keys.KEY, [sheet_keys.item_key(item.id, item.sha256) + origin for item in items]


def _first_tries(column: Column, positions: Sequence[int]) -> Columns:
    """A verdict is on one output, so of several tries only the first is shown."""
    tries = [column.index.lines(position) for position in positions]
    outputs = iter(column.run.take("outputs", [lines[0] for lines in tries if lines], Output))
    return f"{column.name}: output", [cell(next(outputs).output if lines else None) for lines in tries]


def _has_links(run_table: RunTable) -> bool:
    return any(item.source for item in next(run_table.dataset.item_batches()))
