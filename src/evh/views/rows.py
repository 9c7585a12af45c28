"""The rows of the sheet, with their whole texts."""

from collections.abc import Sequence

from evh.labels import align_labels
from evh.scoring import Output, decision_reader
from evh.views.columns import Column
from evh.views.grid import Grid
from evh.views.sheet_data import Attempt, AttemptScore, Cell, Row, RowLabel
from evh.views.signals import Signals


def rows_at(grid: Grid, signals: Signals, positions: Sequence[int]) -> list[Row]:
    """The rows of the items at these positions, with every label, output and score."""
    flags = signals.all()
    cells = [_cells(grid, column, scores, positions) for column, scores in zip(grid.columns, grid.scores, strict=True)]
    return [
        Row(
            id=item.id,
            signals=[name for name, column in flags.items() if column[position]],
            picked=item.picked,
            body=item.body,
            fields=item.fields,
            source=item.source,
            new_fields=[name for name, column in signals.new_fields.items() if column[position]],
            labels=_labels(grid, position),
            cells=across,
            winners=winners(grid, position),
        )
        for position, item, *across in zip(positions, grid.dataset.items_at(positions), *cells, strict=True)
    ]


def winners(grid: Grid, position: int) -> list[str]:
    """The runs with the best primary score on an item. None if all that are scored are level."""
    scores: dict[str, float] = {}
    for column, by_item in zip(grid.columns, grid.scores, strict=True):
        score = by_item[position]
        if score is not None:
            scores[column.name] = score
    if len(set(scores.values())) < 2:
        return []
    best = (min if grid.columns[0].primary.lower_wins else max)(scores.values())
    return [name for name, score in scores.items() if score == best]


def _labels(grid: Grid, position: int) -> list[RowLabel]:
    read = grid.scorer and decision_reader(grid.scorer, or_whole=True)
    labels = []
    for label_set in grid.sets:
        accepts = align_labels(label_set, grid.dataset)[position]
        if accepts:
            decisions = list(map(read, accepts)) if read else accepts
            labels.append(RowLabel(label_set.name, label_set.source, accepts, decisions))
    return labels


def _cells(grid: Grid, column: Column, scores: list[float | None], positions: Sequence[int]) -> list[Cell]:
    lines = list(column.index.lines_of(positions))
    outputs = column.run.take("outputs", lines, Output)
    scored = [column.scores_at(spec, grid.labels, lines, outputs) for spec in column.scorers]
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
        )
        for output, decision, *results in zip(outputs, column.decisions_of(outputs), *scored, strict=True)
    )
    return [Cell(column.name, scores[at], [next(attempts) for _ in column.index.lines(at)]) for at in positions]
