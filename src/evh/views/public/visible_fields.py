"""The fields that stay on a hidden row: choices, and numbers, booleans and times that are no answer or label."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from evh.captures import Capture
from evh.datasets import Dataset, Item
from evh.datasets.dataset import Body
from evh.datasets.fields import Field
from evh.labels import LabelSet
from evh.labels.sets import Label
from evh.project import Project, Refused
from evh.project.values import folded_key, is_blank, parts
from evh.runs import Run
from evh.scoring import Output

SAMPLE = 200  # lines of each file


def visible_fields(project: Project, dataset: Dataset) -> dict[str, Field]:
    """The fields of a dataset that hold no text, and no body, answer or label under another name."""
    measures = {name for name, each in dataset.fields.items() if each.type in ("number", "boolean", "time")}
    try:
        measures -= set(_answers(project, measures)) if measures else set()
    except (Refused, OSError, KeyError):  # A file is damaged, so any field may repeat it.
        measures = set()
    return {name: each for name, each in dataset.fields.items() if each.type == "choice" or name in measures}


def _answers(project: Project, names: set[str]) -> Iterator[str]:
    """The fields that are read as an answer or a label, or that are seen to repeat one or a body."""
    runs, label_sets = project.load_all(Run), project.load_all(LabelSet)
    paths = ["output", *(run.config.recording.field for run in runs if run.config.recording)]
    paths += [rule.get("label_from") for each in label_sets for rule in parts(each.how) if isinstance(rule, dict)]
    yield from (path.removeprefix("fields.") for path in paths if isinstance(path, str))
    if any(each.importer == "journal" for each in project.load_all(Capture)):
        yield from (name for name in names if "." in name)  # TOOL.ARGUMENT and TOOL.result
    datasets = {each.name: each for each in project.load_all(Dataset) if not names.isdisjoint(each.fields)}
    sources: list[tuple[Any, str, str, Any, str]] = [(e, e.name, "bodies", Body, "body") for e in datasets.values()]
    sources += [(run, run.dataset.name, "outputs", Output, "output") for run in runs]
    sources += [(each, each.dataset.name, "labels", Label, "accepts") for each in label_sets if not each.verdicts_on]
    for holder, name, role, shape, key in sources:
        if name in datasets:
            said = ((line.id, getattr(line, key)) for line in holder.lines(role, shape))
            yield from holder.remember("repeated fields", lambda: _repeated(datasets[name], said))  # noqa: B023


def _repeated(dataset: Dataset, said: Iterable[tuple[str, Any]]) -> set[str]:
    """The fields whose value is part of what was said, on every item that has both."""
    same, different = set[str](), set[str]()
    filled = ((item_id, value) for item_id, value in islice(said, SAMPLE) if not is_blank(value) and value != [])
    sample = {dataset.positions[item_id]: value for item_id, value in filled}
    for item, value in zip(dataset.take("items", list(sample), Item), sample.values(), strict=True):
        texts = set(map(folded_key, parts(value)))
        for name, field_value in item.fields.items():
            if not is_blank(field_value):
                (same if folded_key(field_value) in texts else different).add(name)
    return same - different
