"""A project as others may see it: `origin` says which rows are hidden, and `public` is the way out for every result."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import ne, or_
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from evh.datasets import Dataset
from evh.datasets.dataset import Body, Keys
from evh.datasets.fields import Field
from evh.datasets.hiding import hidden_datasets
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import LabelSet
from evh.project import EvhError, Refused
from evh.project.ids import ID_BYTES
from evh.project.manifests import read_manifest
from evh.project.values import as_text
from evh.project.versions import load_versions
from evh.views.public import unreadable
from evh.views.public.allowlist import filtered, plain
from evh.views.public.field_scorers import without_field_scorers
from evh.views.public.hidden_texts import NetCache
from evh.views.public.hidden_traces import HiddenTraces
from evh.views.public.journal import Journal
from evh.views.public.manifest_cache import M, ManifestCache, Stamp, stamp
from evh.views.public.net import WITHHELD, Net, replaced, texts_in
from evh.views.public.origin import Origin
from evh.views.public.text_search import SHORTEST, normalized
from evh.views.public.visible_fields import visible_fields

T = TypeVar("T")

Masks = dict[int, frozenset[str]]  # by position, the fields of each hidden row that stay visible

PLACE = "row/"  # No id holds a slash, so row/17 can stand for the seventeenth item.
BODIES_AT_ONCE = 200

_HASH = re.compile(r"[0-9a-f]{16}", re.IGNORECASE)


class MaskedDataset(Dataset):
    """Filters, sorts, groups and `new` read fields from here, so they never see a hidden value."""

    @property
    def _project(self) -> "MaskedProject":
        return cast(MaskedProject, self.__dict__["project"])

    @cached_property
    def keys(self) -> Keys:
        """They are read once, for this and for the rules."""
        return cast(Dataset, self.__dict__["unmasked"]).keys

    @cached_property
    def hidden(self) -> bool:
        """Whether it is hidden whole."""
        return self._project.hides(self.name)

    @cached_property
    def masks(self) -> Masks:
        """Its hidden rows."""
        return self._project.masks_of(self) if self._project.hides_anything else {}

    def public_ids(self, positions: Sequence[int]) -> list[str]:
        """The ids of these rows, as they may be shown."""
        ids = [self.keys.ids[at] for at in positions]
        for start in range(0, len(ids) if self._project.hides_anything else 0, BODIES_AT_ONCE):
            batch = slice(start, start + BODIES_AT_ONCE)
            bodies = [line.body for line in self.take("bodies", positions[batch], Body)]
            hidden = [at in self.masks for at in positions[batch]]
            ids[batch] = self._project.public_ids(positions[batch], ids[batch], bodies, hidden)
        return ids

    def mask(self, at: int, fields: dict[str, Any]) -> dict[str, Any]:
        """A row's fields, less those that are hidden with it."""
        names = self.masks.get(at)
        return fields if names is None else {name: value for name, value in fields.items() if name in names}

    def field_batches(self) -> Iterator[list[dict[str, Any]]]:
        start = 0
        for batch in super().field_batches():
            masked = [self.mask(at, fields) for at, fields in enumerate(batch, start)] if self.masks else batch
            yield masked if self.hidden else [fields or {} for fields in self._project.net(masked, None)]
            start += len(batch)

    def require_shown(self, path: str) -> None:
        """Refuse to cluster by a field unless all of it is shown. A right guess at a key fares as a wrong one does."""
        if not self._project.hides_anything:
            return
        names = [name for name in self.fields if f"{path}.".startswith((f"{name}.", f"fields.{name}."))]
        rows = zip(*map(chain.from_iterable, (super().field_batches(), self.field_batches())), strict=True)
        is_masked = any(not visible.issuperset(names) for visible in self.masks.values())
        if not names or is_masked or any(real.get(name) != shown.get(name) for real, shown in rows for name in names):
            raise Refused(f"The field {path!r} is unknown, or hidden on some items, so they cannot be clustered by it.")


