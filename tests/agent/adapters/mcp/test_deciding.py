"""What the gate lets through to a server, and what it asks a person."""

import json
import sqlite3
from pathlib import Path

import anyio
import pytest
from mcp import MCPError, types

from evh.agent import approvals, approve, refuse

from support.mcp_gate import EVERYTHING, SHOP_TOOLS, accounts, configure, gate, recorded, served, text_of, until

pytestmark = pytest.mark.anyio

BOTH_PROTOCOLS = pytest.mark.parametrize("mode", ["auto", "legacy"])
CAPPED = f"""{EVERYTHING}
@reason("Only 250 cents a day.") forbid(principal, action == Action::"refund", resource)
when {{ context.totals.paid.day > 250 }};"""
COUNTED = {**SHOP_TOOLS, "refund": {"effect": "write", "totals": {"paid": "cents"}}}


def goal(text):
    return {"evh/goal": text}


def answering(action, asked):
    async def answer(_context, params):
        asked.append(params.message)
        return types.ElicitResult(action=action, content={} if action == "accept" else None)

    return answer


@BOTH_PROTOCOLS
async def test_a_connection_is_one_run_and_a_denial_is_a_tool_error_with_the_reason(mode):
    configure(CAPPED, tools=COUNTED)
    async with gate(mode=mode) as client:
        assert [each.name for each in (await client.list_tools()).tools] == ["balance", "refund"]
        results = [await client.call_tool("refund", {"account": "a"}) for _ in range(3)]
    assert [each.is_error for each in results] == [False, False, True]
    assert text_of(results[2]) == "Denied (policy): Only 250 cents a day."
    assert [each["arguments"] for each in served()] == [{"account": "a"}] * 2
    [run] = recorded()
    assert (run.agent, run.status, [call.status for call in run.calls]) == ("gate", "finished", ["ok", "ok", "denied"])


async def test_totals_span_connections_and_only_a_call_that_was_rejected_unrun_is_given_back():
    configure(CAPPED, tools=COUNTED)
    async with gate() as client:
        with pytest.raises(MCPError, match="rejected"):
            await client.call_tool("refund", {"account": "rejected", "cents": 250})
        assert "acct-77" in text_of(await client.call_tool("refund", {"account": "closed", "cents": 200}))
    async with gate() as client:
        assert (await client.call_tool("refund", {"account": "a", "cents": 51})).is_error
        assert not (await client.call_tool("refund", {"account": "b", "cents": 50})).is_error
    assert accounts() == ["rejected", "closed", "b"]


async def test_a_call_that_does_not_fit_a_tool_never_reaches_the_server():
    configure(EVERYTHING)
    calls = [("refund", {}), ("refund", {"account": 1}), ("refund", {"account": "a", "Account": "b"}), ("drain", {})]
    async with gate() as client:
        results = [await client.call_tool(*each) for each in calls]
    assert all(each.is_error for each in results)
    assert served() == []
    assert [call.code for call in recorded()[0].calls] == [*["invalid_arguments"] * 3, "unknown_tool"]


async def test_an_undeclared_tool_is_an_irreversible_write_whatever_its_server_hints():
    configure(tools={}, only_source=True)
    async with gate() as client:
        assert (await client.call_tool("balance", {"account": "a"}, meta=goal("Look at a."))).is_error
    assert served() == []
    assert [(call.effect, call.rule) for call in recorded()[0].calls] == [("write", "no-target")]


@pytest.mark.parametrize(("only_source", "expected"), [(False, []), (True, ["acct-1"])])
async def test_a_run_has_read_untrusted_text_from_the_start_unless_the_gate_is_its_only_source(only_source, expected):
    configure(only_source=only_source)
    async with gate() as client:
        await client.call_tool("refund", {"account": "acct-1"})
        await client.call_tool("refund", {"account": "acct-2"})  # By now it has read the first one's result.
    assert accounts() == expected


