"""10,000 calls, 512 at once, to a chat server and to Python functions, beside pydantic-evals; and a rate limit."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.measure import EVH, PEERS, WORK, Cost, Row, peer_python, synthetic, timed

CALLS, AT_ONCE = 10_000, 512
LIMITED_CALLS, RATE = 2_000, 50
PRICED = {"max_tokens": 10, "price": {"input": 1, "output": 2}}
PROJECT = WORK / "runs"
ADAPTERS = {
    "plain": ("a plain function", "def call(item, params):\n    return 'bug'"),
    "slow": (
        "a plain function of 50 ms",
        "import time\ndef call(item, params):\n    time.sleep(0.05)\n    return 'bug'",
    ),
    "waiting": (
        "an async function of 50 ms",
        "import asyncio\nasync def call(item, params):\n    await asyncio.sleep(0.05)\n    return 'bug'",
    ),
}


@contextmanager
def chat_server(rate: int = 0) -> Iterator[str]:
    line = [sys.executable, str(PEERS / "chat_server.py"), "3600", str(rate)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def clear(pattern: str) -> None:
    for folder in (PROJECT / "data" / "runs").glob(pattern):
        shutil.rmtree(folder)


def ours(arm: str, config: dict[str, object], *flags: object, at_once: int = AT_ONCE, repeats: int = 3) -> Cost:
    path = PROJECT / f"{arm}.yaml"
    path.write_text(json.dumps(config))
    line = [EVH, "run", "--json", "--project", PROJECT, "--config", path, "--concurrency", at_once, *flags]
    return timed(line, before=lambda: clear("*"), repeats=repeats)


def model(url: str) -> dict[str, object]:
    return {"provider": "openai", "model": "mock", "base_url": url}


def rate_limited(at_once: int) -> Row:
    with chat_server(RATE) as url:
        cost = ours("model", model(url), "--limit", LIMITED_CALLS, at_once=at_once, repeats=1)
    if (scored := json.loads(cost.output)["scored"]) != LIMITED_CALLS:
        raise SystemExit(f"Under a rate limit, evh scored {scored} of {LIMITED_CALLS}.")
    share = LIMITED_CALLS / cost.seconds / RATE
    return Row(f"2,000 calls, {at_once} at once, to a server that allows {RATE} a second: {share:.0%} of that", cost)


def compare(work: str, mine: Cost, task: str) -> Row:
    script = PEERS / "pydantic_evals_live.py"
    theirs = timed([peer_python(), script, synthetic("items", CALLS), PROJECT / "report.json", AT_ONCE, task])
    result = json.loads(mine.output)
    if [result["scored"], result["mean"]] != [float(each) for each in theirs.output.split()] or result["reused"]:
        raise SystemExit(f"{work}: evh scored {result['scored']} at {result['mean']}; pydantic-evals {theirs.output}")
    return Row(f"10,000 calls to {work}", mine, "pydantic-evals", theirs)


def rows() -> Iterator[Row]:
    shutil.rmtree(PROJECT, ignore_errors=True)
    columns = ("--id", "id", "--input", "input", "--expected", "expected", "--output", "output")
    timed([EVH, "eval", synthetic("items", CALLS), "--project", PROJECT, *columns], repeats=1)
    for name, (work, source) in ADAPTERS.items():
        (PROJECT / f"{name}.py").write_text(source)
        yield compare(work, ours(name, {"provider": "python", "adapter": f"{name}.py"}), name)
    with chat_server() as url:
        yield Row(
            "10,000 calls to a chat server under --max-cost", ours("model", model(url) | PRICED, "--max-cost", 100)
        )
        yield compare("a chat server", ours("model", model(url)), url)
    rescore = [EVH, "rescore", "model", "--project", PROJECT, "--scorer", "f1"]
    yield Row("Rescore 10,000 outputs", timed(rescore, before=lambda: timed([*rescore[:-1], "match"], repeats=1)))
    yield rate_limited(16)
    yield rate_limited(AT_ONCE)
