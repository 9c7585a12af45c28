"""The row importers: one mapping from columns to records, for every format of table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from evh.execution.executor import Executor
from evh.importers.column_mapping import Column, Group, Mapper
from evh.importers.query import Query, parse_query
from evh.importers.record import Record, RecordBatch
from evh.importers.sample import Sample
from evh.importers.table_columns import TableColumns
from evh.project.errors import Refused
from evh.project.urls import is_url
from evh.project.values import as_list
from evh.tables import find_tables, open_table, table_format
from evh.tables.table import Names, Shard, Table
from evh.tables.times import DateOrder

Columns = str | list[str] | dict[str, str] | None

OTHERS = "*"
WHOLE_FILE_SHARDS = 8  # A larger file is cut all the same, since a worker may hold all that it keeps of a piece.
_SEVERAL = ("body", "fields", "outcome", "labels")


class RowQuery(Query, frozen=True, kw_only=True):
    """An unset key takes the column of its own name: `id` and `created_at` always, the rest if `body` does."""

    path: str | list[str]
    id: str | UnsetType | None = UNSET
    body: Columns = None
    messages: str | None = None
    fields: Columns | UnsetType = UNSET
    outcome: Columns | UnsetType = UNSET
    labels: str | list[str] | UnsetType | None = UNSET
    created_at: str | UnsetType | None = UNSET
    source: str | UnsetType | None = UNSET
    rows: str | None = None  # a list in JSON, a sheet or a split
    encoding: str | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class MappedShard:
    """A shard with its mapping: all that another process needs to read it."""

    shard: Shard
    mapper: Mapper

    def record_batches(self) -> Iterator[RecordBatch]:
        """The shard's records, a batch at a time."""
        table = self.shard.table
        batches = table.skim(self.shard, self.mapper.key_columns) if self.mapper.narrows else table.read(self.shard)
        return map(self.mapper.to_records, batches)


@dataclass(frozen=True)
class ReadPlan:
    """How each file of a query is to be read."""

    files: list[tuple[Table, Mapper]]

    @property
    def derives_ids(self) -> bool:
        """Whether no column holds the ids, so that they are hashes."""
        return self.files[0][1].id is None

    @property
    def size(self) -> int | None:
        """How many bytes will be read, if that is known."""
        sizes = [table.size for table, _ in self.files]
        return None if None in sizes else sum(filter(None, sizes))

    def pieces(self, size: int, executor: Executor) -> Iterator[MappedShard]:
        """The same pieces on any executor. A cluster does the cutting too, where that takes downloads."""
        cut = partial(_cut, size, WHOLE_FILE_SHARDS * size if len(self.files) > 1 else 0)
        large = [table for table, _ in self.files if not executor.shares_files and _is_large_url(table, size)]
        cuts = executor.map(partial(_listed, cut), large)
        cut_by_workers = set(large)
        for table, mapper in self.files:
            if mapper.narrows and executor.shares_files:
                table.prepare_to_skim()
            for shard in next(cuts) if table in cut_by_workers else cut(table):
                yield MappedShard(shard, mapper)


def _cut(size: int, whole: int, table: Table) -> Iterable[Shard]:
    """A file that takes a pass to cut stays in one piece up to `whole` bytes, so that only its worker reads it."""
    if table.size_to_cut and table.size_to_cut <= whole:
        return [Shard(table, size=table.size_to_cut)]
    return table.shards(size)


def _listed(cut: Callable[[Table], Iterable[Shard]], table: Table) -> list[Shard]:
    return list(cut(table))


def _is_large_url(table: Table, size: int) -> bool:
    return is_url(table.path) and not table.carried and (table.size or 0) > size


def numbered(id: str, repeat: int) -> str:
    """The id of a row that repeats another's body and time."""
    return id if repeat == 1 else f"{id}-{repeat}"


