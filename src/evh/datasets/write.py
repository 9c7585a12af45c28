"""Writing a dataset. Every way of making one ends here."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from evh.datasets.dataset import Body, Change, Dataset, Item, Keys, Lineage
from evh.datasets.fields import FieldTypes, read_fieldset
from evh.datasets.hiding import is_recorded_hidden, record_hiding
from evh.datasets.scorecard_versions import inherit_scorecard
from evh.project import Project, Refused, StrPath
from evh.project.folder import Draft
from evh.project.hashing import hash_value

if TYPE_CHECKING:
    from evh.importers.record import Record


def item_of(record: "Record") -> Item:
    """The source's tags go along as the field `labels`, unless a field has that name."""
    fields = {"labels": record.labels} | record.fields if record.labels else record.fields
    return Item(record.id, hash_value(record.body), record.body, fields, record.created_at, record.source)


def freeze(
    project: Project,
    dataset: Dataset,
    batches: Iterable[list[Item]],
    *,
    parent: Dataset | None = None,
    like: Dataset | None = None,
    fieldset: StrPath | None = None,
) -> Dataset:
    """Fill in `dataset` from items with distinct ids, and commit it.

    It becomes a version of `parent`, and takes the field set, tags, hidden text and scorecard of `like`,
    which defaults to that. An item that was picked in `parent` stays picked.
    """
    declared = read_fieldset(Path(fieldset)) if fieldset else {}
    newly_declared = list(declared)
    if like := like or parent:
        declared = declared or {name: field for name, field in like.fields.items() if field.declared}
        dataset.tags = {**like.tags, **dataset.tags}
    hidden_by_name = dataset.text == "hidden" and not dataset.extended_from
    sources = dataset.sources | {each.name for each in (like, parent) if each}
    is_heir = any(each and each.text == "hidden" for each in (like, parent))
    if is_heir or any(is_recorded_hidden(project, name) for name in sources):
        dataset.text = "hidden"
    types, keys, weights = FieldTypes(declared), Keys(), set[float]()
    picked = set(compress(parent.keys.ids, parent.keys.picked)) if parent and parent.picked else set()
    with project.draft(Dataset, dataset.name) as draft:
        items, bodies = draft.part("items"), draft.part("bodies")
        for batch in batches:
            for item in batch if picked else ():
                item.picked = item.picked or item.id in picked
            keys.extend(batch)
            weights |= {item.weight for item in batch if not item.picked}
            types.see([item.id for item in batch], [item.fields for item in batch])
            bodies.write([Body(item.id, item.body) for item in batch])
            items.write(
                [Item(i.id, i.sha256, None, i.fields, i.created_at, i.source, i.picked, i.weight) for i in batch]
            )
        if not keys.ids:
            raise Refused(f"The dataset {dataset.name!r} would have no items.", "Widen the selection.")
        types.require(newly_declared)
        dataset.items, dataset.picked, dataset.fields = len(keys.ids), sum(keys.picked), types.result()
        dataset.files = {"items": [items.finish()], "bodies": [bodies.finish()]}
        dataset.keys, dataset.weighted = keys, len(weights) > 1
        if parent:
            _record_lineage(draft, dataset, parent)
        if like:
            inherit_scorecard(project, dataset, like)
        draft.commit(dataset)
        if dataset.text == "hidden":
            record_hiding(project, dataset.name, inherited=not hidden_by_name)
        return dataset


def _record_lineage(draft: Draft, dataset: Dataset, parent: Dataset) -> None:
    before = dict(zip(parent.keys.ids, parent.keys.hashes, strict=True))
    added, changed = [], []
    for item_id, digest in zip(dataset.keys.ids, dataset.keys.hashes, strict=True):
        if (old := before.pop(item_id, None)) is None:
            added.append(Change(item_id, "added"))
        elif old != digest:
            changed.append(Change(item_id, "changed"))
    removed = [Change(item_id, "removed") for item_id in before]
    dataset.files["changes"] = draft.write("changes", [*added, *removed, *changed])
    dataset.lineage = Lineage(parent.link(), len(added), len(before), len(changed))
