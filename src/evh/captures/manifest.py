"""What a capture stores."""

from typing import Any

import msgspec

from evh.importers import Sample, Window
from evh.project import Project, ProjectLike
from evh.project.manifests import Link, Manifest
from evh.project.sampling import DRAWN, DrawnRow, SampleDesign
from evh.project.versions import Version


class IndexEntry(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A line of the index. The nth index file lists the nth records file, line for line."""

    id: str
    sha256: str  # of the record's line, without its line break
    created_at: str | None = None
    source: str | None = None


class Scrub(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One run of a scrubber: its command, and how many records it changed."""

    command: str
    changed: int


class ScrubbedRecord(msgspec.Struct, gc=False):
    """A line of the file "scrubbed": a record that a scrub changed."""

    id: str
    before: str  # the capture's hash until then, which tells what was made from the old text


class ScrubNote(Version, kw_only=True):
    """Named CAPTURE/STAMP. It says that a scrub changed a capture, also in a checkout that lacks the capture."""

    NOUN = "scrub note"
    FOLDER = "scrubs"
    FILE = "scrub.json"
    DEPTH = 2

    capture: str
    importer: str
    before: list[str]  # the hashes that the capture had until then


class Stratify(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Keep up to `per` records for each value of `field`."""

    field: str
    per: int


class Capture(Manifest, kw_only=True):
    """Records as they were read, with exactly how. Its files have the roles "records", "index", "drawn", "scrubbed".

    Attributes:
        importer: The importer's name. `importer_sha256` is the hash of its code.
        query: What it was asked, without secrets.
        window: The times that were asked for.
        sample: The sample's rate and seed, if it is one.
        stratify: The field and the number for each of its values, if it was drawn so.
        read: How many records lay in the window. `kept` of them are stored.
        continues: The capture that it carries on from.
    """

    NOUN = "capture"
    FOLDER = "captures"
    FILE = "capture.json"
    STORED_APART = ("created_at",)

    importer: str
    importer_sha256: str
    query: dict[str, Any]  # A path in it starts from the project's root.
    window: Window
    sample: Sample | None
    stratify: Stratify | None = None
    design: SampleDesign | None = None  # how its records were drawn; format 1 has only `sample`
    read: int  # records in the window, before sampling
    kept: int
    newest: str | None = None  # the latest time among those read
    counts: dict[str, int]  # what was left out, by reason
    details: dict[str, str]  # the importer's own account of how it read
    continues: Link | None = None
    starts_at: str | None = None  # where its chain had got to; what it holds from before is late
    late: list[str]  # ids
    scrubs: tuple[Scrub, ...] = ()

    def weight_of(self, record_id: str) -> float:
        """How many of production's records a kept one stands for: one over its chance of being kept."""
        if not self.stratify:
            return 1 / self.sample.rate if self.sample else 1.0
        return self.remember("weights", self._stratified_weights)[record_id]

    def _stratified_weights(self) -> dict[str, float]:
        strata = self.design.strata if self.design else ()
        return {row.id: 1 / strata[row.stratum].chance for row in self.lines(DRAWN, DrawnRow)}


def list_captures(*, project: ProjectLike = None) -> list[Capture]:
    """List a project's captures.

    Args:
        project: The project's folder. By default, the nearest one.

    Returns:
        Their manifests, oldest first.
    """
    return Project.find(project).load_all(Capture)
