"""Users' files as bytes and as text. Every one of them is found and opened here."""

import codecs
import glob
import io
import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import msgspec

from evh.project import remote_files
from evh.project.errors import Refused, listed
from evh.project.files import BLOCK_BYTES, StrPath
from evh.project.progress import note
from evh.project.urls import is_url
from evh.project.values import MAX_RECORD_BYTES

ENCODING_HINT = "Save the file as UTF-8, or name its encoding, as in encoding=shift_jis."
PEEK_BYTES = 1 << 18  # what a look at the start of a file expects to read
_ROTATION = re.compile(r"(\.[a-z]+)[._-]\d[\dt_.:-]*$")
_GZIP_MARK = b"\x1f\x8b"
_ENCODING_BLOCKS = 64  # How far to look for the first byte that is not ASCII.
_LINE_END_BYTES = 1 << 15  # A sample goes on to the end of its line, so as not to end within a character.


def suffix_of(path: StrPath) -> str:
    """What says a file's kind: .jsonl for app.jsonl.gz, and for the rotated logs app.jsonl.1 and app.jsonl-20260304."""
    return Path(_ROTATION.sub(r"\1", os.fspath(path).lower().removesuffix(".gz"))).suffix


def find_files(pattern: StrPath, suffixes: Collection[str]) -> list[str]:
    """Find the files that a user means by a path.

    Args:
        pattern: A file, a glob or a folder.
        suffixes: The kinds of file to take from a folder.

    Returns:
        The file, the glob's matches, or the folder's files of those kinds, in order.
    """
    path = os.path.expanduser(pattern)
    found, is_folder = list_files(path)
    return files_of_kind(path, found, suffixes) if is_folder else found


def list_files(path: str) -> tuple[list[str], bool]:
    """Every file that a path, a glob or a URL stands for, in order, and whether it is a folder."""
    found, is_folder = remote_files.find(path) if is_url(path) else _find(path)
    if not found and not is_folder:
        raise Refused(f"No file matches {path}." if glob.has_magic(path) else f"There is no file {path}.")
    return sorted(found), is_folder


def files_of_kind(folder: str, files: list[str], suffixes: Collection[str]) -> list[str]:
    """Those of a folder's files that have one of the suffixes. The others are named in a note."""
    wanted = [each for each in files if suffix_of(each) in suffixes]
    if not wanted:
        raise Refused(f"The folder {folder} has no {' or '.join(suffixes)} file.")
    if others := sorted(map(os.path.basename, set(files).difference(wanted))):
        note(f"Left out of {folder}, being of another kind: {listed(others)}.")
    return wanted


def _find(path: str) -> tuple[list[str], bool]:
    folder = os.path.isdir(path)
    if not folder and os.path.exists(path):
        return [path], False
    pattern = os.path.join(glob.escape(path), "**") if folder else path
    return list(filter(os.path.isfile, glob.glob(pattern, recursive=True))), folder


def stored_size(path: StrPath) -> int:
    """A file's size in bytes, before any unpacking."""
    with open_file(path) as file:
        return file.seek(0, os.SEEK_END)


def open_file(path: StrPath, expected: int = 0) -> IO[bytes]:
    """A file's bytes as they are stored. For a URL, `expected` says how many to fetch in one request."""
    if is_url(path):
        return remote_files.open_url(os.fspath(path), expected)
    if not os.path.exists(path):
        raise Refused(f"There is no file {path}.")
    if not os.path.isfile(path):
        raise Refused(f"{path} is not a file.", None if os.path.isdir(path) else "Save the stream to a file first.")
    return open(path, "rb")


