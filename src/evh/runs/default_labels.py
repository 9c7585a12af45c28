"""Which labels score a run. A set that no one named is used only where it can hardly be the wrong one."""

from operator import attrgetter

from evh.datasets import Dataset
from evh.datasets.dataset import ancestors
from evh.labels import Labels, LabelSet, aligned, answer_sets, find_labels, reference_labels
from evh.project import Project
from evh.project.errors import listed
from evh.project.progress import note

EXPECTED = "expected"  # The set that a file's own column of answers becomes.
EVAL_TAG = "eval"  # It ties a dataset's versions to their file.


def labels_to_score_by(
    project: Project, dataset: Dataset, name: str | None = None, before: str | None = None
) -> Labels | None:
    """The set named, else the reference set, else the one used `before` if none has replaced it, else the only one."""
    if name:
        return find_labels(project, dataset, name)
    if reference := reference_labels(project, dataset):
        note(f"Scoring against the reference set, {reference.name}.")
        return reference
    if before and all(project.has(LabelSet, each) for each in before.split(",")):
        labels = find_labels(project, dataset, before)
        if not any(_is_replaced(project, dataset, each) for each in labels.sets):
            note(f"Scoring against {before}, as before.")
            return labels
    return _only_set(project, dataset)


def _only_set(project: Project, dataset: Dataset) -> Labels | None:
    found = answer_sets(project, dataset)
    sets = [each for each in found if fits(project, dataset, each)]
    own = [each for each in sets if each.dataset.name == dataset.name]
    if len(sets) == 1:
        note(f"Scoring against the {sets[0].source} set {sets[0].name}.")
        return Labels(sets, dataset)
    if len(own) == 1 and all(own[0].labelled >= sum(map(bool, aligned(each, dataset))) for each in sets):
        note(f"Scoring against the dataset's own set, {own[0].name}.")
        return Labels(own, dataset)
    names = listed([each.name for each in sets or found])
    if sets:
        note(f"Several sets label this dataset; choose with --labels, or join them with commas: {names}.")
    elif found:
        note(f"Some of its items have labels that count only if --labels names them: {names}.")
    return None


def fits(project: Project, dataset: Dataset, labels: LabelSet) -> bool:
    """A run's answers are no truth, and the same inputs from another file may be labelled for another question."""

    def origins(name: str) -> set[object]:
        kin = family(project, name)
        captures = (each.made_from.capture for each in kin if each.made_from)
        return {each.name for each in kin} | {("capture", each.name) for each in captures if each}

    is_kin = labels.dataset.name == dataset.name or not origins(dataset.name).isdisjoint(origins(labels.dataset.name))
    return is_kin and not labels.links("run") and not _is_replaced(project, dataset, labels)


def family(project: Project, name: str) -> list[Dataset]:
    """A dataset and all that its items came from."""
    every = {each.name: each for each in project.load_all(Dataset)}
    return ancestors(name, every, attrgetter("sources")) if name in every else []


def _is_replaced(project: Project, dataset: Dataset, labels: LabelSet) -> bool:
    """Whether the dataset, or a version on the way to it from the set's own, has newer labels in their place."""
    if (home := labels.dataset.name) == dataset.name:
        return False
    earlier = (each for each in family(project, dataset.name) if each.name != home)
    between = (each for each in earlier if any(kin.name == home for kin in family(project, each.name)))
    return any(_replaces(project, each, labels) for each in (dataset, *between))


def _replaces(project: Project, later: Dataset, labels: LabelSet) -> bool:
    """By a set of the same name; or, for the answers in a file, by reading that file again."""
    is_reread = EVAL_TAG in later.tags and later.lineage is not None and not later.carries
    return project.has(LabelSet, f"{later.name}/{labels.short_name}") or (is_reread and labels.short_name == EXPECTED)
