"""Gathering each trace's rows, which files scatter, in a temporary file and not in memory."""

import sqlite3
from collections.abc import Iterable, Iterator

from evh.importers.query import Window
from evh.importers.traces.spans import nanoseconds
from evh.project.errors import Refused

# A trace's id, when the row started if it is a span, whether it meets the query, and its data if the trace is sampled.
SpooledRow = tuple[str, int | None, bool, bytes | None]
# A trace's id, its start, and the data of its rows.
SpooledTrace = tuple[str, int, list[bytes]]

_LATEST = 2**63 - 1
_TRACES = """
    SELECT trace, min(start) AS began, max(sampled) FROM rows GROUP BY trace
    HAVING began >= ? AND began < ? AND max(wanted) ORDER BY began, trace
"""


def group_by_trace(rows: Iterable[SpooledRow], window: Window) -> Iterator[SpooledTrace]:
    """The id, start and data of each trace that began in the window, oldest first. A trace not sampled has no data."""
    since = _clamped(nanoseconds(window.since)) if window.since else -_LATEST
    until = _clamped(nanoseconds(window.until)) if window.until else _LATEST
    # A database without a name is deleted as soon as it is opened, so even a kill leaves no copy of the traces.
    spool = sqlite3.connect("")
    try:
        spool.executescript("PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000;")
        spool.execute("CREATE TABLE rows (trace TEXT, start INTEGER, wanted INTEGER, sampled INTEGER, data BLOB)")
        spool.executemany("INSERT INTO rows VALUES (?1, ?2, ?3, ?4 IS NOT NULL, ?4)", rows)
        spool.execute("CREATE INDEX by_trace ON rows (trace, start, wanted, sampled)")
        for trace, began, sampled in spool.execute(_TRACES, (since, until)):
            found = spool.execute("SELECT data FROM rows WHERE trace = ?", (trace,)) if sampled else ()
            yield trace, began, [data for (data,) in found]
    except sqlite3.OperationalError as error:
        hint = "Set TMPDIR to a folder with room for them, or give --sample-rate."
        raise Refused(f"Could not gather the traces in a temporary file: {error}.", hint) from None
    finally:
        spool.close()


def _clamped(time: int) -> int:
    """Within what SQLite's integers hold."""
    return max(-_LATEST, min(time, _LATEST))
