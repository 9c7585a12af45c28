"""10,000 calls, 512 at once, to a chat server and to Python functions, beside pydantic-evals."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.measure import EVH, PEERS, WORK, Cost, Row, peer_python, synthetic, timed

CALLS, AT_ONCE = 10_000, 512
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
def chat_server() -> Iterator[str]:
    line = [sys.executable, str(PEERS / "chat_server.py"), "3600"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def clear(pattern: str) -> None:
    for folder in (PROJECT / "data" / "runs").glob(pattern):
        shutil.rmtree(folder)


def ours(arm: str, config: dict[str, object]) -> Cost:
    path = PROJECT / f"{arm}.yaml"
    path.write_text(json.dumps(config))
    line = [EVH, "run", "--json", "--project", PROJECT, "--config", path, "--concurrency", AT_ONCE]
    return timed(line, before=lambda: clear("*"))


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
        yield compare("a chat server", ours("model", {"provider": "openai", "model": "mock", "base_url": url}), url)
    rescore = [EVH, "rescore", "model", "--project", PROJECT, "--scorer", "f1"]
    yield Row("Rescore 10,000 outputs", timed(rescore, before=lambda: timed([*rescore[:-1], "match"], repeats=1)))
