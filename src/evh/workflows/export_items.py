"""An export's items and labels: the lines of the project's, less hidden text."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from evh.datasets import Dataset, Item
from evh.datasets.dataset import Body
from evh.labels import Accepts, LabelSet
from evh.labels.design import draw_of
from evh.labels.sets import Label
from evh.project import Project
from evh.project.manifests import Link
from evh.views.public import WITHHELD
from evh.views.public.exported_project import label_key
from evh.views.public.masked_project import PLACE, MaskedDataset, MaskedProject

Line = TypeVar("Line", bound=msgspec.Struct)

DATASET_FACTS = ("name", "created_at", "items", "picked", "weighted")
LABEL_SET_FACTS = ("name", "created_at", "source", "labelled", "verdicts_on")


class KnownLabel(NamedTuple):
    """One of the labels that a body has in the project."""

    accepts: Accepts
    shown: Accepts  # as the export has it, which differs from every other label of that body


class ItemExporter:
    """Writes datasets and label sets to an export, and remembers every label for scoring.

    A hash would confirm a guess at a hidden text. So if anything is hidden, numbers stand for the bodies' hashes and
    for withheld ids: labels follow their items by those just as well.
    """

    def __init__(self, project: MaskedProject, target: Project, datasets: Sequence[MaskedDataset]) -> None:
        self._project, self._target = project, target
        self._numbers: dict[Hashable, str] = {}
        self._withheld_ids = _withheld_ids(datasets) if project.hides_anything else set()
        self.labels = defaultdict[str, dict[tuple[bytes, bool], KnownLabel]](dict)  # by the hash of the body

    def ids(self, dataset: Dataset) -> list[str]:
        """What the export calls each of a dataset's items."""
        return list(map(self._id, dataset.keys.ids, dataset.keys.hashes)) if self._withheld_ids else dataset.keys.ids

    def write(self, dataset: MaskedDataset) -> Dataset:
        """Write a dataset and its label sets."""
        exported = self._write_dataset(dataset)
        for name in self._project.names(LabelSet, f"{dataset.name}/"):
            self._write_labels(self._project.load(LabelSet, name), dataset, exported)
        return exported

    def _number(self, key: Hashable) -> str:
        if key not in self._numbers:
            self._numbers[key] = f"{PLACE}{len(self._numbers) + 1}"
        return self._numbers[key]

    def _id(self, item_id: str, digest: str) -> str:
        return self._number((item_id, digest)) if (item_id, digest) in self._withheld_ids else item_id

    def _write_dataset(self, dataset: MaskedDataset) -> Dataset:
        exported = Dataset(**{key: getattr(dataset, key) for key in DATASET_FACTS})
        exported.text = "hidden" if dataset.hidden else "open"
        exported.fields = {name: each for name, each in dataset.fields.items() if self._project.net(name) == name}
        if dataset.lineage:  # The parent's hash is that of the original.
            exported.lineage = msgspec.structs.replace(dataset.lineage, parent=Link(dataset.lineage.parent.name, ""))
        with self._target.draft(Dataset, dataset.name) as draft:
            if self._project.hides_anything:
                items, bodies = draft.part("items"), draft.part("bodies")
                for batch in self._shown_items(dataset):
                    bodies.write(Body(item.id, item.body) for item in batch)
                    items.write(msgspec.structs.replace(item, body=None) for item in batch)
                exported.files = {"items": [items.finish()], "bodies": [bodies.finish()]}
            else:
                exported.files = {role: draft.copy(role, dataset, role) for role in ("items", "bodies")}
            return draft.commit(exported)

    def _shown_items(self, dataset: MaskedDataset) -> Iterator[list[Item]]:
        start = 0
        for batch in dataset.item_batches():
            others = [item for at, item in enumerate(batch, start) if at not in dataset.masks]
            netted, items = iter(through_net(self._project, others)), []
            for at, real in enumerate(batch, start):
                shown = Item("", "", fields=dataset.mask(at, real.fields)) if at in dataset.masks else next(netted)
                item_id, digest = self._id(real.id, real.sha256), self._number(real.sha256)
                items.append(
                    Item(item_id, digest, shown.body, shown.fields, None, shown.source, real.picked, real.weight)
                )
            start += len(batch)
            yield items

    def _write_labels(self, label_set: LabelSet, dataset: MaskedDataset, on: Dataset) -> None:
        exported = LabelSet(**{key: getattr(label_set, key) for key in LABEL_SET_FACTS}, dataset=on.link())
        with self._target.draft(LabelSet, label_set.name) as draft:
            exported.files["labels"] = draft.write("labels", self._shown_labels(label_set))
            if draw := draw_of(label_set, dataset):
                exported.design = msgspec.structs.replace(draw.design, by=(), builds_on=())
                draw.write(draft, exported, on)
            draft.commit(exported)

    def _shown_labels(self, label_set: LabelSet) -> Iterator[Label]:
        """Without their notes, which no page shows."""
        hidden, hides_anything = self._project.hidden_labels(label_set), self._project.hides_anything
        for batch in label_set.batches("labels", Label):
            netted = self._project.net([answer for label in batch for answer in label.accepts])
            start = 0
            for label in batch:
                end = start + len(label.accepts)
                if label.accepts:
                    label.accepts = self._shown(label, netted[start:end], is_hidden=label.sha256 in hidden)
                if hides_anything:
                    label.id, label.sha256 = self._id(label.id, label.sha256), self._number(label.sha256)
                label.note, start = None, end
            yield from batch

    def _shown(self, label: Label, netted: Accepts, *, is_hidden: bool) -> Accepts:
        known, key = self.labels[label.sha256], (label_key(label.accepts), is_hidden)
        if key not in known:
            shown = [WITHHELD] if is_hidden else netted
            taken = {label_key(each.shown) for each in known.values()}
            while label_key(shown) in taken:
                shown = [*shown, WITHHELD]
            known[key] = KnownLabel(label.accepts, shown)
        return known[key].shown


def through_net(project: MaskedProject, lines: list[Line]) -> list[Line]:
    """Lines of one shape, less every withheld text."""
    if not lines:
        return lines
    shape, shown = type(lines[0]), project.public(lines)
    try:
        found: list[Line] = msgspec.convert(shown, list[shape])  # type: ignore[valid-type]
    except msgspec.ValidationError:
        found = [_line_from(each, shape) for each in shown]
    return found


def _line_from(values: dict[str, Any], shape: type[Line]) -> Line:
    """A list or an object that is withheld whole has become a text, and is left out."""
    for field in msgspec.structs.fields(shape):
        try:
            msgspec.convert(values.get(field.name), field.type)
        except msgspec.ValidationError:
            values.pop(field.name, None)
    return msgspec.convert(values, shape)


def _withheld_ids(datasets: Sequence[MaskedDataset]) -> set[tuple[str, str]]:
    """The ids, each with its body's hash, that no dataset shows."""
    withheld, shown = set(), set()
    for dataset in datasets:
        public_ids = dataset.public_ids(range(dataset.items))
        for item_id, digest, public_id in zip(dataset.keys.ids, dataset.keys.hashes, public_ids, strict=True):
            if public_id == item_id:
                shown.add((item_id, digest))
            else:
                withheld.add((item_id, digest))
    return withheld - shown
