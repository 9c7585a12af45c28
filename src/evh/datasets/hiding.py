"""Hiding a dataset's text, and the record of it that is kept outside the dataset's folder."""

from typing import ClassVar

from evh.datasets.dataset import Dataset
from evh.project import Project, ProjectLike
from evh.project.versions import Version, heads, load_versions, next_version


class Hiding(Version, kw_only=True):
    """Named DATASET/STAMP. It holds nothing of the dataset but its name, so it is safe to commit without it."""

    NOUN: ClassVar[str] = "hiding record"
    FOLDER: ClassVar[str] = "hiding"
    FILE: ClassVar[str] = "hiding.json"
    DEPTH: ClassVar[int] = 2

    dataset: str
    hidden: bool = True
    reason: str | None = None


def hide_dataset(dataset: str, *, project: ProjectLike = None) -> Dataset:
    """Keep every text that comes from a dataset off the pages, MCP and exports.

    Args:
        dataset: The dataset's name.
        project: The project's folder. By default, the nearest one.

    Returns:
        The dataset, whose `text` is now "hidden".

    Raises:
        Refused: There is no such dataset.
    """
    project = Project.find(project)
    project.load(Dataset, dataset)  # Refuse an unknown name before the lock makes a folder.
    with project.lock(), project.batch():
        current = project.load(Dataset, dataset)
        if current.text != "hidden":
            current.text = "hidden"
            with project.draft(Dataset, dataset, replace=True) as draft:
                draft.commit(current)
        record_hiding(project, dataset)
    return current


def record_hiding(project: Project, dataset: str) -> None:
    """Record that someone hid this dataset by name. What was made from it needs no record of its own."""
    if is_recorded_hidden(project, dataset):
        return
    name, parents = next_version(project, Hiding, f"{dataset}/")
    with project.draft(Hiding, name) as draft:
        draft.commit(Hiding(name=name, parents=parents, dataset=dataset))


def is_recorded_hidden(project: Project, dataset: str) -> bool:
    """Whether the record says that a dataset is hidden. Where two merged branches differ, it is."""
    return any(head.hidden for head in heads(load_versions(project, Hiding, f"{dataset}/")))
