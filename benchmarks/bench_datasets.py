"""Every command of a dataset owner's month, on 1,000 and 100,000 synthetic items with five runs."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import EVH, WORK, Row, evh, synthetic, timed
from benchmarks.surface.projects import RULES, fill_in

SIZES = (1_000, 100_000)
ARMS = ("production", "a", "b", "c", "d")
CLASSES = ("bug", "noise", "duplicate", "infra")
PICKS = 50
PROJECT = WORK / "datasets"
DATA = PROJECT / "data"

SHEET = ("inspect", "--dataset-id", "month", "--runs", ",".join(ARMS), "--labels", "outcomes")
EVERY_SIGNAL = (*SHEET, "--wrong-against", "outcomes", "--disagree", "--split", "--new-vs", "v1")


def write_month(path: Path, count: int, month: int) -> None:
    """Each arm errs on rows of its own. The second month has new bodies, and services that the first had not."""
    with synthetic("items", count).open() as source, path.open("w") as out:
        for number, line in enumerate(source):
            item = json.loads(line)
            answers = {arm: CLASSES[(number + (number % (5 + at) == 0)) % 4] for at, arm in enumerate(ARMS)}
            record = {
                "id": f"{month}-{item['id']}",
                "body": f"{item['input']} ({month}/{number})",
                "fields": {"service": f"svc-{number % (17 + 3 * month)}", "severity": number % 5, **answers},
                "created_at": f"2026-1{month}-{number % 28 + 1:02d}T{number % 24:02d}:{number % 60:02d}:00Z",
                "outcome": {
                    "state": "closed" if number % 11 else "open",
                    "comment": "Closing" if number % 13 else "Fixed in the last release",
                    "reason": item["expected"],
                },
            }
            print(json.dumps(record), file=out)


def line(*words: object) -> list[str]:
    return [str(word) for word in (EVH, *words, "--project", PROJECT)]


def month(count: int) -> Iterator[Row]:
    def row(work: str, *words: object, makes: tuple[str, ...] = (), picks: int | None = None) -> Row:
        def undo() -> None:
            for made in makes:
                shutil.rmtree(DATA / made, ignore_errors=True)
            if picks is not None:
                for path in sorted(DATA.glob("picks/*"))[picks:]:
                    path.unlink()

        return Row(f"{count:,} items: {work}", timed(line(*words), before=undo))

    def command(*words: object, makes: tuple[str, ...] = (), picks: int | None = None) -> Row:
        return row(str(words[0]), *words, makes=makes, picks=picks)

    source, rules, sheet, filled = (PROJECT / name for name in ("month.jsonl", "rules.yaml", "sheet.csv", "done.csv"))
    rules.write_text(RULES)
    for number, name in enumerate(("v1", "month")):
        write_month(source, count, number)
        evh(PROJECT, "capture", "--query", f"path={source}", "--capture", name)
    evh(PROJECT, "dataset-from-capture", "v1", "--dataset-id", "v1")
    evh(PROJECT, "label-from-capture", "--dataset-id", "v1", "--map", rules, "--set", "outcomes")
    on = ("--dataset-id", "month")

    yield command("dataset-from-capture", "month", *on, makes=("datasets/month",))
    yield command("dataset-create", "--source", source, "--dataset-id", "ready", makes=("datasets/ready",))
    yield command("dataset-split", "ready", "--test", 0.2, makes=("datasets/ready_validation", "datasets/ready_test"))
    yield command("label-from-capture", *on, "--map", rules, "--set", "outcomes", makes=("labels/month/outcomes",))
    for arm in ARMS:
        evh(PROJECT, "arm-from-capture", *on, "--as", arm, "--field", arm)

    yield row("the sheet", *SHEET)
    yield row("the sheet, every signal", *EVERY_SIGNAL, "--sort", "signals")
    yield row("the sheet, by service", *SHEET, "--by", "service")
    yield row("the sheet as CSV, every row", *SHEET, "--csv", PROJECT / "all.csv")
    yield row("pick --suggest", "pick", "--suggest", 20, *on, "--labels", "outcomes", "--for", "v1")
    yield row("label-sheet, disagreements", "label-sheet", *on, "--items", "disagree", "--out", sheet, "--force")
    yield row("label-sheet, every row", "label-sheet", *on, "--out", sheet, "--force")
    fill_in(sheet, filled)
    yield command("label-import", filled, *on, "--set", "people", "--by", "bench", makes=("labels/month/people",))
    yield command("label-from-run", *on, "--run", "a", "--set", "model", makes=("labels/month/model",))

    many = [f"1-item-{number:07d}" for number in range(min(count, 50_000))]
    yield row(f"pick, {len(many):,} ids", "pick", *on, "--item", *many, picks=0)
    ids = [f"1-item-{number:07d}" for number in range(0, count, count // PICKS)]
    yield command("pick", *on, "--item", *ids, "--for", "v1", picks=0)
    for listing in ("datasets", "labels", "picks"):
        yield command(listing)
    yield command("dataset-extend", "v1", "--dataset-id", "v2", "--picks", makes=("datasets/v2",), picks=1)
    joined = ("--labels", "month/people,v1/outcomes")
    yield command("reference-promote", "--dataset-id", "v2", *joined, "--reason", "A benchmark", makes=("references",))


def rows() -> Iterator[Row]:
    for count in SIZES:
        shutil.rmtree(PROJECT, ignore_errors=True)
        PROJECT.mkdir()
        yield from month(count)
    shutil.rmtree(PROJECT)
