"""Making a dataset from a capture."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Literal

import msgspec

from evh.captures import Capture
from evh.datasets.dataset import Dataset, Item, MadeFrom, find_dataset, origin_captures
from evh.datasets.filters import Where
from evh.datasets.source_records import find_captures
from evh.datasets.write import freeze, item_of
from evh.importers.record import Record
from evh.importers.record_paths import record_reader, require_path
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.hashing import hash_value
from evh.project.progress import progress
from evh.project.values import as_key, as_text, is_blank, lookup
from evh.tables.times import parse_time


class _Selection(msgspec.Struct, frozen=True, omit_defaults=True):
    where: tuple[str, ...] = ()
    one_per: str | None = None
    dedup: Literal["exact", "text"] | None = None
    fields: tuple[str, ...] | None = None


def dataset_from_capture(
    capture: Capture | str | None,
    name: str,
    *,
    where: Sequence[str] = (),
    one_per: str | None = None,
    dedup: Literal["exact", "text"] | None = None,
    fields: Sequence[str] | None = None,
    tags: Mapping[str, str] | None = None,
    parent: Dataset | str | None = None,
    add: bool = False,
    fieldset: StrPath | None = None,
    hide_text: bool = False,
    project: ProjectLike = None,
) -> Dataset:
    """Freeze a capture's records as a dataset. `where`, `one_per` and `dedup` apply in that order.

    Args:
        capture: The capture. None means the only one.
        name: The new dataset's name.
        where: Filters, each FIELD:VALUE or FIELD!=VALUE, which a record must all pass.
        one_per: Keep the newest record for each value of this field.
        dedup: Keep the first of equal bodies. "text" ignores case and spacing.
        fields: The fields to keep. By default, all.
        tags: Your own labels for the dataset.
        parent: A dataset of which this is a new version.
        add: Keep the parent's items too, but for those whose ids the capture brings again.
        fieldset: A YAML file that declares the fields' types.
        hide_text: Keep its text off the pages, MCP and exports.
        project: The project's folder. By default, the nearest one.

    Returns:
        The stored dataset.

    Raises:
        Refused: No record has a named field, nothing is selected, or the name is taken.

    Example:
        >>> dataset_from_capture("october", "alerts_v1", where=["env:prod"], dedup="text").items
    """
    project = Project.find(project)
    project.check_free(Dataset, name)
    if dedup not in (None, "exact", "text"):
        raise unknown("way to de-duplicate", str(dedup), ["exact", "text"])
    if add and parent is None:
        raise Refused("--add keeps the items of an earlier version, so it needs --from.")
    (source,) = find_captures(project, capture)
    selection = _Selection(tuple(where), one_per, dedup, None if fields is None else tuple(fields))
    origin = MadeFrom(capture=source.link(), selection=msgspec.json.decode(msgspec.json.encode(selection)))
    dataset = Dataset(name=name, text="hidden" if hide_text else "open", tags=dict(tags or {}), made_from=origin)
    earlier = None if parent is None else find_dataset(project, parent)
    batches: Iterable[list[Item]] = _select(source, selection)
    if add and earlier:
        added_ids = {item.id for items in _select(source, selection, earlier) for item in items}
        origin.carried = earlier.items - len(added_ids.intersection(earlier.keys.ids))
        carried: Iterable[list[Item]]
        carried = ([item for item in items if item.id not in added_ids] for items in _carried(project, earlier))
        if source.stratify and dedup:
            carried = _with_repeats(carried, _select(source, selection), dedup)
        batches = chain(carried, _select(source, selection, earlier))
    return freeze(project, dataset, batches, parent=earlier, fieldset=fieldset)


def _carried(project: Project, earlier: Dataset) -> Iterator[list[Item]]:
    """An earlier version's items. Format 1 stored no weights, so those of a sample are taken from its capture."""
    origins = origin_captures(project, earlier)
    captures = (project.load(Capture, name) for name in set(origins) if name and project.has(Capture, name))
    weights: dict[str | None, float] = {each.name: 1 / each.sample.rate for each in captures if each.sample}
    origin = iter(origins)
    for items in earlier.item_batches():
        for item in items:
            of_its_capture = weights.get(next(origin), 1.0)
            item.weight = of_its_capture if item.weight == 1 else item.weight
        yield items


