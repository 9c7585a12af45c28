"""The draw of a label sheet: its strata, and the rows drawn from each. The import copies it into the label set."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from evh.datasets import Dataset
from evh.project import Project
from evh.project.folder import Draft
from evh.project.hashing import hash_value
from evh.project.manifests import Link, Manifest
from evh.project.sampling import DRAWN, DrawnRow, SampleDesign, Stratum

STRATA = "strata"  # the role of the file that has each item's stratum, in the dataset's order
DRAW_DIGITS = 12


class LabelDraw(Manifest, kw_only=True):
    """Named DATASET/ID. Its sheet's keys end with the ID."""

    NOUN: ClassVar[str] = "label draw"
    FOLDER: ClassVar[str] = "draws"
    FILE: ClassVar[str] = "draw.json"
    DEPTH: ClassVar[int] = 2
    STORED_APART: ClassVar[tuple[str, ...]] = ("created_at",)

    dataset: Link
    design: SampleDesign


class Draw(NamedTuple):
    """Which of a dataset's items were drawn, and how.

    Attributes:
        design: The strata's sizes and chances.
        strata: Each item's place among them, or None if it was outside the population, as picked items are.
        drawn: The positions of the items drawn, in order.
    """

    design: SampleDesign
    strata: Sequence[int | None]
    drawn: Sequence[int]

    @classmethod
    def of(
        cls,
        keys: Sequence[Hashable | None],
        drawn: Sequence[int],
        *,
        seed: int,
        by: tuple[str, ...] = (),
        builds_on: tuple[Link, ...] = (),
    ) -> "Draw":
        """From whatever tells the items' strata apart. Strata are numbered, so that no text is kept."""
        numbers: dict[Hashable, int] = {}
        strata = [None if key is None else numbers.setdefault(key, len(numbers)) for key in keys]
        populations, counts = Counter(strata), Counter(strata[at] for at in drawn)
        listed = tuple(Stratum(populations[n], counts[n], counts[n] / populations[n]) for n in numbers.values())
        design = SampleDesign(method="fixed_size", strata=listed, seed=seed, by=by, builds_on=builds_on)
        return cls(design, strata, sorted(drawn))

    @classmethod
    def read(cls, owner: Manifest, design: SampleDesign, dataset: Dataset) -> "Draw":
        """The draw that a label set or a stored draw holds. `dataset` is its own."""
        strata = list(owner.lines(STRATA, int | None)) or whole_population(dataset)  # type: ignore[arg-type]
        return cls(design, strata, [dataset.positions[row.id] for row in owner.lines(DRAWN, DrawnRow)])

    def write(self, draft: Draft, owner: Manifest, dataset: Dataset) -> None:
        """Add its files to a thing that is being made. A plain sample of the whole needs no list of strata."""
        rows = (DrawnRow(dataset.keys.ids[at], self.strata[at] or 0) for at in self.drawn)
        owner.files[DRAWN] = draft.write(DRAWN, rows)
        if list(self.strata) != whole_population(dataset):
            owner.files[STRATA] = draft.write(STRATA, self.strata)

    @property
    def reaches_every_stratum(self) -> bool:
        """Whether every item of the population had some chance."""
        return all(stratum.drawn for stratum in self.design.strata)


def whole_population(dataset: Dataset) -> list[int | None]:
    """The strata of a plain sample: one, of all the items that were not picked."""
    return [None if picked else 0 for picked in dataset.keys.picked]


def store_draw(project: Project, dataset: Dataset, draw: Draw) -> str:
    """Keep a draw until its sheet comes back, and return its id. The same draw always has the same one."""
    draw_id = hash_value([dataset.items_hash, draw.design, draw.strata, draw.drawn])[:DRAW_DIGITS]
    stored = LabelDraw(name=f"{dataset.name}/{draw_id}", dataset=dataset.link(), design=draw.design)
    if not project.has(LabelDraw, stored.name):
        with project.draft(LabelDraw, stored.name) as draft:
            draw.write(draft, stored, dataset)
            draft.commit(stored)
    return draw_id


def load_draw(project: Project, dataset: Dataset, draw_id: str) -> Draw | None:
    """The draw with this id, if it was made from this dataset and is in the project."""
    name = f"{dataset.name}/{draw_id}"
    if not project.has(LabelDraw, name):
        return None
    stored = project.load(LabelDraw, name)
    return Draw.read(stored, stored.design, dataset) if dataset.answers_to(stored.dataset.hash) else None
