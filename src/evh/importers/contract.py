"""What every record must be, whoever made it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from evh.importers.query import Window
from evh.importers.record import Record
from evh.project.ids import written_id
from evh.project.values import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE, too_deep
from evh.tables.times import format_time, parse_time


class _UncheckedRecord(Record, frozen=True, forbid_unknown_fields=True, gc=False):
    created_at: Any = None


_decode = msgspec.json.Decoder(_UncheckedRecord).decode


def validate_record(value: object) -> tuple[Record, datetime | None]:
    """A record of plain JSON values with its time in UTC, or a ValueError that names it and its fault."""
    given = dict(value) if isinstance(value, Mapping) else value
    try:
        record = _plain_record(given)
        time = None if record.created_at is None else parse_time(record.created_at)
    except (msgspec.MsgspecError, ValueError, TypeError, RecursionError) as error:
        id = given.get("id") if isinstance(given, dict) else getattr(given, "id", None)
        which = "a record" if id is None else f"the record {id!r:.300}"
        cause = TOO_DEEP if isinstance(error, RecursionError) else str(error).replace("$.", "")
        raise ValueError(f"{which} is not valid: {cause}") from None
    created_at = format_time(time) if time else None
    return Record(record.id, record.body, record.fields, created_at, record.source, record.labels, record.outcome), time


def _plain_record(given: object) -> _UncheckedRecord:
    data = msgspec.json.encode(given)
    record = _decode(data)
    if not record.id:
        raise ValueError("it has no id")
    if record.body is None:
        raise ValueError("it has no body")
    if len(data) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LARGE)
    if too_deep([(record.body, record.fields, record.outcome)]):
        raise ValueError(TOO_DEEP)
    return record


def window_fault(record: Record, time: datetime | None, window: Window) -> str | None:
    """Why a record does not belong in a window, or None if it does."""
    if not window.bounded or (time and window.contains(time)):
        return None
    where = f"is from {record.created_at}, outside" if time else "has no time to place it in"
    return f"the record {written_id(record.id)!r} {where} the window ({window})"
