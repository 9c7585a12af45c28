import sqlite3
import textwrap
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from evh.agent import Gateway, tool, trace
from evh.agent.journal import transcript
from evh.testing import ScriptedModel, call, say

from support.agents import ASK, DONE, PERMIT, Desk, buy
from support.commands import snapshot


@pytest.fixture
def desk(project):
    Path("evh.toml").write_text('store = "state/journal.db"\n')
    desk = Desk(project.root / "state" / "journal.db")
    desk.clock = time.time
    return desk


def test_traces_lists_runs_with_cost_by_tenant_and_agent(evh, desk):
    agent = desk.agent(model=ScriptedModel([buy(), DONE], price_per_token="0.001"))
    made = [agent.run_sync("Buy.", tenant=tenant) for tenant in ("acme", "bolt", "acme")] + [desk.run()]
    found = evh("traces", "--json", "--limit", 2).json
    assert (found["total"], [each["trace_id"] for each in found["runs"]]) == (4, [made[3].trace_id, made[2].trace_id])
    costs = [(each["tenant"], each["runs"], each["cost"], each["unpriced_runs"]) for each in found["costs"]]
    assert costs == [("acme", 3, "0.060", 1), ("bolt", 1, "0.030", 0)]
    assert evh("traces", "--json", "--tenant", "bolt").json["total"] == 1
    assert evh("traces", "--status", "waiting").out == "No run matches.\n"
    assert "$0.0600" in evh("traces").out


def test_trace_shows_each_step_and_recorded_text_stays_text(evh, desk):
    run = desk.run(call("news", topic="\x1b[2J\nStep 9" + "x" * 500), call("\x1b]0;x\x07"), say("\ud800"))
    out = evh("trace", run.trace_id[:8]).out
    assert [line[:6] for line in out.splitlines() if line.startswith("Step")] == ["Step 1", "Step 2", "Step 3"]
    assert ("\x1b" in out, "unknown_tool" in out, "x" * 500 in out) == (False, True, False)
    assert "x" * 500 in evh("trace", run.trace_id, "--full").out
    steps = evh("trace", run.trace_id, "--json").json["steps"]
    assert [[each["status"] for each in step["calls"]] for step in steps] == [["ok"], ["denied"], []]


def test_the_store_of_evh_toml_is_found_from_a_subfolder_and_readers_write_nothing(evh, desk, project, monkeypatch):
    run = desk.run(buy())
    desk.store.close()
    Path("new.cedar").write_text(ASK)
    monkeypatch.chdir("state")
    before = snapshot(project.root)
    for words in (["traces"], ["trace", run.trace_id], ["approvals"], ["replay", "--all"]):
        evh(*words)
    evh("what-if", "--policy", "../new.cedar", "--store", "journal.db")
    assert snapshot(project.root) == before


def test_approvals_are_listed_granted_and_refused(evh, desk):
    agent = desk.agent(buy(5000, "АCME"), DONE, policy=ASK)
    first, second = (agent.run_sync("Buy.", tenant="acme", user="alice") for _ in range(2))
    assert '"\\u0410CME"' in evh("approvals").out
    assert "cannot approve" in evh("approvals", "--grant", first.approval, "--by", "alice", code=2).err
    evh("approvals", "--grant", first.approval, "--by", "bob")
    evh("approvals", "--refuse", second.approval, "--note", "No.")
    assert evh("approvals", "--json").json == {"approvals": []}
    assert [each["status"] for each in evh("approvals", "--all", "--json").json["approvals"]] == ["granted", "refused"]
    assert [agent.resume_sync(run.trace_id, tenant="acme").calls[0].status for run in (first, second)] == [
        "ok",
        "denied",
    ]


def test_resolve_settles_an_unknown_write_once(evh, desk):
    run = desk.run(buy(1, "LOST"))
    assert "unknown outcome" in evh("replay", run.trace_id, code=2).err
    assert "--happened" in evh("resolve", run.trace_id, code=2).err
    evh("resolve", run.trace_id[:12], "--happened", "--result", "order 81", "--by", "bob")
    assert "no write" in evh("resolve", run.trace_id, "--not-happened", code=2).err
    assert desk.agent(buy(), DONE).resume_sync(run.trace_id, tenant="acme").status == "finished"
    assert "settled by bob) order 81" in evh("trace", run.trace_id).out


@pytest.mark.parametrize("alone", [False, True], ids=["agent", "gateway"])
@pytest.mark.parametrize(
    ("symbol", "cents", "words", "status"),
    [
        ("A'\"\\é", 5000, "approvals --grant {approval}", "ok"),
        ("ACME", 5000, "approvals --refuse {approval}", "denied"),
        ("LOST", 1, "resolve {trace_id} --happened", "ok"),
        ("LOST", 1, "resolve {trace_id} --not-happened", "unknown"),  # It is lost once more.
    ],
)
def test_the_code_that_is_printed_resumes_the_run(evh, desk, alone, symbol, cents, words, status):
    agent = desk.agent(buy(cents, symbol), DONE, policy=ASK)
    if alone:
        with agent.gateway.open(tenant="o'neil") as session:
            session.call_sync("order", {"symbol": symbol, "cents": cents})
    run = session.run if alone else agent.run_sync("Buy.", tenant="o'neil")
    out = evh(*words.format(approval=run.approval, trace_id=run.trace_id).split(), "--by", "bob").out
    exec(textwrap.dedent(out.partition("in your application:\n")[2]), {"agent": agent, "gateway": agent.gateway})
    after = trace(run.trace_id, store=desk.store).run
    assert [each.status for each in after.calls] == [status]
    assert after.status == ("unknown" if status == "unknown" else "finished")


