"""A dataset's scorecard as it is stored. `evh.runs.scorecard` reads it whole, and says what it means.

The stored form is here because a new dataset inherits a version, and a first label set writes one. Two folders
cannot appear at once, so such a version is stored first, and comes into force when the thing itself appears.
"""

from typing import Any, ClassVar

import msgspec

from evh.datasets.dataset import Dataset
from evh.project import Project
from evh.project.manifests import Link, Manifest
from evh.project.versions import Version, next_version, version_names


class ScorecardVersion(Version, kw_only=True):
    """Named DATASET/STAMP. All are kept, and the last that is not waiting is in force."""

    NOUN: ClassVar[str] = "scorecard"
    FOLDER: ClassVar[str] = "scorecards"
    FILE: ClassVar[str] = "scorecard.json"
    DEPTH: ClassVar[int] = 2

    dataset: Link
    reason: str  # what wrote it, in evh's own words
    labels: list[str] = msgspec.field(default_factory=list)  # full names; where two label an item, the earlier wins
    labels_inherited: bool = False  # They are an earlier dataset's choice, and no one has made one for this.
    settings: dict[str, Any] = msgspec.field(default_factory=dict)  # the other fields of `Scorecard`
    comes_with: str | None = None  # the manifest of the dataset, label set or reference that it was written for

    def is_waiting(self, project: Project) -> bool:
        """Whether what it was written for is not there, as after a kill. It then counts for nothing."""
        if self.comes_with is None:
            return False
        if not project.holds(self.comes_with):
            return True
        is_inherited = self.comes_with == project.manifest_path(Dataset, self.dataset.name)
        return is_inherited and not project.load(Dataset, self.dataset.name).answers_to(self.dataset.hash)


def latest_scorecard(project: Project, dataset: Dataset) -> ScorecardVersion | None:
    """The version in force, if the dataset has a scorecard."""
    names = version_names(project, ScorecardVersion, f"{dataset.name}/")
    newest_first = (project.load(ScorecardVersion, name) for name in reversed(names))
    stored = next((version for version in newest_first if not version.is_waiting(project)), None)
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
    comes_with: Manifest | None = None,
) -> ScorecardVersion:
    """Put a new version in force. What is left as None stays as it is. If nothing changes, none is made.

    `comes_with` is what the caller will commit next, in the same batch.
    """
    with project.lock():
        current = latest_scorecard(project, dataset)
        version = ScorecardVersion(name="", dataset=dataset.link(), reason=reason)
        if comes_with:
            version.comes_with = project.manifest_path(type(comes_with), comes_with.name)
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

    Picked items bring along the labels of the datasets that they came from. Commit the dataset next, in the
    same batch.
    """
    inherited = latest_scorecard(project, source)
    labels = list(inherited.labels) if inherited else []
    for name in sorted(dataset.sources - dataset.made_of):
        if picked_from := latest_scorecard(project, project.load(Dataset, name)):
            labels += [each for each in picked_from.labels if each not in labels]
    if inherited or labels:
        link = Link(dataset.name, dataset.content_hash())
        version = ScorecardVersion(name="", dataset=link, reason=f"inherited from {source.name}")
        version.comes_with = project.manifest_path(Dataset, dataset.name)
        version.labels, version.labels_inherited = labels, bool(labels)
        version.settings = inherited.settings if inherited else {}
        _commit(project, version)


def _content(version: ScorecardVersion) -> tuple[object, ...]:
    return version.labels, version.labels_inherited, version.settings


def _commit(project: Project, version: ScorecardVersion) -> ScorecardVersion:
    version.name, version.parents = next_version(project, ScorecardVersion, f"{version.dataset.name}/")
    with project.draft(ScorecardVersion, version.name) as draft:
        return draft.commit(version)
