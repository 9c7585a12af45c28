"""The rows of the sheet, with their whole texts."""

from collections.abc import Sequence

from evh.labels import align_labels
from evh.scoring import Output, decision_reader
from evh.views.columns import Column
from evh.views.grid import Grid
from evh.views.sheet_data import Attempt, Cell, Mark, Row, RowLabel
from evh.views.signals import Signals


def rows_at(grid: Grid, signals: Signals, positions: Sequence[int]) -> list[Row]:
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
    scores = {c.name: s for c, each in zip(grid.columns, grid.scores, strict=True) if (s := each[position]) is not None}
    if len(set(scores.values())) < 2:
        return []
    best = (min if grid.columns[0].primary.lower_wins else max)(scores.values())
    return [name for name, score in scores.items() if score == best]


def _labels(grid: Grid, position: int) -> list[RowLabel]:
    read = grid.scorer and decision_reader(grid.scorer, or_whole=True)
    return [
        RowLabel(each.name, each.source, accepts, list(map(read, accepts)) if read else accepts)
        for each in grid.sets
        if (accepts := align_labels(each, grid.dataset)[position])
    ]


def _cells(grid: Grid, column: Column, scores: list[float | None], positions: Sequence[int]) -> list[Cell]:
    lines = list(column.layout.lines_of(positions))
    outputs = column.run.take("outputs", lines, Output)
    scored = [column.scores_at(spec, grid.labels, lines, outputs) for spec in column.scorers]
    attempts = (
        Attempt(
            repeat=output.repeat,
            status=output.status,
            output=output.output,
            decision=decision,
            scores={
                spec.name: Mark(each.score, each.right, each.answer, each.reason, each.fault)
                for spec, each in zip(column.scorers, marks, strict=True)
            },
            error=output.error,
            tool_calls=output.tool_calls,
            cost=output.cost,
            latency=output.latency,
        )
        for output, decision, *marks in zip(outputs, column.decisions_of(outputs), *scored, strict=True)
    )
    return [Cell(column.name, scores[at], [next(attempts) for _ in column.layout.lines(at)]) for at in positions]
