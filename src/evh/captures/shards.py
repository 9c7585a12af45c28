"""Writing records and their index, and the one function that reads a shard of a large source."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from evh.captures.manifest import IndexEntry
from evh.importers.record import Record, RecordBatch
from evh.importers.rows import MappedShard
from evh.project import Refused
from evh.project.files import Part, PartWriter
from evh.project.ids import written_id
from evh.project.text import open_file
from evh.project.urls import is_url
from evh.project.values import MAX_RECORD_BYTES, TOO_LARGE

SHARD_BYTES = 16 << 20
OWN_FILE_BYTES = 1 << 20  # A shard that keeps less shares a file with its neighbours.

_START_BYTES = 1 << 16

_encoder = msgspec.json.Encoder()


@dataclass(frozen=True)
class EncodedRecords:
    """Records and their index entries, ready to be written."""

    records: bytes
    index: bytes
    length: int


@dataclass(frozen=True)
class FilePair:
    """A records file and its index file."""

    records: Part
    index: Part

    def __iter__(self) -> Iterator[Part]:
        return iter((self.records, self.index))


def files(pairs: list[FilePair]) -> dict[str, list[Part]]:
    """The files by role, as a manifest lists them."""
    return {"records": [pair.records for pair in pairs], "index": [pair.index for pair in pairs]}


def encode(records: list[Record]) -> EncodedRecords:
    """The lines to store for these records. One that is too large is refused."""
    lines = list(map(_encoder.encode, records))
    entries = [
        IndexEntry(record.id, sha256(line).hexdigest(), record.created_at, record.source)
        for record, line in zip(records, lines, strict=True)
    ]
    data = b"\n".join([*lines, b""])
    if len(data) > MAX_RECORD_BYTES:
        for record, line in zip(records, lines, strict=True):
            if len(line) > MAX_RECORD_BYTES:
                raise Refused(f"The record {written_id(record.id)!r} is not valid: {TOO_LARGE}.")
    return EncodedRecords(data, _encoder.encode_lines(entries), len(lines))


class PairWriter(ExitStack):
    """Writes records files, each with its index file.

    The index holds the hash of every line, so its own hash stands for both files, and no record is hashed twice.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.pairs: list[FilePair] = []
        self._open: tuple[BinaryIO, PartWriter] | None = None

    def write(self, lines: EncodedRecords) -> None:
        """Add records, and start a new pair of files once one is large."""
        if not lines.length:
            return
        if not self._open:
            path = self.folder / f".records-{os.urandom(6).hex()}"
            self._open = self.enter_context(path.open("xb")), self.enter_context(PartWriter(self.folder, "index"))
        records, index = self._open
        records.write(lines.records)
        index.write_bytes(lines.index, lines.length)
        if records.tell() > 2 * SHARD_BYTES:
            self.finish()

    def finish(self) -> list[FilePair]:
        """End the open files. Anything written later starts new ones."""
        if self._open:
            (records, index), self._open = self._open, None
            records.flush()
            os.fsync(records.fileno())
            listed = index.finish()
            self.close()
            name = listed.file.replace("index", "records")
            os.replace(records.name, self.folder / name)
            self.pairs.append(FilePair(Part(name, listed.sha256, listed.lines), listed))
        return self.pairs


@dataclass
class ReadCounts:
    """What was seen while reading."""

    read: int = 0
    without_time: int = 0
    newest: datetime | None = None

    def add(self, other: "ReadCounts | RecordBatch") -> None:
        """Count in what another stretch of the source held."""
        self.read += other.read
        self.without_time += other.without_time
        self.newest = max(filter(None, (self.newest, other.newest)), default=None)


class ShardJob(NamedTuple):
    """What one worker reads."""

    pieces: list[MappedShard]
    folder: Path | None  # None for a worker that cannot reach the project, and sends everything back
    file_starts: dict[str, bytes]  # for such a worker, how each file on a disk starts, where the caller is


@dataclass
class ShardResult:
    """What a job kept: as files that it wrote, or as lines for the caller to write."""

    size: int
    counts: ReadCounts = field(default_factory=ReadCounts)
    ids: list[str] = field(default_factory=list)
    lines: list[EncodedRecords] = field(default_factory=list)
    pairs: list[FilePair] = field(default_factory=list)
    own_files: bool = False

    def store(self, writer: PairWriter) -> None:
        """Add what was kept to the capture, in the source's order."""
        if self.own_files:
            writer.finish().extend(self.pairs)
        for lines in self.lines:
            writer.write(lines)
        if self.own_files:
            writer.finish()


def jobs(pieces: Iterable[MappedShard], folder: Path | None) -> Iterator[ShardJob]:
    """Small pieces, such as a folder's many files, go together."""
    _keep_freed_memory()  # Cutting a file into pieces may take a pass over it.
    return (ShardJob(group, folder, {} if folder else _file_starts(group)) for group in _groups(pieces))


def _groups(pieces: Iterable[MappedShard]) -> Iterator[list[MappedShard]]:
    group: list[MappedShard] = []
    size = 0
    for piece in pieces:
        group.append(piece)
        size += piece.shard.size
        if size >= SHARD_BYTES / 8:
            yield group
            group, size = [], 0
    if group:
        yield group


def _file_starts(pieces: list[MappedShard]) -> dict[str, bytes]:
    paths = {piece.shard.table.path for piece in pieces}
    return {path: _start_of(path, _START_BYTES) for path in paths if not is_url(path)}


def _start_of(path: str, length: int) -> bytes:
    with open_file(path) as file:
        return file.read(length)


def _require_same_files(job: ShardJob) -> None:
    """Each machine may have its own /var/log/app.jsonl."""
    for path, start in job.file_starts.items():
        if not os.path.isfile(path) or _start_of(path, len(start)) != start:
            hint = "Put it in object storage or on a disk that they all share, or leave out --scheduler."
            raise Refused(f"A worker does not have this machine's {path}.", hint)


def _keep_freed_memory() -> None:
    """Once glibc has freed a large block, it stops handing back each batch's memory, only to ask for it again."""
    bytes(SHARD_BYTES // 2)


def read_shard(job: ShardJob) -> ShardResult:
    """Read, sample and encode one job's records. It runs in a worker."""
    _require_same_files(job)
    result = ShardResult(sum(piece.shard.size for piece in job.pieces))
    kept_bytes = 0
    _keep_freed_memory()
    with PairWriter(job.folder or Path()) as writer:
        for piece in job.pieces:
            for found in piece.record_batches():
                result.counts.add(found)
                if not found.records:
                    continue
                result.ids += [record.id for record in found.records]
                result.lines.append(encode(found.records))
                kept_bytes += len(result.lines[-1].records)
                result.own_files = kept_bytes >= OWN_FILE_BYTES
                while result.own_files and job.folder and result.lines:
                    writer.write(result.lines.pop(0))
        result.pairs = writer.finish()
    return result
