"""The pages, the catalog and an export, at the usual size and at ten times it."""

import json
import random
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import EVH, WORK, Cost, Row, evh, synthetic, timed, typical
from benchmarks.servers import START, visit_pages

CLASSES = ("bug", "noise", "duplicate", "infra")
REPEATS = 3
FIRST = "start the server and show the sheet"
# Each is asked once of a fresh server, in this order, so none is answered from memory.
STEPS = {
    "next page": "sheet?page=2",
    "a signal as a filter": "sheet?signal=disagree",
    "a field as a filter": "sheet?where=team:t3",
    "a filter that keeps most rows": "sheet?where=team!=t3",
    "sorted by a run": "sheet?sort=arm2",
    "a far page": "sheet?page=190",
    "one item": "item?id=item-0009000",
    "the overview": "",
    "the whole CSV": "sheet.csv",
}


def rows() -> Iterator[Row]:
    for items in (10_000, 100_000):
        yield from pages(f"{items:,} items, 5 runs", project(items, 5), STEPS)
        yield from written("export", f"{items:,} items, 5 runs", project(items, 5))
    first_three = dict(list(STEPS.items())[:3])
    yield from pages("100,000 hidden items, 5 runs", project(100_000, 5, hidden=True), first_three)
    yield from pages("10,000 items, one output of 10 MB", project(10_000, 5, huge=True), first_three)
    for items in (1_000, 10_000):
        yield from written("catalog", f"{items:,} items, 50 runs", project(items, 50))


def project(items: int, runs: int, *, hidden: bool = False, huge: bool = False) -> Path:
    root = WORK / f"pages-{items}-{runs}{'-hidden' * hidden}{'-huge' * huge}"
    if not (done := root / "done").is_file():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        rng, arms = random.Random(1), [f"arm{n}" for n in range(runs)]
        with synthetic("items", items).open() as lines, (file := root / "rows.jsonl").open("w") as out:
            for number, row in enumerate(map(json.loads, lines)):
                row |= {arm: row["expected"] if rng.random() < 0.8 else rng.choice(CLASSES) for arm in arms}
                row |= {"team": f"t{number % 7}", "size": number % 7}
                print(json.dumps(row | ({"arm1": "word " * 2_000_000} if huge and number == 3 else {})), file=out)
        columns = ["--id", "id", "--input", "input", "--expected", "expected", "--field", "team", "size"]
        for words in [["eval", file, *columns, "--output", *arms], *[["dataset-hide", "rows"]] * hidden]:
            evh(root, *words)
        done.touch()
    return root


def pages(size: str, root: Path, steps: dict[str, str]) -> Iterator[Row]:
    if "hidden" in root.name:  # Only its numbers can be filtered by.
        steps = {work: path.replace("team:t3", "size:3") for work, path in steps.items()}
    visits = [visit_pages(root, {FIRST: "sheet", **steps}, _check) for _ in range(REPEATS)]
    first = [Cost(visit[START].seconds + visit[FIRST].seconds, visit[START].megabytes) for visit in visits]
    yield Row(f"Pages, {size}: {FIRST}", typical(first))
    for work in steps:
        yield Row(f"Pages, {size}: {work}", Cost(typical([visit[work] for visit in visits]).seconds))


def _check(path: str, reply: bytes) -> None:
    if path.partition("?")[0] == "sheet" and reply.count(b"data-row=") != 50:
        raise SystemExit(f"{path} did not give a page of rows")


def written(command: str, size: str, root: Path) -> Iterator[Row]:
    out = WORK / f"pages-{command}"
    afresh = partial(shutil.rmtree, out, ignore_errors=True)
    cost = timed([EVH, command, "--out", out, "--project", root, "--json"], before=afresh, repeats=REPEATS)
    made = json.loads(cost.output)
    yield Row(f"`evh {command}`, {size} ({made['files']:,} files, {made['bytes'] / 1e6:,.0f} MB)", cost)
