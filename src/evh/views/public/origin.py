"""The first rule: whatever was made from a hidden row, or was that row's source, is hidden.

The links are those that evh stores: a body's hash, an id between versions, a record's id, its address, and its file.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from evh.captures import Capture
from evh.datasets import Dataset, Item
from evh.importers import Record
from evh.project import Project
from evh.project.hashing import hash_value
from evh.project.manifests import Link
from evh.project.values import as_text, parts
from evh.views.public.journal import TRACE_ID
from evh.views.public.record_links import RecordLinks, ids_of
from evh.views.public.text_search import normalized


class Origin:
    """The hidden rows and records of a project. Each set is worked out when it is first needed.

    Args:
        project: The project.
        datasets: Its datasets, by name.
        hidden: For each hidden dataset, whether someone hid it by name. Else it was made from a hidden one.
    """

    def __init__(self, project: Project, datasets: dict[str, Dataset], hidden: dict[str, bool]) -> None:
        self.datasets, self._hidden = datasets, hidden
        self._has_journal = bool(project.settings().store)
        self.links = RecordLinks(project, datasets)

    def rows(self, dataset: Dataset) -> set[str]:
        """The ids of a dataset's hidden rows."""
        found = set(self.same_bodies[dataset.name])
        for link, ids in self.links.of(dataset):
            found |= ids & self.records.get(link.name, set())
        if not self.ids.isdisjoint(ids_of(dataset) - found):
            found.update(item.id for item in dataset.lines("items", Item) if self._has_address_of(item))
        return found

    def scrubbed_rows(self, dataset: Dataset) -> set[str]:
        """The ids of the rows that hold something of a record as it was before a scrub."""
        if not self.has_scrubbed_rows:
            return set()
        if any(map(self.links.scrubbed_since, self.links.joined(dataset))):
            return set(dataset.keys.ids)
        return set[str]().union(*(ids & self.links.scrubbed_since(link) for link, ids in self.links.of(dataset)))

    def hides_record(self, capture: str, record: Record) -> bool:
        """Whether a hidden row was made from a record of this capture, or has its body."""
        if capture in self.joined_captures or record.id in self.records.get(capture, ()):
            return True
        return hash_value(record.body) in self.hashes or self._has_address_of(record)

    @property
    def has_scrubbed_text(self) -> bool:
        """Whether a row or a trace still holds what a scrub took out of a record."""
        return self.has_scrubbed_rows or bool(self.scrubbed_runs)

    @cached_property
    def scrubbed_runs(self) -> set[str]:
        """The trace ids among those of the records that a scrub has changed. The journal keeps their old text."""
        captures = self.links.captures if self._has_journal else ()
        changed = (each for name in captures for each in self.links.scrubbed_since(Link(name, "")))
        return set(filter(TRACE_ID.fullmatch, changed))

    def _has_address_of(self, row: Item | Record) -> bool:
        """Whether a row has the id and the address of a hidden one, so is the same thing, fetched again."""
        return "://" in (row.source or "") and row.id in self.ids and (row.id, row.source) in self._addresses

    @cached_property
    def has_scrubbed_rows(self) -> bool:
        """Whether anything was made from a capture before a scrub changed it."""
        return any(map(self.links.scrubbed_since, self.links.all))

    @cached_property
    def hashes(self) -> set[str]:
        """Of the hidden bodies: those of the hidden datasets' own rows, in every version and split."""
        hashes, ids, family = set[str](), defaultdict[str, set[str]](set), self._families()
        for name in self._hidden.keys() & self.datasets:
            keys = self.datasets[name].keys
            # A dataset that is hidden only for its sources' sake leaves their rows to them.
            sources = () if self._hidden[name] else self.datasets[name].sources & self.datasets.keys()
            own = set(keys.hashes)
            own.difference_update(*(self.datasets[source].keys.hashes for source in sources))
            hashes |= own
            ids[family[name]] |= _ids_with(self.datasets[name], own) if sources else ids_of(self.datasets[name])
        for name, dataset in self.datasets.items():
            if ids[family[name]] and not self._hidden.get(name):
                hashes.update(digest for item_id, digest in _keys(dataset) if item_id in ids[family[name]])
        return hashes

    @cached_property
    def same_bodies(self) -> dict[str, set[str]]:
        """By dataset, the ids of the rows that have a hidden body."""
        return {
            name: ids_of(each) if self._hidden.get(name) else _ids_with(each, self.hashes)
            for name, each in self.datasets.items()
        }

    @cached_property
    def ids(self) -> set[str]:
        """Those rows' ids, whatever their datasets."""
        return set[str]().union(*self.same_bodies.values())

    @cached_property
    def records(self) -> dict[str, set[str]]:
        """By capture, the ids of the records that those rows were made from."""
        found = defaultdict[str, set[str]](set)
        for name, hidden_ids in self.same_bodies.items():
            for link, ids in self.links.of(self.datasets[name]) if hidden_ids else ():
                found[link.name] |= ids & hidden_ids
        for captures, key in self._holders_of_one_row():
            keys = {key(record) for each in captures for record in _records(each) if record.id in found[each.name]}
            for each in captures if keys else ():
                found[each.name].update(record.id for record in _records(each) if key(record) in keys)
        return {name: ids for name, ids in found.items() if ids}

    @cached_property
    def joined_captures(self) -> set[str]:
        """The captures of outcomes that were joined to hidden rows. They are hidden whole."""
        names = (name for name, ids in self.same_bodies.items() if ids or name in self._hidden)
        return {link.name for name in names for link in self.links.joined(self.datasets[name])}

    @cached_property
    def _addresses(self) -> set[tuple[str, str | None]]:
        holders = [(self.datasets[name], ids) for name, ids in self.same_bodies.items() if ids]
        return {(item.id, item.source) for each, ids in holders for item in each.lines("items", Item) if item.id in ids}

    def _families(self) -> dict[str, str]:
        """For each dataset, the first of those that it is a version or a split of."""
        first: dict[str, str] = {}
        for name, dataset in self.datasets.items():  # oldest first
            first[name] = first.get(min(dataset.made_of, default=name), name)
        return first

    def _holders_of_one_row(self) -> Iterator[tuple[list[Capture], Callable[[Record], int]]]:
        """Captures in which several records are one row, with what such records have in common."""
        by_file = defaultdict[str, list[Capture]](list)
        for capture in self.links.captures.values():
            by_file[as_text(capture.query.get("path"))].append(capture)
        for path, captures in by_file.items():
            if path and len({as_text(each.query) for each in captures}) > 1:  # They took other columns as the body.
                yield captures, _cells
        origins = (each.made_from for each in self.datasets.values() if each.made_from)
        deduplicated = {each.capture.name for each in origins if each.capture and each.selection.get("dedup") == "text"}
        for name in deduplicated & self.links.captures.keys():
            yield [self.links.captures[name]], lambda record: hash(normalized([as_text(record.body)])[0])


def _keys(dataset: Dataset) -> Iterator[tuple[str, str]]:
    return zip(dataset.keys.ids, dataset.keys.hashes, strict=True)


def _ids_with(dataset: Dataset, hashes: set[str]) -> set[str]:
    return {item_id for item_id, digest in _keys(dataset) if digest in hashes}


def _records(capture: Capture) -> Iterator[Record]:
    return capture.lines("records", Record)


def _cells(record: Record) -> int:
    values: Iterator[Any] = parts([record.body, record.fields, record.outcome])
    return hash(frozenset(as_text(each) for each in values if not isinstance(each, dict | list)))
