"""A run is `running` only while a live process drives it."""

import fcntl
import os
import shutil
import threading
import time

from evh.agent import Agent, Gateway, open_store, resolve, runs, tool, trace, traces
from evh.testing import ScriptedModel, call

from support import stores
from support.agents import DONE, PERMIT, Desk
from support.forks import FORK

shared_opener = stores.store_fixture([*stores.SHARED, stores.langgraph_sqlite])
opener = stores.store_fixture(stores.EVERY)


def agent_with(body, store, effect="write"):
    @tool(capability="c", effect=effect)
    def work() -> str:
        return body()

    return Agent("worker", model=ScriptedModel([call("work"), DONE]), tools=[work], policy=PERMIT, store=store)


def statuses(store):
    """Of the only run, by each way to read it."""
    [listed] = traces(store=store).runs
    [streamed] = runs(tenant="acme", store=store)
    assert traces(store=store, status=listed.status).total == 1
    return {listed.status, streamed.status, trace(listed.trace_id, tenant="acme", store=store).run.status}


def test_a_run_is_running_through_a_long_call_and_interrupted_once_its_process_is_killed(shared_opener):
    in_call = FORK.Event()

    def work():
        agent_with(lambda: in_call.set() or time.sleep(120), shared_opener()).run_sync("Work.", tenant="acme")

    process = FORK.Process(target=work, daemon=True)
    process.start()
    try:
        assert in_call.wait(60)
        store = shared_opener()
        assert statuses(store) == {"running"}
    finally:
        process.kill()
        process.join()
    deadline = time.monotonic() + 30  # A database server takes a moment to see that its client has gone.
    while traces(store=store, status="running").total and time.monotonic() < deadline:
        time.sleep(0.01)
    assert statuses(store) == {"interrupted"}
    trace_id = traces(store=store).runs[0].trace_id
    found = trace(trace_id, tenant="acme", store=store)
    assert (found.run.calls[0].status, found.next_step.command) == ("unknown", ["resolve", trace_id[:12]])

    resolve(trace_id, happened=True, by="bob", tenant="acme", store=store)
    agent = agent_with(str, store)
    assert eval(trace(trace_id, tenant="acme", store=store).next_step.python, {"agent": agent}).status == "finished"
    assert statuses(store) == {"finished"}


def test_a_session_is_open_between_calls_and_running_during_one(opener):
    store, during = opener(), []

    @tool(capability="c", effect="read")
    def look() -> None:
        during.append(statuses(store))

    with Gateway("g", tools=[look], store=store).open(tenant="acme") as session:
        session.call_sync("look")
        assert statuses(store) == {"open"}
    assert (during, statuses(store)) == ([{"running"}], {"finished"})


def test_a_copy_of_a_journal_calls_a_live_run_neither_alive_nor_dead(tmp_path):
    with Gateway("g", tools=[], store=tmp_path / "journal.db").open(tenant="acme") as session:
        session.gateway.store.close()
        shutil.copy(tmp_path / "journal.db", tmp_path / "copy.db")
        assert statuses(open_store(tmp_path / "copy.db", read_only=True)) == {"unfinished"}


def test_a_run_that_ends_while_it_is_being_read_is_not_called_interrupted(monkeypatch):
    gateway = Gateway("g", tools=[], store=":memory:")
    block = gateway.open(tenant="acme")
    block.__enter__()
    monkeypatch.setattr(gateway.store, "is_claimed", lambda *_: bool(block.__exit__(None, None, None)))
    assert traces(store=gateway.store).runs[0].status == "finished"


def test_a_reader_that_is_looking_at_a_claim_does_not_turn_a_resume_away(tmp_path):
    store = Desk(tmp_path / "journal.db").agent().store
    with store.claim("acme", "run r"):
        [path] = (each for each in (tmp_path / "journal.db.private").iterdir() if len(each.name) == 32)
    look = os.open(path, os.O_RDONLY | os.O_CREAT)
    fcntl.flock(look, fcntl.LOCK_SH)
    threading.Timer(0.05, os.close, [look]).start()
    with store.claim("acme", "run r"):
        assert store.is_claimed("acme", "run r")
