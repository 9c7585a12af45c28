"""The model client's own share of a run: its CPU for each call, and how soon a command's first request arrives."""

import asyncio
import gc
import json
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator

import aiohttp

from benchmarks.bench_runs import AT_ONCE, CALLS, chat_server
from benchmarks.measure import EVH, WORK, Cost, Row, environment, evh, synthetic
from evh.models import Message, Request, open_model

PROJECT = WORK / "models"
PROMPT = "The export button does nothing. " * 15


async def cpu_for_each(call: Callable[[], Awaitable[object]]) -> Cost:
    rounds = CALLS // AT_ONCE

    async def caller() -> None:
        for _ in range(rounds):
            await call()

    await asyncio.gather(*(call() for _ in range(AT_ONCE)))  # Imports, and opens the connections.
    gc.collect()
    start = time.process_time()
    await asyncio.gather(*(caller() for _ in range(AT_ONCE)))
    return Cost((time.process_time() - start) / (rounds * AT_ONCE))


async def through_evh(url: str) -> Cost:
    model = open_model(f"openai:mock@{url}")
    return await cpu_for_each(lambda: model.complete(Request([Message("user", PROMPT)])))


async def through_aiohttp(url: str) -> Cost:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def call() -> object:
            body = {"model": "mock", "messages": [{"role": "user", "content": PROMPT}]}
            async with session.post(f"{url}/chat/completions", json=body) as response:
                return await response.json()

        return await cpu_for_each(call)


def seconds_to_first_request() -> float:
    shutil.rmtree(PROJECT / "data" / "runs", ignore_errors=True)
    with socket.create_server(("127.0.0.1", 0), backlog=2 * AT_ONCE) as listener:
        listener.settimeout(60)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        (PROJECT / "model.yaml").write_text(json.dumps({"provider": "openai", "model": "mock", "base_url": url}))
        line = [EVH, "run", "--config", "model.yaml", "--concurrency", str(AT_ONCE)]
        start = time.perf_counter()
        with subprocess.Popen(line, cwd=PROJECT, env=environment(), stderr=subprocess.DEVNULL) as command:
            try:
                with listener.accept()[0] as connection:
                    connection.recv(1)
                    return time.perf_counter() - start
            finally:
                command.kill()


def rows() -> Iterator[Row]:
    with chat_server() as url:
        yield Row("CPU for one call", asyncio.run(through_evh(url)), "aiohttp alone", asyncio.run(through_aiohttp(url)))
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir(parents=True)
    columns = ("--id", "id", "--input", "input", "--expected", "expected", "--output", "output")
    evh(PROJECT, "eval", synthetic("items", CALLS), *columns)
    waits = [seconds_to_first_request() for _ in range(5)]
    yield Row("From `evh run` to its first request, 10,000 items", Cost(statistics.median(waits)))
