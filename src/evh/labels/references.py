"""Reference sets: label sets that someone promoted, with a reason."""

from itertools import compress
from typing import ClassVar, Literal

from evh.datasets import Dataset, find_dataset
from evh.datasets.scorecard_versions import write_scorecard_version
from evh.labels.sets import LabelSet, align_labels, answer_sets, find_labels
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import unknown
from evh.project.manifests import Link
from evh.project.versions import Version, load_versions, next_version

Tier = Literal["gold", "silver"]


class Reference(Version, kw_only=True):
    """Label sets that someone promoted, with a reason and a tier. Named DATASET/STAMP; all are kept."""

    NOUN: ClassVar[str] = "reference set"
    FOLDER: ClassVar[str] = "references"
    FILE: ClassVar[str] = "reference.json"
    DEPTH: ClassVar[int] = 2

    dataset: Link
    labels: list[Link]
    labelled: int
    tier: Tier
    reason: str


def promote_reference(
    dataset: Dataset | str | None,
    labels: str,
    *,
    reason: str,
    tier: Tier = "gold",
    project: ProjectLike = None,
) -> Reference:
    """Make a label set the reference that a dataset is scored against.

    Args:
        dataset: The dataset. None means the only one.
        labels: The set, as SET or DATASET/SET. Join several with commas; the earlier wins.
        reason: Why these labels can be trusted.
        tier: "gold", or "silver", which never displaces a gold one.
        project: The project's folder. By default, the nearest one.

    Returns:
        The stored reference.

    Raises:
        Refused: The set is unknown or labels no item, or the reason is blank.

    Example:
        >>> promote_reference("alerts_v2", "reviewed", reason="Checked against the tracker")
    """
    project = Project.find(project)
    dataset = find_dataset(project, dataset)
    chosen = find_labels(project, dataset, labels)
    labelled = sum(map(bool, chosen.column))
    if tier not in ("gold", "silver"):
        raise unknown("tier", tier, ["gold", "silver"])
    if not reason.strip():
        raise Refused("A promotion needs a reason.", 'Say why these labels can be trusted: --reason "..."')
    if not labelled:
        raise Refused(f"{chosen.name} labels no item of {dataset.name!r}, so it cannot be the reference.")
    with project.lock():
        name, parents = next_version(project, Reference, f"{dataset.name}/")
        links = [each.link() for each in chosen.sets]
        made = Reference(
            name=name,
            parents=parents,
            dataset=dataset.link(),
            labels=links,
            labelled=labelled,
            tier=tier,
            reason=reason,
        )
        with project.draft(Reference, name) as draft:
            earlier = current_reference(project, dataset.name)
            if tier == "gold" or earlier is None or earlier.tier == "silver":
                names = [each.name for each in links]
                write_scorecard_version(project, dataset, "reference-promote", labels=names, comes_with=made)
            draft.commit(made)
    return made


def current_reference(project: Project, dataset: str) -> Reference | None:
    """Find a dataset's reference.

    Args:
        project: The project.
        dataset: The dataset's name.

    Returns:
        The latest gold promotion, else the latest silver one, else None.
    """
    promotions = load_versions(project, Reference, f"{dataset}/")
    return max(reversed(promotions), key=lambda each: each.tier == "gold", default=None)


def carried_sets(project: Project, dataset: Dataset, earlier: str) -> list[str]:
    """A reference to propose: the sets in that of the dataset `earlier`, then any that label further items."""
    reference = current_reference(project, earlier)
    kept = [project.load(LabelSet, each.name) for each in reference.labels] if reference else []
    names, labelled = [], set[int]()
    for each in (*kept, *answer_sets(project, dataset)):
        if further := set(compress(range(dataset.items), align_labels(each, dataset))) - labelled:
            names.append(each.name)
            labelled |= further
    return names
