"""The rows of the sheet, with their whole texts."""

from collections.abc import Sequence

from evh.labels import align_labels
from evh.scoring import Output, decision_reader
from evh.views.columns import Column
from evh.views.run_table import RunTable
from evh.views.sheet_data import Attempt, AttemptScore, Cell, Row, RowLabel
from evh.views.signals import Signals


def rows_at(run_table: RunTable, signals: Signals, positions: Sequence[int]) -> list[Row]:
    """The rows of the items at these positions, with every label, output and score."""
    flags = signals.all()
    cells = [
        _cells(run_table, column, scores, positions)
        for column, scores in zip(run_table.columns, run_table.scores, strict=True)
    ]
    return [
        Row(
            id=item.id,
            signals=[name for name, column in flags.items() if column[position]],
            picked=item.picked,
            body=item.body,
            fields=item.fields,
            source=item.source,
            new_fields=[name for name, column in signals.new_fields.items() if column[position]],
            labels=_labels(run_table, position),
            cells=across,
            winners=winners(run_table, position),
        )
        for position, item, *across in zip(positions, run_table.dataset.items_at(positions), *cells, strict=True)
    ]


def winners(run_table: RunTable, position: int) -> list[str]:
    """The runs with the best primary score on an item. None if all that are scored are level."""
    scores: dict[str, float] = {}
    for column, by_item in zip(run_table.columns, run_table.scores, strict=True):
        score = by_item[position]
        if score is not None:
            scores[column.name] = score
    if len(set(scores.values())) < 2:
        return []
    best = (min if run_table.columns[0].primary.lower_wins else max)(scores.values())
    return [name for name, score in scores.items() if score == best]


def _labels(run_table: RunTable, position: int) -> list[RowLabel]:
    read = run_table.scorer and decision_reader(run_table.scorer, or_whole=True)
    labels = []
    for label_set in run_table.sets:
        accepts = align_labels(label_set, run_table.dataset)[position]
        if accepts:
            decisions = list(map(read, accepts)) if read else accepts
            labels.append(RowLabel(label_set.name, label_set.source, accepts, decisions))
    return labels


def _cells(run_table: RunTable, column: Column, scores: list[float | None], positions: Sequence[int]) -> list[Cell]:
    lines = list(column.index.lines_of(positions))
    outputs = column.run.take("outputs", lines, Output)
    scored = [column.scores_at(spec, run_table.labels, lines, outputs) for spec in column.scorers]
    attempts = (
        Attempt(
            repeat=output.repeat,
            status=output.status,
            output=output.output,
            decision=decision,
            scores={
                spec.name: AttemptScore(each.score, each.right, each.answer, each.reason, each.fault)
                for spec, each in zip(column.scorers, results, strict=True)
            },
            error=output.error,
            tool_calls=output.tool_calls,
            cost=output.cost,
            latency=output.latency,
            context=output.context,
            history=output.history,
            reasoning=output.reasoning,
        )
        for output, decision, *results in zip(outputs, column.decisions_of(outputs), *scored, strict=True)
    )
    return [_cell(column, scores[at], [next(attempts) for _ in column.index.lines(at)]) for at in positions]


def _cell(column: Column, score: float | None, attempts: list[Attempt]) -> Cell:
    rights = [attempt.scores[column.primary.name].right for attempt in attempts]
    return Cell(column.name, score, attempts, right=rights.count(True), scored=len(rights) - rights.count(None))
