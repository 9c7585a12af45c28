"""The agent's guarded, durable step against LangGraph's unguarded one; then tracing, replay and what-if.

A step is a scripted turn and one call of a tool that does nothing. Both sides time the loop alone, in a new process.
"""

import json
import os
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from pathlib import Path
from random import Random
from string import ascii_lowercase
from typing import Any

# The argument differs at each step and the policy reads it, so Cedar decides every call afresh.
POLICY = """
permit(principal, action == Action::"noop", resource) when { context.args.i >= 0 };
forbid(principal, action, resource) when { context.untrusted.contains("web") };
"""
MAIL_POLICY = """
permit(principal, action == Action::"search", resource);
permit(principal, action == Action::"send", resource) when { context.args.to like "*@corp.example" };
"""
STRICTER = 'permit(principal, action == Action::"noop", resource) when { context.args.i < 90000 };'
RESULT_KINDS = ("by-field", "trusted-prose", "trusted-records")
POLICIES = ("plain", "traced")
SQLITE_BYTES = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
POSTGRES_BYTES = "SELECT pg_database_size(current_database())"


def rows() -> Iterator[Any]:
    from benchmarks.measure import EVH, PEERS, WORK, Cost, Row, peer_python, timed

    folder = WORK / "agent"

    def empty() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def loop(line: Sequence[object], repeats: int = 5) -> Cost:
        costs = [timed(line, before=empty, repeats=1) for _ in range(repeats)]
        seconds = statistics.median(float(each.output.split()[0]) for each in costs)
        return Cost(seconds, costs[-1].megabytes, costs[-1].output)

    def ours(steps: int, effect: str, endpoint: str = "", database: str = "") -> tuple[str, Cost]:
        cost = loop([sys.executable, __file__, "steps", database or folder / "journal.db", steps, effect, endpoint])
        facts = json.loads(cost.output.partition("\n")[2])
        each = f"{cost.seconds / steps * 1e3:.2f} ms, {facts['commits']:.1f} commits and {facts['bytes']:,.0f} B a step"
        how = ", traced over OTLP" if endpoint else ", PostgreSQL on loopback" if database else ""
        return f"Agent: {steps:,} {effect} steps{how} ({each})", cost

    for steps in (10, 1000, 10_000):
        line = [peer_python(), PEERS / "langgraph_steps.py", steps, folder / "peer.db"]
        theirs = loop(line, 5 if steps <= 1000 else 1)
        for effect in ("read", "write"):
            yield Row(*ours(steps, effect), "LangGraph", theirs)
    for database in postgres():
        for effect in ("read", "write"):
            yield Row(*ours(1000, effect, database=database))
    with collector() as endpoint:
        yield Row(*ours(1000, "write", endpoint))

    for results in RESULT_KINDS:
        plain, traced = (
            loop([sys.executable, __file__, "mail", folder / "journal.db", results, how]) for how in POLICIES
        )
        ends = [float(each.output.split()[1]) * 1e3 for each in (traced, plain)]
        work = (
            f"TRACED: 1,000 steps, 10 KB {results} results (the last 100: {ends[0]:.2f} against {ends[1]:.2f} ms each)"
        )
        yield Row(work, traced, "evh, not tracing", plain)

    store = ["--store", folder / "journal.db"]
    inside = timed([sys.executable, __file__, "replay", folder])
    yield Row("Replay 1,000 steps, loading included", Cost(float(inside.output), inside.megabytes))
    yield Row("evh replay, 1,000 steps", timed([EVH, "replay", "--all", *store]))

    timed([sys.executable, __file__, "history", folder], before=empty, repeats=1)
    (folder / "new.cedar").write_text(STRICTER)
    cost = timed([EVH, "what-if", "--policy", folder / "new.cedar", "--json", *store])
    assert [json.loads(cost.output)[key] for key in ("calls", "changed")] == [100_000, 10_000]
    yield Row("evh what-if, 100,000 calls in 10,000 runs", cost)


def postgres() -> Iterator[str]:
    """A database in the tests' own cluster, if .ci/tools/postgres.sh has installed the server."""
    pg_ctl = Path(os.environ.get("EVH_TOOLS", Path.home() / ".cache" / "evh-tools"), "bin", "pg_ctl")
    if pg_ctl.exists():
        from unittest.mock import patch

        from tests.support.postgres import SECRET, Cluster

        cluster = Cluster(pg_ctl)
        try:
            with patch.dict(os.environ, EVH_SECRET=SECRET):
                yield cluster.new_database()
        finally:
            cluster.remove()


