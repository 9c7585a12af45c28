"""The one reader of users' tables: JSON, CSV, workbooks, Parquet and Arrow, as people really save them.

Start at `open_table`, which gives a `table.Table`. Each format has a module that is imported only when it is needed.
"""

import os
from collections.abc import Iterator, Sequence

from evh.project.errors import Refused, listed
from evh.project.files import StrPath
from evh.project.text import Text, files_of_kind, find_files, list_files, read_text, suffix_of
from evh.project.urls import without_secrets
from evh.tables.table import Row, Table, match_column

__all__ = [
    "SUFFIXES",
    "find_files",
    "find_tables",
    "match_column",
    "open_table",
    "read_rows",
    "read_text",
    "table_format",
]

SUFFIXES = {
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather"),
}
_FORMATS = {suffix: format for format, suffixes in SUFFIXES.items() for suffix in suffixes}


def table_format(path: StrPath) -> str:
    """The format that a file's name stands for, or that the tables in a local folder share.

    Args:
        path: A file, a URL or a folder.

    Returns:
        A key of `SUFFIXES`.

    Raises:
        Refused: The name does not say, or the folder holds no table or several kinds.
    """
    path = os.fspath(path)
    if os.path.isdir(path):
        return _folder_format(path)
    if suffix_of(path) not in _FORMATS:
        raise Refused(
            f"The name {without_secrets(path)} does not say what kind of table it is.",
            f"Save it as one of {', '.join(f'.{format}' for format in SUFFIXES)}.",
        )
    return _FORMATS[suffix_of(path)]


def _folder_format(folder: str) -> str:
    from evh.tables.hugging_face import without_side_files

    files = without_side_files(list_files(folder)[0])
    examples = {_FORMATS[suffix_of(file)]: os.path.basename(file) for file in files if suffix_of(file) in _FORMATS}
    if not examples:
        raise Refused(f"The folder {folder} holds no table.")
    if len(examples) > 1:
        shown = listed(list(examples.values()))
        raise Refused(
            f"{folder} holds several kinds of file, such as {shown}.", "Give a file, or a folder of one kind."
        )
    return next(iter(examples))


def find_tables(pattern: StrPath, format: str, rows: str | None = None) -> dict[str, str | None]:
    """The files of one table, which may be a file, a glob, a folder or a split of a Hugging Face dataset.

    Args:
        pattern: A path, a glob or a URL.
        format: Which files of a folder to take.
        rows: The split of a folder that has splits, and otherwise as for `open_table`.

    Returns:
        Each file, in order, with the `rows` to open it with.

    Raises:
        Refused: Nothing is there, or a folder has several splits and none was chosen.
    """
    path = os.path.expanduser(pattern)
    files, is_folder = list_files(path)
    if not is_folder:
        return dict.fromkeys(files, rows)
    from evh.tables.hugging_face import has_splits, one_split, without_side_files

    tables = files_of_kind(path, without_side_files(files), SUFFIXES[format])
    if has_splits(path, files):
        return dict.fromkeys(one_split(path, tables, files, rows))
    return dict.fromkeys(tables, rows)


def open_table(
    path: StrPath,
    *,
    format: str | None = None,
    encoding: str | None = None,
    expect: Sequence[str] = (),
    rows: str | None = None,
) -> Table:
    """Open one file as a table.

    Args:
        path: The file, or its URL. A text file may be gzip.
        format: A key of `SUFFIXES`. By default the file's name says.
        encoding: That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        expect: Columns that the table should have, which helps to find a header below a title.
        rows: Which rows, in a file that holds several tables: a dotted path in JSON, or a workbook's sheet.

    Returns:
        The table, whose rows are read in batches.

    Raises:
        Refused: The file cannot be read as that format, or it holds several tables and none was chosen.
    """
    path = os.fspath(path)
    format = format or table_format(path)
    if format in ("json", "jsonl"):
        from evh.tables.json_document import open_json

        return open_json(Text.of(path, encoding), one_a_line=format == "jsonl", rows=rows, expect=expect)
    if format == "xlsx":
        from evh.tables.workbook import Workbook

        return Workbook(path, rows, expect)
    if rows is not None:
        raise Refused(f"{path} is one table, so it has no part named {rows!r}.", "Leave out --rows.")
    if format == "parquet":
        from evh.tables.parquet import Parquet

        return Parquet(path)
    if format == "arrow":
        from evh.tables.arrow import Arrow

        return Arrow(path)
    from evh.tables.delimited import Delimited

    return Delimited(Text.of(path, encoding), "," if format == "csv" else "\t", expect)


def read_rows(
    path: StrPath,
    *,
    format: str | None = None,
    encoding: str | None = None,
    expect: Sequence[str] = (),
    rows: str | None = None,
) -> Iterator[tuple[int, Row]]:
    """Read a file row by row. The refusals are those of `open_table`.

    Args:
        path: The file.
        format: Its format, if its suffix does not say.
        encoding: The encoding of a text file, if it should not be detected.
        expect: Columns that the table should have, which helps to find a header below a title.
        rows: Which rows, in a file that holds several tables: a dotted path in JSON, or a workbook's sheet.

    Returns:
        Each row with its number: that of its line in a text file. The cells of CSV and workbooks stay text.

    Example:
        for line, row in read_rows("tickets.csv", expect=["queue"]):
            print(line, row["queue"])
    """
    table = open_table(path, format=format, encoding=encoding, expect=expect, rows=rows)
    for batch in table.batches():
        yield from zip(batch.numbers(), batch.rows(), strict=True)
