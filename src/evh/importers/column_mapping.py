"""Turning rows into records. It works on a column of a batch at a time, which keeps the loops tight."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from itertools import chain, repeat
from typing import Annotated, Any, NamedTuple

import msgspec

from evh.importers.conversations import split_conversation
from evh.importers.query import Window
from evh.importers.record import Record, RecordBatch
from evh.importers.sample import Sample
from evh.project.hashing import canonical
from evh.project.ids import are_safe, safe_id
from evh.project.values import MISSING, as_text, lookup, parse_json, too_deep
from evh.tables.table import Batch, Row, narrow_shape
from evh.tables.times import AmbiguousDate, DateOrder, format_times, parse_times

Times = list[datetime | None]
_Zoned = Annotated[datetime, msgspec.Meta(tz=True)]
_Filled = Annotated[str, msgspec.Meta(min_length=1)]

_DERIVED_ID_DIGITS = 20
_object, _list = msgspec.json.Decoder(dict).decode, msgspec.json.Decoder(list).decode


class Column(NamedTuple):
    """A column, or a part of its cells."""

    key: str  # as the table spells it
    rest: str = ""  # a path into its value

    def __str__(self) -> str:
        return f"{self.key}.{self.rest}" if self.rest else self.key

    def within(self, cells: list[Any]) -> list[Any]:
        """That part of each of the column's cells."""
        return [lookup(cell, self.rest) for cell in cells] if self.rest else cells

    def of(self, rows: list[Row]) -> list[Any]:
        """Its value in each row, or MISSING."""
        key = self.key
        return self.within([row.get(key, MISSING) for row in rows])


class Group(NamedTuple):
    """The columns that make up a record's fields or its outcome."""

    columns: dict[str, Column]
    spread: bool = False  # It is one column, and an object there gives its own keys.

    def of(self, rows: list[Row]) -> list[Row]:
        """The object that the columns make, for each row."""
        made: list[Row] = [{} for _ in rows]
        for name, column in self.columns.items():
            values = column.of(rows)
            if self.spread:
                values = _decoded(values, _object)
                return [value if type(value) is dict else _spread(name, value) for value in values]
            for each, value in zip(made, values, strict=True):
                if value is not MISSING:
                    each[name] = value
        return made


