"""The listings of datasets, label sets and picks, as plain data. They read manifests, and hardly any items."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations
from operator import attrgetter
from typing import Any, Literal

import msgspec

from evh.datasets.dataset import Dataset, Lineage, ancestors, find_dataset
from evh.datasets.fields import Field
from evh.datasets.picks import Pick, pending_picks, read_picks
from evh.labels import LabelSet, align_labels, current_reference
from evh.labels.agreement import agree
from evh.labels.sets import labels_for
from evh.project import Project, ProjectLike, Refused
from evh.project.progress import note
from evh.stats import Agreement


class Origin(msgspec.Struct):
    """What a dataset was made from."""

    kind: Literal["capture", "source", "split", "extension"]
    name: str  # the capture, the file or folder, or the dataset that was split or extended


class ScorecardEntry(msgspec.Struct):
    """A scorecard by names and numbers, without its rubrics, patterns or code."""

    labels: str | None
    scorers: list[str]  # the primary first
    margins: dict[str, float]
    cluster_by: str | None
    baseline: str | None


class DatasetEntry(msgspec.Struct, kw_only=True):
    """One dataset, as `evh datasets` lists it."""

    name: str
    hash: str
    created_at: str
    items: int
    picked: int
    text: Literal["open", "hidden"]
    origin: Origin | None
    lineage: Lineage | None
    fields: dict[str, Field]
    tags: dict[str, str]
    label_sets: list[str]  # its own
    reference: list[str]  # the sets that make up its reference in force
    scorecard: ScorecardEntry | None  # None if it cannot be read
    picks_waiting: int  # for its next version


class SetEntry(msgspec.Struct, kw_only=True):
    """One label set, as `evh labels` lists it."""

    name: str
    dataset: str
    created_at: str
    source: str
    by: str | None
    labelled: int
    items: int  # of its own dataset
    counts: dict[str, int]
    made_from: dict[str, str]
    random_sample: bool
    verdicts_on: str | None  # a run
    reference_for: dict[str, str]  # dataset -> tier


class SetPair(msgspec.Struct):
    """Two sets, on the items that both label. The confusion is by first, then second; free text has none."""

    first: str
    second: str
    items: int
    agreed: float | None
    kappa: float | None
    confusion: dict[str, dict[str, int]]


class LabelListing(msgspec.Struct):
    """Label sets, and the agreement of each two that can be compared."""

    sets: list[SetEntry]
    agreement: list[SetPair]


class PickLabel(msgspec.Struct):
    """What one set accepts for a picked item."""

    set: str
    source: str
    accepts: list[Any]


class PickEntry(msgspec.Struct, kw_only=True):
    """One pick that waits."""

    id: str
    sha256: str
    dataset: str
    capture: str | None
    targets: tuple[str, ...]
    tags: dict[str, str]
    note: str | None
    by: str | None
    at: str
    labels: list[PickLabel]


class PickGroup(msgspec.Struct):
    """The picks that wait for one dataset's next version."""

    target: str | None  # None holds the picks with no target yet
    picks: list[PickEntry]


def list_datasets(*, project: ProjectLike = None) -> list[DatasetEntry]:
    """List the project's datasets.

    Args:
        project: The project or its folder. By default, the nearest with evh.toml.

    Returns:
        An entry for each, oldest first.
    """
    project = Project.find(project)
    sets = project.names(LabelSet)
    picks = Counter(target for each in pending_picks(read_picks(project)) for target in each.targets)
    entries = []
    for dataset in project.load_all(Dataset):
        reference = current_reference(project, dataset.name)
        entries.append(
            DatasetEntry(
                **_shared(dataset, DatasetEntry),
                origin=_origin(dataset),
                label_sets=[name for name in sets if name.startswith(f"{dataset.name}/")],
                reference=[link.name for link in reference.labels] if reference else [],
                scorecard=_scorecard(project, dataset),
                picks_waiting=picks[dataset.name],
            )
        )
    return entries


def _scorecard(project: Project, dataset: Dataset) -> ScorecardEntry | None:
    from evh.runs.scorecard import read_scorecard  # Only this listing needs the runs' package.

    try:
        scorecard = read_scorecard(dataset, project=project)
    except Refused as error:  # One damaged scorecard does not hide the datasets.
        note(f"The scorecard of {dataset.name} cannot be read: {error.message}")
        return None
    scorers = [spec.name for spec in scorecard.scorers]
    return ScorecardEntry(scorecard.labels, scorers, scorecard.margins, scorecard.cluster_by, scorecard.baseline)