def _with_repeats(carried: Iterable[list[Item]], new: Iterable[list[Item]], dedup: str) -> Iterator[list[Item]]:
    """An earlier item also stands for the new records that are dropped for repeating it."""
    weights = {_duplicate_key(item, dedup): item.weight for items in new for item in items}
    for items in carried:
        for item in items:
            item.weight += weights.pop(_duplicate_key(item, dedup), 0.0)
        yield items


def _merged_weights(capture: Capture, selection: _Selection, filters: list[Where]) -> dict[str, float]:
    """By id. A record that is kept in place of others stands for what they stood for, too."""
    if not selection.one_per and not selection.dedup:
        return {}
    records = [record for records in _passing(capture, filters) for record in records]
    kept_for = {record.id: record.id for record in records}
    if selection.one_per:
        read, newest = record_reader(selection.one_per), _newest_per(iter([records]), selection.one_per)
        newest_with = {as_key(read(record)): record.id for record in records if record.id in newest}
        kept_for |= {record.id: newest_with[as_key(read(record))] for record in records if record.id not in newest}
    first_with: dict[str, str] = {}
    first_for: dict[str, str] = {}
    for record in records:
        if selection.dedup and kept_for[record.id] == record.id:
            first_for[record.id] = first_with.setdefault(_duplicate_key(item_of(record), selection.dedup), record.id)
    weights = defaultdict[str, float](float)
    for record_id, kept in kept_for.items():
        weights[first_for.get(kept, kept)] += capture.weight_of(record_id)
    return weights


def _select(capture: Capture, selection: _Selection, existing: Iterable[Item] = ()) -> Iterator[list[Item]]:
    filters = [Where(text) for text in selection.where]
    for path in filter(None, [*(each.field for each in filters), selection.one_per, *(selection.fields or ())]):
        require_path(path, lambda: capture.lines("records", Record), f"the capture {capture.name!r}")
    newest = _newest_per(_passing(capture, filters), selection.one_per) if selection.one_per else None
    kept = selection.fields or ()
    seen = {_duplicate_key(item, selection.dedup) for item in existing} if selection.dedup else set()
    merged = _merged_weights(capture, selection, filters) if capture.stratify else {}
    for records in _passing(capture, filters):
        if newest is not None:
            records = [record for record in records if record.id in newest]
        items = list(map(item_of, records))
        for item in items if capture.sample or capture.stratify else ():
            item.weight = merged.get(item.id) or capture.weight_of(item.id)
        if selection.fields is not None:
            for item in items:
                item.fields = _chosen_fields(item.fields, kept)
        if selection.dedup:
            items = [item for item in items if _is_first(item, selection.dedup, seen)]
        yield items


def _chosen_fields(fields: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    chosen = {}
    for path in paths:
        value = fields[path] if path in fields else lookup(fields, path)
        if not is_blank(value):
            chosen[path] = value
    return chosen


def _passing(capture: Capture, filters: list[Where]) -> Iterator[list[Record]]:
    readers = [(each.passes, record_reader(each.field)) for each in filters]
    with progress("Selecting", capture.kept) as task:
        for records in capture.batches("records", Record):
            task.done += len(records)
            for passes, read in readers:
                records = [record for record in records if passes(read(record))]
            yield records


def _newest_per(batches: Iterator[list[Record]], path: str) -> set[str]:
    """Ids to keep. A record with no value is like no other; among equal times the later record wins."""
    read = record_reader(path)
    alone: set[str] = set()
    newest: dict[str, tuple[float, str]] = {}
    for record in (record for records in batches for record in records):
        key = as_key(read(record))
        if not key:
            alone.add(record.id)
            continue
        time = timestamp(record.created_at)
        if key not in newest or time >= newest[key][0]:
            newest[key] = (time, record.id)
    return alone | {record_id for _, record_id in newest.values()}


def timestamp(created_at: str | None) -> float:
    """A record's time in seconds, to compare by. One with no time is the oldest."""
    return parse_time(created_at).timestamp() if created_at else float("-inf")


def _duplicate_key(item: Item, dedup: str) -> str:
    return item.sha256 if dedup == "exact" else hash_value(_normalized(item.body))


def _is_first(item: Item, dedup: str, seen: set[str]) -> bool:
    key = _duplicate_key(item, dedup)
    first = key not in seen
    seen.add(key)
    return first


def _normalized(body: Any) -> Any:
    if isinstance(body, dict):
        return {key: _normalized(value) for key, value in body.items()}
    return list(map(_normalized, body)) if isinstance(body, list) else " ".join(as_text(body).casefold().split())
