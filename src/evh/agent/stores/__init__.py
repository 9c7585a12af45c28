"""Where journals are kept, and the one way to open one.

Start with `base`, which says what a store must do.
"""

import os
from pathlib import Path

from evh.agent.stores.addresses import check_postgres, is_database
from evh.agent.stores.base import Busy, Store
from evh.agent.stores.memory import MemoryStore
from evh.agent.stores.sqlite import SqliteReader, SqliteStore
from evh.project import Project, ProjectLike, Refused, StrPath

__all__ = [
    "Address",
    "Busy",
    "MemoryStore",
    "SqliteStore",
    "Store",
    "find_store",
    "open_store",
]

Address = Store | StrPath

USUAL_JOURNAL = "journal.db"


def open_store(address: Address, *, read_only: bool = False, create: bool = True) -> Store:
    """Open the store in which journals are kept.

    Args:
        address: A file's path, a postgresql:// address or `:memory:`. A `Store` is given back as it is.
        read_only: Never write to it.
        create: Make it if it does not exist.

    Returns:
        The store, which is also a context manager that closes it.

    Raises:
        Refused: The address is not that of a journal.
    """
    if isinstance(address, Store):
        return address
    if not isinstance(address, (str, os.PathLike)):
        raise Refused(
            f"A {type(address).__name__} is not a store.", 'Give a path, a postgresql:// address or ":memory:".'
        )
    text = os.fspath(address)
    if text == MemoryStore.address:
        return MemoryStore()
    if is_database(text):
        check_postgres(text)
        from evh.agent.stores.postgres import PostgresStore

        return PostgresStore(text, read_only=read_only, create=create)
    path = Path(os.path.expanduser(text))
    if path.is_dir():
        raise Refused(f"{path} is a folder, and a journal is a file.", f"Try {path / 'journal.db'}.")
    if (read_only or not create) and not path.exists():
        raise Refused(f"There is no journal at {path}.", "Give the path that the agent has as its `store`.")
    if read_only:
        return SqliteReader(path)
    if not create:
        with SqliteReader(path) as reader:  # Another program's file must be left as it is.
            reader.has_tenant("")
    return SqliteStore(path)


def find_store(address: Address | None = None, project: ProjectLike = None, *, read_only: bool = True) -> Store:
    """Open a store that exists.

    Args:
        address: As for `open_store`. Default: `store` in evh.toml, which is taken from the project's root.
            Without that, journal.db in the project's root, if there is one.
        project: The project whose evh.toml is read. Default: the one around the working folder.
        read_only: Never write to it.

    Returns:
        The store.

    Raises:
        Refused: No journal is named, or there is none at the address.
    """
    if address is None:
        found = Project.find(project)
        address = found.settings().store
        if address is None and (found.root / USUAL_JOURNAL).is_file():
            address = USUAL_JOURNAL
        if address is None:
            raise Refused("No journal is named.", 'Give --store PATH, or put store = "journal.db" in evh.toml.')
        if not is_database(address):
            address = found.root / os.path.expanduser(address)
    return open_store(address, read_only=read_only, create=False)
