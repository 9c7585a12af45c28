"""`evh eval` with each kind of scorer, on short synthetic outputs and on long ones that reason before they answer."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_eval import afresh, evaluate
from benchmarks.measure import WORK, Row, synthetic

COUNT = 100_000
ENDINGS = [
    "So she is left with {n} apples.",
    "The answer is **{n:,}**.\n\nI checked it in 2 ways.",
    "Therefore the total is $\\boxed{{{n}}}$.",
    "#### {n}",
    "That comes to ${n:,}.00 in all.",
]


def long_outputs() -> Path:
    """About 800 characters each, with a sum on every line, and one of several endings. Four in five are right."""
    path = WORK / f"long-outputs-{COUNT}.jsonl"
    if not path.is_file():
        draw = random.Random(0)
        with path.open("w") as file:
            for number in range(COUNT):
                pairs = [(draw.randrange(99), draw.randrange(99)) for _ in range(12)]
                steps = [
                    f"She then buys {a} boxes of {b}, which makes {a} * {b} = {a * b} more apples." for a, b in pairs
                ]
                expected = draw.randrange(10_000)
                ending = draw.choice(ENDINGS).format(n=expected + (number % 5 == 0))
                row = {"id": number, "input": f"Sum {number}", "expected": str(expected)}
                print(json.dumps(row | {"output": "\n".join([*steps, ending])}), file=file)
    return path


def rows() -> Iterator[Row]:
    yield Row(f"`match` on {COUNT:,} plain outputs", evaluate(synthetic("items", COUNT), "--output", "output"))
    match = evaluate(long_outputs(), "--output", "output")
    number = evaluate(long_outputs(), "--output", "output", "--scorer", "number")
    if "80.0%" not in number.output:
        raise SystemExit(f"`number` misread the outputs:\n{number.output}")
    yield Row(f"`number` on {COUNT:,} long outputs", number, "`match` on the same", match)
    afresh()
