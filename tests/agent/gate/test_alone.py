"""The gateway around the tools of agents that have loops of their own."""

import asyncio
import doctest
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from evh.agent import Gateway, approve, refuse, replay, resolve, tool, trace, what_if
from evh.project import Refused

from support.agents import ASK, CAP, PERMIT, Desk, codes


@pytest.fixture
def desk():
    return Desk()


def gateway_of(desk, policy, tools=None):
    gateway = Gateway("graph", tools=tools or [desk.order, desk.news], policy=policy, store=desk.store)
    desk.store = gateway.store
    return gateway


def graph_of(gateway, calls):
    proposals = [{"name": name, "args": args, "id": f"c{place}"} for place, (name, args) in enumerate(calls)]
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [AIMessage("", tool_calls=proposals)]})
    graph.add_node("tools", ToolNode(gateway.guarded()))
    return graph.add_edge(START, "model").add_edge("model", "tools").add_edge("tools", END).compile()


def test_a_langgraph_agents_parallel_calls_keep_one_cap_and_one_journal(desk):
    gateway = gateway_of(desk, CAP)
    graph = graph_of(gateway, [("news", {"topic": "x"}), *[("order", {"symbol": "A", "cents": 9000})] * 20])
    with gateway.open("Buy.", tenant="acme") as session:
        texts = [each.content for each in graph.invoke({"messages": []})["messages"][1:]]
    assert (texts[0].startswith("<untrusted-"), texts.count("placed"), len(desk.orders)) == (True, 11, 11)
    run = trace(session.trace_id, **desk.place).run
    assert (run.status, len(run.calls), run.denied) == ("finished", 21, 9)
    assert what_if(PERMIT, **desk.place).changed == 9
    with pytest.raises(Refused, match="no loop"):
        replay(session.trace_id, **desk.place)


def test_async_tools_are_guarded_too(desk):
    @tool(capability="c", effect="write", trusted=True)
    async def send(to: str) -> str:
        return f"sent to {to}"

    gateway = gateway_of(desk, PERMIT, [send])

    async def serve(read_only):
        with gateway.open(tenant="acme", read_only=read_only):
            return (await graph_of(gateway, [("send", {"to": "a"})]).ainvoke({"messages": []}))["messages"][-1].content

    async def both():
        return await asyncio.gather(serve(False), serve(True))

    assert asyncio.run(both()) == ["sent to a", "Denied (read_only): This run may only read."]


def test_a_guarded_tool_does_nothing_outside_a_run(desk):
    gateway = gateway_of(desk, PERMIT)
    with pytest.raises(Refused, match="outside a run"):
        gateway.guarded()[0]("A", 5)
    with gateway.open(tenant="acme") as session:
        assert gateway.guarded()[0]("A", 5) == "placed"
    with pytest.raises(Refused, match="no longer held"):
        session.call_sync("order", {"symbol": "A", "cents": 5})
    assert desk.orders == [("A", 5)]


def test_arguments_that_json_cannot_hold_are_denied(desk):
    with gateway_of(desk, PERMIT).open(tenant="acme") as session:
        for symbol, cents in [("\ud800", 5), ("A", object()), ("A", float("nan"))]:
            assert session.call_sync("order", {"symbol": symbol, "cents": cents}).code == "invalid_arguments"


def test_an_approval_is_used_by_making_the_same_call_again(desk):
    gateway, large = gateway_of(desk, ASK), {"symbol": "A", "cents": 5000}
    with gateway.open(tenant="acme") as session:
        asked = session.call_sync("order", large)
    approve(asked.approval, by="bob", **desk.place)
    with gateway.reopen(session.trace_id, tenant="acme") as session:
        statuses = [session.call_sync("order", each).status for each in (large | {"cents": 5001}, large, large)]
    assert (statuses, desk.orders, session.run.status) == (["waiting", "ok", "waiting"], [("A", 5000)], "waiting")


