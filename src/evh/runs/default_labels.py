"""Which labels score a run. A set that no one named is used only where it can hardly be the wrong one."""

from operator import attrgetter

from evh.datasets import Dataset
from evh.datasets.dataset import ancestors
from evh.labels import Labels, LabelSet, align_labels, answer_sets, find_labels, reference_labels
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
        if not any(map(DatasetFamily(project, dataset).has_replaced, labels.sets)):
            note(f"Scoring against {before}, as before.")
            return labels
    return _only_set(project, dataset)


def _only_set(project: Project, dataset: Dataset) -> Labels | None:
    found = answer_sets(project, dataset)
    sets = list(filter(DatasetFamily(project, dataset).fits, found)) if found else []
    own = [each for each in sets if each.dataset.name == dataset.name]
    if len(sets) == 1:
        note(f"Scoring against the {sets[0].source} set {sets[0].name}.")
        return Labels(sets, dataset)
    if len(own) == 1 and all(own[0].labelled >= sum(map(bool, align_labels(each, dataset))) for each in sets):
        note(f"Scoring against the dataset's own set, {own[0].name}.")
        return Labels(own, dataset)
    names = listed([each.name for each in sets or found])
    if sets:
        note(f"Several sets label this dataset; choose with --labels, or join them with commas: {names}.")
    elif found:
        note(f"Some of its items have labels that count only if --labels names them: {names}.")
    return None


class DatasetFamily:
    """A dataset and all that its items came from. The datasets are read once, however many sets there are."""

    def __init__(self, project: Project, dataset: Dataset) -> None:
        self._project, self._dataset = project, dataset
        self._every = {each.name: each for each in project.load_all(Dataset)}
        self.names = {each.name for each in self._family(dataset.name)}

    def fits(self, labels: LabelSet) -> bool:
        """A run's answers are no truth, and the same inputs from another file may be labelled for another question."""
        home = labels.dataset.name
        is_kin = home in self.names or not self._origins(home).isdisjoint(self._origins(self._dataset.name))
        return is_kin and not labels.links("run") and not self.has_replaced(labels)

    def has_replaced(self, labels: LabelSet) -> bool:
        """Whether the dataset, or a version on the way to it from the set's own, has newer labels in their place."""
        reached = {labels.dataset.name}
        for name, each in self._every.items():  # Oldest first, so each comes after its sources.
            if name in self.names and name not in reached and (name == self._dataset.name or each.sources & reached):
                if self._replaces(each, labels):
                    return True
                reached.add(name)
        return False

    def _replaces(self, later: Dataset, labels: LabelSet) -> bool:
        """By a set of the same name; or, for the answers in a file, by reading that file again."""
        is_reread = EVAL_TAG in later.tags and later.lineage is not None and not later.carries
        name = labels.short_name
        return (is_reread and name == EXPECTED) or self._project.has(LabelSet, f"{later.name}/{name}")

    def _family(self, name: str) -> list[Dataset]:
        return ancestors(name, self._every, attrgetter("sources")) if name in self._every else []

    def _origins(self, name: str) -> set[object]:
        family = self._family(name)
        captures = (each.made_from.capture for each in family if each.made_from)
        return {each.name for each in family} | {("capture", each.name) for each in captures if each}
