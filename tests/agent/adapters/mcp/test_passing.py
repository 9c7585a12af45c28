"""What passes between a client and its servers."""

import base64
import socket
import subprocess
from pathlib import Path

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from support.mcp_gate import EVERYTHING, SHOP, SHOP_TOOLS, STUDIO, accounts, configure, gate, recorded, text_of, until

pytestmark = pytest.mark.anyio

READS = {name: {"effect": "read"} for name in ("draw", "measure", "render", "expose", "whose")}


async def look_around(client):
    progress = []

    async def hear(*report):
        progress.append(report)

    seen = [
        await client.list_tools(),
        await client.call_tool("draw"),
        await client.call_tool("measure", {"name": "é"}),
        await client.call_tool("render", {"frames": 2}, progress_callback=hear),
        await client.list_resource_templates(),
        await client.read_resource("studio://notes/monday"),
        await client.list_prompts(),
        await client.get_prompt("brief", {"subject": "a pear"}),
    ]
    return [each.model_dump(exclude={"meta"}) for each in seen], progress


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_gets_through_the_gate_what_it_gets_directly_and_can_cancel(mode):
    configure(tools=READS)
    async with Client(StdioServerParameters(command=STUDIO[0], args=STUDIO[1:]), mode=mode) as client:
        direct = await look_around(client)
    async with gate(STUDIO, mode=mode) as client:
        gated = await look_around(client)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "expose")
            await until(Path("begun").exists)
            tasks.cancel_scope.cancel()
        await until(Path("cancelled").exists)
    assert gated == direct
    assert len(base64.b64decode(gated[0][1]["content"][0]["data"])) == 512_000
    assert gated[1] == [(1, 2, "frame 1"), (2, 2, "frame 2")]
    results = [call.result for call in recorded()[0].calls]
    assert results == ["[image]", '{"name":"é","sizes":[1.5,null],"frame":null}', "rendered", ""]


async def test_half_of_a_character_in_a_result_does_not_leave_the_call_unanswered():
    configure()
    async with gate() as client:
        assert "half ?" in text_of(await client.call_tool("balance", {"account": "half"}))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_server_with_no_handshake_serves_a_client_of_either_protocol(mode):
    configure()
    async with gate([*SHOP, "--newest"], mode=mode) as client:
        assert "acct-77" in text_of(await client.call_tool("balance", {"account": "a"}))


async def test_a_client_that_listens_hears_of_a_change_to_a_resource():
    configure()
    async with gate([*SHOP, "--resources"]) as client, client.listen(resource_subscriptions=["shop://a"]) as events:
        await client.call_tool("balance", {"account": "a"})
        assert (await anext(events)).uri == "shop://a"


async def test_calls_at_once_each_get_their_own_answer_however_long():
    configure(tools=READS)
    names, answers = [str(number) * 20_000 * number for number in range(8)], {}

    async def measure(name):
        answers[name] = (await client.call_tool("measure", {"name": name})).structured_content["name"]

    async with gate(STUDIO) as client, anyio.create_task_group() as tasks:
        for name in names:
            tasks.start_soon(measure, name)
    assert answers == {name: name for name in names}


@pytest.fixture
def studio_address(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*STUDIO, str(port)]) as server:
        try:
            anyio.run(until, is_up)
            yield f"http://127.0.0.1:{port}/mcp", server
        finally:
            server.kill()


async def test_servers_on_stdio_and_http_share_what_is_untrusted(studio_address, monkeypatch):
    monkeypatch.setenv("STUDIO_KEY", "open-sesame")
    studio = {"url": studio_address[0], "headers": {"Authorization": "Bearer ${STUDIO_KEY}"}, "prefix": "studio_"}
    tools = {"studio_whose": {"effect": "read"}, "refund": {**SHOP_TOOLS["refund"], "trusted": True}}
    configure(servers={"shop": {"command": SHOP}, "studio": studio}, tools=tools, only_source=True)
    readings = [
        lambda client: client.call_tool("studio_whose"),
        lambda client: client.read_resource("studio://notes/monday"),
        lambda client: client.get_prompt("studio_brief", {"subject": "a pear"}),
    ]
    for read in readings:
        async with gate([]) as client:
            await client.call_tool("refund", {"account": "before"})
            await read(client)
            await client.call_tool("refund", {"account": "acct-9"})
    assert accounts() == ["before"] * 3
    runs = recorded()
    assert runs[0].calls[1].result == "Bearer open-sesame"
    assert runs[1].calls[-1].origins[0].explanation == "came from a resource that the client read"


async def test_an_http_server_that_dies_in_a_write_leaves_it_unknown(studio_address):
    address, server = studio_address
    configure(EVERYTHING, tools={})

    async def kill():
        await until(Path("begun").exists)
        server.kill()

    async with gate([address]) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(kill)
        assert "not known" in text_of(await client.call_tool("expose"))
    assert recorded()[0].status == "unknown"


@pytest.mark.parametrize("listing", ["list_tools", "list_resources"])
async def test_a_servers_error_in_place_of_a_list_is_untrusted(listing):
    configure(tools={"refund": {**SHOP_TOOLS["refund"], "trusted": True}}, only_source=True)
    async with gate([*SHOP, "--resources"]) as client:
        await client.call_tool("refund", {"account": "before"})
        Path("failing").touch()
        with pytest.raises(MCPError, match="acct-9"):
            await getattr(client, listing)()
        await client.call_tool("refund", {"account": "acct-9"})
    assert accounts() == ["before"]