class Rows:
    """Reads a table, a folder of them or a glob. Subclasses name the format."""

    format: ClassVar[str]
    usual_order: DateOrder | None = None  # for files whose dates show none
    details: Mapping[str, str] = {}

    def __init__(self, sample: Sample | None = None) -> None:
        self.sample = sample

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """The records that a `RowQuery` asks for, in the files' order."""
        plan = self.plan(query)
        repeats: dict[str, int] = {}
        self.counts = {"read": 0}
        for table, mapper in plan.files:
            for found in MappedShard(Shard(table), mapper).record_batches():
                self.counts["read"] += found.read
                for record in found.records:
                    if plan.derives_ids:
                        repeats[record.id] = repeats.get(record.id, 0) + 1
                        record = replace(record, id=numbered(record.id, repeats[record.id]))
                    yield record

    def plan(self, query: Mapping[str, Any], executor: Executor | None = None) -> ReadPlan:
        """How to read what a `RowQuery` asks for. The executor looks into files at URLs."""
        asked = parse_query(query, RowQuery)
        if asked.body and asked.messages:
            raise Refused("The query has both body and messages, and each of them makes the body.", "Give one.")
        files = self._find_columns(asked, executor)
        mapping = _complete(asked, files)
        order = asked.date_order or files.date_order(mapping["created_at"]) or self.usual_order
        if order and not asked.date_order:
            self.details = {**self.details, "date_order": order}
        return ReadPlan(
            [(table, _mapper(asked, mapping, files, table, order, self.sample)) for table in files.by_table]
        )

    def _find_columns(self, asked: RowQuery, executor: Executor | None) -> TableColumns:
        patterns = as_list(asked.path)
        files: dict[str, str | None] = {}
        for pattern in patterns:
            files |= find_tables(pattern, self.format, asked.rows)
        named = (asked.body or asked.messages or "body", asked.id)
        expect = [name for columns in named for name in _named(columns).values() if "," not in name]
        look = partial(_first_columns, format=self.format, encoding=asked.encoding, expect=expect)
        map_files = executor.map if executor and any(map(is_url, files)) else map
        return TableColumns(map_files(look, files.items()), ", ".join(patterns))


class JsonlRows(Rows):
    """The importer `jsonl`."""

    format = "jsonl"


class JsonRows(Rows):
    """The importer `json`."""

    format = "json"


class CsvRows(Rows):
    """The importer `csv`."""

    format = "csv"


class TsvRows(Rows):
    """The importer `tsv`."""

    format = "tsv"


class ParquetRows(Rows):
    """The importer `parquet`."""

    format = "parquet"


class XlsxRows(Rows):
    """The importer `xlsx`."""

    format = "xlsx"


class ArrowRows(Rows):
    """The importer `arrow`."""

    format = "arrow"


def rows_importer(path: str) -> Rows:
    """The importer for the format that a file's name stands for."""
    format = table_format(path)
    return next(kind for kind in Rows.__subclasses__() if getattr(kind, "format", None) == format)()


def _first_columns(
    file: tuple[str, str | None], *, format: str, encoding: str | None, expect: list[str]
) -> tuple[Table, Names | None]:
    path, rows = file
    table = open_table(path, format=format, encoding=encoding, expect=expect, rows=rows)
    return table, table.first_columns()


def _complete(asked: RowQuery, files: TableColumns) -> dict[str, Any]:
    """The mapping with its defaults filled in, once every column that it names has been found."""
    shaped = not asked.body and not asked.messages
    if shaped and not files.has("body"):
        raise Refused(
            f"Say which column of {files.name} is the body: what production was given, without its answer.",
            f"Add body=COLUMN to the query. {files.listing()}",
        )
    mapping: dict[str, Any] = {}
    for key in (*Record.__struct_fields__, "messages"):
        value = getattr(asked, key)
        if key in _SEVERAL and isinstance(value, str) and "," in value and not files.has(value):
            value = [name.strip() for name in value.split(",")]
        for name in _named(value).values():
            files.require(name)
        if value is UNSET:  # Records often leave a part out, so the first rows need not have it.
            found = files.has(key) if key == "id" else shaped or (key == "created_at" and files.has(key))
            value = key if found else None
        mapping[key] = "body" if key == "body" and shaped else value
    if asked.window.bounded and not (mapping["created_at"] and files.has(mapping["created_at"])):
        hint = f"Add created_at=COLUMN to the query. {files.listing()}"
        raise Refused(f"A window needs the time of each row of {files.name}.", hint)
    return mapping


def _mapper(
    asked: RowQuery,
    mapping: dict[str, Any],
    files: TableColumns,
    table: Table,
    order: DateOrder | None,
    sample: Sample | None,
) -> Mapper:
    found = {
        key: {name: files.column(column, table) for name, column in _named(value).items()}
        for key, value in mapping.items()
    }
    one = {key: next(iter(columns.values()), None) for key, columns in found.items()}
    fields = [mapping["fields"]] if isinstance(mapping["fields"], str) else mapping["fields"]
    return Mapper(
        id=one["id"],
        body=found["body"],
        messages=one["messages"],
        created_at=one["created_at"],
        source=one["source"],
        labels=list(found["labels"].values()),
        outcome=Group(found["outcome"], isinstance(mapping["outcome"], str)),
        fields=Group(found["fields"], isinstance(mapping["fields"], str)),
        other_fields=asked.fields in (UNSET, None) or OTHERS in fields,
        ready=all(mapping[key] == key and one[key] == Column(key) for key in Record.__struct_fields__),
        date_order=order,
        window=asked.window,
        sample=sample,
    )


def _named(columns: Columns | UnsetType) -> dict[str, str]:
    """Columns by the name that each goes under."""
    if not columns:
        return {}
    if not isinstance(columns, dict):
        columns = {name: name for name in as_list(columns)}
    return {name: column for name, column in columns.items() if name != OTHERS}
