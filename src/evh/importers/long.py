"""The importer `long`: tables with a row for each item, system and trial, as one record an item."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evh.importers.query import Query, parse_query
from evh.importers.record import Record
from evh.importers.rows import rows_importer
from evh.importers.trials import ARMS, ONLY_ARM, trial_list
from evh.messages import read_conversation
from evh.project.errors import Refused
from evh.project.hashing import hash_value
from evh.project.ids import safe_id
from evh.project.values import as_key, as_list, as_text, is_blank
from evh.tables.table import Row

CONVERSATION = "conversation"  # the key of a trial's own turns, where an item's trials went differently
_ID, _ARM, _REPEAT = " id", " arm", " repeat"  # No column is named so: headers lose their outer space.
_ID_DIGITS = 20


class LongQuery(Query, frozen=True, kw_only=True):
    """Which files to read, and what their columns mean."""

    path: str | list[str]
    arms: tuple[str, ...] = ()  # the arm of each path, in place of the column `arm`
    id: str | None = None
    body: list[str] | None = None
    messages: str | None = None
    outcome: dict[str, str] | None = None
    fields: tuple[str, ...] = ()  # those of the item; every column that is not mapped stays with its trial
    arm: str | None = None
    repeat: str | None = None
    rows: str | None = None
    encoding: str | None = None


class _Item(msgspec.Struct, gc=False):
    """An item's rows so far."""

    id: str
    body: Any
    path: str  # the file that had it first
    fields: Row = {}
    outcome: Row = {}
    trials: dict[str, dict[int, Row]] = {}  # by arm and repeat
    conversations: list[tuple[Row, Any]] = []  # each trial, with the turns before its answer


class LongRows:
    """An item's rows may lie anywhere in the files, so all of them are held in memory."""

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """The records that a `LongQuery` asks for, each with every arm's trials in the field `arms`."""
        self._asked = asked = parse_query(query, LongQuery)
        self._items: dict[str, _Item] = {}
        self._arms: dict[str, None] = {}
        self._repeats: dict[str, int] = {}
        key_columns = {_ID: asked.id, _ARM: asked.arm, _REPEAT: asked.repeat}
        self._key_columns = {key: column for key, column in key_columns.items() if column}
        paths = as_list(asked.path)
        if asked.arms and (asked.arm or len(asked.arms) != len(paths)):
            raise Refused("The query needs one of `arms` for each `path`, and then no `arm`.")
        for path, arm in zip(paths, asked.arms or [ONLY_ARM] * len(paths), strict=True):
            self._add_file(path, arm)
        self.details = {ARMS: msgspec.json.encode(list(self._arms)).decode()}
        for item in self._items.values():
            if any(turns != item.body for _, turns in item.conversations):
                _keep_conversations(item)
            trials = {arm: trial_list(rows) for arm, rows in item.trials.items()}
            yield Record(safe_id(item.id), item.body, {ARMS: trials} | item.fields, outcome=item.outcome)

    def _add_file(self, path: str, file_arm: str) -> None:
        asked = self._asked
        # Where each file is one try of one arm, an input that comes twice is two items, as it is in a wide file.
        numbers_inputs = bool(asked.arms) and not asked.repeat
        times_seen: Counter[str] = Counter()
        for number, row in enumerate(self._rows(path), 1):
            keys = {key: as_key(row.fields.pop(key, None)) for key in self._key_columns}
            if not all(keys.values()):
                blank = next(column for key, column in self._key_columns.items() if not keys[key])
                raise Refused(f"{path}, row {number:,} of the data: it has nothing in {blank!r}.")
            id = keys.get(_ID)
            if not id:
                id = hash_value(row.body)[:_ID_DIGITS]
                times_seen[id] += numbers_inputs
                id = f"{id}-{times_seen[id]}" if times_seen[id] > 1 else id
            item = self._items.get(id)
            if item is None:
                item = self._items[id] = _Item(id, row.body, path)
            self._merge(item, row, path)
            self._add_trial(item, row, path, keys.get(_ARM, file_arm), keys.get(_REPEAT, ""))

    def _rows(self, path: str) -> Iterator[Record]:
        asked = self._asked
        fields = {"*": "*"} | {name: name for name in asked.fields} | self._key_columns
        query = {"path": path, "rows": asked.rows, "encoding": asked.encoding, "id": None, "created_at": None}
        body = {"messages": asked.messages} if asked.messages else {"body": asked.body or asked.id}
        return rows_importer(path).records({**query, **body, "fields": fields, "outcome": asked.outcome})

    def _merge(self, item: _Item, row: Record, path: str) -> None:
        """What belongs to the item must be the same in all its rows, though some may leave it blank."""
        asked = self._asked
        if asked.body and row.body != item.body:
            hint = "Check --id. If the input is meant to differ between the arms, leave out --input."
            raise Refused(f"{self._rows_of(item, path)} have different inputs.", hint)
        own_fields = {name: row.fields.get(name) for name in asked.fields}
        for known, given in ((item.outcome, row.outcome), (item.fields, own_fields)):
            for name, value in given.items():
                if not is_blank(value) and not _same_cell(known.setdefault(name, value), value):
                    column = (asked.outcome or {}).get(name, name)
                    id_hint = None if asked.id else "If they are different items, name each with --id."
                    raise Refused(f"{self._rows_of(item, path)} differ in {column!r}.", id_hint)

    def _add_trial(self, item: _Item, row: Record, path: str, arm: str, repeat: str) -> None:
        asked = self._asked
        self._arms[arm] = None
        trials = item.trials.setdefault(arm, {})
        number = self._repeats.setdefault(repeat, len(self._repeats))
        if number in trials:
            which = (f", arm {arm!r}" if asked.arm else "") + (f", trial {repeat!r}" if asked.repeat else "")
            flag = "--arm-by" if asked.repeat else "--repeat-by"
            hint = "Remove one." if (asked.arm or asked.arms) and asked.repeat else f"Say how they differ with {flag}."
            raise Refused(f"{path} has two rows for item {self._name(item)}{which}.", hint)
        trials[number] = row.fields
        if asked.messages:
            item.conversations.append((row.fields, row.body))

    def _name(self, item: _Item) -> str:
        return repr(item.id) if self._asked.id else f"with the input {as_text(item.body)[:40]!r}"

    def _rows_of(self, item: _Item, path: str) -> str:
        files = path if path == item.path else f"{item.path} and {path}"
        return f"The rows of item {self._name(item)} in {files}"


def _same_cell(first: Any, second: Any) -> bool:
    """A CSV file has 4 as text, where a JSON file beside it has a number."""
    return bool(first == second) or as_key(first) == as_key(second)


def _keep_conversations(item: _Item) -> None:
    """Where trials went differently, the item is the first one's opening, and each keeps its own turns and calls."""
    opening: list[dict[str, Any]] = []
    for trial, written in item.conversations:
        conversation = read_conversation(written)
        turns = conversation.turns if conversation else []
        if not opening:
            first_question = next((at for at, turn in enumerate(turns) if turn.role == "user"), 0)
            opening = [turn.as_json() for turn in turns[: first_question + 1]]
        last_calls = trial.get("tool_calls") or []
        whole = [turn.as_json() for turn in turns]
        if "output" in trial:
            answer = {"role": "assistant", "content": trial["output"]}
            whole.append(answer | {"tool_calls": last_calls} if last_calls else answer)
        trial[CONVERSATION] = whole
        if calls := [call.as_json() for turn in turns for call in turn.calls] + last_calls:
            trial["tool_calls"] = calls
    item.body = opening or item.body
