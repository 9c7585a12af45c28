"""Files at URLs such as s3://bucket/key, through fsspec. Credentials come from each process's own environment."""

import glob
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from evh.project.errors import Refused, missing_extra
from evh.project.urls import without_secrets

_MOST_BYTES = 20 << 20  # of one request
_SPARE_BYTES = 320 << 10  # for the rest of the last line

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
    site = url.rstrip("/").removesuffix(path.rstrip("/"))
    known = path.partition("*")[0].rstrip("/")
    # As on a disk, hidden files are passed over.
    files = [name for name, about in listing.items() if about["type"] == "file" and "/." not in name[len(known) :]]
    return [site + name for name in files], folder and bool(listing)


def open_url(url: str, expected: int = 0) -> IO[bytes]:
    """A remote file. Requests are slow to start, so each one asks for all the bytes that are `expected`."""
    system, path = _locate(url)
    request_bytes = min(expected, _MOST_BYTES) + _SPARE_BYTES
    with _explained(url):
        file = system.open(path, "rb", block_size=request_bytes, cache_type="readahead")
    return io.BufferedReader(_ExplainedFile(url, file))


class _ExplainedFile(io.RawIOBase):
    """An fsspec file, whose failures are refusals that name it."""

    def __init__(self, url: str, file: Any) -> None:
        self._url = url
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _explained(self._url):
            return int(self._file.readinto(buffer))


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
