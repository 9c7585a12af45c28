"""A dataset on disk: its manifest, its items, and their bodies, which are kept apart so that listing items is cheap."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, Literal

import msgspec

from evh.datasets.fields import Field
from evh.project import Project, Refused
from evh.project.errors import listed, unknown
from evh.project.hashing import hash_value
from evh.project.ids import safe_id, written_id
from evh.project.manifests import Link, Manifest
from evh.project.progress import note

_HASH_ID = re.compile(r"(?=\d*[a-f])([0-9a-f]{8})[0-9a-f]{8,}(-\d+)?")


class Item(msgspec.Struct, omit_defaults=True, gc=False):
    """One thing to ask an arm.

    Attributes:
        id: Its name, unique in its dataset.
        sha256: The hash of its body, by which labels follow it into other datasets.
        body: What an arm is given: a text, or any JSON value.
        fields: What else is known of it, to filter, group and cluster by.
        created_at: When production saw it.
        source: A link to where it came from.
        picked: Whether someone chose it for what a run did with it, which keeps it out of the means.
        weight: How many of production's records it stands for, if its capture was a sample.
    """

    id: str
    sha256: str
    body: Any = None
    fields: dict[str, Any] = {}
    created_at: str | None = None
    source: str | None = None
    picked: bool = False
    weight: float = 1.0


class Body(msgspec.Struct, gc=False):
    """A line of the file "bodies"."""

    id: str
    body: Any


class _Key(msgspec.Struct, gc=False):
    id: str
    sha256: str
    picked: bool = False


class _Weight(msgspec.Struct, gc=False):
    weight: float = 1.0


class _Fields(msgspec.Struct, gc=False):
    fields: dict[str, Any] = {}


class Keys(msgspec.Struct):
    """What identifies each item, as columns in the dataset's order."""

    ids: list[str] = []
    hashes: list[str] = []
    picked: list[bool] = []

    def extend(self, items: Sequence[Item] | Sequence[_Key]) -> None:
        """Add the keys of further items."""
        self.ids += [item.id for item in items]
        self.hashes += [item.sha256 for item in items]
        self.picked += [item.picked for item in items]


