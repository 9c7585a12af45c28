"""Claims as locks on files, which the kernel frees the moment that their holder dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from evh.agent.stores.base import busy_error
from evh.project.files import is_locked, kept_from_forks, try_lock


@contextmanager
def claim_file(folder: Path, tenant: str, name: str) -> Iterator[None]:
    """Hold a name for the block, or raise `Busy`."""
    path = _path_of(folder, tenant, name)
    holder = os.getpid()
    with kept_from_forks(_lock(path, name)):
        try:
            yield
        finally:
            if os.getpid() == holder:
                path.unlink(missing_ok=True)


def is_file_claimed(folder: Path, tenant: str, name: str) -> bool | None:
    """Whether a live process holds a name. None if the folder cannot be read, as beside a copy of a journal."""
    try:
        return is_locked(_path_of(folder, tenant, name)) if folder.is_dir() else None
    except OSError:
        return None


def _path_of(folder: Path, tenant: str, name: str) -> Path:
    return folder / sha256(f"{tenant}\0{name}".encode()).hexdigest()[:32]


def _lock(path: Path, name: str) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        if not try_lock(descriptor):
            os.close(descriptor)
            raise busy_error(name)
        with suppress(FileNotFoundError):  # The last holder may have removed the file since it was opened.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)
