"""The record of which run was chosen, and why."""

from contextlib import suppress
from typing import ClassVar

from evh.project import Project, Refused
from evh.project.manifests import Link
from evh.project.versions import Version, load_versions, version_names
from evh.runs.run import Run


class Promotion(Version, kw_only=True):
    """Named by a stamp. All are kept, and the latest is in force."""

    NOUN: ClassVar[str] = "promotion"
    FOLDER: ClassVar[str] = "promotions"
    FILE: ClassVar[str] = "promotion.json"

    run: Link
    arm: str
    dataset: Link
    reason: str


def promotions(project: Project) -> list[Promotion]:
    """List the times that a run was promoted.

    Args:
        project: The project to read.

    Returns:
        The promotions, oldest first.
    """
    return load_versions(project, Promotion, "")


def promotion_in_force(project: Project) -> Promotion | None:
    """The latest promotion. If that is damaged there is none: an earlier one does not take its place."""
    names = version_names(Project(project.root), Promotion, "")  # A server's project leaves damaged ones unlisted.
    with suppress(Refused, OSError):
        return project.load(Promotion, names[-1]) if names else None
    return None


def promoted_run(project: Project, dataset: str) -> Run | None:
    """The run that is promoted now, if it is on this dataset and can be read."""
    promotion = promotion_in_force(project)
    if promotion is None or promotion.dataset.name != dataset:
        return None
    with suppress(Refused, OSError):
        return project.load(Run, promotion.run.name)
    return None