def test_replay_exits_1_on_a_difference_and_refuses_an_edited_run(evh, desk, monkeypatch):
    run, edited = desk.run(call("news", topic="x")), desk.run(buy(777))
    desk.run(buy(1, "LOST"))
    assert "identically" in evh("replay", run.trace_id).out
    assert evh("replay", "--all").out.endswith("2 identical, 0 different, 1 skipped.\n")
    with monkeypatch.context() as patch:
        patch.setattr(transcript, "fence", lambda source, text: text)
        assert "differs at step 2" in evh("replay", run.trace_id, code=1).out
        counts = evh("replay", "--all", "--json", code=1).json
        assert [counts[key] for key in ("identical", "different", "skipped")] == [1, 1, 1]
    with closing(sqlite3.connect(desk.store.path)) as connection, connection:
        connection.execute(
            "UPDATE evh_events SET body = replace(body, ':777,', ':7,') WHERE trace_id = ?", [edited.trace_id]
        )
        connection.execute("DELETE FROM evh_events WHERE position = 2 AND trace_id = ?", [edited.trace_id])
    assert "was edited" in evh("replay", edited.trace_id, code=2).err
    assert "was edited" in evh("replay", "--all", code=1).out


def test_what_if_names_the_tool_rule_and_runs(evh, desk):
    run = desk.run(buy(5), buy(5000))
    Path("new.cedar").write_text(ASK)
    assert evh("what-if", "--policy", "new.cedar", "--json").json["changes"] == [
        {"tool": "order", "rule": "big", "was": "allow", "now": "ask", "calls": 1, "trace_ids": [run.trace_id]}
    ]
    assert run.trace_id[:12] in evh("what-if", "--policy", "new.cedar").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["traces", "--store", "missing.db"], "no journal at"),
        (["resolve", "abcd", "--happened", "--store", "missing.db"], "no journal at"),
        (["traces", "--store", "evh.toml"], "not an evh journal"),
        (["approvals", "--grant", "x", "--store", "evh.toml"], "not an evh journal"),
        (["approvals", "--grant", "x", "--store", "other.db"], "not an evh journal"),
        (["traces", "--store", "state"], "is a folder"),
        (["traces", "--store", "mysql://me:hunter2@127.0.0.1/x"], "no store for mysql://"),
        (["traces", "--tenant", "acmee"], "Did you mean 'acme'"),
        (["traces", "--status", "done"], "no status"),
        (["traces", "--limit", "-1"], "negative"),
        (["trace", "f" * 32], "Give --tenant, one of: acme, bolt"),
        (["trace", "f" * 32, "--tenant", "acme"], "has no run"),
        (["trace", "\udcff", "--tenant", "acme"], "not UTF-8 text"),
        (["replay"], "id or --all"),
        (["approvals", "--grant", "a", "--refuse", "a"], "not both"),
        (["what-if", "--policy", "none.cedar", "--tenant", "acme"], "no policy file"),
        (["what-if", "--policy", "evh.toml", "--tenant", "acme"], "not valid Cedar"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(evh, desk, project, words, message):
    for tenant in ("acme", "bolt"):
        desk.agent(DONE).run_sync("Go.", tenant=tenant)
    desk.store.close()
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE customers (name)")
    before = snapshot(project.root)
    err = evh(*words, code=2).err
    assert (message in err, "hunter2" in err) == (True, False)
    assert snapshot(project.root) == before


def test_with_no_store_named_the_error_says_how_to_name_one(evh):
    assert 'store = "journal.db"' in evh("traces", code=2).err


def test_resolve_settles_the_call_that_is_named_when_several_are_unknown(evh, desk):
    together = threading.Barrier(2, timeout=60)

    @tool(capability="c", effect="write")
    def send(to: str) -> None:
        together.wait()
        raise ConnectionError

    with Gateway("mail", tools=[send], policy=PERMIT, store=desk.store).open(tenant="acme") as session:
        other = threading.Thread(target=session.call_sync, args=("send", {"to": "a"}))
        other.start()
        session.call_sync("send", {"to": "b"})
        other.join()
    assert "Give --call" in evh("resolve", session.trace_id, "--happened", "--by", "bob", code=2).err
    evh("resolve", session.trace_id, "--happened", "--by", "bob", "--call", 2)
    assert [each.status for each in trace(session.trace_id, store=desk.store).run.calls] == ["unknown", "ok"]
