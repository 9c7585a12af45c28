"""Testing that an importer keeps its contract."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from evh.importers.contract import validate_record, window_fault
from evh.importers.query import Window, plain_query
from evh.importers.registry import Plugin, find_importer
from evh.project import Project, ProjectLike, Refused
from evh.project.hashing import hash_value
from evh.project.ids import ID_BYTES
from evh.project.progress import progress
from evh.tables.times import format_time

_NOT_A_FILE_NAME = re.compile(r"[/\\\x00-\x1f\x7f]|\A\.\.?\Z")


class Check(msgspec.Struct, frozen=True):
    """One part of the contract, and whether the importer kept it."""

    name: str
    title: str
    passed: bool
    detail: str  # the first fault, or how it was tested


class ImporterReport(msgspec.Struct, frozen=True):
    """What `check_importer` found, in so many `records`."""

    importer: str
    records: int
    passed: bool
    checks: list[Check]


@dataclass
class _Reading:
    hashes: Counter[tuple[str, str]] = field(default_factory=Counter)  # of each id and its record's hash
    times: list[datetime] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)


def check_importer(
    importer: str, query: Mapping[str, Any] | None = None, *, project: ProjectLike = None
) -> ImporterReport:
    """Test an importer, by reading a query two or three times. Nothing is written.

    Args:
        importer: Its name, as `--importer` takes it.
        query: What to ask it for.
        project: The project's folder. By default, the nearest one.

    Returns:
        A pass or a fail for each part of the contract.

    Raises:
        Refused: The importer cannot be found, crashes, or gives no records.
    """
    plugin = find_importer(importer, Project.find(project))
    query = plain_query(query or {})
    first, second = _read(plugin, query), _read(plugin, query)
    ids = Counter(id for id, _ in first.hashes.elements())
    if not ids and not first.invalid:
        raise Refused(f"The importer {plugin.name} gave no records, so there is nothing to check.", "Widen the query.")
    repeated = [f"{id!r} comes {times} times" for id, times in ids.items() if times > 1]
    unsafe = [f"{id!r:.300} could not" for id in ids if _NOT_A_FILE_NAME.search(id) or len(id.encode()) > ID_BYTES]
    in_one_read_only = (first.hashes - second.hashes) + (second.hashes - first.hashes)
    differing = dict.fromkeys(id for id, _ in in_one_read_only)
    checks = [
        _check("unique_ids", "No id repeats", repeated),
        _check("safe_ids", "Every id could name a file", unsafe),
        _check("shape", "Every record has the right shape and a readable time", first.invalid),
        _check("repeatable", "A second read gives the same hashes", [f"{id!r} differs" for id in differing]),
        _check("window", "Nothing lies outside the window", *_window_faults(plugin, query, first)),
    ]
    passed = all(check.passed for check in checks)
    return ImporterReport(plugin.name, ids.total() + len(first.invalid), passed, checks)


def _check(name: str, title: str, faults: list[str], how: str = "") -> Check:
    more = f", and {len(faults) - 1:,} more" if len(faults) > 1 else ""
    return Check(name, title, not faults, faults[0] + more if faults else how)


def _window_faults(plugin: Plugin, query: dict[str, Any], first: _Reading) -> tuple[list[str], str]:
    if first.outside or Window.of(query).since:
        return first.outside, ""
    if not first.times:
        return [], "not tested: no record has a time"
    median = format_time(sorted(first.times)[len(first.times) // 2])
    return _read(plugin, query | {"since": median}).outside, f"asked again from {median}"


def _read(plugin: Plugin, query: dict[str, Any]) -> _Reading:
    reading, window = _Reading(), Window.of(query)
    with progress(f"Reading from {plugin.name}") as task:
        for value in plugin.records(plugin.build(), query):
            task.done += 1
            try:
                record, time = validate_record(value)
            except ValueError as error:
                reading.invalid.append(str(error))
                continue
            reading.hashes[record.id, hash_value(record)] += 1
            if time:
                reading.times.append(time)
            if fault := window_fault(record, time, window):
                reading.outside.append(fault)
    return reading
