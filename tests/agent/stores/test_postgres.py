"""What is particular to PostgreSQL. The store suite and the crash and race tests run on it too."""

import itertools
import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from evh.agent import Agent, Busy, open_store, replay, resolve, runs, tool
from evh.project import Refused, Stopped
from evh.project.urls import without_secrets
from evh.telemetry import Telemetry
from evh.testing import ScriptedModel, call

from support.agents import ASK, CAP, DONE, PERMIT, Desk, buy, codes
from support.forks import FORK, die
from support.postgres import PASSWORD, cluster_for, execute


@pytest.fixture
def cluster(request):
    return cluster_for(request)


@pytest.fixture
def address(cluster):
    return cluster.new_database()


def drop_connections(address):
    others = "datname = current_database() AND application_name = 'evh'"
    assert execute(address, f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")


def sender(store, send, script, **options):
    made = tool(capability="send", effect="write", name="send", **options)(send)
    return Agent("a", model=ScriptedModel([*script, DONE]), tools=[made], policy=PERMIT, store=store)


@pytest.mark.parametrize("cut", ["restart", "drop"])
def test_losing_the_database_at_any_boundary_repeats_no_write(cluster, address, cut):
    lose = cluster.restart if cut == "restart" else lambda: drop_connections(address)
    for fatal in itertools.count():
        tenant, store, passed, sent = f"tenant-{fatal}", open_store(address), itertools.count(), []

        def boundary(passed=passed, fatal=fatal):
            return lose() if next(passed) == fatal else None

        @contextmanager
        def fragile(tenant, transaction=store.transaction, boundary=boundary):
            with transaction(tenant):
                yield
                boundary()
            boundary()

        def send(number: int) -> None:
            sent.append(number)  # noqa: B023

        store.transaction = fragile
        agent = sender(store, send, [call("send", number=1), call("send", number=2)], totals={"sent": 1})
        try:
            run = agent.run_sync("Send.", tenant=tenant)
        except Stopped as stopped:
            hint, begun = stopped.hint, next(runs(tenant=tenant, store=store), None)
            assert fatal == 0 or begun.trace_id in hint
            run = agent.resume_sync(begun.trace_id, tenant=tenant) if begun else agent.run_sync("Send.", tenant=tenant)
        if run.status == "unknown":
            resolve(run.trace_id, happened=len(run.calls) in sent, by="bob", tenant=tenant, store=store)
            run = agent.resume_sync(run.trace_id, tenant=tenant)
        assert (run.status, sent) == ("finished", [1, 2])
        assert [each.split()[1] for each in store.scan(tenant, "total").values()] == ['"2"', '"2"']
        assert replay(run.trace_id, tenant=tenant, store=store).identical
        if next(passed) <= fatal:
            break
    assert fatal >= 12


def test_a_holder_that_lost_its_claim_runs_no_tool_even_once_its_store_has_reconnected(address):
    first, second = Desk(address), Desk(address)

    def meanwhile(request):
        drop_connections(address)
        [begun] = runs(**first.place)
        with pytest.raises(Busy):
            first.agent(DONE).resume_sync(begun.trace_id, tenant="acme")
        assert codes(first.run(buy(1))) == ["ok"]  # Other runs carry on.
        return buy(2)

    with pytest.raises(Stopped, match="the claim on the run"):
        first.run(meanwhile)
    [begun] = runs(status="interrupted", **first.place)
    assert second.agent(buy(2), DONE).resume_sync(begun.trace_id, tenant="acme").status == "finished"
    assert (first.orders, second.orders) == ([("ACME", 1)], [("ACME", 2)])


@pytest.mark.parametrize("timeout", [None, 0.05])
def test_a_check_that_says_no_is_not_believed_while_a_cut_off_writer_may_be_alive(address, timeout):
    sent, begun, go = [], threading.Event(), threading.Event()

    def send() -> None:
        if not begun.is_set():
            begun.set()
            go.wait(60)
        sent.append("mail")

    def agent():
        return sender(address, send, [call("send")], check=lambda key: bool(sent), timeout=timeout)

    with ThreadPoolExecutor(1) as pool:
        slow = agent()
        first = pool.submit(slow.run_sync, "Send.", tenant="acme")
        assert begun.wait(60)
        assert timeout is None or first.result().status == "unknown"
        drop_connections(address)
        [run] = runs(tenant="acme", store=address)
        status = agent().resume_sync(run.trace_id, tenant="acme").status
        go.set()
    assert status == "unknown"
    while not sent:
        time.sleep(0.01)
    assert (agent().resume_sync(run.trace_id, tenant="acme").status, sent) == ("finished", ["mail"])


def test_a_check_that_says_no_is_believed_of_a_write_that_was_seen_to_fail(address):
    tries = []

    def send() -> None:
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionRefusedError

    agent = sender(address, send, [call("send")], check=lambda key: False)
    run = agent.run_sync("Send.", tenant="acme")
    assert (run.status, agent.resume_sync(run.trace_id, tenant="acme").status) == ("unknown", "finished")


def test_threads_share_a_store_and_its_cap_whatever_the_servers_defaults(address):
    database = address.rpartition("/")[2]
    for setting in ("default_transaction_isolation = serializable", "synchronous_commit = off"):
        execute(address, f"ALTER DATABASE {database} SET {setting}")
    desks = [Desk(address), Desk(address)]
    agents = [each.agent([buy(9000)] * 3, DONE, policy=CAP) for each in desks]
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda number: agents[number % 2].run_sync("Buy.", tenant="acme"), range(8)))
    assert sum(len(each.orders) for each in desks) == sum(codes(each).count("ok") for each in made) == 11
    assert desks[0].store.query("SHOW synchronous_commit") == [("on",)]


