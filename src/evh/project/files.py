"""Durable writes, and the JSONL data files that are named by their content."""

import errno
import fcntl
import os
import threading
import time
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from hashlib import sha256
from io import BytesIO
from itertools import accumulate, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from evh.project.errors import Refused

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
StrPath = str | os.PathLike[str]

BLOCK_BYTES = 1 << 18  # A block and the objects decoded from it stay in the processor's cache.
BUFFER_BYTES = 1 << 22  # So much is worth handing to another thread.
REPAIR_HINT = "Run `evh validate` to see what else is damaged, and restore it from version control."
UNDECODABLE = (msgspec.DecodeError, ValueError, RecursionError)

# What has changed on disk, for a door that must tell a refusal, which wrote nothing, from work that stopped part-way.
changes: ContextVar[set[Path] | None] = ContextVar("changes", default=None)

_encoder = msgspec.json.Encoder()
_kept_from_forks: set[int] = set()


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One data file, as its manifest lists it."""

    file: str
    sha256: str
    lines: int

    def __post_init__(self) -> None:
        if "/" in self.file or self.file.startswith("."):
            raise ValueError(f"{self.file!r} is not a plain file name")


class Identified(msgspec.Struct, gc=False):
    """A stored line of which only the id is decoded."""

    id: str


class PartWriter:
    """Streams lines into `folder`; `finish` makes them durable under the name ROLE-HASH.SUFFIX.

    Writing and hashing need no interpreter, so a thread stores one full buffer while the caller fills the next.
    """

    def __init__(self, folder: Path, role: str, suffix: str = "jsonl") -> None:
        self._role, self._suffix = role, suffix
        self._path = folder / f".{role}-{os.urandom(6).hex()}"
        self._file = self._path.open("xb")
        self._hash = sha256()
        self._at_once, self.lines = 1, 0
        self._buffer: list[bytes] = []
        self._buffered_bytes = 0
        self._storing: Future[None] | None = None

    def write(self, values: Iterable[Any]) -> None:
        """About a block at a time, however long the lines are."""
        rest = iter(values)
        while batch := list(islice(rest, self._at_once)):
            self.write_bytes(data := _encoder.encode_lines(batch), len(batch))
            self._at_once = min(2 * self._at_once, 1 + len(batch) * BLOCK_BYTES // len(data))

    def write_bytes(self, data: bytes, lines: int) -> None:
        """Add lines that are encoded already."""
        self._buffer.append(data)
        self._buffered_bytes += len(data)
        self.lines += lines
        if self._buffered_bytes >= BUFFER_BYTES:
            from concurrent.futures import ThreadPoolExecutor

            self._wait()
            thread = ThreadPoolExecutor(1)
            self._storing = thread.submit(self._store, self._buffer)
            thread.shutdown(wait=False)  # It ends with its job, so that none is left when a process forks.
            self._buffer, self._buffered_bytes = [], 0

    def _store(self, blocks: list[bytes]) -> None:
        data = b"".join(blocks)
        self._file.write(data)
        self._hash.update(data)

    def _wait(self) -> None:
        """Raises what storing the last buffer raised."""
        if self._storing:
            self._storing.result()

    def finish(self) -> Part:
        """Sync the file, and give it its name."""
        self._wait()
        with self._file:
            self._store(self._buffer)
            self._buffer = []
            self._file.flush()
            os.fsync(self._file.fileno())
        digest = self._hash.hexdigest()
        name = f"{self._role}-{digest[:16]}.{self._suffix}"
        self._path.rename(self._path.with_name(name))
        return Part(name, digest, self.lines)

    def __enter__(self) -> "PartWriter":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._file.close()  # It waits for a write that is under way.
        finally:
            self._path.unlink(missing_ok=True)


def read_blocks(path: Path, offset: int = 0) -> Iterator[bytes]:
    """A stored file in blocks of whole lines."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise Refused(f"{path} is missing.", REPAIR_HINT) from None
    with file:
        file.seek(offset)
        while block := file.read(BLOCK_BYTES):
            yield block + file.readline()


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def decode_block(path: Path, block: bytes, shape: type[T]) -> list[T]:
    """A block's lines, each as `shape`. `path` is for the message if it is damaged."""
    try:
        return _decoder(shape).decode_lines(block)  # type: ignore[arg-type]
    except UNDECODABLE as error:
        raise Refused(f"{path} is damaged: {error}.", REPAIR_HINT) from None


