"""The pages, the catalog and an export, at the usual size and at ten times it."""

import json
import random
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import EVH, WORK, Cost, Row, evh, synthetic, timed, typical
from benchmarks.servers import START, call_tools, visit_pages
from evh.views import Selection, open_sheet

CLASSES = ("bug", "noise", "duplicate", "infra")
RECORDED = {"--score-from": "score", "--cost": "cost", "--latency": "latency"}
COLUMNS = ("--id", "id", "--input", "input", "--expected", "expected", "--field", "team", "size")
REPEATS = 3
FIRST = "start the server and show the sheet"
# Each is asked once of a fresh server, in this order, so none is answered from memory.
STEPS = {
    "next page": "sheet?page=2",
    "a signal as a filter": "sheet?signal=disagree",
    "a field as a filter": "sheet?where=team:t3",
    "a filter that keeps most rows": "sheet?where=team!=t3",
    "the rows that got worse": "sheet?worse=1",
    "a first search": "sheet?search=bug",
    "a later search": "sheet?search=noise+infra",
    "sorted by a run": "sheet?sort=arm2",
    "a far page": "sheet?page=190",
    "one item": "item?id=item-0009000",
    "an item among the rows that got worse, sorted": "item?id=item-0009000&worse=1&sort=arm3",
    "the next such item, with its changes": "item?id=item-0009001&worse=1&sort=arm3&diff=baseline",
    "the overview": "",
    "the whole CSV": "sheet.csv",
}
GRADED_STEPS = {
    "a filter that keeps most rows": "sheet?where=team!=t3",
    "the rows that cost more, with their slices": "sheet?scorer=cost&worse=1",
    "the figures for each label": "sheet?by=expected",
}
# The same for MCP's `get_sheet`. Every sheet has its slices, so the first one pays for splitting the items.
CALLS: dict[str, dict[str, object]] = {
    "the first sheet, with its slices": {},
    "the rows that got worse": {"worse": True},
    "the rows that one arm won": {"better": True, "arm": "arm2", "counted": True},
    "a cell of the confusion table": {"arm": "arm2", "truth": "bug", "answer": "noise"},
    "a first search": {"search": "bug"},
    "a later search": {"search": "noise infra"},
    "a label as a filter, with its slices": {"where": ["expected:bug"]},
    "a filter that keeps most rows, with its slices": {"where": ["team!=t3"]},
}


def rows() -> Iterator[Row]:
    for items in (10_000, 100_000):
        yield from pages(f"{items:,} items, 5 runs", project(items, 5), STEPS)
        yield from tools(f"{items:,} items, 5 runs", project(items, 5))
        yield slices_alone(f"{items:,} items, 5 runs", project(items, 5))
        yield from written("export", f"{items:,} items, 5 runs", project(items, 5))
    yield from pages("100,000 items, 5 runs, graded, with costs", project(100_000, 5, graded=True), GRADED_STEPS)
    first_three = dict(list(STEPS.items())[:3])
    yield from pages("100,000 hidden items, 5 runs", project(100_000, 5, hidden=True), first_three)
    for hidden in (False, True):
        size = f"10,000 open items beside 100,000 {'hidden' if hidden else 'open'} ones"
        yield from pages(size, beside(project(100_000, 5, hidden=hidden)), {}, first="sheet?dataset=other")
    yield from pages("10,000 items, one output of 10 MB", project(10_000, 5, huge=True), first_three)
    for items in (1_000, 10_000):
        yield from written("catalog", f"{items:,} items, 50 runs", project(items, 50))


def project(items: int, runs: int, *, hidden: bool = False, huge: bool = False, graded: bool = False) -> Path:
    root = WORK / f"pages-{items}-{runs}{'-hidden' * hidden}{'-huge' * huge}{'-graded' * graded}"
    if not (done := root / "done").is_file():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        rng, arms = random.Random(1), [f"arm{n}" for n in range(runs)]
        with synthetic("items", items).open() as lines, (file := root / "rows.jsonl").open("w") as out:
            for number, row in enumerate(map(json.loads, lines)):
                row |= {arm: row["expected"] if rng.random() < 0.8 else rng.choice(CLASSES) for arm in arms}
                row |= {"team": f"t{number % 7}", "size": number % 7}
                if graded:
                    row |= {f"{arm} {kind}": rng.random() for arm in arms for kind in RECORDED.values()}
                print(json.dumps(row | ({"arm1": "word " * 2_000_000} if huge and number == 3 else {})), file=out)
        columns = list(COLUMNS)
        if graded:
            for flag, kind in RECORDED.items():
                columns += [flag, *(f"{arm} {kind}" for arm in arms)]
        for words in [["eval", file, *columns, "--output", *arms], *[["dataset-hide", "rows"]] * hidden]:
            evh(root, *words)
        done.touch()
    return root


def beside(original: Path) -> Path:
    """A copy of a project, with a dataset `other` that shares no text with it."""
    root = original.with_name(f"{original.name}-beside")
    if not (done := root / "done-beside").is_file():
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(original, root)
        with (project(10_000, 5) / "rows.jsonl").open() as lines, (file := root / "other.jsonl").open("w") as out:
            for row in map(json.loads, lines):
                print(json.dumps(row | {"input": " ".join(reversed(row["input"].split()))}), file=out)
        evh(root, "eval", file, *COLUMNS, "--output", *(f"arm{n}" for n in range(5)))
        done.touch()
    return root


def pages(size: str, root: Path, steps: dict[str, str], first: str = "sheet") -> Iterator[Row]:
    if "hidden" in root.name:  # Only its numbers can be filtered by.
        steps = {work: path.replace("team:t3", "size:3") for work, path in steps.items()}
    visits = [visit_pages(root, {FIRST: first, **steps}, _check) for _ in range(REPEATS)]
    starts = [Cost(visit[START].seconds + visit[FIRST].seconds, visit[START].megabytes) for visit in visits]
    yield Row(f"Pages, {size}: {FIRST}", typical(starts))
    for work in steps:
        yield Row(f"Pages, {size}: {work}", Cost(typical([visit[work] for visit in visits]).seconds))


def tools(size: str, root: Path) -> Iterator[Row]:
    calls = {work: ("get_sheet", arguments) for work, arguments in CALLS.items()}
    visits = [call_tools(root, calls) for _ in range(REPEATS)]
    for work in calls:
        yield Row(f"MCP, {size}: {work}", Cost(typical([visit[work] for visit in visits]).seconds))


def slices_alone(size: str, root: Path) -> Row:
    """What the slices add to the first sheet."""
    costs = []
    for _ in range(REPEATS):
        inspector = open_sheet(project=root)
        inspector.sheet(Selection(slices=False))
        began = time.perf_counter()
        found = inspector.sheet().slices
        costs.append(Cost(time.perf_counter() - began))
        if not found or not found.tested:
            raise SystemExit("No slice was looked at")
    return Row(f"Python, {size}: the first slices", typical(costs))


def _check(path: str, reply: bytes) -> None:
    if path.partition("?")[0] == "sheet" and reply.count(b"data-row=") != 50:
        raise SystemExit(f"{path} did not give a page of rows")


def written(command: str, size: str, root: Path) -> Iterator[Row]:
    out = WORK / f"pages-{command}"
    afresh = partial(shutil.rmtree, out, ignore_errors=True)
    cost = timed([EVH, command, "--out", out, "--project", root, "--json"], before=afresh, repeats=REPEATS)
    made = json.loads(cost.output)
    yield Row(f"`evh {command}`, {size} ({made['files']:,} files, {made['bytes'] / 1e6:,.0f} MB)", cost)
