"""Checking every byte of a capture against its hashes."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import chain
from pathlib import Path

import msgspec

from evh.captures.manifest import Capture, IndexEntry
from evh.captures.shards import encode
from evh.importers import Record
from evh.project import Refused
from evh.project.files import BLOCK_BYTES, Part, read_parts
from evh.project.hashing import hash_file

_NAMED_FAULTS = 20  # in one file

_entries = msgspec.json.Decoder(IndexEntry).decode_lines


def check_capture(capture: Capture) -> Iterator[str]:
    """Check every record of a capture against its hash.

    Args:
        capture: The capture, as `capture` or `list_captures` gives it.

    Returns:
        A sentence for each fault, which names its record where it has one. A whole capture gives none.
    """
    records, index = capture.files.get("records", []), capture.files.get("index", [])
    listed = [part.lines for part in records]
    if listed != [part.lines for part in index] or sum(listed) != capture.kept:
        yield f"{Capture.FILE} says that it kept {capture.kept:,} records, and its list of files disagrees"
    for pair in zip(records, index, strict=False):
        if missing := [part for part in pair if not (capture.folder / part.file).is_file()]:
            yield from (f"{part.file} is missing" for part in missing)
            continue
        faults = list(_faults(capture.folder, *pair))
        yield from faults[:_NAMED_FAULTS]
        if len(faults) > _NAMED_FAULTS:
            yield f"{pair[0].file} has {len(faults) - _NAMED_FAULTS:,} more faults"


def _faults(folder: Path, records: Part, index: Part) -> Iterator[str]:
    """Lines are matched by content, so that one lost or added line break does not blame all that follow."""
    with (folder / records.file).open("rb", BLOCK_BYTES) as file:
        hashes = [sha256(line[:-1]).hexdigest() if line.endswith(b"\n") else "" for line in file]
    if hash_file(folder / index.file) != index.sha256 or records.sha256 != index.sha256:
        yield from _changed_entries(folder, records, index)
        yield f"{index.file} does not match its hash"
        return
    entries = _entries((folder / index.file).read_bytes())
    if hashes != [entry.sha256 for entry in entries]:
        present = set(hashes)
        lost = [entry.id for entry in entries if entry.sha256 not in present]
        yield from (f"the record {id!r} has changed or is missing, in {records.file}" for id in lost)
        if not lost:
            yield f"{records.file} has lines that were added or moved"


def _changed_entries(folder: Path, records: Part, index: Part) -> Iterator[str]:
    entries = set((folder / index.file).read_bytes().splitlines(keepends=True))
    try:
        for record in chain.from_iterable(read_parts(folder, [records], Record)):
            if encode([record]).index not in entries:
                yield f"the record {record.id!r} does not match its entry in {index.file}"
    except Refused:
        yield f"{records.file} is damaged"
