"""Columns in which people pass or fail free-text answers, since no right answer that they write would match one."""

from collections.abc import Sequence

from evh.labels import sheet_keys
from evh.views.columns import Column
from evh.views.run_table import RunTable

FEWEST_WORDS = 4  # in an answer that nobody would repeat word for word


def needs_grades(run_table: RunTable) -> bool:
    """Whether free text would be matched against labels, on a dataset whose rows can stand alone as a plain table."""
    dataset, scorecard, columns = run_table.dataset, run_table.scorecard, run_table.columns
    if dataset.weighted or dataset.picked or dataset.text == "hidden" or run_table.clusters:
        return False
    if any(spec.type not in ("match", "exact") for spec in scorecard.scorers):
        return False
    return bool(columns) and all(column.index.one_each and _is_free_text(column) for column in columns)


def _is_free_text(column: Column) -> bool:
    """Most answers are long and unlike the others. A very long one is kept as a number, its hash."""
    decisions = column.output_columns.decisions
    different = set(decisions) - {None}
    long = [each for each in different if not isinstance(each, str) or len(each.split()) >= FEWEST_WORDS]
    return len(long) > len(decisions) / 2


def grade_heading(arm: str) -> str:
    """What the sheet calls an arm's column of grades."""
    return f"grade: {arm}"


def grading_command(file: str, dataset: str, arms: Sequence[str]) -> list[str]:
    """The words of the command that compares the arms by a filled sheet's grades."""
    outputs = [f"{arm.replace('~', '-')}={arm}: output" for arm in arms]
    items = ["--dataset-id", f"{dataset}-graded", "--id", sheet_keys.ID, "--input", "input"]
    grades = ["--score-from", *map(grade_heading, arms), "--score-map", "pass=1", "fail=0"]
    return ["eval", file, *items, "--output", *outputs, *grades]
