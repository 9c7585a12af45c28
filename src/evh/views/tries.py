"""Every try behind a sheet, in memory: what a data frame and an assertion are made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from evh.datasets import Item
from evh.datasets.dataset import Keys
from evh.labels import Accepts
from evh.labels.design import ItemDesign, item_design
from evh.project.ids import written_id
from evh.runs import Scorecard
from evh.runs.item_index import ItemIndex
from evh.scoring import Output, Score
from evh.views.columns import Column
from evh.views.run_table import RunTable

_LEADING = ("id", "arm", "repeat", "input", "expected", "output")
_OF_AN_OUTPUT = ("status", "error", "cost", "latency")


@dataclass(frozen=True)
class ArmTries:
    """One arm's outputs, and their scores by each scorer, in the dataset's order."""

    outputs: list[Output]
    scores: dict[str, list[Score]]
    index: ItemIndex
    is_recorded: bool
    is_partial: bool

    def was_spared(self, position: int) -> bool:
        """Whether an item was left out by a limit or an early stop."""
        return self.is_partial and not self.index.lines(position)

    def item_means(self, scorer: str) -> list[float | None]:
        """Each item's score, averaged over its repeats."""
        return self.index.means([each.score for each in self.scores[scorer]])


@dataclass(frozen=True)
class Tries:
    """It holds no file open and reads none, so it outlasts its project.

    Attributes:
        items: All the dataset's items.
        keys: Their ids and hashes.
        labels: Each item's accepted answers, if there are labels.
        arms: By the name that the sheet gives each.
        scorecard: What they were measured by.
        in_subset: The positions of the items that the sheet's figures cover.
        item_design: How the items were drawn, if they are weighted.
        label_design: The same for figures that need the labels.
    """

    items: list[Item]
    keys: Keys
    labels: Sequence[Accepts | None] | None
    arms: dict[str, ArmTries]
    scorecard: Scorecard
    in_subset: Sequence[int]
    item_design: ItemDesign | None
    label_design: ItemDesign | None

    @classmethod
    def read(cls, run_table: RunTable, in_subset: Sequence[int]) -> "Tries":
        """Read all that a run table has."""
        items = list(chain.from_iterable(run_table.dataset.item_batches()))
        arms = {column.name: _read_arm(run_table, column) for column in run_table.columns}
        labels = run_table.labels.column if run_table.labels else None
        of_items, of_labels = (
            item_design(run_table.project, run_table.dataset, each) for each in (None, run_table.labels)
        )
        return cls(items, run_table.dataset.keys, labels, arms, run_table.scorecard, in_subset, of_items, of_labels)

    def expected(self, position: int) -> Any:
        """An item's right answer, or a list where several are accepted."""
        accepts = self.labels[position] if self.labels else None
        return accepts[0] if accepts and len(accepts) == 1 else accepts

    @property
    def number_columns(self) -> list[str]:
        """Those of the table's columns that hold numbers, even where every value is missing."""
        return [*(_heading(spec.name) for spec in self.scorecard.scorers), "cost", "latency"]

    def columns(self) -> dict[str, list[Any]]:
        """A table with a row for each item, arm and try."""
        rows = [
            (position, name, arm, line)
            for position in self.in_subset
            for name, arm in self.arms.items()
            for line in arm.index.lines(position)
        ]
        items = [self.items[position] for position, *_ in rows]
        outputs = [arm.outputs[line] for _, _, arm, line in rows]
        table: dict[str, list[Any]] = {
            "id": [written_id(item.id) for item in items],
            "arm": [name for _, name, _, _ in rows],
            "repeat": [output.repeat for output in outputs],
            "input": [item.body for item in items],
            "expected": [self.expected(position) for position, *_ in rows],
            "output": [output.output for output in outputs],
        }
        for spec in self.scorecard.scorers:
            scores = [arm.scores[spec.name][line] for _, _, arm, line in rows]
            heading = _heading(spec.name)
            table[heading] = [score.score for score in scores]
            table[f"{heading}_reason"] = [score.reason or score.fault for score in scores]
        table |= {key: [getattr(output, key) for output in outputs] for key in _OF_AN_OUTPUT}
        for field in dict.fromkeys(chain.from_iterable(item.fields for item in items)):
            table[f"fields.{field}" if field in table else field] = [item.fields.get(field) for item in items]
        return table


def _heading(scorer: str) -> str:
    return f"scores.{scorer}" if scorer in (*_LEADING, *_OF_AN_OUTPUT) else scorer


def _read_arm(run_table: RunTable, column: Column) -> ArmTries:
    batches = {spec.name: column.reader.batches(spec, run_table.labels) for spec in column.scorers}
    scores = {name: list(chain.from_iterable(each)) for name, each in batches.items()}
    column.index.positions  # noqa: B018 - It is read from a file when first asked for.
    run = column.run
    return ArmTries(list(run.lines("outputs", Output)), scores, column.index, bool(run.config.recording), run.partial)