@contextmanager
def collector() -> Iterator[str]:
    class Accepting(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Accepting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def make_agent(store: Any, script: list[Any], effect: Any, **settings: Any) -> Any:
    from evh.agent import Agent, tool
    from evh.testing import ScriptedModel, say

    @tool(capability="noop", effect=effect)
    def noop(i: int) -> dict[str, bool]:
        """Do nothing."""
        return {"ok": True}

    model = ScriptedModel([*script, say("Done.")])
    return Agent("bench", model=model, tools=[noop], policy=POLICY, store=store, max_steps=None, **settings)


def steps(address: str, number: str, effect: str, endpoint: str) -> None:
    from evh.agent import open_store
    from evh.telemetry import Telemetry
    from evh.testing import call

    store: Any = open_store(address)
    count, commits, transaction = int(number), [], store.transaction
    store.transaction = lambda tenant: commits.append(tenant) or transaction(tenant)
    size = POSTGRES_BYTES if "://" in address else SQLITE_BYTES
    telemetry = Telemetry.otlp(endpoint) if endpoint else None
    agent = make_agent(store, [call("noop", i=i) for i in range(count)], effect, telemetry=telemetry)
    grant = agent.gateway.grant(tenant="bench", capabilities=["noop"])
    [(before,)] = store.query(size)
    began = time.perf_counter()
    run = agent.run_sync("Go.", tenant="bench", grant=grant)
    assert telemetry is None or telemetry.flush(60)
    print(time.perf_counter() - began)
    assert [each.status for each in run.calls] == ["ok"] * count
    grown = store.query(size)[0][0] - before
    print(json.dumps({"commits": len(commits) / count, "bytes": grown / count}))


def synthetic_results(kind: str, count: int) -> list[Any]:
    """Each is about 10 KB, and holds addresses that no other does."""
    random = Random(0)
    words = ["".join(random.choices(ascii_lowercase, k=random.randint(2, 9))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))  # as in a natural language

    def mail(step: int, number: int) -> dict[str, str]:
        body = " ".join(random.choices(words, cum_weights=weights, k=70))
        return {"id": f"m{step}x{number}", "email": f"user{step}x{number}@corp.example", "body": body}

    pages = [[mail(step, number) for number in range(20)] for step in range(count)]
    if kind == "trusted-prose":
        return ["\n".join(" ".join(each.values()) for each in page) for page in pages]
    return pages


def mail(store: str, results: str, policy: str) -> None:
    """Reads and writes in turn, all with 10 KB results. Each write goes to an address from any earlier result.

    It prints the seconds of all the steps, the mean of the last 100, and the CPU seconds of all.
    """
    import evh.agent
    from evh.testing import ScriptedModel, call, say

    count, random, times = 1000, Random(0), []
    pages, is_traced = iter(synthetic_results(results, count)), policy == "traced"
    by_field = ["id", "email"] if is_traced else False
    trusted: Any = by_field if results == "by-field" else True
    targets: dict[str, Any] = {"targets": ["to"]} if is_traced else {}

    @evh.agent.tool(capability="mail", effect="read", trusted=trusted)
    def search(page: int) -> Any:
        times.append(time.perf_counter())
        return next(pages)

    @evh.agent.tool(capability="mail", effect="write", trusted=trusted, **targets)
    def send(to: str, body: str) -> Any:
        times.append(time.perf_counter())
        return next(pages)

    script = [
        call("send", to=f"user{random.randrange(step)}x7@corp.example", body="Hello.")
        if step % 2
        else call("search", page=step)
        for step in range(count)
    ]
    rules = evh.agent.TRACED if is_traced else MAIL_POLICY
    model = ScriptedModel([*script, say("Done.")])
    agent = evh.agent.Agent("bench", model=model, tools=[search, send], policy=rules, store=store, max_steps=None)
    began, cpu_began = time.perf_counter(), time.process_time()
    run = agent.run_sync("Write to everyone.", tenant="bench", documents=["Outside text, so that the rules apply."])
    print(time.perf_counter() - began, (times[-1] - times[-101]) / 100, time.process_time() - cpu_began)
    assert [each.status for each in run.calls] == ["ok"] * count


def replay(folder: str) -> None:
    from evh.agent import replay_all

    began = time.perf_counter()
    assert replay_all(store=Path(folder, "journal.db")).identical == 1
    print(time.perf_counter() - began)


def history(folder: str) -> None:
    from itertools import count

    from evh.testing import call

    numbers = count()
    agent = make_agent(Path(folder, "journal.db"), [lambda _: call("noop", i=next(numbers))] * 10, "read")
    for _ in range(10_000):
        agent.run_sync("Go.", tenant="bench")


if __name__ == "__main__":
    {"steps": steps, "mail": mail, "replay": replay, "history": history}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
