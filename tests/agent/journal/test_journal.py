import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from evh.agent import approve, open_store, runs, trace, traces
from evh.agent.journal.chain import Tampered
from evh.agent.stores import SqliteStore
from evh.project import Refused, Stopped
from evh.testing import call

from support.agents import ASK, CAP, DONE, Desk, buy, codes
from support.commands import snapshot
from support.forks import FORK, die, was_killed


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("EVH_SECRET", raising=False)
    return tmp_path / "a b?#%" / "journal.db"


def edit(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
        assert connection.total_changes


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE evh_events SET body = replace(body, '500', '900')",
        "UPDATE evh_events SET body = 'nonsense' WHERE position = 2",
        "DELETE FROM evh_events WHERE position = 2",
        "DELETE FROM evh_events WHERE position > 2",
        "DELETE FROM evh_events",
        "DELETE FROM evh_events WHERE position > 1; UPDATE evh_runs SET length = 2",
        "UPDATE evh_runs SET length = 2, seal = (SELECT link FROM evh_events WHERE position = 1)",
        "UPDATE evh_runs SET summary = replace(summary, 'finished', 'stopped')",
    ],
)
def test_an_edited_or_shortened_run_is_detected(path, script):
    desk = Desk(path)
    run = desk.run(buy())
    edit(path, script)
    with pytest.raises(Tampered, match="was edited"):
        desk.agent(buy(), DONE).resume_sync(run.trace_id, tenant="acme")
    assert len(desk.orders) == 1


def test_a_run_cannot_be_moved_to_another_tenant_or_read_from_one(path):
    desk = Desk(path)
    run = desk.run()
    with pytest.raises(Refused, match="has no run"):
        desk.agent().resume_sync(run.trace_id, tenant="other")
    edit(path, "UPDATE evh_events SET tenant = 'other'; UPDATE evh_runs SET tenant = 'other'")
    with pytest.raises(Tampered):
        trace(run.trace_id, tenant="other", store=path)


def test_a_forged_approval_or_total_denies(path):
    desk = Desk(path)
    agent = desk.agent(buy(5000), DONE, policy=ASK)
    run = agent.run_sync("Buy.", tenant="acme")
    edit(path, "UPDATE evh_ledger SET value = replace(value, 'pending', 'granted')")
    assert codes(agent.resume_sync(run.trace_id, tenant="acme")) == ["gateway_error"]
    desk.run(buy(100_000))
    edit(path, "UPDATE evh_ledger SET value = replace(value, '100000', '0')")
    assert codes(desk.agent(buy(), DONE, policy=CAP).run_sync("Buy.", tenant="acme")) == ["gateway_error"]


def test_the_files_are_private_and_the_secret_is_outside_the_store(path):
    desk = Desk(path)
    desk.run(buy())
    secret = path.with_name("journal.db.private") / "evh.secret"
    assert {each.stat().st_mode & 0o077 for each in path.parent.iterdir()} == {0}
    assert [
        each for each in path.parent.rglob("*") if each.is_file() and secret.read_bytes()[:32] in each.read_bytes()
    ] == [secret]
    assert desk.store.query("PRAGMA synchronous") == [(2,)]


def test_a_fleet_shares_its_secret_through_the_environment(path, monkeypatch):
    monkeypatch.setenv("EVH_SECRET", "a" * 32)
    run = Desk(path).run()
    assert not list(path.parent.rglob("*.secret"))
    assert trace(run.trace_id, store=path).verified
    for secret, words in [("b" * 32, "wrong one"), ("short", "shorter than"), ("", "is missing")]:
        monkeypatch.setenv("EVH_SECRET", secret)
        with pytest.raises(Refused, match=words):
            Desk(path).agent().resume_sync(run.trace_id, tenant="acme")
    assert not trace(run.trace_id, store=path).verified


