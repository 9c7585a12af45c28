"""The sheet as a CSV file, with every matching row and whole texts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from evh.datasets import Dataset, Item
from evh.datasets.fields import OUTCOME
from evh.labels import align_labels
from evh.project import Refused, StrPath
from evh.project.ids import written_id
from evh.project.progress import progress
from evh.project.text import open_file
from evh.runs.item_index import ItemIndex
from evh.scoring import Output
from evh.tables.csv_writer import Columns, cell, csv_bytes, write_pieces
from evh.views.columns import Column
from evh.views.rows import winners
from evh.views.run_table import RunTable
from evh.views.sheet import Inspector
from evh.views.sheet_data import Selection

_OWN_HEADER = re.compile('\ufeff"id","signals",.*"winners"\r\n'.encode())


def write_sheet_csv(inspector: Inspector, selection: Selection, path: StrPath) -> None:
    """It replaces only a file that it wrote, and that no spreadsheet has saved since."""
    if (path := Path(path)).exists() and not path.is_dir():
        with open_file(path) as file:
            if (header := file.readline(1 << 20)) and not _OWN_HEADER.fullmatch(header):
                raise Refused(f"{path} exists, and may hold someone's work.", "Choose another --csv, or remove it.")
    write_table(path, inspector.run_table, inspector.matching(selection), lambda some: sheet_columns(inspector, some))


def write_table(
    path: Path,
    run_table: RunTable,
    positions: Sequence[int],
    columns: Callable[[Sequence[int]], Iterable[Columns]],
    encode: Callable[[Iterable[Iterable[Columns]]], Iterator[bytes]] = csv_bytes,
) -> None:
    """Write a table, as CSV by default, from a function that gives the columns for some of its rows."""

    def batches() -> Iterator[Iterable[Columns]]:
        with progress("Writing the table", len(positions)) as task:
            for batch in run_table.batches(positions):
                yield columns(batch)
                task.done += len(batch)

    write_pieces(path, encode(batches()))


def input_columns(dataset: Dataset, items: Sequence[Item]) -> Iterator[Columns]:
    """The columns of the items' inputs and fields. A field that holds an outcome would give the label away."""
    yield "input", [cell(item.body) for item in items]
    for name in dataset.fields:
        if not (name.startswith(OUTCOME) and dataset.fields[name].declared):
            yield f"field: {name}", [cell(item.fields.get(name)) for item in items]


def output_column(column: Column, positions: Sequence[int], outputs: Sequence[Output] | None = None) -> Columns:
    """The column of one run's outputs. Several tries are a JSON list."""
    if outputs is None:
        outputs = column.run.take("outputs", column.index.lines_of(positions), Output)
    return f"{column.name}: output", _by_item(column.index, positions, [each.output for each in outputs])


def sheet_columns(inspector: Inspector, positions: Sequence[int]) -> Iterator[Columns]:
    """Every column of the sheet's CSV, for the items at these positions."""
    run_table, flags = inspector.run_table, inspector.signals.all().items()
    items = run_table.dataset.items_at(positions)
    yield "id", [cell(written_id(item.id)) for item in items]
    yield "signals", [" ".join([name for name, column in flags if column[at]]) for at in positions]
    if run_table.dataset.picked:
        yield "picked", [cell(item.picked) for item in items]
    yield from input_columns(run_table.dataset, items)
    for each in run_table.sets:
        labels = align_labels(each, run_table.dataset)
        yield f"label: {each.name} ({each.source})", [_one_or_list(labels[at] or []) for at in positions]
    for column in run_table.columns:
        yield from _run_columns(inspector, column, positions)
    yield "winners", [cell(" ".join(winners(run_table, at))) for at in positions]


def _run_columns(inspector: Inspector, column: Column, positions: Sequence[int]) -> Iterator[Columns]:
    index = column.index
    outputs = column.run.take("outputs", index.lines_of(positions), Output)
    yield output_column(column, positions, outputs)
    if column.output_columns.has_calls:
        yield f"{column.name}: tool calls", _by_item(index, positions, [each.tool_calls or None for each in outputs])
    if column.primary.reads_a_part:
        yield f"{column.name}: decision", _by_item(index, positions, column.decisions_of(outputs))
    if column.run.statuses.keys() != {"ok"}:
        yield f"{column.name}: status", _by_item(index, positions, [each.status for each in outputs])
    for spec in column.scorers:
        scores = column.item_scores(spec, inspector.run_table.labels)
        written = {score: "" if score is None else f"{score:.15g}" for score in {scores[at] for at in positions}}
        yield f"{column.name}: {spec.name}", [written[scores[at]] for at in positions]


def _by_item(index: ItemIndex, positions: Sequence[int], values: Sequence[object]) -> list[str]:
    if index.one_each:
        return list(map(cell, values))
    remaining = iter(values)
    return [_one_or_list([next(remaining) for _ in index.lines(at)]) for at in positions]


def _one_or_list(values: Sequence[object]) -> str:
    """Several values are a JSON list, as any separator could also be part of one."""
    return cell(values[0] if len(values) == 1 else values or None)
