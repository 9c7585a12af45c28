"""A dataset's scorecard as it is stored. `evh.runs.scorecard` reads it whole, and says what it means.

The stored form is here because a new dataset inherits a version, and a first label set writes one.
"""

from typing import Any, ClassVar

import msgspec

from evh.datasets.dataset import Dataset
from evh.project import Project
from evh.project.manifests import Link
from evh.project.versions import Version, latest_version, next_version


class ScorecardVersion(Version, kw_only=True):
    """Named DATASET/STAMP. All are kept, and the last is in force."""

    NOUN: ClassVar[str] = "scorecard"
    SHELF: ClassVar[str] = "scorecards"
    FILE: ClassVar[str] = "scorecard.json"
    DEPTH: ClassVar[int] = 2

    dataset: Link
    reason: str  # what wrote it, in evh's own words
    labels: list[str] = msgspec.field(default_factory=list)  # full names; where two label an item, the earlier wins
    labels_inherited: bool = False  # They are an earlier dataset's choice, and no one has made one for this.
    settings: dict[str, Any] = msgspec.field(default_factory=dict)  # the other fields of `Scorecard`


def latest_scorecard(project: Project, dataset: Dataset) -> ScorecardVersion | None:
    """The version in force, if the dataset has a scorecard."""
    stored = latest_version(project, ScorecardVersion, f"{dataset.name}/")
    if stored is None and dataset.format == 1:
        from evh.project.migration.upgrade import format_1_scorecard

        document = dataset.remember("format 1 scorecard", lambda: format_1_scorecard(project.data, dataset.name))
        return msgspec.convert(document, ScorecardVersion) if document else None
    return stored


def write_scorecard_version(
    project: Project,
    dataset: Dataset,
    reason: str,
    *,
    labels: list[str] | None = None,
    settings: dict[str, Any] | None = None,
) -> ScorecardVersion:
    """Put a new version in force. What is left as None stays as it is. If nothing changes, none is made."""
    with project.lock():
        current = latest_scorecard(project, dataset)
        version = ScorecardVersion(name="", dataset=dataset.link(), reason=reason)
        if current:
            version.labels, version.labels_inherited = current.labels, current.labels_inherited
            version.settings = current.settings
        if labels is not None:
            version.labels, version.labels_inherited = labels, False
        if settings is not None:
            version.settings = settings
        if current and _content(current) == _content(version):
            return current
        return _commit(project, version)


def inherit_scorecard(project: Project, dataset: Dataset, source: Dataset) -> None:
    """Give a new version or split a copy of its source's scorecard. Later changes to either leave the other alone.

    Picked items bring along the labels of the datasets that they came from.
    """
    inherited = latest_scorecard(project, source)
    labels = list(inherited.labels) if inherited else []
    for name in sorted(dataset.sources - dataset.made_of):
        if picked_from := latest_scorecard(project, project.load(Dataset, name)):
            labels += [each for each in picked_from.labels if each not in labels]
    if inherited or labels:
        version = ScorecardVersion(name="", dataset=dataset.link(), reason=f"inherited from {source.name}")
        version.labels, version.labels_inherited = labels, bool(labels)
        version.settings = inherited.settings if inherited else {}
        _commit(project, version)


def _content(version: ScorecardVersion) -> tuple[object, ...]:
    return version.labels, version.labels_inherited, version.settings


def _commit(project: Project, version: ScorecardVersion) -> ScorecardVersion:
    version.name, version.parents = next_version(project, ScorecardVersion, f"{version.dataset.name}/")
    with project.draft(ScorecardVersion, version.name) as draft:
        return draft.commit(version)
