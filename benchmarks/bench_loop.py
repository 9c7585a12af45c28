"""The demo, capturing a journal, and an agent as an arm."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import EVH, WORK, Row, timed
from evh.agent import open_store
from evh.execution.plugins import load_module

PROJECT = WORK / "loop"
AGENT = """
from evh.agent import Agent, tool
from evh.testing import ScriptedModel, call, say

@tool(capability="notes:read", effect="read")
def read_note(number: int) -> str:
    return "A synthetic note. " * 20

model = ScriptedModel([call("read_note", number=1), say("Read.")])
agent = Agent("reader", model=model, tools=[read_note], store=":memory:")
"""

afresh = partial(shutil.rmtree, PROJECT, ignore_errors=True)


def journal(count: int) -> Path:
    path, made = WORK / f"journal-{count}.db", WORK / f"journal-{count}.made"
    if not made.is_file():
        for stale in WORK.glob(f"{path.name}*"):
            stale.unlink()
        with open_store(path) as store:
            store.query("PRAGMA synchronous = OFF")  # This only makes the input; nothing here is timed.
            agent = load_module(WORK / "reader.py").agent.copy(store=store)
            for number in range(count):
                agent.run_sync(f"Read note {number}.", tenant="bench")
        made.touch()
    return path


def rows() -> Iterator[Row]:
    yield Row("`evh demo`", timed([EVH, "demo", PROJECT], before=afresh))
    (WORK / "reader.py").write_text(AGENT)
    (WORK / "reader.yaml").write_text("provider: agent\nagent: reader.py:agent\n")
    here = ["--project", PROJECT]
    for count in (10_000, 100_000):
        capture = [
            EVH,
            "capture",
            "--importer",
            "journal",
            "--query",
            f"store={journal(count)}",
            "--capture",
            "c",
            *here,
        ]
        yield Row(f"Capture all of a journal of {count:,} runs", timed(capture, before=afresh, repeats=1))
        yield Row("Capture 1 in 100 of them", timed([*capture, "--sample-rate", 0.01], before=afresh))
        timed([EVH, "dataset-from-capture", "c", "--dataset-id", "d", *here], repeats=1)
        yield Row(
            "Run the agent as an arm on that sample", timed([EVH, "run", "--config", "reader.yaml", "--fresh", *here])
        )
    afresh()
