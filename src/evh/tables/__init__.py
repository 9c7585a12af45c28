"""The one reader of users' tables and text files."""

import os
from collections.abc import Iterator, Sequence

from evh.project.errors import Refused
from evh.project.files import StrPath
from evh.project.text import Text, find_files, read_text, suffix_of
from evh.project.urls import without_secrets
from evh.tables.table import Row, Table, match_column

__all__ = ["SUFFIXES", "find_files", "match_column", "open_table", "read_rows", "read_text", "table_format"]

SUFFIXES = {
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
}


def table_format(path: StrPath) -> str:
    """The format that a file's name stands for."""
    for format, suffixes in SUFFIXES.items():
        if suffix_of(path) in suffixes:
            return format
    raise Refused(
        f"The name {without_secrets(os.fspath(path))} does not say what kind of table it is.",
        f"Save it as one of {', '.join(f'.{format}' for format in SUFFIXES)}.",
    )


def open_table(
    path: StrPath, *, format: str | None = None, encoding: str | None = None, expect: Sequence[str] = ()
) -> Table:
    """`expect` names columns that the table should have, which helps to find a header below a title."""
    format = format or table_format(path)
    if format == "parquet":
        from evh.tables.parquet import Parquet

        return Parquet(os.fspath(path))
    if format in ("csv", "tsv"):
        from evh.tables.delimited import Delimited

        return Delimited(Text.of(path, encoding), "," if format == "csv" else "\t", expect)
    from evh.tables.json_rows import open_json

    return open_json(Text.of(path, encoding))


def read_rows(
    path: StrPath, *, format: str | None = None, encoding: str | None = None, expect: Sequence[str] = ()
) -> Iterator[tuple[int, Row]]:
    """Each row with its line number, or its place in a JSON array or a Parquet file. CSV cells stay text."""
    for batch in open_table(path, format=format, encoding=encoding, expect=expect).batches():
        yield from zip(batch.numbers(), batch.rows(), strict=True)
