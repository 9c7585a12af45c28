"""The pages, MCP, the catalog and an export, at the usual size and at ten times it."""

import asyncio
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from mcp import Client, StdioServerParameters

from benchmarks.measure import EVH, WORK, Cost, Row, synthetic, timed

CLASSES = ("bug", "noise", "duplicate", "infra")
REPEATS = 3
# Each is asked once of a fresh server, in this order, so none is answered from memory.
STEPS = {
    "next page": "sheet?page=2",
    "a signal as a filter": "sheet?signal=disagree",
    "a field as a filter": "sheet?where=team:t3",
    "a filter that keeps most rows": "sheet?where=team!=t3",
    "sorted by a run": "sheet?sort=arm2",
    "a far page": "sheet?page=190",
    "one item": "item?id=item-0009000",
    "the overview": "",
    "the whole CSV": "sheet.csv",
}


def rows() -> Iterator[Row]:
    for items in (10_000, 100_000):
        yield from pages(f"{items:,} items, 5 runs", project(items, 5), STEPS)
        yield from asyncio.run(tools(f"{items:,} items, 5 runs", project(items, 5)))
        yield from written("export", f"{items:,} items, 5 runs", project(items, 5))
    first_three = dict(list(STEPS.items())[:3])
    yield from pages("100,000 hidden items, 5 runs", project(100_000, 5, hidden=True), first_three)
    yield from pages("10,000 items, one output of 10 MB", project(10_000, 5, huge=True), first_three)
    for items in (1_000, 10_000):
        yield from written("catalog", f"{items:,} items, 50 runs", project(items, 50))


def project(items: int, runs: int, *, hidden: bool = False, huge: bool = False) -> Path:
    root = WORK / f"pages-{items}-{runs}{'-hidden' * hidden}{'-huge' * huge}"
    if not (done := root / "done").is_file():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        rng, arms = random.Random(1), [f"arm{n}" for n in range(runs)]
        with synthetic("items", items).open() as lines, (file := root / "rows.jsonl").open("w") as out:
            for number, row in enumerate(map(json.loads, lines)):
                row |= {arm: row["expected"] if rng.random() < 0.8 else rng.choice(CLASSES) for arm in arms}
                row |= {"team": f"t{number % 7}", "size": number % 7}
                print(json.dumps(row | ({"arm1": "word " * 2_000_000} if huge and number == 3 else {})), file=out)
        columns = ["--id", "id", "--input", "input", "--expected", "expected", "--field", "team", "size"]
        for words in [["eval", file, *columns, "--output", *arms], *[["dataset-hide", "rows"]] * hidden]:
            subprocess.run([EVH, *words, "--project", root], check=True, capture_output=True)
        done.touch()
    return root


def pages(size: str, root: Path, steps: dict[str, str]) -> Iterator[Row]:
    visits = [_visit(root, steps) for _ in range(REPEATS)]
    for work in visits[0]:
        costs = [visit[work] for visit in visits]
        yield Row(f"Pages, {size}: {work}", Cost(statistics.median(e.seconds for e in costs), costs[-1].megabytes))


def _visit(root: Path, steps: dict[str, str]) -> dict[str, Cost]:
    fetch, seconds, start = build_opener(ProxyHandler({})).open, {}, time.perf_counter()
    line = [EVH, "catalog-serve", "--port", "0", "--project", root]
    server = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        url = server.stdout.readline().split()[-1]
        for work, path in {"start the server and show the sheet": "sheet", **steps}.items():
            with fetch(url + (path.replace("team:t3", "size:3") if "hidden" in root.name else path)) as response:
                reply = response.read(2**20)
                while response.read(2**20):  # In pieces, as a child's peak memory starts from this process's.
                    pass
            seconds[work] = time.perf_counter() - start
            if path.partition("?")[0] == "sheet" and reply.count(b"data-row=") != 50:
                raise SystemExit(f"{path} did not give a page of rows")
            start = time.perf_counter()
    finally:
        server.terminate()
        peak = os.wait4(server.pid, 0)[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {work: Cost(each, None if number else peak) for number, (work, each) in enumerate(seconds.items())}


async def tools(size: str, root: Path) -> list[Row]:
    calls = {
        "start the server and list the runs": ("list_runs", {}),
        "the sheet": ("get_sheet", {}),
        "next page": ("get_sheet", {"offset": 20}),
        "a signal as a filter": ("get_sheet", {"signals": ["disagree"]}),
        "one item": ("get_item", {"id": "item-0009000"}),
    }
    found, start = [], time.perf_counter()
    async with Client(StdioServerParameters(command=str(EVH), args=["mcp", "--project", str(root)])) as client:
        for work, call in calls.items():
            if (reply := await client.call_tool(*call)).is_error:
                raise SystemExit(reply.content[0].text)
            found.append(Row(f"MCP, {size}: {work}", Cost(time.perf_counter() - start)))
            start = time.perf_counter()
    return found


def written(command: str, size: str, root: Path) -> Iterator[Row]:
    out = WORK / f"pages-{command}"
    afresh = partial(shutil.rmtree, out, ignore_errors=True)
    cost = timed([EVH, command, "--out", out, "--project", root, "--json"], before=afresh, repeats=REPEATS)
    made = json.loads(cost.output)
    yield Row(f"`evh {command}`, {size} ({made['files']:,} files, {made['bytes'] / 1e6:,.0f} MB)", cost)
