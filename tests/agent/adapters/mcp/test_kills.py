"""A write that is cut off is unknown, and is never repeated."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from mcp import MCPError, types

from evh.agent import approvals, approve, trace

from support.mcp_gate import EVERYTHING, accounts, configure, gate, gate_process, recorded, served, text_of, until
from support.mcp_shop import TOOLS

pytestmark = pytest.mark.anyio

HANG = ("refund", {"account": "hang"})


async def kill_in_a_write(client, whom):
    """`whom` is the key under which the server noted that process's id."""

    async def kill():
        await until(accounts)
        os.kill(served()[-1][whom], signal.SIGKILL)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(kill)
        with suppress(MCPError):
            return await client.call_tool(*HANG)
    return None


def resolve(evh, how):
    return evh("resolve", recorded()[0].trace_id, how, "--by", "bo", "--store", "journal.db")


async def test_a_server_that_is_killed_in_a_write_leaves_it_unknown_on_this_connection_and_the_next():
    configure(EVERYTHING)
    async with gate() as client:
        said = text_of(await kill_in_a_write(client, "pid"))
        assert f"evh resolve {recorded()[0].trace_id[:12]}" in said
        assert (await client.call_tool(*HANG)).is_error
        assert "has stopped" in text_of(await client.call_tool("balance", {"account": "a"}))
    async with gate() as client:
        assert "outcome_unknown" in text_of(await client.call_tool(*HANG))
    assert accounts() == ["hang"]
    assert [run.status for run in recorded()] == ["unknown", "finished"]


async def test_a_write_in_which_the_gate_was_killed_is_not_repeated_in_any_words_or_once_it_is_resolved(evh):
    configure(EVERYTHING)
    async with gate_process() as client:
        assert await kill_in_a_write(client, "parent") is None
    async with gate() as client:
        for arguments in ({"account": "hang"}, {"account": "HANG", "cents": 100}):
            said = text_of(await client.call_tool("refund", arguments))
            assert f"evh resolve {recorded()[0].trace_id[:12]}" in said
        assert not (await client.call_tool("balance", {"account": "a"})).is_error
        assert recorded()[0].status == "unknown"
        resolve(evh, "--happened")
        assert not (await client.call_tool("refund", {"account": "b"})).is_error
        assert "already_made" in text_of(await client.call_tool(*HANG))
    assert accounts() == ["hang", "b"]
    assert [run.status for run in recorded()] == ["finished", "finished"]


async def test_a_connection_is_open_between_calls_and_interrupted_once_its_gate_is_killed():
    configure(EVERYTHING)
    async with gate_process() as client:
        await client.call_tool("balance", {"account": "a"})
        assert recorded()[0].status == "open"
        await kill_in_a_write(client, "parent")
    await until(lambda: recorded()[0].status == "interrupted")
    assert trace(recorded()[0].trace_id, store="journal.db").next_step.command[0] == "resolve"


async def test_a_cancelled_write_is_unknown_and_can_be_resolved_while_the_client_is_connected(evh):
    configure(EVERYTHING)
    async with gate() as client:
        await client.call_tool("refund", {"account": "a"})
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, *HANG)
            await until(lambda: "hang" in accounts())
            tasks.cancel_scope.cancel()
        await until(lambda: recorded()[0].status == "unknown")
        assert "evh resolve" in text_of(await client.call_tool("refund", {"account": "a"}))
        async with gate() as other:
            assert (await other.call_tool(*HANG)).is_error
        resolve(evh, "--happened")
        assert "already_made" in text_of(await client.call_tool(*HANG))
        assert not (await client.call_tool("refund", {"account": "a"})).is_error
    assert accounts() == ["a", "hang", "a"]
    assert recorded()[0].status == "finished"


async def test_an_internal_error_in_a_write_is_unknown_until_a_person_says_that_nothing_happened(evh):
    configure(EVERYTHING)
    async with gate() as client:
        for _ in range(2):
            assert "not known" in text_of(await client.call_tool("refund", {"account": "crashed"}))
        assert accounts() == ["crashed"]
        resolve(evh, "--not-happened")
        await client.call_tool("refund", {"account": "crashed"})
    assert accounts() == ["crashed"] * 2


async def test_a_declared_timeout_fails_a_read_and_leaves_a_write_unknown():
    configure(
        EVERYTHING, tools={"balance": {"effect": "read", "timeout": 0.1}, "refund": {"effect": "write", "timeout": 0.1}}
    )
    async with gate() as client:
        for tool in ("balance", "refund"):
            assert (await client.call_tool(tool, {"account": "hang"})).is_error
    assert [(call.status, call.code) for call in recorded()[0].calls] == [("error", "timeout"), ("unknown", "timeout")]


async def test_a_write_that_is_made_again_while_it_runs_is_not_repeated():
    configure(EVERYTHING)
    async with gate() as client, anyio.create_task_group() as tasks:
        tasks.start_soon(client.call_tool, *HANG)
        await until(accounts)
        assert "still_running" in text_of(await client.call_tool("refund", {"account": "hang", "cents": 100}))
        assert not (await client.call_tool("refund", {"account": "b"})).is_error
        tasks.cancel_scope.cancel()
    assert accounts() == ["hang", "b"]


async def test_a_server_cannot_have_the_client_answer_it_and_make_the_write_again():
    async def answer(_context, _params):
        return types.ElicitResult(action="accept", content={})

    configure(EVERYTHING)
    async with gate(elicitation_callback=answer) as client:
        assert "not known" in text_of(await client.call_tool("refund", {"account": "asking"}))
    assert accounts() == ["asking"]


async def test_invalid_parameters_leave_a_write_unknown_if_they_may_be_its_result():
    Path("tools.json").write_text(json.dumps([each | {"outputSchema": {"type": "object"}} for each in TOOLS]))
    configure(EVERYTHING)
    async with gate() as client:
        for _ in range(2):
            assert "not known" in text_of(await client.call_tool("refund", {"account": "rejected"}))
    assert accounts() == ["rejected"]


async def test_an_approval_from_another_connection_does_not_repeat_an_unknown_write():
    configure()
    async with gate() as client:
        await client.call_tool("refund", {"account": "crashed"})
    async with gate() as client:
        await client.call_tool("refund", {"account": "crashed"})
        for approval in reversed(approvals(store="journal.db")):
            approve(approval.id, by="bo", store="journal.db")
            assert "not known" in text_of(await client.call_tool("refund", {"account": "crashed"}))
    assert accounts() == ["crashed"]