class MaskedProject(ManifestCache):
    """A project whose datasets are masked. It holds until a dataset, a capture or a hiding record changes.

    Attributes:
        readable: The datasets, less those that are damaged.
        hidden: For each hidden dataset, whether someone hid it by name.
        origin: The hidden rows and records. None if there are none, or in an export, which holds no hidden text.
        missing: The files without which hidden text cannot be told from other text. With any, all text is hidden.
    """

    def __init__(self, root: Path, nets: NetCache | None = None) -> None:
        super().__init__(root)
        self._bare, self._nets = ManifestCache(root), nets or NetCache()
        self.readable = {each.name: each for each in self._bare.load_all(Dataset)}
        self.hidden = {name: True for name, each in self.readable.items() if each.text == "hidden"}
        self.origin: Origin | None = None
        self.missing: list[str] = []
        self.hides_anything, self.journal = False, Journal(self)
        self._stamp = self._sources_of_text()
        self._find_hidden()

    def public(self, value: Any, hidden: bool = False) -> Any:
        """Any result as the JSON values that may leave. Every exit passes its whole result through this.

        A field that the allowlist names stays as it is. Any other is null if `hidden`, and else passes the net.
        """
        return filtered(value, self.net) if self.hides_anything and not hidden else plain(value, hidden=hidden)

    def net(self, value: Any, replacement: Any = WITHHELD) -> Any:
        """A JSON value, or a list of them, with each withheld text replaced. The very same object if none was."""
        if type(value) is not list:
            return self.net([value], replacement)[0]
        net = self._net if self.origin and any(each is not None for each in value) else None
        if self.missing:
            return replaced(value, set(texts_in(value, keys=True)), set(), replacement)
        return net.filtered(value, replacement) if net else value

    def public_ids(self, places: Sequence[int], ids: list[str], bodies: list[Any], hidden: list[bool]) -> list[str]:
        """The ids of some rows or records. One that is hidden text, or would confirm a guess at it, becomes row/N."""
        rows = list(zip(ids, bodies, hidden, strict=True))
        # The id of an open row may be a withheld text, or the hash of one.
        texts = [None if is_hidden else unquote(item_id) for item_id, _, is_hidden in rows]
        hashed = [body if _HASH.search(item_id) and not is_hidden else None for item_id, body, is_hidden in rows]
        caught = map(or_, map(ne, texts, self.net(texts)), map(ne, hashed, self.net(hashed)))
        shown = []
        for place, (item_id, body, is_hidden), is_caught in zip(places, rows, caught, strict=True):
            tells = is_caught or item_id.startswith(PLACE) or (is_hidden and _gives_away(item_id, body))
            shown.append(f"{PLACE}{place + 1}" if tells else item_id)
        return shown

    def hides(self, dataset: str) -> bool:
        """Whether a dataset is hidden whole."""
        return bool(self.missing) or dataset in self.hidden or dataset not in self.readable

    def has_hidden(self, dataset: str) -> bool:
        """Whether any row of a dataset is hidden."""
        return self.hides(dataset) or bool(self.dataset(dataset).masks)

    def dataset(self, name: str) -> MaskedDataset:
        """A dataset, with its masks."""
        return cast(MaskedDataset, self.load(Dataset, name))

    def hidden_labels(self, label_set: LabelSet) -> Collection[str]:
        """The hashes of the bodies whose labels in a set are hidden, in whichever dataset they are shown."""
        own = self.dataset(label_set.dataset.name)
        return own.remember("hidden hashes", lambda: {own.keys.hashes[at] for at in own.masks})

    def masks_of(self, dataset: MaskedDataset) -> Masks:
        """Which rows of a dataset are hidden."""
        masks = self.guarded(lambda origin: self._masks(origin, dataset))
        return dict.fromkeys(range(dataset.items), frozenset()) if masks is None else masks

    def hides_run(self, decide: Callable[[HiddenTraces], bool]) -> bool:
        """Whether an agent's run is hidden, by one of the tests of `HiddenTraces`."""
        return self.hides_anything and self.guarded(lambda _: decide(self._traces)) is not False

    def guarded(self, read: Callable[[Origin], T]) -> T | None:
        """Work something out from the hidden rows. If they cannot be read, give None, and hide all text from now on."""
        if self.origin and not self.missing:
            try:
                return read(self.origin)
            except (EvhError, OSError):
                self.missing = unreadable.data_files(self._bare) or ["the journal, or a file in data/"]
                self._stamp = ()  # The next reading tries again.
        return None

    def is_stale(self) -> bool:
        """Whether a new run, label set or pick may hold hidden text, or have read a record that is hidden."""
        return self.hides_anything and self._stamp != self._sources_of_text()

    @cached_property
    def visible_fields(self) -> dict[str, Field]:
        """Those that stay on a hidden row outside the hidden datasets: all of those that have one must show it."""
        names = self.hidden.keys() & self.readable.keys()
        shown = {name: field for each in names for name, field in self.dataset(each).fields.items()}
        withheld = {name for each in names for name in self.readable[each].fields.keys() - self.dataset(each).fields}
        return {name: field for name, field in shown.items() if name not in withheld}

    @cached_property
    def _traces(self) -> HiddenTraces:
        return HiddenTraces(cast(Origin, self.origin), self.journal)

    @cached_property
    def _net(self) -> Net | None:
        return self.guarded(lambda origin: self._nets.net_of(self._bare, origin, self.visible_fields))

    def _find_hidden(self) -> None:
        self.missing = unreadable.datasets(self._bare)
        if not self.missing:
            self.hidden = hidden_datasets(self._bare, self.readable)
        origin = Origin(self._bare, self.readable, self.hidden)
        self.missing += unreadable.scrubbed_captures(self._bare, origin.links)
        self.hides_anything = bool(self.missing or self.hidden) or origin.has_scrubbed_text
        if self.hides_anything:
            self.origin = origin
            self.missing = sorted({*self.missing, *unreadable.sources_of_hidden_text(self._bare, self.hidden)})
            damaged = {path.split("/")[2] for path in self.missing if path.startswith(f"data/{Dataset.FOLDER}/")}
            self.readable = {name: each for name, each in self.readable.items() if name not in damaged}

    def _sources_of_text(self) -> Stamp:
        patterns = ("runs/*/run.json", "runs/*/*/scores.json", "labels/*/*/*", "picks/*")
        return stamp(chain.from_iterable(map(self.data.glob, patterns)))

    def _masks(self, origin: Origin, masked: MaskedDataset) -> Masks:
        dataset = self.readable[masked.name]
        without_fields = origin.scrubbed_rows(dataset)
        if masked.hidden:
            masks = dict.fromkeys(range(dataset.items), frozenset(masked.fields))
        else:
            same = origin.same_bodies[dataset.name]
            visible = frozenset(self.visible_fields.keys() & self._visible_in(dataset).keys() if same else ())
            masks = dict.fromkeys((dataset.positions[item_id] for item_id in same), visible)
            without_fields |= origin.rows(dataset) - same
            runs = dataset if origin.links.holds_agent_runs(dataset) else ()
            without_fields.update(run.id for run in runs if run.id not in same and self._traces.hides_row(run))
        return masks | dict.fromkeys((dataset.positions[item_id] for item_id in without_fields), frozenset())

    def _visible_in(self, dataset: Dataset) -> dict[str, Field]:
        return {} if self.missing else visible_fields(self._bare, dataset)

    def _read(self, kind: type[M], name: str) -> M:
        owner = name.partition("/")[0]
        if kind in (Dataset, LabelSet) and owner not in self.readable and self.folder(Dataset, owner).exists():
            raise Refused(f"The dataset {owner!r} cannot be read, so it counts as hidden.", "Run `evh validate`.")
        if kind is LabelSet and owner not in self.readable:
            raise Refused(f"There is no dataset {owner!r}, so no label set {name!r}.")
        if kind is ScorecardVersion and self.hides_anything:
            version = self._bare.load(ScorecardVersion, name)
            shown = without_field_scorers(version)
            return cast(M, shown if shown is not version and self._hides_keys(owner, version) else version)
        if kind is not Dataset or not self.has(kind, name):
            return self._bare.load(kind, name)
        dataset = read_manifest(MaskedDataset, self.folder(kind, name))
        dataset.__dict__.update(project=self, unmasked=self._bare.load(Dataset, name))
        if self.hides(name) and self.origin:
            dataset.fields = self._visible_in(self.readable[name])
        else:
            dataset.fields = {key: field for key, field in dataset.fields.items() if not self._withholds_name(key)}
        return cast(M, dataset)

    def _withholds_name(self, name: str) -> bool:
        """Few names are long enough to contain a hidden text, so few pages have to wait for the net to list them."""
        return len(name) >= SHORTEST and self.net(name) != name

    def _hides_keys(self, dataset: str, scorecard: ScorecardVersion) -> bool:
        """Whether a key that names a scorer is withheld, or any labels that a dataset was ever scored against are."""
        if any(self._withholds_name(scorer.get("field") or "") for scorer in scorecard.settings["named_scorers"]):
            return True
        versions = load_versions(self._bare, ScorecardVersion, f"{dataset}/")
        owners = {name.partition("/")[0] for version in versions for name in version.labels}
        return any(map(self.has_hidden, {dataset, *owners}))


def _gives_away(item_id: str, body: Any) -> bool:
    """Whether a hidden row's id is a hash, prose that had to be encoded, or its body or a text of it."""
    texts = [text for text in (as_text(body), *texts_in([body])) if len(text) <= 2 * ID_BYTES]
    return "%" in item_id or bool(_HASH.search(item_id)) or normalized([item_id])[0] in normalized(texts)
