"""The row importers: one mapping from columns to records, for every format of table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from evh.execution.executor import Executor
from evh.importers.column_mapping import Column, Group, Mapper
from evh.importers.query import Query, parse_query
from evh.importers.record import Record, RecordBatch
from evh.importers.sample import Sample
from evh.project.errors import Refused, listed, unknown
from evh.project.urls import is_url
from evh.project.values import MISSING, as_list
from evh.tables import SUFFIXES, find_files, open_table
from evh.tables.table import Names, Row, Shard, Table, split_column
from evh.tables.times import DateOrder, date_order_of, is_short_date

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
    encoding: str | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class MappedShard:
    """A shard with its mapping: all that another process needs to read it."""

    shard: Shard
    mapper: Mapper

    def harvests(self) -> Iterator[RecordBatch]:
        table = self.shard.table
        return map(self.mapper.harvest, (table.skim if self.mapper.narrows else table.read)(self.shard))


@dataclass(frozen=True)
class ReadPlan:
    """How each file of a query is to be read."""

    files: list[tuple[Table, Mapper]]

    @property
    def derives_ids(self) -> bool:
        return self.files[0][1].id is None

    @property
    def size(self) -> int | None:
        sizes = [table.size for table, _ in self.files]
        return None if None in sizes else sum(filter(None, sizes))

    def pieces(self, size: int, executor: Executor) -> Iterator[MappedShard]:
        """The same pieces on any executor. A cluster does the cutting too, where that takes downloads."""
        cut = partial(_cut, size, WHOLE_FILE_SHARDS * size if len(self.files) > 1 else 0)
        large = [table for table, _ in self.files if not executor.shares_files and _is_far_and_large(table, size)]
        cuts, elsewhere = executor.map(partial(_listed, cut), large), set(large)
        for table, mapper in self.files:
            for shard in next(cuts) if table in elsewhere else cut(table):
                yield MappedShard(shard, mapper)


def _cut(size: int, whole: int, table: Table) -> Iterable[Shard]:
    """A file that takes a pass to cut stays in one piece up to `whole` bytes, so that only its worker reads it."""
    return [Shard(table, size=table.weight)] if table.weight and table.weight <= whole else table.shards(size)


def _listed(cut: Callable[[Table], Iterable[Shard]], table: Table) -> list[Shard]:
    return list(cut(table))


def _is_far_and_large(table: Table, size: int) -> bool:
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
        plan, repeats = self.plan(query), dict[str, int]()
        self.counts = {"read": 0}
        for table, mapper in plan.files:
            for found in MappedShard(Shard(table), mapper).harvests():
                self.counts["read"] += found.read
                for record in found.records:
                    if plan.derives_ids:
                        repeats[record.id] = repeats.get(record.id, 0) + 1
                        record = replace(record, id=numbered(record.id, repeats[record.id]))
                    yield record

    def plan(self, query: Mapping[str, Any], executor: Executor | None = None) -> ReadPlan:
        """The executor looks into files at URLs, since each look is a download."""
        asked = parse_query(query, RowQuery)
        if asked.body and asked.messages:
            raise Refused("The query has both body and messages, and each of them makes the body.", "Give one.")
        patterns = as_list(asked.path)
        paths = dict.fromkeys(path for each in patterns for path in find_files(each, SUFFIXES[self.format]))
        named = (asked.body or asked.messages or "body", asked.id)
        expect = [name for columns in named for name in _named(columns).values() if "," not in name]
        survey = partial(_survey, format=self.format, encoding=asked.encoding, expect=expect)
        spread = executor.map if executor and any(map(is_url, paths)) else map
        files = _Files(spread(survey, paths), ", ".join(patterns))
        mapping = _complete(asked, files)
        order = asked.date_order or files.date_order(mapping["created_at"]) or self.usual_order
        if order and not asked.date_order:
            self.details = {**self.details, "date_order": order}
        return ReadPlan([(table, _mapper(asked, mapping, files, table, order, self.sample)) for table in files.columns])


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

    def __init__(self, surveys: Iterable[tuple[Table, Names | None]], name: str) -> None:
        self.name = name
        self.columns: dict[Table, Names] = {}
        self.known: Names = {}
        for table, names in surveys:
            if names is not None:
                self._learn(table, names)
        if not self.columns:
            raise Refused(f"{name} is empty: it has no rows.")

    def _learn(self, table: Table, names: Names) -> None:
        self.columns.setdefault(table, {}).update(names)
        self.known.update(names)

    def has(self, name: str) -> bool:
        return split_column(name, self.known) is not None

    def listing(self) -> str:
        return f"The columns are: {listed(list(self.known))}."

    def column(self, name: str, table: Table) -> Column:
        return Column(*(split_column(name, self.columns[table]) or split_column(name, self.known) or [name]))

    def require(self, name: str) -> None:
        if (found := split_column(name, self.known)) and not found[1]:
            return
        for table, rows in ((each, rows) for each in self.columns for rows in _batches(each)):
            self._learn(table, dict.fromkeys(chain(*rows)))
            if any(value is not MISSING for value in self.column(name, table).of(rows)):
                return
        first = next(_batches(next(iter(self.columns))))[0]
        inner = [f"{key}.{step}" for key, value in first.items() if type(value) is dict for step in value]
        raise unknown("column", name, [*self.known, *(inner if "." in name else ())], self.name)

    def date_order(self, name: str | None) -> DateOrder | None:
        """The order that the first file's dates show, if they are written as 25/03/2026 is."""
        table = next(iter(self.columns))
        if not name:
            return None
        column = self.column(name, table)
        cells = map(column.within, table.column(column.key))
        first = next(cells, [])
        return date_order_of(chain(first, chain.from_iterable(cells))) if any(map(is_short_date, first)) else None


def _survey(path: str, *, format: str, encoding: str | None, expect: list[str]) -> tuple[Table, Names | None]:
    table = open_table(path, format=format, encoding=encoding, expect=expect)
    return table, table.first_columns()


def _batches(table: Table) -> Iterator[list[Row]]:
    return (batch.rows() for batch in table.batches() if len(batch))


def _complete(asked: RowQuery, files: _Files) -> dict[str, Any]:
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