class _ReadyRecord(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A row that is a record already, and needs nothing done to it."""

    body: str | dict[str, Any] | list[Any]
    source: _Filled | None = None
    labels: list[_Filled] = msgspec.field(default_factory=list)


@dataclass(frozen=True)
class Mapper:
    """A query's mapping, for the columns of one file."""

    id: Column | None
    body: dict[str, Column]
    messages: Column | None
    created_at: Column | None
    source: Column | None
    labels: list[Column]
    outcome: Group
    fields: Group
    other_fields: bool  # whether the columns not mapped become fields
    ready: bool  # whether each part of a record comes from the column of its own name
    date_order: DateOrder | None
    window: Window
    sample: Sample | None

    @property
    def narrows(self) -> bool:
        """Whether a row's id or time can rule it out."""
        return self.window.bounded or bool(self.sample and self.sample.rate < 1 and self.id)

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns that hold a row's id and its time."""
        return tuple(column.key for column in (self.id, self.created_at) if column)

    def to_records(self, batch: Batch) -> RecordBatch:
        """The records of those rows that lie in the window and the sample."""
        found = RecordBatch(read=len(batch))
        if self.narrows:
            batch = self._narrow(batch, found)
        if not len(batch):
            return found
        found.records, times = (self.ready and self._ready(batch)) or self._mapped(batch)
        if not self.narrows:
            found.newest = max(filter(None, times), default=None)
        if self.sample and self.id is None:
            found.records = [found.records[at] for at in self.sample.choose([each.id for each in found.records])]
        return found

    def _narrow(self, batch: Batch, found: RecordBatch) -> Batch:
        """The rows in the window and the sample, found by decoding only their ids and times."""
        ids, times = self._keys(batch)
        places: range | list[int] = range(len(batch))
        if self.window.bounded:
            found.without_time = len(times) - sum(map(bool, times))
            places = self.window.choose(times)
            times = [times[at] for at in places]
        found.read, found.newest = len(places), max(filter(None, times), default=None)
        if self.sample and self.id:
            ids = self._ids(batch, ids)
            chosen = self.sample.choose([ids[at] for at in places] if self.window.bounded else ids)
            places = [places[at] for at in chosen]
        return batch if len(places) == len(batch) else batch.take(places)

    def _keys(self, batch: Batch) -> tuple[list[Any], Times]:
        """Each row's id as it is written, and its time."""
        if self.id and self.created_at and not self.id.rest and not self.created_at.rest:
            shape = narrow_shape(((self.id.key, Any), (self.created_at.key, _Zoned)))
            if shape and (keys := batch.shaped(shape)):
                return [key.column0 for key in keys], [key.column1 for key in keys]
        cells = batch.cells(self.key_columns)
        ids = self.id.within(cells[0]) if self.id else []
        return ids, self._times(batch, self.created_at.within(cells[-1])) if self.created_at else []

    def _ready(self, batch: Batch) -> tuple[list[Record], Times] | None:
        records = batch.shaped(_ReadyRecord)
        if not records:
            return None
        ids, written = [each.id for each in records], [each.created_at for each in records]
        times = self._times(batch, written)
        if self._ids(batch, ids) != ids or too_deep([(each.body, each.fields, each.outcome) for each in records]):
            return None
        if (stamps := format_times(times)) != written:
            for record, stamp in zip(records, stamps, strict=True):
                msgspec.structs.force_setattr(record, "created_at", stamp)
        return records, times

    def _mapped(self, batch: Batch) -> tuple[list[Record], Times]:
        rows = batch.rows()
        times = self._times(batch, self.created_at.of(rows)) if self.created_at else []
        stamps = format_times(times) if times else [None] * len(rows)
        bodies, answers = self._conversations(batch, self.messages, rows) if self.messages else ([], [])
        bodies = bodies or self._bodies(batch, rows)
        ids = self._ids(batch, self.id.of(rows)) if self.id else _derived_ids(bodies, stamps)
        sources = [as_text(value) or None for value in self.source.of(rows)] if self.source else repeat(None)
        labels = _labels([column.of(rows) for column in self.labels]) if self.labels else ([] for _ in rows)
        outcomes = self.outcome.of(rows)
        fields = self._fields(rows)
        for each, answer in zip(fields, answers, strict=False):
            each.update(answer)
        return list(map(Record, ids, bodies, fields, stamps, sources, labels, outcomes)), times

    def columns(self) -> Iterator[Column]:
        """Every column that the mapping names."""
        yield from filter(None, (self.id, self.messages, self.created_at, self.source))
        yield from chain(self.body.values(), self.labels, self.outcome.columns.values(), self.fields.columns.values())

    def _fields(self, rows: list[Row]) -> list[Row]:
        """This uses up the rows, so it comes last."""
        if not self.other_fields:
            return self.fields.of(rows)
        named = self.fields.of(rows) if self.fields.columns else []
        for key in {column.key for column in self.columns() if not column.rest}:
            for row in rows:
                row.pop(key, None)
        if not named:
            return rows
        # The named fields come first, and win over a column of the same name.
        return [each | row | each if row else each for each, row in zip(named, rows, strict=True)]

    def _bodies(self, batch: Batch, rows: list[Row]) -> list[Any]:
        lacking = (MISSING, None) if batch.shard.table.typed else (MISSING, "")
        if len(self.body) == 1:
            bodies = next(iter(self.body.values())).of(rows)
            empty = () if all(bodies) else (at for at, body in enumerate(bodies) if body in lacking)
        else:
            bodies = Group(self.body).of(rows)
            empty = (at for at, body in enumerate(bodies) if all(value in lacking for value in body.values()))
        for at in empty:
            raise batch.refuse(at, f"it has nothing in {' or '.join(repr(str(each)) for each in self.body.values())}")
        return bodies

    def _conversations(self, batch: Batch, column: Column, rows: list[Row]) -> tuple[list[Any], list[Row]]:
        bodies, answers = [], []
        for at, value in enumerate(column.of(rows)):
            try:
                body, answer = split_conversation(value)
            except ValueError as error:
                raise batch.refuse(at, f"{str(column)!r} {error}") from None
            bodies.append(body)
            answers.append(answer)
        return bodies, answers

    def _ids(self, batch: Batch, values: list[Any]) -> list[str]:
        if are_safe(values):
            return values
        texts = [str(value) if type(value) is int else _id_text(value) for value in values]
        if not all(texts):
            raise batch.refuse(texts.index(""), f"it has no id in {str(self.id)!r}")
        return texts if are_safe(texts) else list(map(safe_id, texts))

    def _times(self, batch: Batch, values: list[Any]) -> Times:
        try:
            return parse_times(values, self.date_order)
        except ValueError as error:
            at = next(at for at, value in enumerate(values) if _unreadable(value, self.date_order))
            hint = "Add date_order=dmy or date_order=mdy to the query." if isinstance(error, AmbiguousDate) else None
            raise batch.refuse(at, f"in {str(self.created_at)!r}, {error}", hint) from None


def _unreadable(value: Any, order: DateOrder | None) -> bool:
    try:
        parse_times([value], order)
    except ValueError:
        return True
    return False


def _id_text(value: Any) -> str:
    """A data frame turns the id 7 into 7.0 when its column has a gap."""
    if type(value) is float and (value.is_integer() or math.isnan(value)):
        return "" if math.isnan(value) else str(int(value))
    return as_text(value).strip()


def _derived_ids(bodies: list[Any], stamps: Iterable[str | None]) -> list[str]:
    return [sha256(key).hexdigest()[:_DERIVED_ID_DIGITS] for key in map(canonical, zip(bodies, stamps, strict=True))]


def _decoded(values: list[Any], decode: Callable[[str], Any]) -> list[Any]:
    """A column at once, if every cell is the JSON text of the kind wanted, as in a CSV export."""
    try:
        return list(map(decode, values))
    except (TypeError, msgspec.DecodeError, RecursionError):
        return values


def _spread(name: str, value: Any) -> Row:
    inner = parse_json(value) if type(value) is str and value.lstrip().startswith("{") else None
    if type(inner) is dict:
        return inner
    return {} if value in (MISSING, None, "") else {name: value}


def _labels(columns: list[list[Any]]) -> list[list[str]]:
    """A text is one label, whatever separators it holds. Several are a JSON list."""
    first, *others = ([_list_in(value) for value in _decoded(values, _list)] for values in columns)
    rows = [list(chain(*lists)) for lists in zip(first, *others, strict=True)] if others else first
    try:
        return msgspec.convert(rows, list[list[_Filled]])
    except msgspec.ValidationError:
        return [list(filter(None, map(as_text, labels))) for labels in rows]


def _list_in(value: Any) -> list[Any]:
    several = parse_json(value) if type(value) is str and value.lstrip().startswith("[") else value
    if type(several) is list:
        return several
    return [] if value is MISSING else [value]
