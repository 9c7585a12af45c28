"""Rows in memory as a source. They are written out as a table, and then read as any file is."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeGuard

import msgspec

from evh.project import Project, Refused
from evh.runs.arms.base import plain_value
from evh.workflows.evaluate.columns import Columns
from evh.workflows.evaluate.files import File, Files
from evh.workflows.evaluate.source import CaptureRequest
from evh.workflows.evaluate.table_source import TableSource

ORIGIN = "Python"

_KINDS = "a path, a list of dicts, or a pandas, Polars, Arrow or Hugging Face table"


class Frame(Protocol):
    """A pandas, Polars, Arrow or Hugging Face table."""

    def __len__(self) -> int: ...


class EncodedRows(NamedTuple):
    """The rows as the bytes of a file, which nothing that the caller does afterwards can change."""

    file_name: str
    content: bytes


def names_files(data: object) -> TypeGuard[Files]:
    """Whether `evaluate` was given paths, and not rows."""
    if isinstance(data, Mapping):
        data = list(data.values())
    paths = data if isinstance(data, list | tuple) and data else [data]
    return isinstance(paths[0], str | PathLike) or (isinstance(data, tuple) and not data)


def encode_rows(data: Any) -> EncodedRows:
    """Each library is known by its methods, so none of them is imported for another's sake."""
    if hasattr(data, "with_format") and isinstance(data, Mapping):
        raise Refused(f"The dataset has the splits {', '.join(data)}.", f"Give one, as in data[{next(iter(data))!r}].")
    if hasattr(data, "with_format") and hasattr(data, "__len__"):  # Hugging Face, whose schema names the classes
        data = data.with_format("arrow")[:]
    if hasattr(data, "to_pylist") and hasattr(data, "schema"):
        return EncodedRows("rows.arrow", _arrow_stream(data))
    rows = _rows_of(data)
    if not rows:
        raise Refused("The data has no rows.")
    for number, row in enumerate(rows, 1):
        if type(row) is not dict and not _is_row(row):
            raise Refused(f"Row {number} of the data is a {type(row).__name__}, and not a dict.", f"Give {_KINDS}.")
    try:
        return EncodedRows("rows.jsonl", _encoder.encode_lines(rows))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Refused(f"The data cannot be stored as JSON: {error}.", "Convert that column, or leave it out.") from None


def _rows_of(data: Any) -> list[Any]:
    if hasattr(data, "to_dicts"):  # Polars
        return list(data.to_dicts())
    if hasattr(data, "reset_index") and hasattr(data, "columns"):
        return _pandas_rows(data)
    if isinstance(data, Mapping):
        return _rows_of_columns(data)
    if not isinstance(data, Iterable):
        raise Refused(f"A {type(data).__name__} cannot be evaluated.", f"Give {_KINDS}.")
    return list(data)


def _rows_of_columns(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    try:
        return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    except (TypeError, ValueError):
        raise Refused("In a dict of columns, each must be a list of the same length.") from None


def _pandas_rows(frame: Any) -> list[dict[str, Any]]:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:
        frame = frame.reset_index(named_levels)
    if frame.columns.has_duplicates:
        raise Refused(f"The data has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    return _rows_of_columns({str(name): _pandas_cells(column) for name, column in frame.items()})


def _pandas_cells(column: Any) -> list[Any]:
    cells, gaps = column.tolist(), column.isna().tolist()
    if not any(gaps):
        return list(cells)
    cells = [None if is_gap else cell for cell, is_gap in zip(cells, gaps, strict=True)]
    if all(cell is None or (type(cell) is float and cell.is_integer()) for cell in cells):
        return [cell if cell is None else int(cell) for cell in cells]  # The gap is what turned 1 into 1.0.
    return cells


def _arrow_stream(table: Any) -> bytes:
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return bytes(sink.getvalue())


def _is_row(row: object) -> bool:
    return isinstance(row, Mapping | msgspec.Struct) or hasattr(row, "model_dump") or is_dataclass(row)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date):  # such as pandas' Timestamp
        return value.isoformat()
    if isinstance(value, PathLike):
        return str(value)
    return plain_value(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain)


class _MemorySource(TableSource):
    """The temporary file's path is stored nowhere, so the same rows make the same capture."""

    def __init__(self, project: Project, path: Path, columns: Columns) -> None:
        if not (columns.has_arms_to_call or columns.outputs or columns.messages or columns.score_from):
            hint = 'Give arms={"new": function}, or name a column of answers with output=COLUMN.'
            raise Refused("There is nothing to evaluate.", hint)
        super().__init__(project, [File(str(path))], columns, None)
        self.origin = ORIGIN

    def capture_request(self) -> CaptureRequest:
        request = super().capture_request()
        return replace(request, stored_query={key: each for key, each in request.query.items() if key != "path"})


@contextmanager
def memory_source(project: Project, rows: EncodedRows, columns: Columns) -> Iterator[TableSource]:
    """The source, for as long as the block lasts. A refusal speaks of the data, and not of a file."""
    with tempfile.TemporaryDirectory(prefix="evh-") as folder:
        path = Path(folder, rows.file_name)
        path.write_bytes(rows.content)
        try:
            yield _MemorySource(project, path, columns)
        except Refused as refusal:
            if str(path) not in str(refusal):
                raise
            message = refusal.message.replace(f"{path}, line", "The data, row").replace(str(path), "the data")
            hint = refusal.hint and refusal.hint.replace(str(path), "FILE")
            raise Refused(message[0].upper() + message[1:], hint) from None
