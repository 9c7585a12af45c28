"""Which fields are bodies, answers or labels under another name. A number is no text, unless it is one of those."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from evh.captures import Capture
from evh.datasets import Dataset, Item
from evh.datasets.dataset import Body
from evh.labels import LabelSet
from evh.labels.sets import Label
from evh.project import Refused
from evh.project.manifests import Manifest
from evh.project.values import folded_key, is_blank, parts
from evh.runs import Run
from evh.scoring import Output
from evh.views.public.manifest_cache import ManifestCache

SAMPLE = 200  # lines of each file

Said = Iterable[tuple[str, Any]]  # an item's id, and its body, output or label


def answer_fields(project: ManifestCache, datasets: Collection[Dataset], names: set[str]) -> set[str]:
    """Those of `names` that are read as an answer or a label, or that are seen to repeat one or a body."""
    if not names or any(project.unreadable(kind) for kind in (Capture, LabelSet, Run)):
        return names  # A damaged one may have read any.
    runs, sets = project.load_all(Run), project.load_all(LabelSet)
    paths = ["output", *(run.config.recording.field for run in runs if run.config.recording)]
    paths += [rule.get("label_from") for each in sets for rule in _rules(each)]
    found = {path.removeprefix("fields.") for path in paths if isinstance(path, str)}
    if any(each.importer == "journal" for each in project.load_all(Capture)):
        found |= {name for name in names if "." in name}  # TOOL.ARGUMENT and TOOL.result
    for dataset in (each for each in datasets if not names.isdisjoint(each.fields)):
        holders: list[tuple[Manifest, Callable[[Any], Said]]] = [(dataset, _bodies)]
        holders += [(each, _outputs) for each in runs if each.dataset.name == dataset.name]
        holders += [(each, _labels) for each in sets if each.dataset.name == dataset.name and not each.verdicts_on]
        for holder, read in holders:
            found |= holder.remember("repeated fields", partial(_repeated, dataset, read(holder)))
    return found & names


def _repeated(dataset: Dataset, said: Said) -> set[str]:
    """The fields whose value is part of what was said, on every item that has both."""
    same, different = set[str](), set[str]()
    try:
        sample = {dataset.positions[item_id]: value for item_id, value in islice(said, SAMPLE) if not is_blank(value)}
        for item, value in zip(dataset.take("items", list(sample), Item), sample.values(), strict=True):
            texts = set(map(folded_key, parts(value)))
            for name, held in item.fields.items():
                if not is_blank(held):
                    (same if folded_key(held) in texts else different).add(name)
    except (Refused, OSError, KeyError):  # The file is damaged, so any field may repeat it.
        return set(dataset.fields)
    return same - different


def _bodies(dataset: Dataset) -> Iterator[tuple[str, Any]]:
    yield from ((each.id, each.body) for each in dataset.lines("bodies", Body))


def _outputs(run: Run) -> Iterator[tuple[str, Any]]:
    yield from ((each.id, each.output) for each in run.lines("outputs", Output))


def _labels(label_set: LabelSet) -> Iterator[tuple[str, Any]]:
    yield from ((each.id, each.accepts or None) for each in label_set.lines("labels", Label))


def _rules(label_set: LabelSet) -> list[dict[str, Any]]:
    rules = label_set.how.get("rules")
    return [rule for rule in rules if isinstance(rule, dict)] if isinstance(rules, list) else []
