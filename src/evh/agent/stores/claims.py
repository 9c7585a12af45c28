"""Claims as locks on files, which the kernel frees the moment that their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from evh.agent.stores.base import busy_error

_locked_files: set[int] = set()


@contextmanager
def claim_file(folder: Path, tenant: str, name: str) -> Iterator[None]:
    """Hold a name for the block, or raise `Busy`."""
    path = folder / sha256(f"{tenant}\0{name}".encode()).hexdigest()[:32]
    descriptor, holder = _lock(path, name), os.getpid()
    _locked_files.add(descriptor)
    try:
        yield
    finally:
        if os.getpid() == holder:
            path.unlink(missing_ok=True)
            _locked_files.remove(descriptor)
            os.close(descriptor)


def _lock(path: Path, name: str) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise busy_error(name) from None
        with suppress(FileNotFoundError):  # The last holder may have removed the file since it was opened.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def _drop_inherited() -> None:
    """A worker that a tool forks must not keep a claim alive after its holder has died."""
    while _locked_files:
        os.close(_locked_files.pop())


os.register_at_fork(after_in_child=_drop_inherited)
