"""The kinds of store that the store, crash and race tests run on. A new kind needs only an entry here.

Each entry takes pytest's `request` and gives a function that opens the same store anew, in any process.
"""

import sqlite3

import pytest

from evh.agent import MemoryStore, open_store

from support.postgres import cluster_for


def memory(request):
    store = MemoryStore()
    return lambda: store


def sqlite(request):
    path = request.getfixturevalue("tmp_path") / "journal.db"
    return lambda: open_store(path)


def postgres(request):
    address = cluster_for(request).new_database()
    return lambda: open_store(address)


def langgraph_memory(request):
    from langgraph.checkpoint.memory import InMemorySaver

    from evh.agent.stores.langgraph import LangGraphStore

    saver, folder = InMemorySaver(), request.getfixturevalue("tmp_path")
    return lambda: LangGraphStore(saver, folder)


def langgraph_sqlite(request):
    from langgraph.checkpoint.sqlite import SqliteSaver

    from evh.agent.stores.langgraph import LangGraphStore

    folder = request.getfixturevalue("tmp_path")
    return lambda: LangGraphStore(SqliteSaver(sqlite3.connect(folder / "saver.db", check_same_thread=False)), folder)


SHARED = [sqlite, postgres]  # atomic, and open to many processes
ATOMIC = [memory, *SHARED]
EVERY = [*ATOMIC, langgraph_memory, langgraph_sqlite]


def store_fixture(kinds):
    @pytest.fixture(params=kinds, ids=lambda kind: kind.__name__)
    def fixture(request):
        return request.param(request)

    return fixture
