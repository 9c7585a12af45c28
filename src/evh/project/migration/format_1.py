"""As much of format 1's manifests as the migration needs. These shapes never change."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evh.project.errors import Refused
from evh.project.files import UNDECODABLE
from evh.project.manifests import Link, Manifest, read_manifest

M = TypeVar("M", bound=Manifest)
Json = dict[str, Any]


class Capture(Manifest, kw_only=True, forbid_unknown_fields=False):
    """A capture, and the runs of a scrubber over it."""

    FOLDER = "captures"
    FILE = "capture.json"

    importer: str
    scrubs: list[Json] = msgspec.field(default_factory=list)


class Dataset(Manifest, kw_only=True, forbid_unknown_fields=False):
    """A dataset, and what it was made from."""

    FOLDER = "datasets"
    FILE = "dataset.json"

    items: int
    text: str
    tags: dict[str, str]
    made_from: Json | None
    extended_from: Json | None
    lineage: Json | None

    def origin(self, key: str) -> str | None:
        """The name of the "capture" that it was made from, or of the "dataset" that it is a split of."""
        link = (self.made_from or {}).get(key)
        return link["name"] if link else None

    @property
    def parent(self) -> str | None:
        """The version before it."""
        return self.lineage["parent"]["name"] if self.lineage else None

    @property
    def sources(self) -> set[str]:
        """The datasets that it is a version or a split of, and those that its picks came from."""
        additions = self.extended_from["additions"] if self.extended_from else []
        names = [self.parent, self.origin("dataset"), *(addition["dataset"] for addition in additions)]
        return set(filter(None, names))

    @property
    def carries_items(self) -> bool:
        """Whether it took over another dataset's items as they were."""
        return bool(self.extended_from or self.origin("dataset") or (self.made_from or {}).get("carried"))


class LabelSet(Manifest, kw_only=True, forbid_unknown_fields=False):
    """A label set."""

    FOLDER = "labels"
    FILE = "labels.json"
    DEPTH = 2
    UNHASHED = (*Manifest.UNHASHED, "agreement")

    dataset: Link
    source: str
    labelled: int
    made_from: dict[str, Link]
    verdicts_on: str | None


class Reference(Manifest, kw_only=True, forbid_unknown_fields=False):
    """A promotion of label sets, named DATASET/NUMBER."""

    FOLDER = "references"
    FILE = "reference.json"
    DEPTH = 2

    dataset: Link
    labels: list[Link]
    tier: str


class Run(Manifest, kw_only=True, forbid_unknown_fields=False):
    """A finished run. It is partial if it has a `limit`."""

    FOLDER = "runs"
    FILE = "run.json"

    arm: str
    dataset: Link
    config: Json
    adapter: Json | None
    limit: int | None


class Scoring(Manifest, kw_only=True, forbid_unknown_fields=False):
    """One pass of scorers over a run, named RUN/scores-NUMBER."""

    FOLDER = "runs"
    FILE = "scores.json"
    DEPTH = 2

    labels: Link | None
    scorers: list[Json]
    chosen: bool
    adapter: Json | None
    judges: Json


class _Format(msgspec.Struct):
    format: int


class Format1Project:
    """What the first release stored in a project, and nothing that was added since. Each list is oldest first."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self.is_damaged = False  # Something that was asked for could not be read, and was left out.

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """By name."""
        return {dataset.name: dataset for dataset in self._by_time(Dataset)}

    def scrubbed_captures(self) -> list[Capture]:
        """Those in which a scrub changed a record."""
        return [capture for capture in self._by_time(Capture) if any(scrub["changed"] for scrub in capture.scrubs)]

    @cached_property
    def label_sets(self) -> dict[str, LabelSet]:
        """By name."""
        return {label_set.name: label_set for label_set in self._by_time(LabelSet)}

    def references(self, dataset: Dataset) -> list[Reference]:
        """The promotions of one dataset's labels."""
        return self._by_number(Reference, dataset.name)

    def runs(self, dataset: Dataset) -> list[Run]:
        """The finished runs on one dataset."""
        return [run for run in self._runs if run.dataset.name == dataset.name]

    def scorings(self, run: Run) -> list[Scoring]:
        """The last was in force."""
        return self._by_number(Scoring, run.name)

    @cached_property
    def _runs(self) -> list[Run]:
        return self._by_time(Run)

    def _by_time(self, kind: type[M]) -> list[M]:
        found = self._read(kind, self._data / kind.FOLDER, kind.DEPTH)
        return sorted(found, key=lambda each: each.created_at)

    def _by_number(self, kind: type[M], owner: str) -> list[M]:
        found = self._read(kind, self._data / kind.FOLDER / owner, 1)
        return sorted(found, key=lambda each: (len(each.name), each.name))

    def _read(self, kind: type[M], folder: Path, depth: int) -> Iterator[M]:
        for path in sorted(folder.glob("*/" * depth + kind.FILE)):
            try:
                if msgspec.json.decode(path.read_bytes(), type=_Format).format == 1:
                    yield read_manifest(kind, path.parent)
            except (Refused, OSError, *UNDECODABLE):
                self.is_damaged = True
