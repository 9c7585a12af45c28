"""An export and the static catalog of a file that was edited and evaluated many times."""

import contextlib
import io
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_pages import CLASSES, written
from benchmarks.measure import WORK, Row, evh, write_csv
from evh import cli

# Versions and rows: the usual size, a tenth of it in each way, and ten times as many rows in all.
SIZES = ((100, 2_000), (10, 2_000), (100, 200), (20, 100_000))
EDITS = 5  # rows of each version that differ from the one before


def rows() -> Iterator[Row]:
    for versions, items in SIZES:
        for command in ("export", "catalog"):
            yield from written(command, f"{versions} versions of {items:,} rows", project(versions, items))
    versions, items = SIZES[0]
    yield from written("export", f"{versions} hidden versions of {items:,} rows", hidden(project(versions, items)))


def project(versions: int, items: int) -> Path:
    root = WORK / f"versions-{versions}-{items}"
    if not (done := root / "done").is_file():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        rng = random.Random(1)
        tickets = [_ticket(rng, number) for number in range(items)]
        columns = ["--id", "id", "--input", "input", "--expected", "expected", "--output", "old", "new"]
        for _ in range(versions):
            for number in rng.sample(range(items), EDITS):
                tickets[number] = _ticket(rng, number)
            tickets[rng.randrange(items)]["expected"] = rng.choice(CLASSES)
            write_csv(root / "tickets.csv", iter(tickets))
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
                if cli.main(["eval", str(root / "tickets.csv"), *columns, "--project", str(root)]):
                    raise SystemExit(errors.getvalue())
        done.touch()
    return root


def hidden(original: Path) -> Path:
    root = original.with_name(f"{original.name}-hidden")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(original, root)
    evh(root, "dataset-hide tickets")
    return root


def _ticket(rng: random.Random, number: int) -> dict[str, str]:
    truth = rng.choice(CLASSES)
    answers = {arm: truth if rng.random() < 0.8 else rng.choice(CLASSES) for arm in ("old", "new")}
    text = f"Ticket {number}: order {rng.randrange(10**6)} has not arrived, and I was charged twice"
    return {"id": f"t{number}", "input": text, "expected": truth, **answers}
