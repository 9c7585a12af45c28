"""The loop over the real providers' wire, against loopback servers."""

import subprocess
import sys
from pathlib import Path

import pytest

from evh.agent import replay
from evh.models import open_model
from evh.project import Refused

from support.agents import Desk, codes
from support.model_calls import no_vendor_variables, server  # noqa: F401
from support.model_servers import calls, quota_exhausted


def test_native_tool_calls_drive_the_loop_and_a_failure_can_be_resumed(server):  # noqa: F811
    server.script = [calls("order", {"symbol": "ACME", "cents": 500}), quota_exhausted(), "Bought."]
    desk = Desk()
    agent = desk.agent(model=open_model(server.spec(price={"input": 1, "output": 2})), max_cost=1)
    run = agent.run_sync("Buy.", tenant="acme")
    assert (run.status, run.reason) == ("failed", "ModelUnusable")
    run = agent.resume_sync(run.trace_id, tenant="acme")
    assert (run.answer, codes(run), float(run.cost)) == ("Bought.", ["ok"], 28e-6)
    assert (server.requests[-1].prompt, len(server.requests[0].body["tools"])) == ("placed", 2)
    assert "idempotency_key" not in str(server.requests[0].body)
    assert replay(run.trace_id, **desk.place).identical


def test_runs_from_several_threads_leave_no_connection_open_at_exit(server):  # noqa: F811
    code = f"""
from concurrent.futures import ThreadPoolExecutor
from evh.agent import Agent
from evh.models import open_model
agent = Agent("a", model=open_model({server.flag!r}), store=":memory:")
print({{run.answer for run in ThreadPoolExecutor(3).map(lambda _: agent.run_sync("Go.", tenant="t"), range(9))}})"""
    line = [sys.executable, "-W", "error::ResourceWarning", "-c", code]
    done = subprocess.run(line, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{'ok'}\n", "")


@pytest.mark.parametrize(
    "drive", ["for _ in range(3): make().run_sync('Go.', tenant='t'); gc.collect()", "run(main())"]
)
def test_an_agent_that_is_dropped_closes_its_models_connections(server, drive):  # noqa: F811
    code = f"""
import atexit, gc
from asyncio import run, sleep
atexit.register(lambda: print(len(wire._unclosed)))
from evh.agent import Agent
from evh.models import open_model, wire
def make():
    return Agent("a", model=open_model({server.flag!r}), store=":memory:")
async def main():
    for _ in range(3):
        await make().run("Go.", tenant="t")
        gc.collect()
        await sleep(0.1)
{drive}"""
    done = subprocess.run([sys.executable, "-W", "error::ResourceWarning", "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr, len(server.requests)) == ("0\n", "", 3)


def test_a_generator_that_is_dropped_between_runs_finishes_closing_at_exit():
    code = """
import asyncio
from evh.agent.gate.sync_async import blocking, run_blocking
async def connection():
    try:
        yield
    finally:
        await asyncio.sleep(0.01)
        print("closed")
held = connection()
async def use():
    await anext(held)
run_blocking(blocking(use, None))
del held"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("closed\n", "")


def test_a_name_that_only_resembles_a_priced_model_cannot_have_a_money_limit():
    Desk().agent(model=open_model("anthropic:claude-sonnet-4-5"), max_cost=1)
    with pytest.raises(Refused, match="no known price"):
        Desk().agent(model=open_model("anthropic:claude-sonnet-4-5-made-up"), max_cost=1)