def test_threads_cannot_share_one_approval(desk):
    gateway, large = gateway_of(desk, ASK), {"symbol": "A", "cents": 5000}
    with gateway.open(tenant="acme") as session:
        approve(session.call_sync("order", large).approval, by="bob", **desk.place)
        threads = [threading.Thread(target=session.call_sync, args=("order", large)) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(desk.orders) == 1


def test_no_write_is_made_while_one_is_unknown(desk):
    gateway, lost = gateway_of(desk, PERMIT), {"symbol": "LOST", "cents": 5}
    with gateway.open(tenant="acme") as session:
        for name, arguments in [
            ("order", lost),
            ("order", lost),
            ("order", lost | {"cents": 6}),
            ("news", {"topic": ""}),
        ]:
            session.call_sync(name, arguments)
    assert (codes(session.run), len(desk.orders)) == (["ConnectionError", "outcome_unknown", "ok"], 1)
    resolve(session.trace_id, happened=True, by="bob", **desk.place)
    with gateway.reopen(session.trace_id, tenant="acme") as session:
        assert session.call_sync("order", {"symbol": "A", "cents": 1}).status == "ok"
    with pytest.raises(Refused, match="has ended"), gateway.reopen(session.trace_id, tenant="acme"):
        pass


@pytest.mark.parametrize("symbol", ["A", "LOST"])
def test_a_framework_that_repeats_its_last_step_after_a_reopen_repeats_no_write(desk, symbol):
    gateway = gateway_of(desk, PERMIT)
    graph = graph_of(gateway, [("order", {"symbol": symbol, "cents": 5}), ("news", {"topic": "x"})])
    with suppress(OSError), gateway.open(tenant="acme") as session:
        graph.invoke({"messages": []})
        raise OSError("The framework's own checkpoint was not saved.")
    if symbol == "LOST":
        resolve(session.trace_id, happened=True, result="placed", by="bob", **desk.place)
    with gateway.reopen(session.trace_id, tenant="acme") as session:
        shown = graph.invoke({"messages": []})["messages"][1].content
        assert session.call_sync("order", f'{{"cents": 5,  "symbol": "{symbol}"}}').code == "already_made"
    assert (shown.startswith("Denied (already_made)"), shown.endswith("placed")) == (True, True)
    assert (desk.orders, desk.reads) == ([(symbol, 5)], ["x", "x"])


def test_a_twin_that_was_proposed_before_the_reopen_is_still_made(desk):
    gateway, large = gateway_of(desk, ASK), {"symbol": "A", "cents": 5000}
    with gateway.open(tenant="acme") as session:
        for _ in range(2):
            approve(session.call_sync("order", large).approval, by="bob", **desk.place)
            if not desk.orders:
                session.call_sync("order", large)
    with gateway.reopen(session.trace_id, tenant="acme") as session:
        assert (session.call_sync("order", large).status, len(desk.orders)) == ("ok", 2)


def test_a_write_that_outlives_its_block_is_not_repeated_while_it_runs(desk):
    sent, begun, go = [], threading.Event(), threading.Event()

    @tool(capability="c", effect="write", check=lambda key: bool(sent))
    def send() -> None:
        if not begun.is_set():
            begun.set()
            go.wait(60)
        sent.append("mail")

    gateway = gateway_of(desk, PERMIT, [send])
    with ThreadPoolExecutor(1) as pool:
        with gateway.open(tenant="acme") as session:
            pool.submit(session.call_sync, "send", {})
            assert begun.wait(60)
        with gateway.reopen(session.trace_id, tenant="acme") as session:
            status = session.call_sync("send", {}).status
        go.set()
    assert (status, sent) == ("unknown", ["mail"])


def test_a_read_that_the_framework_cancelled_can_be_made_again(desk):
    @tool(capability="c", effect="read", trusted=True)
    async def look() -> str:
        desk.reads.append("look")
        await asyncio.sleep(60 if len(desk.reads) == 1 else 0)
        return "seen"

    async def serve():
        with gateway_of(desk, PERMIT, [look]).open(tenant="acme") as session:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.call("look", {}), 0.05)
            assert (await session.call("look", {})).shown == "seen"
        return session.run

    run = asyncio.run(serve())
    assert (run.status, codes(run)) == ("finished", ["interrupted", "ok"])