def _shared(thing: msgspec.Struct, entry: type[msgspec.Struct], *apart: str) -> dict[str, Any]:
    """What an entry takes from a stored thing as it is."""
    names = set(entry.__struct_fields__).intersection(thing.__struct_fields__).difference(apart)
    return {name: getattr(thing, name) for name in names}


def _origin(dataset: Dataset) -> Origin | None:
    if dataset.extended_from:
        return Origin("extension", dataset.extended_from.dataset.name)
    if (made := dataset.made_from) is None:
        return None
    if made.capture:
        return Origin("capture", made.capture.name)
    return Origin("split", made.dataset.name) if made.dataset else Origin("source", made.source or "")


def list_label_sets(dataset: str | None = None, *, project: ProjectLike = None) -> LabelListing:
    """List the project's label sets.

    Args:
        dataset: Keep only this dataset's sets, and those of the datasets that its items came from.
        project: The project or its folder. By default, the nearest with evh.toml.

    Returns:
        The sets, oldest first, and the agreement of each two that label some of the same items.
    """
    project = Project.find(project)
    datasets = {each.name: each for each in project.load_all(Dataset)}
    sets = project.load_all(LabelSet)
    if dataset is not None:
        wanted = {each.name for each in ancestors(find_dataset(project, dataset).name, datasets, attrgetter("sources"))}
        sets = [each for each in sets if each.dataset.name in wanted]
    references = list(filter(None, (current_reference(project, name) for name in datasets)))
    entries = [
        SetEntry(
            **_shared(each, SetEntry, "dataset", "made_from"),
            dataset=each.dataset.name,
            made_from={role: link.name for role, link in each.made_from.items()},
            items=(datasets.get(each.dataset.name) or project.load(Dataset, each.dataset.name)).items,
            reference_for={ref.dataset.name: ref.tier for ref in references if each.link() in ref.labels},
        )
        for each in sets
    ]
    pairs = []
    for first, second in combinations(sets, 2):
        if first.can_agree_with(second):
            agreement = _agreement(first, second, datasets[second.dataset.name])
            if agreement.items:
                pairs.append(SetPair(first.name, second.name, *msgspec.structs.astuple(agreement)))
    return LabelListing(entries, pairs)


def _agreement(first: LabelSet, second: LabelSet, dataset: Dataset) -> Agreement:
    """The later set worked it out when it was written, unless the two were made at once or on two branches."""
    known = second.agreement.get(first.hash)
    return known or agree(align_labels(first, dataset), align_labels(second, dataset), first.how, second.how)


def list_picks(
    *, target: str | None = None, tags: Mapping[str, str] | None = None, project: ProjectLike = None
) -> list[PickGroup]:
    """List the picks that wait to join a dataset.

    Args:
        target: Keep only the picks for this dataset.
        tags: Keep only the picks that have all of these tags.
        project: The project or its folder. By default, the nearest with evh.toml.

    Returns:
        A group for each target, and last the picks with none. A pick with several targets is under each.
    """
    project = Project.find(project)
    picks = [each for each in pending_picks(read_picks(project)) if (tags or {}).items() <= each.tags.items()]
    if target is not None:
        project.load(Dataset, target)
        picks = [each for each in picks if target in each.targets]
    entries = [
        PickEntry(**_shared(each, PickEntry), labels=labels)
        for each, labels in zip(picks, _labels_of(project, picks), strict=True)
    ]
    targets = [target] if target else sorted({name for each in picks for name in each.targets})
    groups = [PickGroup(name, [each for each in entries if name in each.targets]) for name in targets]
    groups.append(PickGroup(None, [each for each in entries if not each.targets]))
    return [group for group in groups if group.picks]


def _labels_of(project: Project, picks: list[Pick]) -> list[list[PickLabel]]:
    found: list[list[PickLabel]] = [[] for _ in picks]
    ids, hashes = [each.id for each in picks], [each.sha256 for each in picks]
    for label_set in (each for each in project.load_all(LabelSet) if picks and not each.verdicts_on):
        for labels, accepts in zip(found, labels_for(label_set, ids, hashes), strict=True):
            if accepts:
                labels.append(PickLabel(label_set.name, label_set.source, accepts))
    return found
