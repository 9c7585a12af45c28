"""Files at URLs such as s3://bucket/key, through fsspec. Credentials come from each process's own environment."""

import glob
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from evh.project.errors import Refused, missing_extra
from evh.project.urls import without_secrets

_LEAST_BYTES, _MOST_BYTES = 320 << 10, 20 << 20  # of one request

# fsspec forgets its file systems in a forked child, which would then close connections that its parent still uses.
_in_use: set[object] = set()


def find(url: str) -> tuple[list[str], bool]:
    """The files that a URL stands for, and whether it is a folder."""
    system, path = _locate(url)
    with _explained(url):
        if system.isfile(path):
            return [url], False
        folder = not glob.has_magic(path)
        listing = system.find(path, detail=True) if folder else system.glob(path, detail=True)
    site, known = url.rstrip("/").removesuffix(path.rstrip("/")), path.partition("*")[0].rstrip("/")
    # As on a disk, hidden files are passed over.
    files = [name for name, about in listing.items() if about["type"] == "file" and "/." not in name[len(known) :]]
    return [site + name for name in files], folder and bool(listing)


def open_url(url: str, expected: int = 0) -> IO[bytes]:
    return io.BufferedReader(_Ranges(url, expected))


class _Ranges(io.RawIOBase):
    """A remote file, whose failures are refusals that name it.

    Requests are slow to start, so each asks for all that is `expected`, or else for more the longer the reading lasts.
    """

    def __init__(self, url: str, expected: int) -> None:
        self._expected, self._held, self._start, self._at, self._run = expected, memoryview(b""), 0, 0, 0
        system, path = _locate(url)
        with _explained(url):
            self._url, self._file = url, system.open(path, "rb", cache_type="none")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (self._file.size if whence == io.SEEK_END else self._at if whence == io.SEEK_CUR else 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._at - self._start < len(self._held):
            self._fetch(len(buffer))
        data = self._held[self._at - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def _fetch(self, needed: int) -> None:
        self._run = self._run + len(self._held) if self._at == self._start + len(self._held) else 0
        ahead = self._expected - self._run + _LEAST_BYTES if self._expected else 3 * self._run
        with _explained(self._url):
            self._file.seek(self._at)
            data = self._file.read(max(needed, _LEAST_BYTES, min(ahead, _MOST_BYTES)))
        self._start, self._held = self._at, memoryview(data)


def _locate(url: str) -> tuple[Any, str]:
    if (shown := without_secrets(url)) != url:
        hint = "Set credentials in the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        raise Refused(f"The URL {shown} was given with a password, a token or a signature in it.", hint)
    try:
        from fsspec import url_to_fs
    except ImportError:
        raise missing_extra("s3", f"Reading {url}") from None
    with _explained(url):
        try:
            system, path = url_to_fs(url, use_listings_cache=False)  # A cluster's worker outlives any listing.
        except ImportError:
            if url.startswith("s3"):
                raise missing_extra("s3", f"Reading {url}") from None
            raise
    _in_use.add(system)
    return system, path


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except Refused:
        raise
    except FileNotFoundError:
        raise Refused(f"There is no file {url}.") from None
    except Exception as error:  # Each store's library has errors of its own.
        cause = without_secrets(str(error)).rstrip(".") or type(error).__name__
        raise Refused(f"{url} cannot be read: {cause}.") from None
