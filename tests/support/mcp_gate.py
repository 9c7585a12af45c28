"""The official client, connected to a gate in the working folder."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from evh.agent import trace, traces
from evh.agent.adapters.mcp import processes
from evh.agent.adapters.mcp.config import read_config, servers_of
from evh.agent.adapters.mcp.pipes import PipeReader, PipeWriter
from evh.agent.adapters.mcp.proxy import serve
from evh.project.yaml_files import dump_yaml

SHOP = [sys.executable, "-IS", str(Path(__file__).with_name("mcp_shop.py"))]
STUDIO = [sys.executable, "-I", str(Path(__file__).with_name("mcp_studio.py"))]
SHOP_TOOLS = {"balance": {"effect": "read"}, "refund": {"effect": "write", "targets": ["account"]}}
EVERYTHING = "permit(principal, action, resource);"
PATIENCE = 120


def configure(rules=None, **settings):
    """Write gate.yaml. With no rules, the policy is the ready one."""
    if rules:
        Path("rules.cedar").write_text(rules)
    usual = {"policy": "rules.cedar" if rules else "traced", "tools": SHOP_TOOLS, "approval_wait": 0}
    Path("gate.yaml").write_bytes(dump_yaml(usual | settings))


def gate_process(server=SHOP, **options):
    """A client of the real command."""
    words = ["-m", "evh", "gate", "--config", "gate.yaml", "--", *server]
    return Client(StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ)), **options)


def gate(server=SHOP, **options):
    """A client of a gate in this process, which saves importing the SDK again."""
    return Client(_transport(server), **options)


@asynccontextmanager
async def _transport(server):
    config = read_config("gate.yaml")
    servers = servers_of(config, server)
    (gate_reads, client_writes), (client_reads, gate_writes) = os.pipe(), os.pipe()

    async def serve_to_the_end(started):
        with anyio.CancelScope(shield=True):  # A real gate, too, ends only when its client has gone.
            await serve(config, servers, started, (gate_reads, gate_writes), "evh gate --changes")

    try:
        with processes.running(servers) as started, anyio.fail_after(PATIENCE):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(serve_to_the_end, started)
                try:
                    yield PipeReader(client_reads), PipeWriter(client_writes)
                finally:
                    os.close(client_writes)
    finally:
        for descriptor in (gate_reads, client_reads, gate_writes):
            os.close(descriptor)


def text_of(result):
    return "".join(each.text for each in result.content)


def served():
    """The calls that reached the shop."""
    calls = Path("calls.jsonl")
    return [json.loads(line) for line in calls.read_text().splitlines()] if calls.exists() else []


def accounts():
    return [each["arguments"]["account"] for each in served() if each["name"] == "refund"]


def recorded():
    """The journal's runs, oldest first."""
    found = reversed(traces(store="journal.db").runs)
    return [trace(each.trace_id, store="journal.db").run for each in found]


async def until(holds):
    with anyio.fail_after(PATIENCE):
        while not holds():
            await anyio.sleep(0.02)