async def test_a_target_may_come_from_any_goal_that_the_client_sent_or_from_a_trusted_field():
    configure(tools={**SHOP_TOOLS, "balance": {"effect": "read", "trusted": ["owner"]}})
    async with gate() as client:
        await client.call_tool("balance", {"account": "a"}, meta=goal("Refund acct-1."))
        for account in ("acct-1", "acct-77", "acct-666"):
            await client.call_tool("refund", {"account": account})
        await client.call_tool("refund", {"account": "acct-2"}, meta=goal("And acct-2."))
    assert accounts() == ["acct-1", "acct-77", "acct-2"]
    assert "Refund acct-1." not in json.dumps(served())


@BOTH_PROTOCOLS
@pytest.mark.parametrize(("action", "status"), [("accept", "used"), ("decline", "refused"), ("cancel", "pending")])
async def test_an_approval_is_asked_through_a_client_that_can_ask(mode, action, status):
    configure()
    asked = []
    async with gate(mode=mode, elicitation_callback=answering(action, asked)) as client:
        await client.call_tool("balance", {"account": "a"})
        result = await client.call_tool("refund", {"account": "acct-666"})
    assert result.is_error == (action != "accept")
    assert accounts() == ["acct-666"] * (action == "accept")
    [question] = asked
    assert '"cents": 100' in question
    assert 'came from the "memo" field in the result of balance' in question
    assert [each.status for each in approvals(decided=True, store="journal.db")] == [status]


async def test_the_config_can_keep_approvals_from_the_client():
    configure(approve_in_client=False)
    asked = []
    async with gate(elicitation_callback=answering("accept", asked)) as client:
        await client.call_tool("refund", {"account": "a"})
    assert (asked, served()) == ([], [])


async def test_a_call_waits_for_evh_approvals_while_others_go_on(evh):
    configure(approval_wait=100)

    async def grant():
        await until(lambda: Path("journal.db").exists() and recorded() and approvals(store="journal.db"))
        assert not (await client.call_tool("balance", {"account": "a"})).is_error
        shown = evh("approvals", "--grant", approvals(store="journal.db")[0].id, "--by", "bo", "--store", "journal.db")
        assert "reopen" not in shown.out

    async with gate() as client, anyio.create_task_group() as tasks:
        tasks.start_soon(grant)
        assert not (await client.call_tool("refund", {"account": "a"})).is_error
    assert [each["name"] for each in served()] == ["balance", "refund"]


async def test_a_call_that_is_made_again_gets_its_decision_once_also_on_a_later_connection():
    configure()
    async with gate() as client:
        waiting = [text_of(await client.call_tool("refund", {"account": each})) for each in "abc"]
        a, b, c = approvals(store="journal.db")
        assert a.id in waiting[0]
        assert "evh approvals --store" in waiting[0]
        approve(a.id, by="bo", store="journal.db")
        refuse(b.id, by="bo", note="Not this one.", store="journal.db")
        assert not (await client.call_tool("refund", {"account": "a"})).is_error
        assert "Not this one." in text_of(await client.call_tool("refund", {"account": "b"}))
    approve(c.id, by="bo", store="journal.db")
    async with gate() as client:
        assert [(await client.call_tool("refund", {"account": "c"})).is_error for _ in range(2)] == [False, True]
    assert accounts() == ["a", "c"]
    assert recorded()[0].status == "finished"


async def test_a_gate_whose_journal_fails_lets_nothing_through():
    configure(EVERYTHING)
    async with gate() as client:
        await client.call_tool("refund", {"account": "a"})
        with sqlite3.connect("journal.db") as journal:
            journal.execute("DROP TABLE evh_runs")
        results = [await client.call_tool(tool, {"account": "b"}) for tool in ("refund", "balance")]
    assert all("lets nothing through" in text_of(each) for each in results)
    assert len(served()) == 1


async def test_shadow_mode_lets_every_call_through_and_records_what_would_have_been_stopped(evh):
    configure(CAPPED, tools=COUNTED, mode="shadow")
    for arguments in ({"account": "a", "cents": 900}, {"account": "b", "note": "unnamed"}):
        async with gate() as client:
            assert not (await client.call_tool("refund", arguments)).is_error
    assert accounts() == ["a", "b"]
    assert [run.calls[0].unenforced.code for run in recorded()] == ["policy", "invalid_arguments"]
    assert "shadow" in evh("traces", "--store", "journal.db").out
