"""Synthetic projects of a dataset owner: two months of records, with labels, runs, picks and a baseline."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.measure import evh, write_csv
from benchmarks.peers.make_data import CLASSES, passage, rng

Facts = dict[str, str]  # what fills the slots in a work's words

EXTRACT = "--extract 'Answer: (.*)'"
RULES = """\
- when: {outcome.state: open}
  skip: no verdict yet
- when: {outcome.comment: {matches: "(?i)fixed"}}
  label: [bug, infra]
- label_from: outcome.reason
"""
ADAPTER = """\
def call(item, params):
    return item.body + "\\nAnswer: bug"
"""
CONFIG = """\
provider: python
adapter: candidate.py
params: {model: rules-2}
scorers: [{type: match, extract: "Answer: (.*)"}]
"""


@dataclass(frozen=True)
class Records:
    """A shape of project. Its size is the number of items in each month."""

    usual: int
    unit: str = "items"
    characters: int = 300  # in a body
    reasoning: int = 20  # characters in an output, before its answer
    fields: int = 0  # beside the few that every shape has
    arms: int = 2  # recorded in production; one more is run

    def build(self, root: Path, size: int) -> Facts:
        rng.seed(size)
        arms = [f"arm{number}" for number in range(self.arms)]
        for name, text in {"rules.yaml": RULES, "candidate.py": ADAPTER, "candidate.yaml": CONFIG}.items():
            (root / name).write_text(text)
        for month in ("v1", "month"):
            self.freeze(root, month, size)
            evh(root, f"label-from-capture --dataset-id {month} --map rules.yaml --set outcomes")
        _flatten(root / "month.jsonl", root / "month.csv")
        for arm in arms:
            evh(root, f"arm-from-capture --dataset-id month --as {arm} --field {arm} {EXTRACT}")
        evh(root, "check --update --suite none --run month:candidate.yaml --labels outcomes")
        evh(root, "run-promote --run candidate --reason chosen")
        evh(root, "label-sheet --dataset-id month --out blank.csv")
        fill_in(root / "blank.csv", root / "filled.csv")
        evh(root, "label-import filled.csv --dataset-id month --set people --by bench")
        evh(root, f"pick --dataset-id month --item {' '.join(f'month-{n}' for n in range(0, size, 20))} --for v1")
        return {
            "item": f"month-{size - 1}",
            "arms": " ".join(f"new_{arm}={arm}" for arm in arms),
            "fields": " ".join(["service", "severity", *self._extra(0)]),
            "last_page": str((size + 49) // 50),
        }

    def freeze(self, root: Path, month: str, size: int) -> None:
        """Make a file, a capture and a dataset, all named `month`."""
        with (root / f"{month}.jsonl").open("w") as file:
            file.writelines(json.dumps(record) + "\n" for record in self._records(month, size))
        evh(root, f"capture --query path={month}.jsonl --capture {month}")
        evh(root, f"dataset-from-capture {month} --dataset-id {month}")

    def _records(self, month: str, size: int) -> Iterator[dict[str, Any]]:
        """Each arm errs on rows of its own. The month after v1 has services that v1 had not."""
        for number in range(size):
            answers = {
                f"arm{arm}": f"{passage(self.reasoning)}\nAnswer: {CLASSES[(number + (number % (5 + arm) == 0)) % 4]}"
                for arm in range(self.arms)
            }
            common = {"service": f"svc-{number % (17 if month == 'v1' else 20)}", "severity": number % 5}
            yield {
                "id": f"{month}-{number}",
                "body": f"{passage(self.characters)} ({month}/{number})",
                "fields": common | {"model": "rules-2"} | self._extra(number) | answers,
                "created_at": f"2026-10-{number % 28 + 1:02d}T{number % 24:02d}:{number % 60:02d}:00Z",
                "outcome": {
                    "state": "closed" if number % 11 else "open",
                    "comment": "Closing" if number % 13 else "Fixed in the last release",
                    "reason": CLASSES[number % 4],
                },
            }

    def _extra(self, number: int) -> dict[str, object]:
        """Choices, counts, measures, flags and short texts, in turn."""

        def value(at: int) -> object:
            return (f"kind-{number % (at + 2)}", number * at % 1000, rng.random(), number % 3 == 0, passage(30))[at % 5]

        return {f"f{at}": value(at) for at in range(self.fields)}


def _flatten(records: Path, table: Path) -> None:
    with records.open() as lines:
        rows = (
            {"id": each["id"], "body": each["body"], "expected": f"Answer: {each['outcome']['reason']}"}
            | each["fields"]
            for each in map(json.loads, lines)
        )
        write_csv(table, rows)


def fill_in(sheet: Path, filled: Path) -> None:
    """Label every row of a label sheet."""
    with sheet.open(newline="", encoding="utf-8-sig") as source:
        write_csv(filled, (row | {"label": CLASSES[at % 4]} for at, row in enumerate(csv.DictReader(source))))