def read_parts(folder: Path, parts: Iterable[Part], shape: type[T]) -> Iterator[list[T]]:
    """Stored lines in batches. A `shape` with fewer keys than the lines skips the others undecoded."""
    for part in parts:
        path, lines = folder / part.file, 0
        for block in read_blocks(path):
            batch = decode_block(path, block, shape)
            lines += len(batch)
            yield batch
        if lines != part.lines:
            raise Refused(f"{path} is damaged: it has {lines:,} lines and should have {part.lines:,}.", REPAIR_HINT)


class LineFinder:
    """Reads chosen lines of stored parts. It scans only as far as it must, and remembers where the lines lie."""

    def __init__(self, folder: Path, parts: Sequence[Part]) -> None:
        self.folder, self._parts = folder, parts
        self._first_lines = [0]
        self._blocks: list[tuple[str, int, int]] = []  # file, offset, size
        self._starts: dict[int, array[int]] = {}  # of the lines within each block that was taken from
        self._part = self._offset = 0
        self._scanning = threading.Lock()

    def take(self, lines: Sequence[int], shape: type[T]) -> list[T]:
        """The lines with these numbers, from 0, in the order given."""
        self._scan_past(max(lines, default=-1))
        if isinstance(lines, range) and lines.step == 1:
            return self._take_stretch(lines, shape)
        found: dict[int, T] = {}
        for at, wanted in groupby(sorted(lines), key=lambda line: bisect_right(self._first_lines, line) - 1):
            numbers = list(wanted)
            chosen = self._read(at, [line - self._first_lines[at] for line in numbers])
            found.update(zip(numbers, decode_block(self.folder / self._blocks[at][0], chosen, shape), strict=True))
        return [found[line] for line in lines]

    def _take_stretch(self, lines: range, shape: type[T]) -> list[T]:
        found: list[T] = []
        while len(found) < len(lines):
            start = lines[len(found)]
            at = bisect_right(self._first_lines, start) - 1
            first = self._first_lines[at]
            chosen = self._read(at, range(start - first, min(lines.stop, self._first_lines[at + 1]) - first))
            found += decode_block(self.folder / self._blocks[at][0], chosen, shape)
            if len(found) != min(lines.stop, self._first_lines[at + 1]) - lines.start:
                raise Refused(f"A file in {self.folder} is damaged: a line holds no one value.", REPAIR_HINT)
        return found

    def _read(self, at: int, lines: Sequence[int]) -> bytes:
        """Some lines of one block, by their ascending places in it."""
        file, offset, size = self._blocks[at]
        with open(os.path.join(self.folder, file), "rb", buffering=0) as opened:
            opened.seek(offset)
            if at not in self._starts:
                self._starts[at] = array("Q", accumulate(map(len, BytesIO(opened.read(size))), initial=0))
            starts = self._starts[at]
            first = opened.seek(offset + starts[lines[0]]) - offset
            span = opened.read(starts[lines[-1] + 1] - first)
        if isinstance(lines, range):
            return span
        return b"".join([span[starts[line] - first : starts[line + 1] - first] for line in lines])

    def _scan_past(self, line: int) -> None:
        with self._scanning:
            while self._first_lines[-1] <= line:
                if self._part == len(self._parts):
                    raise Refused(f"A file in {self.folder} has too few lines.", REPAIR_HINT)
                file = self._parts[self._part].file
                for block in read_blocks(self.folder / file, self._offset):
                    self._blocks.append((file, self._offset, len(block)))
                    self._first_lines.append(self._first_lines[-1] + block.count(b"\n"))
                    self._offset += len(block)
                    if self._first_lines[-1] > line:
                        return
                self._part, self._offset = self._part + 1, 0


def mark_changed(path: Path) -> None:
    """Tell the listening door that something on disk has changed."""
    if (seen := changes.get()) is not None:
        seen.add(path.absolute())


