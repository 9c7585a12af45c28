"""The row importers: one mapping from columns to records, for every format of table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, ClassVar

from msgspec import UNSET, UnsetType

from evh.importers.mapping import Column, Group, Mapper
from evh.importers.query import Query, parse_query
from evh.importers.record import Harvest, Record
from evh.importers.sample import Sample
from evh.project.errors import Refused, listed, unknown
from evh.project.tables import SUFFIXES, find_files, open_table
from evh.project.tables.shapes import Row, Shard, Table, split_column
from evh.project.times import DateOrder, date_order_of
from evh.project.values import MISSING

Columns = str | list[str] | dict[str, str] | None

OTHERS = "*"
_HEAD_BATCHES = 8  # How far to look for a date that shows the order of day and month.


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
    encoding: str | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Piece:
    """A shard with its mapping: all that another process needs to read it."""

    shard: Shard
    mapper: Mapper

    def harvests(self) -> Iterator[Harvest]:
        return map(self.mapper.harvest, self.shard.table.read(self.shard))


@dataclass(frozen=True)
class Plan:
    """How each file of a query is to be read."""

    files: list[tuple[Table, Mapper]]

    @property
    def derives_ids(self) -> bool:
        return self.files[0][1].id is None

    @property
    def size(self) -> int | None:
        sizes = [table.size for table, _ in self.files]
        return None if None in sizes else sum(filter(None, sizes))

    def pieces(self, size: int) -> Iterator[Piece]:
        return (Piece(shard, mapper) for table, mapper in self.files for shard in table.shards(size))


def numbered(id: str, repeat: int) -> str:
    """The id of a row that repeats another's body and time."""
    return id if repeat == 1 else f"{id}-{repeat}"


class Rows:
    """Reads a table, a folder of them or a glob. Subclasses name the format."""

    format: ClassVar[str]

    def __init__(self, sample: Sample | None = None) -> None:
        self.sample = sample

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        from msgspec.structs import replace

        plan, repeats = self.plan(query), dict[str, int]()
        self.counts = {"read": 0}
        for table, mapper in plan.files:
            for found in Piece(Shard(table), mapper).harvests():
                self.counts["read"] += found.read
                for record in found.records:
                    if plan.derives_ids:
                        repeats[record.id] = repeats.get(record.id, 0) + 1
                        record = replace(record, id=numbered(record.id, repeats[record.id]))
                    yield record

    def plan(self, query: Mapping[str, Any]) -> Plan:
        asked = parse_query(query, RowQuery)
        if asked.body and asked.messages:
            raise Refused("The query has both body and messages, and each of them makes the body.", "Give one.")
        patterns = [asked.path] if isinstance(asked.path, str) else asked.path
        paths = dict.fromkeys(path for each in patterns for path in find_files(each, SUFFIXES[self.format]))
        expect = [*_named(asked.body or asked.messages or "body").values(), *_named(asked.id).values()]
        tables = [open_table(path, format=self.format, encoding=asked.encoding, expect=expect) for path in paths]
        files = _Files(tables, ", ".join(patterns))
        mapping = _complete(asked, files)
        order = asked.date_order or files.date_order(mapping["created_at"])
        return Plan([(table, _mapper(asked, mapping, files, table, order, self.sample)) for table in files.columns])


class JsonlRows(Rows):
    format = "jsonl"


class JsonRows(Rows):
    format = "json"


class CsvRows(Rows):
    format = "csv"


class TsvRows(Rows):
    format = "tsv"


class ParquetRows(Rows):
    format = "parquet"


class _Files:
    """The columns that a query's files have. Only one that their first rows lack makes it read further."""

    def __init__(self, tables: list[Table], name: str) -> None:
        self.name = name
        self.columns: dict[Table, dict[str, None]] = {}
        self._first: list[Row] = []
        for table in tables:
            if rows := next(_batches(table), None):
                self.columns[table] = dict.fromkeys(chain(*rows))
                self._first = self._first or rows
        if not self.columns:
            raise Refused(f"{name} is empty: it has no rows.")

    def known(self) -> list[str]:
        return list(dict.fromkeys(chain(*self.columns.values())))

    def column(self, name: str, table: Table) -> Column:
        return Column(*(split_column(name, self.columns[table]) or split_column(name, self.known()) or [name]))

    def require(self, name: str) -> None:
        first = (next(iter(self.columns)), self._first)
        everything = ((each, rows) for each in self.columns for rows in _batches(each))
        for table, rows in chain([first], everything):
            self.columns[table].update(dict.fromkeys(chain(*rows)))
            if any(value is not MISSING for value in self.column(name, table).of(rows)):
                return
        inner = [f"{key}.{step}" for key, value in self._first[0].items() if type(value) is dict for step in value]
        raise unknown("column", name, self.known() + (inner if "." in name else []), self.name)

    def date_order(self, name: str | None) -> DateOrder | None:
        table = next(iter(self.columns))
        if not name or not any("/" in str(v) or str(v)[2:3] in ".-" for v in self.column(name, table).of(self._first)):
            return None
        column = self.column(name, table)
        return date_order_of(chain.from_iterable(map(column.of, islice(_batches(table), _HEAD_BATCHES))))


def _batches(table: Table) -> Iterator[list[Row]]:
    return (batch.rows() for batch in table.batches() if len(batch))


def _complete(asked: RowQuery, files: _Files) -> dict[str, Any]:
    """The mapping with its defaults filled in, once every column that it names has been found."""
    known = files.known()
    shaped = not asked.body and not asked.messages
    if shaped and not split_column("body", known):
        raise Refused(
            f"Say which column of {files.name} is the body: what production was given, without its answer.",
            f"Add body=COLUMN to the query. The columns are: {listed(known)}.",
        )
    mapping = {"body": "body" if shaped else asked.body, "messages": asked.messages}
    for key in ("id", "created_at", "fields", "outcome", "labels", "source"):
        value = getattr(asked, key)
        if value is UNSET:
            value = key if (shaped or key in ("id", "created_at")) and split_column(key, known) else None
        mapping[key] = value
    for name in dict.fromkeys(name for value in mapping.values() for name in _named(value).values()):
        files.require(name)
    if asked.window.bounded and not mapping["created_at"]:
        hint = f"Add created_at=COLUMN to the query. The columns are: {listed(known)}."
        raise Refused(f"A window needs the time of each row of {files.name}.", hint)
    return mapping


def _mapper(
    asked: RowQuery,
    mapping: dict[str, Any],
    files: _Files,
    table: Table,
    order: DateOrder | None,
    sample: Sample | None,
) -> Mapper:
    found = {
        key: {name: files.column(column, table) for name, column in _named(value).items()}
        for key, value in mapping.items()
    }
    one = {key: next(iter(columns.values()), None) for key, columns in found.items()}
    others = asked.fields in (UNSET, None) or OTHERS in ([asked.fields] if type(asked.fields) is str else asked.fields)
    return Mapper(
        id=one["id"],
        body=found["body"],
        messages=one["messages"],
        created_at=one["created_at"],
        source=one["source"],
        labels=list(found["labels"].values()),
        outcome=Group(found["outcome"], isinstance(mapping["outcome"], str)),
        fields=Group(found["fields"], isinstance(mapping["fields"], str)),
        other_fields=others,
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
        columns = {name: name for name in ([columns] if isinstance(columns, str) else columns)}
    return {name: column for name, column in columns.items() if name != OTHERS}
