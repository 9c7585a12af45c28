"""Which datasets, items and fields are hidden. `allowlist` takes their text out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import msgspec

from evh.datasets import Dataset, Item
from evh.datasets.dataset import Body
from evh.datasets.fields import Field
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import LabelSet
from evh.project import Refused
from evh.project.files import read_blocks
from evh.project.hashing import hash_file, hash_value
from evh.project.manifests import read_manifest
from evh.project.values import MISSING, parse_json, parts
from evh.project.versions import load_versions
from evh.views.public.answer_fields import answer_fields
from evh.views.public.field_scorers import without_field_scorers
from evh.views.public.hidden_row_match import HiddenRowMatch
from evh.views.public.hidden_text_search import QUOTE, HiddenTextSearch
from evh.views.public.manifest_cache import M, ManifestCache

Shown = Mapping[str, Field]  # the fields that stay visible on a hidden item

NOTHING: Shown = {}
PLACE = "row/"  # No id holds a slash, so row/17 can stand for the seventeenth item.

_TELLING_ID = re.compile(r"[0-9a-f]{16}|%", re.IGNORECASE)  # a hash, or prose that had to be encoded


class MaskedDataset(Dataset):
    """Filters, sorts, groups and `new` read fields from here, so they never see a hidden value."""

    @property
    def _project(self) -> "MaskedProject":
        return cast(MaskedProject, self.__dict__["project"])

    @cached_property
    def hidden(self) -> bool:
        return self._project.hides(self.name)

    @cached_property
    def masks(self) -> dict[int, frozenset[str]]:
        """By position, each hidden item's visible fields."""
        if not self._project.hides_anything:
            return {}
        own, names = _visible(self.fields), dict[int, frozenset[str]]()
        masks = {}
        for at, digest in enumerate(self.keys.hashes):
            shown = self._project.shown(digest)
            if (shown := own if shown is None and self.hidden else shown) is not None:
                if id(shown) not in names:
                    names[id(shown)] = frozenset(_shared(own, shown))
                masks[at] = names[id(shown)]
        return masks

    def public_id(self, at: int) -> str:
        """An id that would let a guess at a hidden body be checked gives way to the item's place."""
        item_id, digest = self.keys.ids[at], self.keys.hashes[at]
        return f"{PLACE}{at + 1}" if at in self.masks and self._project.id_tells(item_id, digest) else item_id

    def mask(self, at: int, fields: dict[str, Any]) -> dict[str, Any]:
        names = self.masks.get(at)
        return fields if names is None else {name: value for name, value in fields.items() if name in names}

    def field_batches(self) -> Iterator[list[dict[str, Any]]]:
        start = 0
        for batch in super().field_batches():
            yield [self.mask(at, fields) for at, fields in enumerate(batch, start)] if self.masks else batch
            start += len(batch)


