"""pydantic-evals on a live task, with its report saved: pydantic_evals_live.py ITEMS OUT CONCURRENCY TASK

TASK is a chat server's URL, or the name of a function below. It prints how many cases ran and the share that passed.
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"

import anyio.to_thread
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter

items, out, concurrency, task = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]


def plain(_):
    return "bug"


def slow(_):
    time.sleep(0.05)
    return "bug"


async def waiting(_):
    await asyncio.sleep(0.05)
    return "bug"


async def evaluate(function):
    anyio.to_thread.current_default_thread_limiter().total_tokens = concurrency  # Else a plain task gets 40 threads.
    with items.open() as lines:
        cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in map(json.loads, lines)]
    dataset = Dataset(name="live", cases=cases, evaluators=[EqualsExpected()])
    report = await dataset.evaluate(function, max_concurrency=concurrency, progress=False)
    out.write_bytes(EvaluationReportAdapter.dump_json(report))
    print(len(report.cases), report.averages().assertions)


async def evaluate_server():
    import openai

    async with openai.AsyncOpenAI(base_url=task, api_key="none", http_client=openai.DefaultAioHttpClient()) as client:

        async def chat(text):
            reply = await client.chat.completions.create(model="mock", messages=[{"role": "user", "content": text}])
            return reply.choices[0].message.content

        await evaluate(chat)


asyncio.run(evaluate_server() if "://" in task else evaluate({f.__name__: f for f in (plain, slow, waiting)}[task]))
