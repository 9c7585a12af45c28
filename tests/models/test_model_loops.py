# ruff: noqa: F811
import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evh.models import Message, Request, open_model

from support import model_servers as answers
from support.model_calls import QUESTION, no_vendor_variables, server  # noqa: F401
from support.model_servers import ModelServer

SCRIPT = """
import asyncio, sys
from concurrent.futures import ThreadPoolExecutor
from evh.models import Message, Request, open_model

def loaded():
    print(*sorted({"openai", "anthropic", "pydantic", "genai_prices", "aiohttp", "httpx2"} & sys.modules.keys()))

model, question = open_model(sys.argv[1]), Request([Message("user", "hi")])
loaded()
with ThreadPoolExecutor(4) as pool:
    list(pool.map(asyncio.run, [model.complete(question) for _ in range(8)]))
loop = asyncio.new_event_loop()
for step in (model.complete(question), model.aclose(), model.aclose(), model.complete(question), model.aclose()):
    loop.run_until_complete(step)
loop.close()
loaded()
"""


async def ask_all(model, prompts):
    replies = await asyncio.gather(*(model.complete(Request([Message("user", prompt)])) for prompt in prompts))
    return [reply.text for reply in replies]


def test_a_process_imports_only_what_it_needs_and_ends_without_warnings(server):
    line = [sys.executable, "-W", "always::ResourceWarning", "-c", SCRIPT, server.flag]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, len(server.requests)) == (0, "", 10)
    before, after = done.stdout.splitlines()
    needed = {"openai": {"aiohttp"}, "anthropic": {"anthropic", "aiohttp", "httpx2", "pydantic"}}
    assert (before, set(after.split())) == ("", needed[server.provider])


def test_threads_with_their_own_loops_share_a_model(server):
    server.script = lambda seen: seen.prompt
    model = open_model(server.spec())
    batches = [[f"{batch}.{item}" for item in range(5)] for batch in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda batch: asyncio.run(ask_all(model, batch)), batches)) == batches


@pytest.mark.parametrize("concurrency", [3, 150])
def test_exactly_as_many_calls_as_asked_are_in_flight(concurrency):
    together = threading.Barrier(concurrency, timeout=60)

    def answer(seen):
        together.wait()
        return answers.says("ok", delay=0.05)

    with ModelServer(answer) as running:
        asyncio.run(ask_all(open_model(running.spec(), concurrency=concurrency), ["x"] * 2 * concurrency))
    assert running.most_at_once == concurrency


def test_a_cancelled_call_frees_its_place(server):
    server.script = [answers.hangs(), "bug"]
    model = open_model(server.spec(), concurrency=1)

    async def cancel_then_ask():
        first = asyncio.create_task(model.complete(QUESTION))
        while not server.requests:
            await asyncio.sleep(0.01)
        first.cancel()
        return await model.complete(QUESTION), first.cancelled()

    reply, was_cancelled = asyncio.run(cancel_then_ask())
    assert (reply.text, was_cancelled) == ("bug", True)
