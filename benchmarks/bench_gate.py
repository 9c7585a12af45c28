"""`evh gate` against a direct connection to the same server, both with the official client.

The gate's policy is the ready one, and its journal is synced to disk. The two sides take turns.
"""

import os
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.measure import EVH, PEERS, WORK, Cost, Row, environment

FOLDER = WORK / "gate"
ROUNDS, CALLS = 5, 200
ECHO_CONFIG = "policy: traced\ntools:\n  look: {effect: read}\n  store: {effect: write, targets: [key]}\n"
FILES_CONFIG = "policy: traced\ntools:\n  list_allowed_directories: {effect: read}\n"
GOAL = {"evh/goal": "Store order-81."}

Calls = Mapping[str, tuple[str, dict[str, Any]]]


def rows() -> Iterator[Row]:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "files").mkdir(parents=True)
    key = {"key": "order-81"}
    echo = [sys.executable, str(PEERS / "mcp_echo.py")]
    yield from compare("Python", echo, ECHO_CONFIG, {"a read": ("look", key), "a write": ("store", key)})
    tools = Path(os.environ.get("EVH_TOOLS", Path.home() / ".cache" / "evh-tools"))
    if files := shutil.which("mcp-server-filesystem", path=tools / "bin"):
        calls = {"a read": ("list_allowed_directories", {})}
        yield from compare("Node", [files, str(FOLDER / "files")], FILES_CONFIG, calls)


def compare(kind: str, server: Sequence[str], settings: str, calls: Calls) -> Iterator[Row]:
    config = FOLDER / f"{kind}.yaml"
    config.write_text(settings)
    sides = {"gated": [str(EVH), "gate", "--config", str(config), "--", *server], "direct": server}
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS):
        for side, line in sides.items():
            for work, seconds in anyio.run(connect, line, calls).items():
                times[work][side].append(seconds)
    for work, found in times.items():
        gated, direct = (Cost(statistics.median(found[side])) for side in sides)
        yield Row(f"evh gate, {kind} server: {work}", gated, "no gate", direct)


async def connect(line: Sequence[str], calls: Calls) -> dict[str, float]:
    """The seconds until the tools are listed, and the median of each kind of call."""
    began = time.perf_counter()
    async with Client(StdioServerParameters(command=line[0], args=list(line[1:]), env=environment())) as client:
        await client.list_tools()
        found = {"start": time.perf_counter() - began}
        for work, (tool, arguments) in calls.items():
            seconds = []
            for _ in range(CALLS):
                began = time.perf_counter()
                result = await client.call_tool(tool, arguments, meta=GOAL)
                seconds.append(time.perf_counter() - began)
                assert not result.is_error, result
            found[work] = statistics.median(seconds)
    return found
