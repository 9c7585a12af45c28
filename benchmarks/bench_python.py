"""`evh.evaluate` on rows in memory with functions as arms, beside pydantic-evals."""

import statistics
import sys
from collections.abc import Iterator
from math import isclose

from benchmarks.measure import PEERS, Cost, Row, peer_python, synthetic, timed

REPEATS = 5


def script(tool: str, count: int, arms: int) -> list[object]:
    python = sys.executable if tool == "evh" else peer_python()
    return [python, PEERS / "in_memory.py", tool, synthetic("items", 10_000), count, arms]


def calls_alone(line: list[object]) -> tuple[Cost, Cost]:
    """The first call of a process and the second, without the imports before them."""
    printed = [timed([*line, "again"], repeats=1).output.split() for _ in range(REPEATS)]
    first, second = (statistics.median(float(words[at]) for words in printed) for at in (1, 2))
    return Cost(first), Cost(second)


def rows() -> Iterator[Row]:
    for count, arms in ((20, 1), (10_000, 1), (10_000, 2)):
        lines = [script(tool, count, arms) for tool in ("evh", "pydantic-evals")]
        ours, theirs = (timed(line, repeats=REPEATS) for line in lines)
        if not isclose(float(ours.output.split()[0]), float(theirs.output.split()[0])):
            raise SystemExit(f"The two sides disagree:\n{ours.output}\n{theirs.output}")
        work = "one function, one scorer" if arms == 1 else "two functions, two scorers"
        yield Row(f"{count:,} items in memory, {work}", ours, "pydantic-evals", theirs)
        (our_first, our_second), (their_first, their_second) = map(calls_alone, lines)
        yield Row("The call alone", our_first, "pydantic-evals", their_first)
        yield Row("A second call", our_second, "pydantic-evals", their_second)