@contextmanager
def open_unpacked(path: StrPath, expected: int = 0) -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked if it is gzip."""
    with open_file(path, expected) as file:
        packed = file.read(2) == _GZIP_MARK
        file.seek(0)
        if not packed:
            yield file
            return
        from isal import igzip, isal_zlib  # It unpacks several times as fast as zlib.

        try:
            with igzip.open(file) as unpacked:  # type: ignore[no-untyped-call]
                yield cast(IO[bytes], unpacked)
        except (igzip.BadGzipFile, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
            raise Refused(f"{path} is a damaged gzip file: {error}.") from None


class Text(msgspec.Struct, frozen=True):
    """A text file, which reads as UTF-8 whatever it was saved as."""

    path: str
    encoding: str
    old_mac: bool  # Its lines end in CR alone.
    size: int | None  # None when it must be unpacked or converted, and so cannot be read from the middle.
    stored_size: int

    @classmethod
    def of(cls, path: StrPath, encoding: str | None = None) -> "Text":
        """Look at a file's start, to see how it was saved."""
        with open_unpacked(path) as file:
            head = file.read(BLOCK_BYTES) + file.readline(_LINE_END_BYTES)
            encoding = _codec_name(encoding) if encoding else _detect_encoding(path, head)
            old_mac = bool(re.match(rb"[^\r\n]*+\r[\r\0]*+[^\n]", head))
            plain = isinstance(file, io.BufferedReader) and encoding == "utf-8" and not old_mac
            size = file.seek(0, os.SEEK_END) if plain else None
        return cls(os.fspath(path), encoding, old_mac, size, size or stored_size(path))

    def blocks(self, start: int = 0, end: int | None = None, expected: int = 0) -> Iterator[bytes]:
        """Blocks of whole lines, with any byte-order mark. A line past the limit is cut just beyond it.

        `expected` says how many bytes will be read, for a caller that stops early.
        """
        with self._open(expected or (end or self.stored_size) - start) as file:
            if self._needs_converting:
                yield from self._converted(file, whole_lines=True)
                return
            file.seek(start)
            while block := file.read(BLOCK_BYTES if end is None else max(0, min(BLOCK_BYTES, end - start))):
                if not block.endswith(b"\n"):
                    block += file.readline(MAX_RECORD_BYTES + 1)
                start += len(block)
                yield block

    def chunks(self, expected: int = 0) -> Iterator[bytes]:
        """The whole text in pieces that may end anywhere, for a file that may be one long line."""
        with self._open(expected or self.stored_size) as file:
            if self._needs_converting:
                yield from self._converted(file, whole_lines=False)
                return
            while chunk := file.read(BLOCK_BYTES):
                yield chunk

    @property
    def _needs_converting(self) -> bool:
        return self.encoding != "utf-8" or self.old_mac

    def _open(self, expected: int) -> AbstractContextManager[IO[bytes]]:
        return open_unpacked(self.path, expected) if self.size is None else open_file(self.path, expected)

    def _converted(self, file: IO[bytes], *, whole_lines: bool) -> Iterator[bytes]:
        try:
            with io.TextIOWrapper(file, self.encoding, newline=None if self.old_mac else "\n") as text:
                while block := text.read(BLOCK_BYTES):
                    if whole_lines:
                        block += text.readline(MAX_RECORD_BYTES + 1)
                    yield block.encode()
        except UnicodeError as error:
            raise Refused(f"{self.path} is not {self.encoding} text: {error}.", ENCODING_HINT) from None

    def lines_before(self, offset: int) -> int:
        """How many line breaks precede an offset in `blocks`."""
        lines = 0
        for block in self.blocks():
            if offset <= 0:
                break
            lines += block.count(b"\n", 0, offset)
            offset -= len(block)
        return lines


def read_text(path: StrPath, encoding: str | None = None, *, limit: float = MAX_RECORD_BYTES) -> str:
    """Read a whole text file.

    Args:
        path: The file.
        encoding: Its encoding. Without one, it may be UTF-8, UTF-16 or Windows text.
        limit: The most bytes that the text may take as UTF-8.

    Returns:
        The text, without a byte order mark.

    Raises:
        Refused: The file is over the limit, or cannot be decoded.
    """
    data = bytearray()
    for block in Text.of(path, encoding).blocks():
        data += block
        if len(data) > limit:
            raise Refused(f"{path} is larger than the limit of {limit / 2**20:.0f} MB.")
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(f"{path}, line {line}: it is not UTF-8 text.", ENCODING_HINT) from None


def is_utf8(data: bytes) -> bool:
    """Whether these bytes are valid UTF-8."""
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise Refused(f"There is no encoding {encoding!r}.", "Some are: utf-8, utf-16, cp1252, shift_jis.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _detect_encoding(path: StrPath, sample: bytes) -> str:
    if sample.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15")):
        hint = "Give it the suffix of its kind, such as .xlsx."
        raise Refused(f"{path} is a workbook, an archive or Parquet, and not text.", hint)
    wide = b"\0" in sample[:4] or sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not wide:
        if sample.isascii() and len(sample) >= BLOCK_BYTES:
            sample = _first_block_beyond_ascii(path)
        # UTF-8 with a damaged byte is still UTF-8: read as Windows text, its every accent would silently change.
        if sample.isascii() or not sample.decode(errors="ignore").isascii():
            return "utf-8"
    from charset_normalizer import from_bytes

    known = ["utf_16", "utf_16_le", "utf_16_be"] if wide else ["cp1252"]
    with suppress(IndexError):
        return from_bytes(sample, cp_isolation=known, threshold=1, preemptive_behaviour=False)[0].encoding
    raise Refused(f"{path} is not UTF-8, UTF-16 or Windows text.", ENCODING_HINT)


def _first_block_beyond_ascii(path: StrPath) -> bytes:
    with open_unpacked(path, _ENCODING_BLOCKS * BLOCK_BYTES) as file:
        for _ in range(_ENCODING_BLOCKS):
            block = file.read(BLOCK_BYTES)
            if not block.isascii():
                return block + file.readline(BLOCK_BYTES)
    return b""