@contextmanager
def writing_to(path: Path, through: Path | None = None) -> Iterator[None]:
    """Make a failed write name the place that the user knows. A full disk names none, and scratch is not theirs."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or (through and str(error.filename).startswith(str(through)))):
            error.filename = str(path)
        raise


def write_atomic(path: Path, data: bytes | Iterable[bytes], scratch: Path | None = None) -> None:
    """Replace a file so that a kill or a full disk leaves the old one or the new one, whole."""
    temporary = (scratch or path.parent) / f".{path.name[:100]}.{os.urandom(6).hex()}"
    try:
        with writing_to(path, temporary):
            write_new(temporary, data)
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()
    mark_changed(path)
    sync_folder(path.parent)


def write_new(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Write and sync a file that no one reads yet."""
    with path.open("xb") as file:
        file.writelines([data] if isinstance(data, bytes) else data)
        file.flush()
        os.fsync(file.fileno())


def pretty_json(value: Any) -> bytes:
    """JSON with a key on each line, which diffs well."""
    return msgspec.json.format(_encoder.encode(value)) + b"\n"


def make_folder(path: Path) -> None:
    """Make a folder and its parents, durably."""
    if not path.is_dir():
        make_folder(path.parent)
        try:
            path.mkdir(exist_ok=True)
        except FileExistsError:
            raise NotADirectoryError(errno.ENOTDIR, "A file stands where a folder is needed", str(path)) from None
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make the creation, renaming and removal of a folder's files durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with writing_to(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def lock_folder(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a folder against other processes and threads. Without `wait`, a held one raises BlockingIOError.

    The lock is on the folder itself: it leaves no file in the user's repository, and dies with its holder.
    """
    descriptor = os.open(path, os.O_RDONLY)
    with kept_from_forks(descriptor):
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@contextmanager
def kept_from_forks(descriptor: int) -> Iterator[None]:
    """Close a file when the block ends, and at once in a forked worker, where its lock would outlive its holder."""
    holder = os.getpid()
    _kept_from_forks.add(descriptor)
    try:
        yield
    finally:
        if os.getpid() == holder:
            _kept_from_forks.remove(descriptor)
            os.close(descriptor)


def _close_inherited_locks() -> None:
    while _kept_from_forks:
        os.close(_kept_from_forks.pop())


os.register_at_fork(after_in_child=_close_inherited_locks)


def try_lock(descriptor: int) -> bool:
    """Hold an open file against all others until it is closed. False if another holds it, but not if one only looks."""
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Only `is_locked` shares a lock, and for an instant.
        time.sleep(0.001)


def is_locked(path: Path) -> bool:
    """Whether a living process holds the lock on a file or folder. Nothing is written, and a missing path is free.

    The look takes a shared lock for an instant, so readers never mistake each other for the holder.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def read_appended(path: Path, shape: type[T]) -> list[T]:
    """The lines of an append-only file, less a last one that a kill tore."""
    if not path.is_file():
        return []
    found: list[T] = []
    for block in read_blocks(path):
        found += decode_block(path, block[: _whole_length(block)], shape)
    return found


class Appender:
    """Adds lines to an append-only file, whose lock the caller holds. A line survives a kill as soon as it is added."""

    SYNC_SECONDS = 1.0

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("a+b")
        mark_changed(path)
        self._synced = time.monotonic()
        sync_folder(path.parent)
        if size := self._file.tell():
            self._file.seek(size - 1)
            if self._file.read(1) != b"\n":
                whole = sum(map(_whole_length, read_blocks(path)))
                self._file.truncate(whole)
                self._file.write(b"\n" if whole == size else b"")

    def add(self, values: Sequence[Any]) -> None:
        """Add a line for each value."""
        self._file.write(_encoder.encode_lines(values))
        self._file.flush()
        if time.monotonic() - self._synced > self.SYNC_SECONDS:
            self.sync()

    def sync(self) -> None:
        """Make the lines so far survive a power cut too. Any thread may call it."""
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def __enter__(self) -> "Appender":
        return self

    def __exit__(self, *_: object) -> None:
        with writing_to(self._path), self._file:
            self._file.flush()
            os.fsync(self._file.fileno())


def _whole_length(block: bytes) -> int:
    """The length of a block without its torn end. A last line that only lacks its line end is whole."""
    end = block.rfind(b"\n") + 1
    try:
        msgspec.json.decode(block[end:], type=msgspec.Raw)
    except UNDECODABLE:
        return end
    return len(block)
