"""What every record must be, whoever made it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from evh.importers.query import Window
from evh.importers.record import Record
from evh.project.values import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE, too_deep
from evh.tables.times import format_time, parse_time


class _Offered(Record, frozen=True, forbid_unknown_fields=True, gc=False):
    created_at: Any = None


_decode = msgspec.json.Decoder(_Offered).decode


def validate_record(offered: object) -> tuple[Record, datetime | None]:
    """A record of plain JSON values with its time in UTC, or a ValueError that names it and its fault."""
    given = dict(offered) if isinstance(offered, Mapping) else offered
    id = given.get("id") if isinstance(given, dict) else getattr(given, "id", None)
    try:
        data = msgspec.json.encode(given)
        found = _decode(data)
        if not found.id or found.body is None:
            raise ValueError(f"it has no {'body' if found.id else 'id'}")
        if len(data) > MAX_RECORD_BYTES or too_deep([(found.body, found.fields, found.outcome)]):
            raise ValueError(TOO_LARGE if len(data) > MAX_RECORD_BYTES else TOO_DEEP)
        time = None if found.created_at is None else parse_time(found.created_at)
    except (msgspec.MsgspecError, ValueError, TypeError, RecursionError) as error:
        cause = TOO_DEEP if isinstance(error, RecursionError) else str(error).replace("$.", "")
        raise ValueError(f"{'a record' if id is None else f'the record {id!r:.300}'} is not valid: {cause}") from None
    stamp = format_time(time) if time else None
    return Record(found.id, found.body, found.fields, stamp, found.source, found.labels, found.outcome), time


def window_fault(record: Record, time: datetime | None, window: Window) -> str | None:
    if not window.bounded or (time and window.contains(time)):
        return None
    where = f"is from {record.created_at}, outside" if time else "has no time to place it in"
    return f"the record {record.id!r} {where} the window ({window})"
