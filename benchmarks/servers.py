"""Timing requests to a new page server or MCP server, each asked once and in order.

The first cost is the server's start, with the peak memory of the whole visit. A request's memory is what the server
holds after it.
"""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any
from urllib.request import ProxyHandler, build_opener

import psutil
from mcp import Client, StdioServerParameters

from benchmarks.measure import EVH, Cost, Launch, environment, launch

START = "start the server"
PAGES_COMMAND, MCP_COMMAND = "catalog-serve", "mcp"


def visit_pages(
    root: Path, paths: Mapping[str, str], check: Callable[[str, bytes], object] = lambda path, reply: None
) -> dict[str, Cost]:
    """`check` is given each path and its reply."""
    fetch = build_opener(ProxyHandler({})).open
    with launch([EVH, PAGES_COMMAND, "--port", 0, "--project", root]) as process:
        meter = _Meter(process)
        with Popen(process.line, stdout=PIPE, stderr=DEVNULL, text=True, env=environment()) as server:
            try:
                url = server.stdout.readline().split()[-1]
                fetch(url + "evh.svg").close()  # The address is printed before the server answers.
                meter.started()
                for work, path in paths.items():
                    with meter.timing(work), fetch(url + path) as response:
                        reply = response.read()
                    check(path, reply)
            finally:
                server.terminate()
        return meter.ended()


def call_tools(root: Path, calls: Mapping[str, tuple[str, dict[str, Any]]]) -> dict[str, Cost]:
    async def visit(process: Launch) -> dict[str, Cost]:
        meter, (command, *words) = _Meter(process), process.line
        async with Client(StdioServerParameters(command=command, args=words, env=environment())) as client:
            await client.list_tools()
            meter.started()
            for work, call in calls.items():
                with meter.timing(work):
                    reply = await client.call_tool(*call)
                if reply.is_error:
                    raise RuntimeError(f"{work}: {reply.content[0].text}")
        return meter.ended()

    with launch([EVH, MCP_COMMAND, "--project", root]) as process:
        return asyncio.run(visit(process))


class _Meter:
    def __init__(self, process: Launch) -> None:
        self._process, self._began = process, time.perf_counter()
        self._costs: dict[str, Cost] = {}

    def started(self) -> None:
        self._server = psutil.Process(self._process.pid())
        self._costs[START] = Cost(time.perf_counter() - self._began, cpu=self._cpu())

    @contextmanager
    def timing(self, work: str) -> Iterator[None]:
        cpu, began = self._cpu(), time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        self._costs[work] = Cost(seconds, self._server.memory_info().rss / 2**20, cpu=self._cpu() - cpu)

    def ended(self) -> dict[str, Cost]:
        return self._costs | {START: replace(self._costs[START], megabytes=self._process.cost().megabytes)}

    def _cpu(self) -> float:
        times = self._server.cpu_times()
        return times.user + times.system
