"""The labels that the first release's sheet scored a dataset against."""

from collections import defaultdict

import msgspec

from evh.project.migration.format_1 import Dataset, Format1Project, LabelSet


class _Line(msgspec.Struct, gc=False):
    """An item, or its label."""

    id: str
    sha256: str
    accepts: list[object] = []


def reference_labels(project: Format1Project, dataset: Dataset) -> list[str]:
    """The sets of the latest gold reference, else of the latest silver one."""
    newest_first = reversed(project.references(dataset))
    reference = max(newest_first, key=lambda each: each.tier == "gold", default=None)
    return [link.name for link in reference.labels] if reference else []


def only_set(project: Format1Project, dataset: Dataset) -> list[str]:
    """The one set that could hardly be the wrong one, if there is such a set."""
    answers = [each for each in project.label_sets.values() if each.labelled and not each.verdicts_on]
    covered = {each.name: _items_labelled(each, dataset) for each in answers}
    answers = [each for each in answers if covered[each.name]]
    candidates = [each for each in answers if each.source != "model"] or answers
    fitting = [each for each in candidates if _fits(project, each, dataset)]
    own = [each for each in fitting if each.dataset.name == dataset.name]
    if len(fitting) == 1:
        return [fitting[0].name]
    if len(own) == 1 and all(own[0].labelled >= covered[each.name] for each in fitting):
        return [own[0].name]
    return []


def _items_labelled(label_set: LabelSet, dataset: Dataset) -> int:
    """A label follows its item's hash. Among equal bodies the id decides, and for another id they must all agree."""
    if label_set.dataset.name == dataset.name:
        return label_set.labelled
    by_hash = defaultdict[str, dict[str, list[object]]](dict)
    for label in label_set.lines("labels", _Line):
        by_hash[label.sha256][label.id] = label.accepts
    count = 0
    for item in dataset.lines("items", _Line):
        by_id = by_hash.get(item.sha256, {})
        if item.id in by_id:
            count += bool(by_id[item.id])
        elif given := list(filter(None, by_id.values())):
            count += all(accepts == given[0] for accepts in given)
    return count


def _fits(project: Format1Project, label_set: LabelSet, dataset: Dataset) -> bool:
    """A run's answers are no truth, and the same inputs from another file may be labelled for another question."""
    if "run" in label_set.made_from:
        return False
    related = not _origins(project, label_set.dataset.name).isdisjoint(_origins(project, dataset.name))
    return related and not _was_replaced(project, label_set, dataset)


def _was_replaced(project: Format1Project, label_set: LabelSet, dataset: Dataset) -> bool:
    """Whether the dataset, or a version on the way to it from the set's own, has newer labels in their place."""
    family = _family(project, dataset.name)
    short_name = label_set.name.partition("/")[2]
    reached = {label_set.dataset.name}
    for name, later in project.datasets.items():  # Oldest first, so each comes after its sources.
        on_the_way = name in family and (name == dataset.name or later.sources & reached)
        if name in reached or not on_the_way:
            continue
        file_was_read_again = "eval" in later.tags and later.parent and not later.carries_items
        if (file_was_read_again and short_name == "expected") or f"{name}/{short_name}" in project.label_sets:
            return True
        reached.add(name)
    return False


def _family(project: Format1Project, name: str) -> list[str]:
    """A dataset, and all that its items came from."""
    names = [name] if name in project.datasets else []
    for each in names:
        names += project.datasets[each].sources.intersection(project.datasets).difference(names)
    return names


def _origins(project: Format1Project, name: str) -> set[tuple[str, str]]:
    family = _family(project, name)
    captures = filter(None, (project.datasets[each].origin("capture") for each in family))
    return {("dataset", each) for each in family} | {("capture", each) for each in captures}
