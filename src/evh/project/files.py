"""Durable writes, and the JSONL data files that are named by their content."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evh.project.errors import Refused

T = TypeVar("T")

BLOCK_BYTES = 1 << 18  # A block and the objects decoded from it stay in the processor's cache.
REPAIR_HINT = "Run `evh validate` to see what else is damaged, and restore it from version control."

_encoder = msgspec.json.Encoder()


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One data file, as its manifest lists it."""

    file: str
    sha256: str
    lines: int

    def __post_init__(self) -> None:
        if "/" in self.file or self.file.startswith("."):
            raise ValueError(f"{self.file!r} is not a plain file name")


class PartWriter:
    """Streams lines into `folder`; `finish` makes them durable under the name ROLE-HASH.SUFFIX."""

    def __init__(self, folder: Path, role: str, suffix: str = "jsonl") -> None:
        self._role, self._suffix = role, suffix
        self._path = folder / f".{role}-{os.urandom(6).hex()}"
        self._file = self._path.open("xb")
        self._hash = sha256()
        self.lines = 0

    def write(self, values: Sequence[Any]) -> None:
        self.write_bytes(_encoder.encode_lines(values), len(values))

    def write_bytes(self, data: bytes, lines: int) -> None:
        self._file.write(data)
        self._hash.update(data)
        self.lines += lines

    def finish(self) -> Part:
        with self._file:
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
            self._file.close()
        finally:
            self._path.unlink(missing_ok=True)


def read_blocks(path: Path) -> Iterator[bytes]:
    """A stored file in blocks of whole lines."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise Refused(f"{path} is missing.", REPAIR_HINT) from None
    with file:
        while block := file.read(BLOCK_BYTES):
            yield block + file.readline()


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def decode_block(path: Path, block: bytes, shape: type[T]) -> list[T]:
    try:
        return _decoder(shape).decode_lines(block)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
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


def write_atomic(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Replace a file so that a kill or a full disk leaves the old one or the new one, whole."""
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}")
    try:
        with temporary.open("xb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def pretty_json(value: Any) -> bytes:
    return msgspec.json.format(_encoder.encode(value)) + b"\n"


def make_folder(path: Path) -> None:
    """Make a folder and its parents, durably."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def lock_folder(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a folder against other processes and threads. Without `wait`, a held one raises BlockingIOError.

    The lock is on the folder itself: it leaves no file in the user's repository, and dies with its holder.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
