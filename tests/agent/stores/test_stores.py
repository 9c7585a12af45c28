"""The one suite that every store passes."""

import subprocess

import pytest

from evh.agent import Busy, open_store, replay, runs, trace
from evh.agent.stores import sql
from evh.agent.stores.base import Head
from evh.project import Refused
from evh.testing import call, say

from support import stores
from support.agents import ASK, DONE, Desk, codes

opener = stores.store_fixture(stores.EVERY)
atomic_opener = stores.store_fixture(stores.ATOMIC)


def add(store, tenant="acme", run="r", length=1, entries=(("body", "link"),), started=1.5):
    head = Head(tenant, run, started, length, f"summary {length}", "seal")
    with store.transaction(tenant):
        store.append(head, entries)
    return head


def test_entries_come_back_in_order_under_the_last_head(opener):
    entries = [(f'{{"n": "é\u2028{number}"}}', f"link {number}") for number in range(13)]
    add(opener(), length=2, entries=entries[:2])
    for length in range(3, 14):
        head = add(opener(), length=length, entries=[entries[length - 1]])
    assert opener().read("acme", "r") == (head, entries)


def test_two_writers_cannot_add_at_the_same_place(opener):
    for length in (1, 2):
        head = add(opener(), length=length)
        with pytest.raises(Busy):
            add(opener(), length=length, entries=[("other", "link")])
    assert opener().read("acme", "r") == (head, [("body", "link")] * 2)


def test_nothing_is_found_across_tenants(opener):
    store = opener()
    add(store, "acme/x", "r")
    add(store, "b", "r")
    with store.transaction("b"):
        store.put("b", "kind", "key", "value")
    assert store.read("acme", "r") is store.read("acme", "x/r") is store.get("acme", "kind", "key") is None
    assert (list(store.heads("acme")), store.scan("acme", "kind")) == ([], {})
    assert (store.tenants(), store.has_tenant("b"), store.has_tenant("acme")) == (["acme/x", "b"], True, False)


def test_heads_are_listed_by_time_across_pages(opener, monkeypatch):
    monkeypatch.setattr(sql, "PAGE", 2)
    store = opener()
    for run, started in zip("abcdef", (3.0, 1.0, 2.0, 2.0, 2.0, 4.0), strict=True):
        add(store, run=run, started=started)
    assert "".join(head.trace_id for head in store.heads("acme")) == "faedcb"
    assert "".join(head.trace_id for head in store.heads("acme", 2.0, 4.0)) == "aedc"


def test_ids_are_found_by_prefix_within_one_tenant(opener):
    store = opener()
    for tenant, run in [("acme", each) for each in ("abf", "aa", "ab", "ac", "ab0")] + [("bolt", "ab1")]:
        add(store, tenant, run)
    found = [store.trace_ids("acme", prefix) for prefix in ("ab", "abf", "a%", "a_", "b")]
    assert found == [["ab", "ab0", "abf"], ["abf"], [], [], []]


def test_finding_a_run_by_its_short_id_takes_no_more_work_in_a_larger_journal(tmp_path):
    desk, steps = Desk(tmp_path / "journal.db"), []
    run = desk.run()
    desk.store._connection.set_progress_handler(lambda: steps.append(1), 1)

    def work():
        steps.clear()
        assert trace(run.trace_id[:8], **desk.place).run == run
        return len(steps)

    before = work()
    with desk.store.transaction("acme"):
        for number in range(1000):
            desk.store.append(Head("acme", f"{number * 4_000_000:08x}-", 1.0, 1, "", ""), [("", "")])
    assert work() < 2 * before


@pytest.mark.parametrize("kind", ["sqlite", "langgraph"])
def test_git_passes_over_the_secret_and_the_claims(tmp_path, monkeypatch, kind):
    from langgraph.checkpoint.memory import InMemorySaver

    from evh.agent.stores.langgraph import LangGraphStore

    monkeypatch.delenv("EVH_SECRET", raising=False)
    (tmp_path / "evh-baseline.json").write_text("{}")
    store = open_store(tmp_path / "runs.db") if kind == "sqlite" else LangGraphStore(InMemorySaver(), tmp_path)
    with store.claim("acme", "run r"):
        subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    added = subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True).split()
    assert [name for name in added if not name.startswith("runs.db") or "/" in name] == ["evh-baseline.json"]
    assert not any(store.secret() in (tmp_path / name).read_bytes() for name in added)


def test_the_ledger_keeps_the_last_value_of_each_key(opener):
    store = opener()
    for kind, key, value in [("a", "x", "1"), ("a", "y", "2"), ("b", "x", "3"), ("a", "x", "4")]:
        with store.transaction("acme"):
            store.put("acme", kind, key, value)
    assert (opener().get("acme", "a", "x"), opener().scan("acme", "a")) == ("4", {"x": "4", "y": "2"})


def test_a_claim_has_one_holder_at_a_time(opener):
    first, second = opener(), opener()
    with first.claim("acme", "run r"), second.claim("other", "run r"), second.claim("acme", "run s"):
        for store in (first, second):
            with pytest.raises(Busy), store.claim("acme", "run r"):
                pass
    with second.claim("acme", "run r"):
        assert first.secret() == second.secret() is not None


def test_a_failed_transaction_leaves_nothing(atomic_opener):
    store = atomic_opener()
    head = add(store)

    def fail():
        with store.transaction("acme"):
            store.put("acme", "kind", "key", "value")
            assert store.get("acme", "kind", "key") == "value"
            store.append(head._replace(length=2), [("lost", "link")])
            store.append(head._replace(trace_id="s"), [("lost", "link")])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (store.scan("acme", "kind"), list(store.heads("acme"))) == ({}, [head])
    assert store.read("acme", "r") == (head, [("body", "link")])


def test_an_agent_runs_resumes_converses_and_replays_on_it(opener):
    desk, read = Desk(opener()), call("news", topic="x")
    run = desk.agent(read, OSError(), tools=[desk.news]).run_sync("Read.", tenant="acme", conversation="c")
    agent = desk.agent(read, DONE, read, say("Again."), tools=[desk.news], store=opener())
    assert agent.resume_sync(run.trace_id, tenant="acme").answer == "Done."
    grant = agent.gateway.grant(tenant="acme", capabilities=["news:read"])
    agent.gateway.revoke(grant, tenant="acme")
    desk.clock.advance(1)
    turn = agent.run_sync("More.", tenant="acme", conversation="c", grant=grant)
    assert (turn.answer, codes(turn), desk.reads) == ("Again.", ["grant_revoked"], ["x"])
    assert [each.trace_id for each in runs(**desk.place)] == [turn.trace_id, run.trace_id]
    assert trace(turn.trace_id, **desk.place).run == turn
    assert replay(run.trace_id, **desk.place).identical
    assert replay(turn.trace_id, **desk.place).identical


def test_a_store_that_is_not_atomic_refuses_totals_and_approvals(request):
    desk = Desk(stores.langgraph_memory(request)())
    with pytest.raises(Refused, match="cannot reserve totals"):
        desk.agent()
    with pytest.raises(Refused, match="cannot reserve approvals"):
        desk.agent(tools=[desk.news], policy="@ask " + ASK.partition("@")[0])


def test_a_checkpointer_that_keeps_no_history_is_refused(tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver

    from evh.agent.stores.langgraph import LangGraphStore

    class Shallow(InMemorySaver):
        def put(self, config, *rest):
            self.delete_thread(config["configurable"]["thread_id"])
            return super().put(config, *rest)

    with pytest.raises(Refused, match="only the last"):
        LangGraphStore(Shallow(), tmp_path)
