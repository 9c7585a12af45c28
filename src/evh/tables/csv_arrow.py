"""Reading a few columns of a block of CSV with pyarrow, which makes no Python object of the other cells."""

from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow import csv

from evh.project.values import MAX_RECORD_BYTES


def read_columns(text: bytes, delimiter: str, width: int, places: tuple[int, ...]) -> list[list[str]] | None:
    """The columns at these places in UTF-8 text, or None if a row does not have `width` cells."""
    try:
        table = csv.read_csv(pa.py_buffer(text), *_options(delimiter, width, places))
    except pa.ArrowInvalid:
        return None
    return [column.to_pylist() for column in table.columns]


@cache
def _options(delimiter: str, width: int, places: tuple[int, ...]) -> tuple[Any, Any, Any]:
    names = list(map(str, range(width)))
    wanted = list(map(str, places))
    as_text = dict.fromkeys(wanted, pa.string())
    return (
        csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_RECORD_BYTES + 1),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(include_columns=wanted, column_types=as_text, null_values=[], check_utf8=False),
    )