class MaskedProject(ManifestCache):
    """A project whose datasets are masked. It holds for as long as no dataset is added or changed."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._bare = ManifestCache(root)
        folders = [each.name for each in (self.data / Dataset.FOLDER).glob("*/") if any(each.glob("*.json*"))]
        intact = self._bare.load_all(Dataset)
        if len(intact) < len(folders) or any(each.text == "hidden" for each in intact):  # Their items will be needed.
            intact = list(filter(_has_keys, intact))
        self.readable = {each.name: each for each in intact}
        self.damaged = sorted(set(folders) - self.readable.keys())
        self._open = self._open_datasets()
        self.hidden = [each for name, each in self.readable.items() if name not in self._open]
        self.hides_anything = bool(self.hidden or self.damaged)
        self.hides_everything = False  # because the items of a hidden dataset cannot be told
        self.ids: set[str] = set()
        self._secrets: dict[str, Shown] = {}
        self._met: dict[str, bool] = {}  # by the hash of all that a run holds
        self._answers = self._answer_fields()
        try:
            self._gather()
        except (Refused, OSError, msgspec.DecodeError):
            self.hides_everything = True

    def is_stale(self) -> bool:
        """Whether a new run or label set has made an answer of a field that was shown."""
        return self._answers != self._answer_fields()

    def hide(self, keys: Iterable[tuple[str, str]]) -> None:
        """More items, by id and hash, before anything has been shown."""
        if new := [key for key in keys if key[1] not in self._secrets]:
            self._add(new, NOTHING)
            self._met.clear()

    def was_hidden_by_name(self, dataset: Dataset) -> bool:
        """Of a hidden dataset that is no mere heir. `dataset-hide` replaces the manifest."""
        return bool(dataset.supersedes) or self._open.issuperset(dataset.sources)

    def hides(self, dataset: str) -> bool:
        return self.hides_everything or dataset not in self._open

    def has_hidden(self, dataset: str) -> bool:
        return self.hides(dataset) or bool(self.dataset(dataset).masks)

    def shown(self, digest: str) -> Shown | None:
        """None for the hash of a body that is open."""
        return NOTHING if self.hides_everything else self._secrets.get(digest)

    def id_tells(self, item_id: str, digest: str) -> bool:
        return self.shown(digest) is not None and is_telling(item_id, digest)

    def dataset(self, name: str) -> MaskedDataset:
        return cast(MaskedDataset, self.load(Dataset, name))

    def is_repeated_in(self, body: Any, fields: Any) -> bool:
        """Whether a row has a hidden body as a column, or shares its own body or a long text with one."""
        texts = (each for each in parts([body, fields]) if isinstance(each, str))
        return any(
            self._quotes.has(text) if text is body or len(text) >= QUOTE else hash_value(text) in self._secrets
            for text in texts
        )

    def is_met_in(self, goal: Any, rest: Any) -> bool:
        """Whether an agent's run holds a hidden body or quotes one, or has one of its texts for a goal."""
        if self.damaged or self.hides_everything:  # A damaged one's texts are not known.
            return True
        if (digest := hash_value([goal, rest])) not in self._met:
            is_goal = isinstance(goal, str) and self._quotes.has(goal)
            self._met[digest] = is_goal or digest in self._secrets or self._holds_hidden([*parts(goal), *parts(rest)])
        return self._met[digest]

    def _holds_hidden(self, values: list[Any]) -> bool:
        given = {each for each in values if each and isinstance(each, str)}
        texts = {each.strip() for each in given}
        parsed = [each for each in map(parse_json, texts) if each is not MISSING and each not in ({}, [])]
        strings = given.union(texts, (text for text in parts(parsed) if isinstance(text, str)))
        wholes = [*strings, *parsed, *(each for each in values if each and isinstance(each, dict | list))]
        return any(hash_value(each) in self._secrets for each in wholes) or self._quotes.found_in(texts)

    def _read(self, kind: type[M], name: str) -> M:
        owner = name.partition("/")[0]
        if kind in (Dataset, LabelSet) and owner in self.damaged:
            raise Refused(f"The dataset {owner!r} cannot be read, so it counts as hidden.", "Run `evh validate`.")
        if kind is LabelSet and owner not in self.readable:
            raise Refused(f"There is no dataset {owner!r}, so no label set {name!r}.")
        if kind is ScorecardVersion and self.hides_anything:
            version = self._bare.load(ScorecardVersion, name)
            shown = without_field_scorers(version)
            return cast(M, shown if shown is not version and self._has_hidden_labels(owner) else version)
        if kind is not Dataset:
            return self._bare.load(kind, name)
        if not self.has(kind, name):
            return super()._read(kind, name)
        dataset = read_manifest(MaskedDataset, self.folder(kind, name))
        dataset.__dict__["project"] = self
        if self.hides_anything and name in self.readable:
            dataset.keys = self.readable[name].keys
        if self.hides(name):
            dataset.fields = self._shown_in(dataset)
        return cast(M, dataset)

    def _has_hidden_labels(self, dataset: str) -> bool:
        """Whether any labels that a dataset has ever been scored against may be hidden."""
        versions = load_versions(self._bare, ScorecardVersion, f"{dataset}/")
        owners = {name.partition("/")[0] for version in versions for name in version.labels}
        return any(map(self.has_hidden, {dataset, *owners}))

    def _open_datasets(self) -> set[str]:
        """Hiding passes down to whatever was made from a dataset, and one that is gone may have been hidden."""
        found = {name for name, each in self.readable.items() if each.text == "open"}
        while heirs := {name for name in found if not found.issuperset(self.readable[name].sources)}:
            found -= heirs
        return found

    def _gather(self) -> None:
        for name in self.damaged:
            self._add(_salvaged(self.data / Dataset.FOLDER / name), NOTHING)
        for dataset in self.hidden:
            # An heir leaves its sources' items to those sources.
            sources = set() if self.was_hidden_by_name(dataset) else dataset.sources
            earlier = [self.readable[name] for name in sources if name in self.readable]
            spared = {digest for each in earlier for digest in each.keys.hashes}
            keys = zip(dataset.keys.ids, dataset.keys.hashes, strict=True)
            self._add((key for key in keys if key[1] not in spared), self._shown_in(dataset))

    def _add(self, keys: Iterable[tuple[str, str]], shown: Shown) -> None:
        merged: dict[int, tuple[Shown, Shown]] = {id(shown): (shown, shown)}
        for item_id, digest in keys:
            before = self._secrets.get(digest, shown)
            if id(before) not in merged:
                merged[id(before)] = (before, _shared(before, shown))
            self._secrets[digest] = merged[id(before)][1]
            self.ids.add(item_id)

    def _shown_in(self, dataset: Dataset) -> dict[str, Field]:
        return {
            n: each for n, each in _visible(dataset.fields).items() if each.type == "choice" or n not in self._answers
        }

    def _answer_fields(self) -> set[str]:
        measures = {name for each in self.hidden for name, e in _visible(each.fields).items() if e.type != "choice"}
        return answer_fields(self._bare, self.readable.values(), measures)

    @cached_property
    def origins(self) -> set[tuple[str, str | None, str | None]]:
        """Each hidden item's id, time and link, by which its record is known again after an edit."""
        items = (item for each in self.hidden for item in each.lines("items", Item) if item.sha256 in self._secrets)
        return {(item.id, item.created_at, item.source) for item in items if item.created_at or item.source}

    @cached_property
    def overlaps(self) -> HiddenRowMatch:
        return HiddenRowMatch((each.id, each.body) for each in self._bodies())

    @cached_property
    def _quotes(self) -> HiddenTextSearch:
        return HiddenTextSearch(each.body for each in self._bodies())

    def _bodies(self) -> Iterator[Body]:
        lines = (pair for e in self.hidden for pair in zip(e.keys.hashes, e.lines("bodies", Body), strict=True))
        return (line for digest, line in lines if digest in self._secrets)


def is_telling(item_id: str, digest: str) -> bool:
    """Whether an item's id could give its text away, so that its position must be shown in place of it."""
    if item_id.startswith(PLACE) or _TELLING_ID.search(item_id):
        return True
    return any(hash_value(body) == digest for body in (item_id, parse_json(item_id)) if body is not MISSING)


def _has_keys(dataset: Dataset) -> bool:
    try:
        return len(dataset.keys.ids) == dataset.items
    except (Refused, OSError):
        return False


def _visible(fields: Shown) -> dict[str, Field]:
    return {name: each for name, each in fields.items() if each.type in ("choice", "number", "boolean", "time")}


def _shared(a: Shown, b: Shown) -> Shown:
    return {name: field for name, field in a.items() if name in b}


def _salvaged(folder: Path) -> Iterator[tuple[str, str]]:
    """A data file is named by its hash, so it can be trusted without its manifest."""
    files = list(folder.glob("items-*.jsonl"))
    if not files or any(path.stem != f"items-{hash_file(path)[:16]}" for path in files):
        raise Refused(f"The items of {folder.name} cannot be read.")
    decode = msgspec.json.Decoder(Item).decode_lines
    return ((key.id, key.sha256) for path in files for block in read_blocks(path) for key in decode(block))
