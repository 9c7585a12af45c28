"""Hiding a dataset's text and showing it again, and the record of it that is kept outside the dataset's folder."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from evh.datasets.dataset import Dataset
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import command, listed
from evh.project.versions import Version, heads, load_versions, next_version


class Hiding(Version, kw_only=True):
    """Named DATASET/STAMP. It holds nothing of the dataset but its name, so it is safe to commit without it."""

    NOUN: ClassVar[str] = "hiding record"
    FOLDER: ClassVar[str] = "hiding"
    FILE: ClassVar[str] = "hiding.json"
    DEPTH: ClassVar[int] = 2

    dataset: str
    hidden: bool = True
    inherited: bool | None = None  # whether only because it was made from a hidden one; format 1 did not store it
    reason: str | None = None  # why it was shown again


def hide_dataset(dataset: str, *, project: ProjectLike = None) -> Dataset:
    """Keep every text that comes from a dataset off the pages, MCP and exports.

    Args:
        dataset: The dataset's name.
        project: The project's folder. By default, the nearest one.

    Returns:
        The dataset, whose `text` is now "hidden".

    Raises:
        Refused: There is no such dataset.

    Example:
        >>> hide_dataset("tickets")
    """
    project = Project.find(project)
    project.load(Dataset, dataset)  # Refuse an unknown name before the lock makes a folder.
    with project.lock(), project.batch():
        record_hiding(project, dataset, inherited=False)
        hidden = _with_text(project, project.load(Dataset, dataset), "hidden")
        datasets = {each.name: each for each in project.load_intact(Dataset)}
        for name in datasets.keys() & _with_heirs({dataset}, datasets):
            if not is_recorded_hidden(project, name) and not _was_hidden_by_name(datasets[name], datasets):
                record_hiding(project, name, inherited=True)
    return hidden


def unhide_dataset(dataset: str, *, reason: str, project: ProjectLike = None) -> list[str]:
    """Undo `hide_dataset`, for a dataset and for those that were hidden only because they were made from it.

    Args:
        dataset: The dataset's name. Its folder may be gone.
        reason: Why it may be shown. It is stored in `data/hiding/`.
        project: The project's folder. By default, the nearest one.

    Returns:
        The names of the datasets that are no longer hidden. One that was made from another hidden dataset stays so.

    Raises:
        Refused: The reason is blank, or the dataset is unknown, or is hidden only because it was made from another.

    Example:
        >>> unhide_dataset("tickets", reason="Legal has cleared it")
    """
    project = Project.find(project)
    if not reason.strip():
        raise Refused("The reason is blank.", "Say why this text may be shown.")
    if not project.has(Dataset, dataset) and not _in_force(project, dataset):
        project.load(Dataset, dataset)  # It refuses the name.
    with project.lock(), project.batch():
        datasets = {each.name: each for each in project.load_all(Dataset)}
        hidden = hidden_datasets(project, datasets)
        if dataset not in hidden:
            return []
        _require_hidden_for_itself(dataset, datasets, hidden)
        heirs = {name for name in _with_heirs({dataset}, datasets) if name == dataset or not hidden[name]}
        opened = sorted(heirs - _with_heirs(hidden.keys() - heirs, datasets))
        if dataset not in opened:
            _write_record(project, dataset, hidden=True, inherited=True, reason=reason)
        for name in opened:
            if name in datasets:
                _with_text(project, datasets[name], "open")
            _write_record(project, name, hidden=False, inherited=name != dataset, reason=reason)
    return opened


def hidden_datasets(project: Project, datasets: Mapping[str, Dataset]) -> dict[str, bool]:
    """Every hidden dataset, also one whose folder is gone, with whether someone hid it by name."""
    recorded = {name.partition("/")[0] for name in project.names(Hiding)}
    found = {}
    for name in recorded | datasets.keys():
        records, dataset = _in_force(project, name) if name in recorded else [], datasets.get(name)
        # A source that is gone may have been hidden, in a project that kept no record of it.
        is_orphan = dataset is not None and not records and bool(dataset.sources - datasets.keys() - recorded)
        if any(record.hidden for record in records) or (dataset and dataset.text == "hidden") or is_orphan:
            known = [not record.inherited for record in records if record.hidden and record.inherited is not None]
            found[name] = any(known) if known else dataset is None or _was_hidden_by_name(dataset, datasets)
    return dict.fromkeys(_with_heirs(set(found), datasets), False) | found


def record_hiding(project: Project, dataset: str, *, inherited: bool) -> None:
    """Record that a dataset is hidden, unless the record says just that already."""
    if not any(record.hidden and record.inherited == inherited for record in _in_force(project, dataset)):
        _write_record(project, dataset, hidden=True, inherited=inherited)


def is_recorded_hidden(project: Project, dataset: str) -> bool:
    """Whether the record says that a dataset is hidden. Where two merged branches differ, it is."""
    return any(record.hidden for record in _in_force(project, dataset))


def _in_force(project: Project, dataset: str) -> list[Hiding]:
    return heads(load_versions(project, Hiding, f"{dataset}/"))


def _write_record(project: Project, dataset: str, *, hidden: bool, inherited: bool, reason: str | None = None) -> None:
    name, parents = next_version(project, Hiding, f"{dataset}/")
    with project.draft(Hiding, name) as draft:
        draft.commit(
            Hiding(name=name, parents=parents, dataset=dataset, hidden=hidden, inherited=inherited, reason=reason)
        )


def _with_text(project: Project, dataset: Dataset, text: Literal["open", "hidden"]) -> Dataset:
    if dataset.text != text:
        dataset.text = text
        with project.draft(Dataset, dataset.name, replace=True) as draft:
            draft.commit(dataset)
    return dataset


def _was_hidden_by_name(dataset: Dataset, datasets: Mapping[str, Dataset]) -> bool:
    """Where no record says: `dataset-hide` replaced its manifest, or it had no hidden source to take after."""
    has_hidden_source = any(datasets[name].text == "hidden" for name in dataset.sources & datasets.keys())
    return dataset.text == "hidden" and (bool(dataset.supersedes) or not has_hidden_source)


def _with_heirs(names: set[str], datasets: Mapping[str, Dataset]) -> set[str]:
    """These datasets, and all that were made from them."""
    while heirs := {name for name, each in datasets.items() if name not in names and each.sources & names}:
        names = names | heirs
    return names


def _require_hidden_for_itself(name: str, datasets: Mapping[str, Dataset], hidden: dict[str, bool]) -> None:
    others = sorted(other for other, by_name in hidden.items() if by_name and name in _with_heirs({other}, datasets))
    if others and not hidden[name]:
        raise Refused(
            f"The dataset {name!r} is hidden because it was made from {listed(others)}.",
            f"To show both: {command('dataset-unhide', others[0], '--reason', 'WHY')}",
        )