def test_the_example_in_the_gateways_docstring_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(Gateway.__doc__, {}, "Gateway", None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)


def test_a_write_is_known_again_however_it_is_spelt_and_another_is_not_taken_for_it(desk):
    @tool(capability="c", effect="write")
    def pay(amount: Decimal | None, route: list[str], tags: set[str], version: str) -> None: ...

    gateway = gateway_of(desk, PERMIT, [pay])
    first = {"amount": "5.00", "route": ["a", "b"], "tags": ["x", "y"], "version": "1.0"}
    with suppress(OSError), gateway.open(tenant="acme") as session:
        session.call_sync("pay", first)
        raise OSError
    with gateway.reopen(session.trace_id, tenant="acme") as session:
        for change in ({"amount": 5.0}, {"tags": ["y", "x"]}, {"route": ["b", "a"]}, {"version": "1.00"}):
            session.call_sync("pay", first | change)
    assert codes(session.run) == ["ok", "already_made", "already_made", "ok", "ok"]


@pytest.mark.parametrize(("decide", "status"), [(refuse, "finished"), (approve, "waiting")])
def test_a_refused_call_need_not_be_made_again_for_the_run_to_end(desk, decide, status):
    gateway = gateway_of(desk, ASK)
    with gateway.open(tenant="acme") as session:
        decide(session.call_sync("order", {"symbol": "A", "cents": 5000}).approval, by="bob", **desk.place)
    assert (trace(session.trace_id, **desk.place).run.status, desk.orders) == (status, [])


def test_a_run_is_held_to_the_grant_date_user_and_conversation_that_it_is_opened_with(desk):
    gateway, large = gateway_of(desk, ASK), {"symbol": "A", "cents": 5000}
    reading, writing = (gateway.grant(tenant="acme", capabilities=[each]) for each in ("news:read", "orders:write"))
    with gateway.open(tenant="acme", grant=reading, as_of="2026-01-01", conversation="c") as first:
        assert first.call_sync("order", large).code == "capability"
        assert "News" not in first.call_sync("news", {"topic": "x"}).shown
    with gateway.open(tenant="acme", user="alice", conversation="c") as session:
        asked = session.call_sync("order", large)
    assert trace(session.trace_id, **desk.place).previous == first.trace_id
    with pytest.raises(Refused, match="cannot approve"):
        approve(asked.approval, by="alice", **desk.place)
    with gateway.reopen(session.trace_id, tenant="acme", grant=writing) as session:
        assert session.call_sync("news", {"topic": "x"}).code == "capability"


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_the_block_fails_the_run_until_it_is_reopened(desk, error):
    gateway = gateway_of(desk, PERMIT)
    with pytest.raises(error), gateway.open(tenant="acme") as session:
        raise error("broke")
    run = trace(session.trace_id, **desk.place).run
    assert (run.status, run.reason, run.error) == ("failed", error.__name__, "broke")
    with gateway.reopen(session.trace_id, tenant="acme"):
        pass
    assert trace(session.trace_id, **desk.place).run.status == "finished"


def test_a_policy_is_built_again_only_when_its_file_or_its_tools_change(desk, tmp_path):
    (path := tmp_path / "p.cedar").write_text(PERMIT)
    first = gateway_of(desk, path).policy
    assert gateway_of(desk, path).policy is first
    assert list(gateway_of(desk, path, [desk.news]).policy.tools) == ["news"]
    path.write_text(ASK)
    assert gateway_of(desk, path).policy.text == ASK