def test_a_claim_can_be_let_go_by_another_thread_and_outlasts_close(address):
    store, other = open_store(address), open_store(address)
    claim = store.claim("acme", "run r")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(claim.__enter__).result()
    store.close()
    with pytest.raises(Busy), other.claim("acme", "run r"):
        pass
    claim.__exit__(None, None, None)
    with other.claim("acme", "run r"):
        pass


def test_a_dead_holders_claim_is_free_though_a_worker_that_it_forked_lives(address):
    done = FORK.Event()

    def hold():
        with open_store(address).claim("acme", "run r"):
            if not os.fork():
                done.wait(60)
                os._exit(0)
            die()

    holder = FORK.Process(target=hold)
    holder.start()
    try:
        assert os.waitstatus_to_exitcode(os.waitpid(holder.pid, 0)[1]) == -9
        with open_store(address).claim("acme", "run r"):
            pass
    finally:
        done.set()


def test_every_command_works_and_none_shows_the_password(evh, address):
    exporter, desk = InMemorySpanExporter(), Desk(address)
    desk.clock = time.time
    agent = desk.agent(buy(5000), buy(symbol="LOST"), DONE, policy=ASK, telemetry=Telemetry(exporter=exporter))
    run, shown = agent.run_sync("Buy.", tenant="acme"), [repr(agent), repr(agent.store), agent.store.address]
    Path("none.cedar").write_text("forbid(principal, action, resource);")

    def both_ways(*words, once=False):
        Path("evh.toml").write_text("")
        results = [evh(*words, "--store", address)]
        Path("evh.toml").write_text(f'store = "{address}"')
        results += [] if once else [evh(*words, "--json")]
        shown.extend(each.out + each.err for each in results)
        return results[0].out

    assert "waiting" in both_ways("traces")
    assert run.approval in both_ways("approvals")
    assert "granted" in both_ways("approvals", "--grant", run.approval, once=True)
    assert agent.resume_sync(run.trace_id, tenant="acme").status == "unknown"
    assert "happened" in both_ways("resolve", run.trace_id[:8], "--happened", once=True)
    assert agent.resume_sync(run.trace_id, tenant="acme").status == "finished"
    assert "Step 3" in both_ways("trace", run.trace_id[:8])
    assert "1 identical" in both_ways("replay", "--all")
    assert "2 of 2" in both_ways("what-if", "--policy", "none.cedar")
    shown.append(evh("traces", "--tenant", "other", code=2).err)
    shown.extend(span.to_json() for span in exporter.get_finished_spans())
    shown.extend(str(execute(address, f"TABLE evh_{name}")) for name in ("runs", "events", "ledger"))
    assert without_secrets(address) in shown[0]
    assert PASSWORD not in "".join(shown)


