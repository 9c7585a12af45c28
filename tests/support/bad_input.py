"""What a flag's value or a file may be instead of what it should be."""

import json
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import yaml

from evh.project.values import MAX_NESTING, MAX_RECORD_BYTES

FOLDER, ABSENT = "a folder", "absent"

NUMBERS = ["", "-1", "0", "nan", "inf", "1e-320", "9" * 30]
TEXTS = ["", " ", "-1", "x" * 100_000, "[" * 5000, "prompts", "rows.csv/x", "a=", ":", ",", "@prompts", "~x/'{"]
OTHER_TYPES = [None, True, -1, 1e308, 10**30, "", "x", [], [[1]], {}, {"x": None}]
JOURNAL_COLUMNS = {
    "evh_runs": ["started", "length", "summary", "seal"],
    "evh_events": ["position", "body", "link"],
    "evh_ledger": ["key", "value"],
}


def nested(levels):
    return b"[" * levels + b"]" * levels


def spoilt(path, good):
    """Ways to spoil a file as a whole, by name. Each is made only when it is called."""
    return {
        "empty": lambda: b"",
        "cut off": lambda: good[: len(good) * 4 // 7],
        "less its last line": lambda: b"".join(good.splitlines(keepends=True)[:-1]),
        "twice over": lambda: good * 2,
        "binary": lambda: bytes(range(255, -1, -1)) * 8,
        "with a stray byte": lambda: good[: len(good) // 2] + b"\xff" + good[len(good) // 2 + 1 :],
        "a list": lambda: b"[1, null]\n",
        "huge": lambda: _holding(path, good, b'"' + b"x" * (MAX_RECORD_BYTES + 1) + b'"'),
        "just too deep": lambda: _holding(path, good, nested(MAX_NESTING + 50)),
        "far too deep": lambda: _holding(path, good, nested(100_000)),
        FOLDER: lambda: FOLDER,
        ABSENT: lambda: ABSENT,
    }


def _holding(path, good, value):
    """The file with a JSON value where its format could hold one."""
    match Path(path).suffix:
        case ".json" | ".jsonl":
            return good.replace(b"{", b'{"extra":' + value + b",", 1)
        case ".yaml":
            return good + b"\nextra: " + value
        case ".toml" | ".py":
            return good + b"\nextra = " + value
        case ".cedar":
            return good + b"permit(principal, action, resource) when { " + value + b" == 1 };"
    return good + value + b"\n"


def mistyped(path, good):
    """The file with each one of its values in turn of another type, by name."""
    if path.endswith(".db"):
        return {
            f"with {other[:20]} in {table}.{column}": partial(
                _updated, good, f"UPDATE OR IGNORE {table} SET {column} = {other}"
            )
            for table, columns in JOURNAL_COLUMNS.items()
            for column in columns
            for other in ("NULL", "-1", "''", "'x {}'", "'x [1]'", "x'ff'", "1e300", f"'{nested(5000).decode()}'")
        }
    if Path(path).suffix not in (".json", ".jsonl", ".yaml"):
        return {}
    first, _, rest = good.partition(b"\n") if path.endswith(".jsonl") else (good, b"", b"")
    value = yaml.load(first, yaml.BaseLoader) if path.endswith(".yaml") else json.loads(first)
    return {
        f"with {other!r} at {place}": lambda place=place, other=other: (
            json.dumps(_replaced(value, place, other)).encode() + b"\n" + rest
        )
        for place in _places(value)
        for other in OTHER_TYPES
    }


def _updated(database, statement):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "copy.db")).write_bytes(database)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)
        return path.read_bytes()


def _places(value):
    yield ()
    keys = list(value)[:30] if isinstance(value, dict) else range(len(value))[:2] if isinstance(value, list) else ()
    for key in keys:
        yield from ((key, *place) for place in _places(value[key]))


def _replaced(value, place, other):
    if not place:
        return other
    copy = value.copy()
    copy[place[0]] = _replaced(value[place[0]], place[1:], other)
    return copy
