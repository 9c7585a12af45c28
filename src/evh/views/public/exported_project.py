"""What an export stores, and how it is opened.

The sheet reads items, labels and outputs, so those are stored in their usual shapes, less hidden text. All that would
need that text, a config or the owner's code is stored as a result: a `StoredSheet` for each dataset, and `Listings`.
"""

from functools import cached_property
from typing import Any, ClassVar

import msgspec

from evh.datasets import Dataset
from evh.labels import Accepts
from evh.project.manifests import Manifest
from evh.runs import Run
from evh.runs.metrics import MetricResult
from evh.scoring import Score, ScorerSpec
from evh.views.public.allowlist import Json
from evh.views.public.masked_project import MaskedDataset, MaskedProject, Masks
from evh.views.public.net import WITHHELD, replaced
from evh.views.sheet_data import JudgeNote

ONLY = "all"  # the name of an export's listings
NO_LABELS = ""


class Listings(Manifest, kw_only=True):
    """Every page's data but the sheets'. Its files are "traces", "summaries" and "records-" with a capture's place."""

    NOUN: ClassVar[str] = "export"
    FOLDER: ClassVar[str] = "listings"
    FILE: ClassVar[str] = "listings.json"

    project: str
    hides_anything: bool
    listings: dict[str, Any]
    captures: dict[str, Json]
    hashes: dict[str, str]  # of the project's datasets and label sets that have nothing hidden, by name


class Scored(msgspec.Struct):
    """One run against one choice of labels."""

    tables: dict[int, str]  # by the place of a scorer in `StoredRun.all_scorers`, the role of its table
    metrics: list[MetricResult] = []
    judges: list[JudgeNote] = []
    judging_costs: dict[str, float | None] = {}  # for one answer, by judge


class LabelScore(msgspec.Struct, gc=False):
    """What one output scores if its item has this label."""

    accepts: Accepts
    score: Score


class StoredRun(msgspec.Struct):
    """What is known of a run beside its outputs. The tables are among the run's files.

    Where an item has several labels in the project, the file "label-scores-PLACE" has a `LabelScore` for each. So any
    choice of labels can be scored, and no table is needed for each pair of a run and a label set.
    """

    scorers: list[ScorerSpec]  # as outlines
    wrong_scorer: ScorerSpec  # for `wrong_against`
    against: dict[str, Scored]  # by the name of the labels, the scorecard's first
    result_fields: list[str]  # see `Column`
    stale: list[str]  # what had changed since the run, when it was exported
    old_readers: bool  # whether evh 0.1 gave its last scores

    @property
    def all_scorers(self) -> list[ScorerSpec]:
        """Those on the sheet, and then the one for `wrong_against`."""
        return [*self.scorers, self.wrong_scorer]


class StoredSheet(Manifest, kw_only=True):
    """What a dataset's sheet cannot work out in an export. It has the dataset's name, and these files if needed:

    - "hidden": each hidden item's position and visible fields.
    - "traces": the position and trace id of each item that an agent's run became.
    - "clusters": each item's cluster by the scorecard's field, which may be hidden.
    - "differ": for each item, the pairs of its outputs that the scorecard's `same` told apart, by the numbers in
      each run's file "output_numbers".
    """

    NOUN: ClassVar[str] = "sheet"
    FOLDER: ClassVar[str] = "sheets"
    FILE: ClassVar[str] = "sheet.json"

    runs: dict[str, StoredRun]


def label_key(accepts: Accepts) -> bytes:
    """Equal only for labels that every scorer treats alike, which 1, 1.0 and true are not."""
    return msgspec.json.encode(accepts)


def label_scores_role(place: int) -> str:
    """The role of one scorer's `LabelScore`s among a run's files."""
    return f"label-scores-{place}"


class ExportedProject(MaskedProject):
    """An export's files. Hidden text was left out of them, so there is no net, and only a record of where it was."""

    listings_type: ClassVar[type[Listings]] = Listings

    @cached_property
    def stored(self) -> Listings:
        """The listings, as they were when the export was opened."""
        return self.load(self.listings_type, ONLY)

    def is_stale(self) -> bool:
        return self.load(self.listings_type, ONLY) is not self.stored

    def net(self, value: Any, replacement: Any = WITHHELD) -> Any:
        """Texts were withheld when the export was written. A filter asks for something else in their place."""
        if replacement == WITHHELD or not self.hides_anything:
            return value
        return replaced(value, {WITHHELD}, set(), replacement)

    def masks_of(self, dataset: MaskedDataset) -> Masks:
        return dict(self.load(StoredSheet, dataset.name).lines("hidden", tuple[int, frozenset[str]]))

    def listing(self, name: str) -> Any:
        """One of the catalog's listings, as the project gave it."""
        return self.stored.listings[name]

    def stored_run(self, run: Run) -> StoredRun:
        """What was worked out for a run when it was exported."""
        return self.load(StoredSheet, run.dataset.name).runs[run.name]

    def clusters(self, dataset: Dataset) -> list[int]:
        """Each item's cluster by the scorecard's field, or nothing if it names none."""
        return list(self.load(StoredSheet, dataset.name).lines("clusters", int))

    def differences(self, dataset: Dataset) -> list[list[tuple[int, int]]]:
        """What the scorecard's `same` said, or nothing if it has none."""
        return list(self.load(StoredSheet, dataset.name).lines("differ", list[tuple[int, int]]))

    def trace_links(self, dataset: str) -> dict[int, str]:
        """By position, the trace that an item was made from."""
        sheet = self.load(StoredSheet, dataset)
        return sheet.remember("traces", lambda: dict(sheet.lines("traces", tuple[int, str])))

    def _find_hidden(self) -> None:
        self.hides_anything = self.stored.hides_anything