def test_readers_need_only_select_and_make_no_tables(evh, address):
    for words in (["traces"], ["approvals", "--grant", "a"]):
        assert "There is no journal at" in evh(*words, "--store", address, code=2).err
    assert execute(address, "SELECT * FROM pg_tables WHERE tablename LIKE 'evh%'") == []
    run, role = Desk(address).run(buy()), f"reader_of_{address.rpartition('/')[2]}"
    execute(address, f"CREATE USER {role} PASSWORD '{PASSWORD}'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    assert replay(run.trace_id, store=address.replace("//evh:", f"//{role}:")).identical
    reader = open_store(address, read_only=True)
    with pytest.raises(Refused, match="reading only"), reader.transaction("acme"):
        pass
    with pytest.raises(Stopped, match="read-only transaction"):
        reader.put("acme", "kind", "key", "value")


def test_a_fleet_needs_its_secret_and_a_database_in_utf8(cluster, address, monkeypatch):
    with pytest.raises(Refused, match="LATIN1"):
        Desk(cluster.new_database("ENCODING LATIN1 TEMPLATE template0")).run()
    monkeypatch.delenv("EVH_SECRET")
    with pytest.raises(Refused, match="Set EVH_SECRET"):
        Desk(address).run()


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("postgresql://evh:CANARY@{host}/postgres", "password authentication failed"),
        ("postgres://{host}/postgres?user=evh&password=CANARY", "password authentication failed"),
        (f"postgresql://evh:{PASSWORD}@{{host}}/missing", "does not exist"),
        ("postgresql://evh:a@CANARY@{host}/postgres", "ambiguous"),
        ("postgresql://evh:CANARY/CANARY@{host}/postgres", "ambiguous"),
        ("postgresql://evh:CANARY%zz@{host}/postgres", "not valid"),
        ("postgresql://evh:CANARY\udcff@{host}/postgres", "not UTF-8"),
        ("postgresql://{host}/postgres?password=a&CANARY", "not valid"),
        ("postgresql:/evh:CANARY@{host}/postgres", "mistyped"),
        ("postgresql+psycopg://evh:CANARY@{host}/postgres", "no store for postgresql+psycopg://"),
        ("host=127.0.0.1 password=CANARY", "mistyped"),
    ],
)
def test_a_wrong_address_is_named_without_its_password(evh, cluster, project, form, message):
    wrong = form.format(host=f"127.0.0.1:{cluster.port}")
    with pytest.raises((Refused, Stopped)) as raised:
        Desk(wrong).run()
    err = evh("traces", "--store", wrong, code=raised.value.exit_code).err
    assert message in " ".join(err.split())
    assert "CANARY" not in err + "".join(traceback.format_exception(raised.value))
    assert list(project.root.iterdir()) == []


def test_a_database_that_is_down_stops_a_command_and_a_store_outlasts_it(evh, cluster, address):
    desk = Desk(address)
    desk.run()
    cluster.crash()
    try:
        assert "Connection refused" in " ".join(evh("traces", "--store", address, code=3).err.split())
        with pytest.raises(Stopped):
            desk.run(buy())
    finally:
        cluster.start()
    assert (codes(desk.run(buy())), len(desk.orders)) == (["ok"], 1)


@given(st.text("#$%&*+,/:;=?@[]^ Zé", min_size=1), st.booleans())
def test_any_password_is_stripped_and_the_rest_is_kept(password, escaped):
    written = quote(password, safe="") if escaped else password
    plain = "postgresql://me@db:5432/evh?sslmode=require"
    assert without_secrets(plain.replace("me@", f"me:{written}@")) == plain
    assert without_secrets(f"{plain}&password={quote(password)}&sslpassword=x") == plain
    assert without_secrets(f"postgres://db:1/evh?password={quote(password, safe='@')}&a=b") == "postgres://db:1/evh?a=b"
    assert [without_secrets(each) for each in (plain, "a:b@c/journal.db")] == [plain, "a:b@c/journal.db"]


def test_without_the_extra_the_install_command_is_given(project):
    line = "import sys; sys.modules['psycopg'] = None; from evh.cli import run; run()"
    words = ["traces", "--store", "postgresql://evh:CANARY@127.0.0.1/evh"]
    done = subprocess.run([sys.executable, "-c", line, *words], capture_output=True, text=True)
    assert (done.returncode, "pip install '.[postgres]'" in done.stderr) == (2, True)