@pytest.mark.parametrize("files", [[""], ["", "-wal"], ["", "-wal", "-shm"]], ids=["closed", "live", "live with index"])
def test_a_read_only_copy_is_read_and_left_as_it_was(path, tmp_path, files):
    desk, copy = Desk(path), tmp_path / "copy"
    run = desk.run(buy())
    if files == [""]:
        desk.store.close()
    copy.mkdir()
    for suffix in files:
        Path(shutil.copy(f"{path}{suffix}", copy)).chmod(0o444)
    copy.chmod(0o555)
    before = snapshot(copy)
    with open_store(copy / "journal.db", read_only=True) as store:
        assert (traces(store=store).total, trace(run.trace_id, store=store).run) == (1, run)
        with pytest.raises(Refused, match="reading only"), store.transaction("acme"):
            pass
    after = snapshot(copy)
    assert after.keys() == before.keys()
    assert all(after[each] == before[each] for each in before if not each.name.endswith("-shm"))


def test_a_reader_that_stays_open_sees_later_runs(path):
    desk = Desk(path)
    desk.run()
    desk.store.close()
    reader = open_store(path, read_only=True)
    for total in range(1, 5):
        assert traces(store=reader).total == total
        desk.run()
        if total % 2:
            desk.store.close()


def test_listing_runs_reads_no_events(path):
    run = Desk(path).run(buy())
    edit(path, "DELETE FROM evh_events")
    assert [each.trace_id for each in runs(tenant="acme", status="finished", store=path)] == [run.trace_id]


def test_the_bytes_of_a_step_are_few_and_do_not_grow(path):
    def bytes_a_step(steps):
        desk = Desk(path.with_name(f"{steps}.db"))
        agent = desk.agent(*[buy(1)] * steps, DONE, max_steps=None)
        empty = desk.store.query("PRAGMA page_count")[0][0]
        agent.run_sync("Buy.", tenant="acme")
        return (
            (desk.store.query("PRAGMA page_count")[0][0] - empty) * desk.store.query("PRAGMA page_size")[0][0] / steps
        )

    assert bytes_a_step(1000) < 1.05 * bytes_a_step(100) < 1500


def test_a_full_disk_stops_the_run_before_the_tool_and_a_resume_carries_on(path):
    desk = Desk(path)
    agent = desk.agent(buy(symbol="A" * 100_000), DONE)
    desk.store.query("PRAGMA max_page_count = 20")
    with pytest.raises(Stopped, match="full"):
        agent.run_sync("Buy.", tenant="acme")
    assert desk.orders == []
    [begun] = runs(**desk.place)
    assert codes(agent.copy(store=SqliteStore(path)).resume_sync(begun.trace_id, tenant="acme")) == ["ok"]


def test_asking_again_whether_a_person_has_acted_stores_nothing(path):
    desk = Desk(path)
    agent = desk.agent(call("news", topic="x"), buy(5000), DONE, policy=ASK)
    run = agent.run_sync("Buy.", tenant="acme")
    before = desk.store.read("acme", run.trace_id)
    assert agent.resume_sync(run.trace_id, tenant="acme").status == "waiting"
    assert desk.store.read("acme", run.trace_id) == before
    approve(run.approval, by="bob", clock=desk.clock, **desk.place)
    assert agent.resume_sync(run.trace_id, tenant="acme").status == "finished"


def test_a_forked_worker_does_not_keep_its_dead_parents_claim(path):
    started, over = FORK.Event(), FORK.Event()

    def hold_fork_and_die():
        with open_store(path).claim("acme", "run r"):
            if os.fork() == 0:
                started.set()
                over.wait(30)
                os._exit(0)
            started.wait(30)
            die()

    holder = FORK.Process(target=hold_fork_and_die)
    holder.start()
    os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)
    try:
        assert not was_killed(open_store(path).claim("acme", "run r").__enter__)
    finally:
        over.set()
        holder.join()


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from evh.agent import traces, trace, runs, replay, approvals", "cedarpy pydantic jwt opentelemetry"),
        ("import evh.testing, evh.cli.agents", "cedarpy pydantic jwt opentelemetry"),
        (
            "from support.agents import Desk, buy; assert Desk().run(buy()).answer",
            "opentelemetry.sdk opentelemetry.exporter jwt numpy openai anthropic langgraph",
        ),
    ],
)
def test_only_what_is_needed_is_imported(code, absent):
    check = f"{code}; import sys; print([name for name in {absent.split()} if name in sys.modules])"
    done = subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
