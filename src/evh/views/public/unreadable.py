"""The missing or damaged files without which the net cannot work, as paths from the project's root."""

from collections.abc import Collection, Iterable, Iterator
from math import inf

from evh.captures import Capture
from evh.captures.manifest import ScrubNote
from evh.datasets import Dataset
from evh.datasets.hiding import Hiding
from evh.labels import LabelSet
from evh.project.hashing import hash_file
from evh.project.manifests import Manifest
from evh.runs import Run, Scoring
from evh.views.damage import HASHED_BYTES
from evh.views.public.manifest_cache import ManifestCache
from evh.views.public.record_links import RecordLinks


def datasets(project: ManifestCache) -> list[str]:
    """The manifests of datasets and hiding records that cannot be read. Any of them may say that text is hidden."""
    folders = {each.name for each in (project.data / Dataset.FOLDER).glob("*/") if any(each.glob("*.json*"))}
    damaged = folders.difference(project.names(Dataset))
    return [*_manifests(Dataset, damaged), *_manifests(Hiding, project.unreadable(Hiding))]


def scrubbed_captures(project: ManifestCache, links: RecordLinks) -> list[str]:
    """The scrubbed captures that are not here, while their old text is. Only they can say which records changed."""
    gone = set()
    for note in project.load_all(ScrubNote):
        capture = links.captures.get(note.capture)
        if capture and set(note.before) <= set(capture.supersedes):
            continue
        present = [*links.all, capture.link()] if capture else links.all
        is_in_journal = note.importer == "journal" and project.settings().store
        if is_in_journal or any(link.hash in note.before for link in present):
            gone.add(note.capture)
    return [*_manifests(Capture, gone), *_manifests(ScrubNote, project.unreadable(ScrubNote))]


def sources_of_hidden_text(project: ManifestCache, hidden: Collection[str]) -> list[str]:
    """The hidden datasets' own files, and the manifests that may link to their rows."""
    present = [each for each in project.load_all(Dataset) if each.name in hidden]
    gone = {name for name in hidden if not project.has(Dataset, name)}
    others = (path for kind in (Capture, LabelSet, Run) for path in _manifests(kind, project.unreadable(kind)))
    return [*_manifests(Dataset, gone), *_damaged(project, present, HASHED_BYTES), *others]


def data_files(project: ManifestCache) -> list[str]:
    """Every data file that is gone, or does not match its hash."""
    kinds = (Dataset, Capture, LabelSet, Run, Scoring)
    return [path for kind in kinds for path in _damaged(project, project.load_all(kind))]


def _manifests(kind: type[Manifest], names: Iterable[str]) -> list[str]:
    return [f"data/{kind.FOLDER}/{name}/{kind.FILE}" for name in sorted(names)]


def _damaged(project: ManifestCache, holders: Iterable[Manifest], most_hashed: float = inf) -> Iterator[str]:
    """Damage within a larger file shows when it is read."""
    for holder in holders:
        for part in (part for parts in holder.files.values() for part in parts):
            path = holder.folder / part.file
            if not path.is_file() or (path.stat().st_size <= most_hashed and hash_file(path) != part.sha256):
                yield project.relative(path)
