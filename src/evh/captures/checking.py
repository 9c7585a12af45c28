"""Checking every byte of a capture against its hashes."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec

from evh.captures.manifest import Capture, Entry
from evh.captures.shards import encode
from evh.importers import Record
from evh.project.files import Part
from evh.project.hashing import hash_file

_NAMED_FAULTS = 20  # in one file

_entry = msgspec.json.Decoder(Entry).decode


def check_capture(capture: Capture) -> Iterator[str]:
    """The faults in a capture's files, each naming its record where it has one."""
    records, index = capture.files.get("records", []), capture.files.get("index", [])
    listed = [part.lines for part in records]
    if listed != [part.lines for part in index] or sum(listed) != capture.kept:
        yield f"{Capture.FILE} says that it kept {capture.kept:,} records, and its list of files disagrees"
    for pair in zip(records, index, strict=False):
        if missing := [part for part in pair if not (capture.folder / part.file).is_file()]:
            yield from (f"{part.file} is missing" for part in missing)
            continue
        changed = [part for part in pair if hash_file(capture.folder / part.file) != part.sha256]
        if changed:
            faults = list(_changed_records(capture.folder, *pair, blame_index=pair[0] not in changed))
            yield from faults[:_NAMED_FAULTS] or (f"{part.file} does not match its hash" for part in changed)
            if len(faults) > _NAMED_FAULTS:
                yield f"{pair[0].file} has {len(faults) - _NAMED_FAULTS:,} more faults"


def _changed_records(folder: Path, records: Part, index: Part, *, blame_index: bool) -> Iterator[str]:
    """Lines are matched by content, so that one lost or added line break does not blame all that follow."""
    lines, entries = (folder.joinpath(part.file).read_bytes().splitlines(keepends=True) for part in (records, index))
    if blame_index:
        present = set(entries)
        for record in map(msgspec.json.Decoder(Record).decode, lines):
            if encode([record]).index not in present:
                yield f"the index entry of the record {record.id!r} has changed, in {index.file}"
        return
    hashes = {sha256(line[:-1]).hexdigest() for line in lines if line.endswith(b"\n")}
    for line in entries:
        try:
            entry = _entry(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            yield f"{index.file} has a line that cannot be read"
            continue
        if entry.sha256 not in hashes:
            yield f"the record {entry.id!r} has changed or is missing, in {records.file}"
