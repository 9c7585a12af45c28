"""The importer `long`: a table with a row for each item, system and trial, as one record an item."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evh.importers.query import Query, parse_query
from evh.importers.record import Record, safe_id
from evh.importers.rows import Rows
from evh.project.errors import Refused
from evh.project.hashing import hash_value
from evh.project.values import as_key, as_text, is_blank
from evh.tables import table_format

ONLY_ARM = "all"
ARMS = "arms"  # The field that maps each arm to its trials, each {repeat, row}.
_ID, _ARM, _REPEAT = " id", " arm", " repeat"  # No column is named so: headers lose their outer space.


class LongQuery(Query, frozen=True, kw_only=True):
    path: str
    id: str | None = None
    body: list[str] | None = None
    messages: str | None = None
    outcome: dict[str, str] | None = None
    fields: tuple[str, ...] = ()  # those of the item; every column that is not mapped stays with its trial
    arm: str | None = None
    repeat: str | None = None
    encoding: str | None = None


class LongRows:
    """An item's rows may lie anywhere in the file, so all of it is held in memory."""

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        self._asked = asked = parse_query(query, LongQuery)
        items: dict[str, Record] = {}
        arms: dict[str, None] = {}
        repeats: dict[str, int] = {}
        for number, row in enumerate(self._rows(), 1):
            key = self._cell(row, number, _ID, asked.id) or hash_value(row.body)[:20]
            arm = self._cell(row, number, _ARM, asked.arm) or ONLY_ARM
            repeat = self._cell(row, number, _REPEAT, asked.repeat)
            arms[arm] = None
            if (item := items.get(key)) is None:
                item = items[key] = Record(safe_id(key), row.body, {ARMS: {}}, outcome={})
            named = repr(key) if asked.id else f"with the input {as_text(row.body)[:40]!r}"
            self._merge(item, row, named)
            trials = item.fields[ARMS].setdefault(arm, {})
            if trials.setdefault(repeats.setdefault(repeat, len(repeats)), row.fields) is not row.fields:
                raise self._collision(named, arm, repeat)
        self.details = {ARMS: msgspec.json.encode(list(arms)).decode()}
        for item in items.values():
            for arm, trials in item.fields[ARMS].items():
                item.fields[ARMS][arm] = [{"repeat": repeat, "row": row} for repeat, row in sorted(trials.items())]
            yield item

    def _rows(self) -> Iterator[Record]:
        asked, reader = self._asked, Rows()
        reader.format = table_format(asked.path)  # type: ignore[misc]
        keys = {_ID: asked.id, _ARM: asked.arm, _REPEAT: asked.repeat}
        fields = {"*": "*", **{name: name for name in asked.fields}, **{k: v for k, v in keys.items() if v}}
        mapping = {"path": asked.path, "id": None, "created_at": None, "fields": fields, "encoding": asked.encoding}
        body = {"messages": asked.messages} if asked.messages else {"body": asked.body or asked.id}
        return reader.records({**mapping, **body, "outcome": asked.outcome})

    def _cell(self, row: Record, number: int, key: str, column: str | None) -> str:
        value = as_key(row.fields.pop(key, None))
        if column and not value:
            raise Refused(f"{self._asked.path}, row {number:,} of the data: it has nothing in {column!r}.")
        return value

    def _merge(self, item: Record, row: Record, key: str) -> None:
        """What belongs to the item must be the same in all its rows, though some may leave it blank."""
        if row.body != item.body and (self._asked.body or self._asked.messages):
            raise Refused(f"The rows of item {key} in {self._asked.path} have different inputs.", "Check --id.")
        own = {name: row.fields.get(name) for name in self._asked.fields}
        for held, given in ((item.outcome, row.outcome), (item.fields, own)):
            for name, value in given.items():
                if not is_blank(value) and held.setdefault(name, value) != value:
                    column = (self._asked.outcome or {}).get(name, name)
                    hint = None if self._asked.id else "If they are different items, name each with --id."
                    raise Refused(f"The rows of item {key} in {self._asked.path} differ in {column!r}.", hint)

    def _collision(self, key: str, arm: str, repeat: str) -> Refused:
        which = (f", arm {arm!r}" if self._asked.arm else "") + (f", trial {repeat!r}" if self._asked.repeat else "")
        flag = "--arm-by" if self._asked.repeat else "--repeat-by"
        hint = "Remove one." if self._asked.arm and self._asked.repeat else f"Say how they differ with {flag}."
        return Refused(f"{self._asked.path} has two rows for item {key}{which}.", hint)
