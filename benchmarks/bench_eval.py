"""`evh eval` in a new project, with every file saved and the sheet printed, beside pydantic-evals."""

import json
import random
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench_pages import CLASSES
from benchmarks.measure import EVH, PEERS, WORK, Row, peer_python, synthetic, timed, write_csv

PROJECT = WORK / "eval"
COLUMNS = ["--id", "id", "--input", "input", "--expected", "expected"]
ARMS = [f"arm{number}" for number in range(5)]
LIBRARY = """import evh, sys
evh.evaluate(sys.argv[1], input="input", expected="expected", output="output", project="eval")"""

afresh = partial(shutil.rmtree, PROJECT, ignore_errors=True)


def evaluate(file: Path, *flags: object, repeats: int = 3):
    return timed([EVH, "eval", file, *COLUMNS, *flags, "--project", PROJECT], before=afresh, repeats=repeats)


def reshaped(name: str, count: int, reshape) -> Path:
    """The synthetic items as a CSV of another shape."""
    path = WORK / f"{name}-{count}.csv"
    if not path.is_file():
        with synthetic("items", count).open() as lines:
            write_csv(path, (row for line in lines for row in reshape(json.loads(line))))
    return path


def five_arms(count: int) -> Path:
    """The synthetic items, with two fields and five arms that are each right about 85% of the time."""
    path = WORK / f"five-arms-{count}.jsonl"
    if not path.is_file():
        rng = random.Random(1)
        with synthetic("items", count).open() as lines, path.open("w") as out:
            for number, row in enumerate(map(json.loads, lines)):
                row |= {arm: row["expected"] if rng.random() < 0.8 else rng.choice(CLASSES) for arm in ARMS}
                print(json.dumps(row | {"team": f"t{number % 7}", "size": number % 7}), file=out)
    return path


def trials(item: dict[str, str]) -> list[dict[str, object]]:
    return [item | {"system": system, "trial": trial} for system in "ab" for trial in range(5)]


def rows() -> Iterator[Row]:
    yield Row("`evh --help`", timed([EVH, "--help"], repeats=9))
    yield Row("`evh eval --help`", timed([EVH, "eval", "--help"], repeats=9))
    for count, repeats in ((1_000, 7), (10_000, 5), (100_000, 3)):
        file = synthetic("items", count)
        ours = evaluate(file, "--output", "output", repeats=repeats)
        theirs = timed(
            [peer_python(), PEERS / "pydantic_evals_recorded.py", file, WORK / "report.json"], repeats=repeats
        )
        if "80.0%" not in ours.output or float(theirs.output) != 0.8:
            raise SystemExit(f"The two sides disagree:\n{ours.output}\n{theirs.output}")
        yield Row(f"Score {count:,} recorded outputs", ours, "pydantic-evals", theirs)
    yield Row(
        "The same again, reusing its files",
        timed([EVH, "eval", file, *COLUMNS, "--output", "output", "--project", PROJECT]),
    )
    yield Row("The same from Python", timed([sys.executable, "-c", LIBRARY, file], before=afresh))
    yield Row("`evh validate` on that", timed([EVH, "validate", "--project", PROJECT]))
    yield Row("Score 1,000,000", evaluate(synthetic("items", 1_000_000), "--output", "output", repeats=1))
    five = evaluate(five_arms(1_000_000), "--field", "team", "size", "--output", *ARMS, repeats=1)
    yield Row("Score 5 arms on 1,000,000", five)
    yield Row("The sheet of those", timed([EVH, "inspect", "--project", PROJECT]))
    for count in (1_000, 10_000):
        long = ["--output", "output", "--arm-by", "system", "--repeat-by", "trial"]
        yield Row(f"Long CSV, {count:,} items, 2 arms, 5 trials", evaluate(reshaped("trials", count, trials), *long))
    afresh()
