"""Precision, recall and confusion, for labels that are a few classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress, count

from msgspec.structs import replace

from evh.labels import Labels
from evh.labels.design import ItemDesign
from evh.project.values import as_text
from evh.scoring import ScorerSpec, decision_reader
from evh.scoring.built_in import normalized_text
from evh.stats import MOST_CLASSES, ClassReport, class_report
from evh.stats.classes import Confusion
from evh.stats.weighted_classes import weighted_class_report
from evh.views.columns import Column, ScoreColumns
from evh.views.positions import at
from evh.views.run_table import RunTable
from evh.views.weighted_figures import design_for

OTHER = "(other)"  # an answer that is no label's class
CLASS_SCORERS = ("match", "exact", "cost")


def why_no_classes(run_table: RunTable) -> str | None:
    """Why the sheet leaves out the figures for each class, if it does."""
    primary = run_table.scorecard.primary
    if run_table.labels is None:
        return "Classes are left out, as there are no labels."
    if primary.type not in CLASS_SCORERS:
        return f"Classes are left out: they need a primary scorer of the type match, exact or cost, not {primary.type}."
    if _true_classes(run_table, run_table.labels, primary) is None:
        return f"Classes are left out, as the labels have more than {MOST_CLASSES} different values."
    design = design_for(run_table, primary)
    if design and design.has_draw and not _labels_every_stratum(run_table.labels, design):
        return "Classes are left out, as some kinds of item have no label. See: evh label-sheet --help"
    return None


def _labels_every_stratum(labels: Labels, design: ItemDesign) -> bool:
    strata = design.whole.strata
    return {*compress(strata, labels.column), None}.issuperset(strata)


def class_figures(
    run_table: RunTable, column: Column, results: ScoreColumns, positions: Sequence[int]
) -> ClassReport | None:
    """For chosen items of a run. An accepted answer is its own true class; for any other, the label's first is."""
    spec = column.primary
    if not _has_classes(run_table, column, results):
        return None
    if design := design_for(run_table, spec):
        return _weighted_report(run_table, column, results, design.described(positions), design)
    counted = []
    for number, lines_alike in Counter(at(results.class_numbers, column.index.lines_of(positions))).items():
        if class_pair := results.classes[number]:
            counted.append((*class_pair, lines_alike))
    return class_report(*zip(*counted, strict=True)) if counted else None


def confusion_rows(run_table: RunTable, column: Column, report: ClassReport, positions: Sequence[int]) -> Confusion:
    """How many rows lie behind each cell of a report on these items."""
    if column.index.one_each and not design_for(run_table, column.primary):
        return report.confusion
    rows: Confusion = {truth: dict.fromkeys(cells, 0) for truth, cells in report.confusion.items()}
    for (truth, answer), members in confused_items(run_table, column, positions, only_described=True).items():
        rows.setdefault(truth, {})[answer] = len(members)
    return rows


def confused_items(
    run_table: RunTable, column: Column, positions: Sequence[int], *, only_described: bool
) -> dict[tuple[str, str], set[int]]:
    """By true class and answered class, those of these items on which any try falls in that cell."""
    results = column.score_columns(column.primary, run_table.labels)
    if not _has_classes(run_table, column, results):
        return {}
    design = design_for(run_table, column.primary)
    if design and only_described:
        positions = design.described(positions)
    cells = defaultdict[tuple[str, str], set[int]](set)
    owners = column.index.positions
    for line in column.index.lines_of(positions):
        if class_pair := results.classes[results.class_numbers[line]]:
            cells[class_pair].add(owners[line])
    return cells


def _has_classes(run_table: RunTable, column: Column, results: ScoreColumns) -> bool:
    """If so, the results have been given their classes."""
    if run_table.labels is None or column.primary.type not in CLASS_SCORERS:
        return False
    truths = _true_classes(run_table, run_table.labels, column.primary)
    if truths and not results.class_numbers:
        _number_outcomes(column, results, truths)
    return bool(truths)


def _weighted_report(
    run_table: RunTable, column: Column, results: ScoreColumns, positions: Sequence[int], design: ItemDesign
) -> ClassReport | None:
    outcomes, answers = [], []
    decisions, is_exact = column.output_columns.decisions, column.primary.type == "exact"
    for lines in map(column.index.lines, positions):
        pairs = (results.classes[results.class_numbers[line]] for line in lines)
        outcomes.append(list(filter(None, pairs)))
        said = {decisions[line] for line in lines}
        answer = said.pop() if len(said) == 1 else None
        answers.append((answer if is_exact else normalized_text(answer)) if type(answer) is str else None)
    clusters = run_table.clusters and at(run_table.clusters, positions)
    report = weighted_class_report(outcomes, answers, design.whole.take(positions), clusters)
    if report and column.run.stopping:  # These intervals are for a sample of a fixed size.
        bare = [replace(each, precision_interval=None, recall_interval=None) for each in report.classes]
        return replace(report, classes=bare)
    return report


def _number_outcomes(column: Column, results: ScoreColumns, truths: list[str]) -> None:
    """Give each different (truth, decision, right) a number, so that a slice only has to count numbers."""
    if not column.index.one_each:
        truths = [truths[position] for position in column.index.positions]
    numbers = defaultdict[tuple[str, str | int | None, bool | None], int](count().__next__)
    outcomes = zip(truths, column.output_columns.decisions, results.rights, strict=True)
    results.class_numbers = list(map(numbers.__getitem__, outcomes))
    known, exact = set(truths), column.primary.type == "exact"
    results.classes = [_class_pair(*outcome, known, exact=exact) for outcome in numbers]


def _class_pair(
    label: str, decision: str | int | None, right: bool | None, known: set[str], *, exact: bool
) -> tuple[str, str] | None:
    """The true class and the answered one."""
    if right is None:
        return None
    answer = label
    if type(decision) is str:
        answer = decision if exact else normalized_text(decision)
    if right:
        return (answer, answer) if answer in known else (label, label)
    return label, answer if answer in known and answer != label else OTHER


def _true_classes(run_table: RunTable, labels: Labels, spec: ScorerSpec) -> list[str] | None:
    """For each item, the class of its label's first answer. None if there are too many."""
    key = ("classes", labels.hash, spec.type, spec.path, spec.extract)
    return run_table.dataset.remember(key, lambda: _first_answers(labels, spec))


def _first_answers(labels: Labels, spec: ScorerSpec) -> list[str] | None:
    read = decision_reader(spec, or_whole=True)
    firsts = [as_text(accepts[0]) if accepts else "" for accepts in labels.column]
    class_of: dict[str, str] = {}
    classes: set[str] = set()
    for first in dict.fromkeys(firsts):
        decision = as_text(read(first) if read else first)
        class_of[first] = decision if spec.type == "exact" else normalized_text(decision)
        classes.add(class_of[first])
        if len(classes - {""}) > MOST_CLASSES:
            return None
    return [class_of[first] for first in firsts]
