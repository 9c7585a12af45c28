"""Items of open datasets that are hidden items in another form, which no hash tells."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from evh.captures import Capture
from evh.datasets import Dataset, Item, made_from_capture
from evh.datasets.dataset import ancestors
from evh.importers import Record
from evh.project import EvhError
from evh.views.public.hidden_text import MaskedProject
from evh.views.public.traces import PublicTraces


def open_masked_project(root: Path) -> MaskedProject:
    veil = MaskedProject(root)
    if veil.hides_anything and not veil.hides_everything:
        try:
            veil.hide([*_earlier_versions(veil), *_same_records(veil), *_same_rows(veil), *_agent_runs(veil)])
        except (EvhError, OSError):
            veil.hides_everything = True
    return veil


def _earlier_versions(veil: MaskedProject) -> Iterator[tuple[str, str]]:
    """Between versions an id names one item. With no ids of its own, a row is known by its texts."""
    for dataset in filter(veil.was_hidden_by_name, veil.hidden):
        ids = set(dataset.keys.ids)
        for earlier in ancestors(dataset.name, veil.readable, attrgetter("made_of"))[1:]:
            yield from (key for key in _keys(earlier) if key[0] in ids)
            if left := {i: digest for i, digest in _keys(earlier) if i not in ids and veil.shown(digest) is None}:
                rows = (each for each in _rows(veil, earlier) if each.id in left)
                yield from ((each.id, left[each.id]) for each in rows if veil.is_repeated_in(each.body, each.fields))


def _rows(veil: MaskedProject, dataset: Dataset) -> Iterable[Item | Record]:
    """Its records, which have the columns that its items left out."""
    link = dataset.made_from and dataset.made_from.capture
    return veil.load(Capture, link.name).lines("records", Record) if link and veil.has(Capture, link.name) else dataset


def _same_records(veil: MaskedProject) -> Iterator[tuple[str, str]]:
    """A record may have been scrubbed or edited on its way to one dataset, and not to another."""
    for dataset in veil.readable.values():
        if not veil.hides(dataset.name) and any(i in veil.ids and veil.shown(h) is None for i, h in _keys(dataset)):
            items = dataset.lines("items", Item)
            yield from ((e.id, e.sha256) for e in items if (e.id, e.created_at, e.source) in veil.origins)


def _same_rows(veil: MaskedProject) -> Iterator[tuple[str, str]]:
    """A file may have been read again with other columns as the body."""
    for dataset in veil.readable.values():
        if not veil.hides(dataset.name) and any(veil.shown(digest) is None for digest in dataset.keys.hashes):
            yield from ((e.id, e.sha256) for e in dataset if veil.overlaps.found(e.id, e.body, e.fields))


def _agent_runs(veil: MaskedProject) -> Iterator[tuple[str, str]]:
    journal, captures = PublicTraces(veil), veil.load_all(Capture)
    names = {name for each in captures if each.importer == "journal" for name in made_from_capture(veil, each.name)}
    names |= {name for name, each in veil.readable.items() if "setting" in each.fields and veil.unreadable(Capture)}
    for dataset in (veil.readable[name] for name in names if not veil.hides(name)):
        try:
            yield from ((e.id, e.sha256) for e in dataset if veil.shown(e.sha256) is None and journal.hides(e))
        except (EvhError, OSError):  # What its runs met cannot be told.
            yield from _keys(dataset)


def _keys(dataset: Dataset) -> Iterator[tuple[str, str]]:
    return zip(dataset.keys.ids, dataset.keys.hashes, strict=True)