class MadeFrom(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Where a dataset's items came from, and how they were selected."""

    capture: Link | None = None
    source: str | None = None  # a file or folder
    dataset: Link | None = None  # the one that was split
    selection: dict[str, Any] = {}
    carried: int = 0  # The first so many items are the parent's, and the rest are the capture's.


class Addition(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A pick that an extension added."""

    id: str
    dataset: str
    capture: str | None = None
    note: str | None = None


class ExtendedFrom(msgspec.Struct, forbid_unknown_fields=True):
    """The dataset that was extended, and the picks that were added to it."""

    dataset: Link
    additions: list[Addition]


class Lineage(msgspec.Struct, forbid_unknown_fields=True):
    """The parent, and how many ids differ from it. The ids themselves are in the file `changes`."""

    parent: Link
    added: int
    removed: int
    changed: int


class Change(msgspec.Struct, gc=False):
    """A line of the file "changes": an id that differs from the parent's."""

    id: str
    change: Literal["added", "removed", "changed"]


class Dataset(Manifest, kw_only=True):
    """A frozen list of items. Iterating over it gives each `Item`, with its body.

    Attributes:
        items: How many items it has. `picked` of them were picked.
        weighted: Whether the others stand for different amounts of production, so that figures weight them.
        text: Whether its text may be shown on the pages, by MCP and in exports.
        fields: The type of each field.
        tags: The owner's own labels for it.
        made_from: Its capture, file or split. An extension has `extended_from` instead.
        lineage: The version before it, and how much changed since.
    """

    NOUN: ClassVar[str] = "dataset"
    FOLDER: ClassVar[str] = "datasets"
    FILE: ClassVar[str] = "dataset.json"
    STORED_APART: ClassVar[tuple[str, ...]] = ("created_at",)

    items: int = 0
    picked: int = 0
    weighted: bool = False
    text: Literal["open", "hidden"] = "open"
    fields: dict[str, Field] = msgspec.field(default_factory=dict)
    tags: dict[str, str] = msgspec.field(default_factory=dict)
    made_from: MadeFrom | None = None
    extended_from: ExtendedFrom | None = None
    lineage: Lineage | None = None

    @property
    def items_hash(self) -> str:
        """Names the items alone, so it outlasts `dataset-hide`."""
        return hash_value(self.files["items"])

    @property
    def made_of(self) -> set[str]:
        """The datasets that it is a version or a split of."""
        links = [self.lineage and self.lineage.parent, self.made_from and self.made_from.dataset]
        return {link.name for link in links if link}

    @property
    def sources(self) -> set[str]:
        """Those, and the datasets that its picks came from."""
        return self.made_of | {each.dataset for each in (self.extended_from.additions if self.extended_from else ())}

    @property
    def carries(self) -> str | None:
        """The dataset whose items it took over as they were: the one that was split, extended or added to."""
        if self.extended_from:
            return self.extended_from.dataset.name
        made = self.made_from or MadeFrom()
        link = self.lineage.parent if made.carried and self.lineage else made.dataset
        return link.name if link else None

    @cached_property
    def keys(self) -> Keys:
        """Each item's id, hash and whether it was picked."""
        keys = Keys()
        for batch in self.batches("items", _Key):
            keys.extend(batch)
        return keys

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each id's place, from 0."""
        return dict(zip(self.keys.ids, range(self.items), strict=True))

    def item_weights(self) -> list[float]:
        """How much each item counts in a figure. It is 1 for all, unless they differ."""
        if not self.weighted:
            return [1.0] * self.items
        return self.remember("weights", lambda: [line.weight for line in self.lines("items", _Weight)])

    def position(self, item_id: str) -> int:
        """Where an item is. Its id may be given as the source wrote it, and a hash by its short form.

        Where the pages withhold an id, they write row/17 for the seventeenth item.
        """
        found = matching_ids(item_id, self.positions)
        row = re.fullmatch(r"row/([1-9]\d{0,9})", item_id)
        if not found and row and int(row[1]) <= self.items:
            return int(row[1]) - 1
        if len(found) != 1:
            known = list(map(written_id, found or self.keys.ids[:2000]))
            raise unknown("item", item_id, known, f"the dataset {self.name!r}")
        return self.positions[found[0]]

    def hash_of(self, item_id: str) -> str | None:
        """The hash of the item with exactly this id, if there is one."""
        position = self.positions.get(item_id)
        return None if position is None else self.keys.hashes[position]

    def item_batches(self) -> Iterator[list[Item]]:
        """A batch ends where a block of either file does, so neither long bodies nor long fields pile up."""
        blocks, items = self.batches("items", Item), list[Item]()
        for bodies in self.batches("bodies", Body):
            while bodies and (items := items or next(blocks, [])):
                batch = list(map(_with_body, items, bodies))
                items, bodies = items[len(batch) :], bodies[len(batch) :]
                yield batch

    def __iter__(self) -> Iterator[Item]:
        return (item for batch in self.item_batches() for item in batch)

    def items_at(self, positions: Sequence[int]) -> list[Item]:
        """The items at these places, with their bodies."""
        return list(map(_with_body, self.take("items", positions, Item), self.take("bodies", positions, Body)))

    def field_batches(self) -> Iterator[list[dict[str, Any]]]:
        """Each item's fields, a batch at a time."""
        return ([line.fields for line in batch] for batch in self.batches("items", _Fields))

    def changes(self) -> dict[str, list[str]]:
        """The ids added, removed and changed since the parent."""
        found: dict[str, list[str]] = {"added": [], "removed": [], "changed": []}
        for line in self.lines("changes", Change):
            found[line.change].append(line.id)
        return found


def short_id(item_id: str) -> str:
    """An id for a narrow column: as it was written, or cut to eight digits if it is a hash."""
    found = _HASH_ID.fullmatch(item_id)
    return f"{found[1]}{found[2] or ''}" if found else written_id(item_id)


def matching_ids(word: str, ids: Collection[str]) -> list[str]:
    """The ids that a word may mean: the one that the source wrote so, itself, or hashes that it is short for."""
    if word in ids and "%" not in word:
        return [word]
    for stored in (safe_id(word), word):
        if stored in ids:
            return [stored]
    return [each for each in ids if each.startswith(word[:8]) and short_id(each) == word] if len(word) >= 8 else []


def _with_body(item: Item, body: Body) -> Item:
    item.body = body.body
    return item


def find_dataset(project: Project, dataset: Dataset | str | None) -> Dataset:
    """Find a dataset.

    Args:
        project: The project.
        dataset: Its name, or the dataset itself. None means the project's only one.

    Returns:
        The dataset.

    Raises:
        Refused: There is none of that name, or no name was given and there is not exactly one.
    """
    if dataset is not None:
        return dataset if isinstance(dataset, Dataset) else project.load(Dataset, dataset)
    names = project.names(Dataset)
    if not names:
        raise Refused(f"There is no dataset in {project.root} yet.", "Make one with `evh eval` or `evh capture`.")
    if len(names) > 1:
        raise Refused("There are several datasets.", f"Choose with --dataset-id: {listed(names)}.")
    note(f"Using the only dataset, {names[0]}.")
    return project.load(Dataset, names[0])


def versions(project: Project, dataset: Dataset) -> list[Dataset]:
    """List a dataset and its earlier versions.

    Args:
        project: The project.
        dataset: The latest version to list.

    Returns:
        The versions, newest first.
    """
    chain = {dataset.name: dataset}
    while dataset.lineage and dataset.lineage.parent.name not in chain:
        dataset = project.load(Dataset, dataset.lineage.parent.name)
        chain[dataset.name] = dataset
    return list(chain.values())


def ancestors(name: str, datasets: Mapping[str, Dataset], parents: Callable[[Dataset], set[str]]) -> list[Dataset]:
    """A dataset, its `parents` and theirs, as far as they are among `datasets`."""
    names = [name]
    for each in names:
        names += sorted(parents(datasets[each]).intersection(datasets).difference(names))
    return [datasets[each] for each in names]


def suggest_name(project: Project, name: str) -> str:
    """A free name to suggest: alerts_v2 after alerts or alerts_v1."""
    stem = re.sub(r"(?<![a-z])v\d+$", "v", name, count=1)
    prefix = f"{name}_v" if stem == name else stem
    candidates = (f"{prefix}{number}" for number in count(2))
    return next(candidate for candidate in candidates if not project.has(Dataset, candidate))


def origin_captures(project: Project, dataset: Dataset) -> list[str | None]:
    """The capture that each item came from, through any splits, extensions and additions."""
    ids, added = dataset.keys.ids, dict[str, str | None]()
    while True:
        made = dataset.made_from or MadeFrom()
        own = made.capture.name if made.capture else None
        if not dataset.carries:
            return [added.get(item_id, own) for item_id in ids]
        if dataset.extended_from:
            added = {each.id: each.capture for each in dataset.extended_from.additions} | added
        elif own:
            added = dict.fromkeys(dataset.keys.ids[made.carried :], own) | added
        dataset = project.load(Dataset, dataset.carries)


def made_from_capture(project: Project, capture: str) -> list[str]:
    """Find the datasets that hold items from a capture, directly or through other datasets.

    Args:
        project: The project.
        capture: The capture's name.

    Returns:
        Their names, oldest first.
    """
    found: list[str] = []
    for dataset in project.load_all(Dataset):
        own = dataset.made_from.capture if dataset.made_from else None
        picked = dataset.extended_from.additions if dataset.extended_from else ()
        if capture in (own and own.name, *(each.capture for each in picked)) or dataset.carries in found:
            found.append(dataset.name)
    return found
