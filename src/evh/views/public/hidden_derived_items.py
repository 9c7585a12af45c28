"""Items of open datasets that are hidden items in another form, which no hash tells."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from evh.captures import Capture
from evh.datasets import Dataset, Item, made_from_capture
from evh.datasets.dataset import ancestors
from evh.importers import Record
from evh.project import EvhError
from evh.views.public.traces import PublicTraces
from evh.views.public.what_is_hidden import MaskedProject


def open_masked_project(root: Path) -> MaskedProject:
    """Open a project with its derived items hidden too. If they cannot be worked out, everything is hidden."""
    project = MaskedProject(root)
    if project.hides_anything and not project.hides_everything:
        try:
            project.hide(
                [*_earlier_versions(project), *_same_records(project), *_same_rows(project), *_agent_runs(project)]
            )
        except (EvhError, OSError):
            project.hides_everything = True
    return project


def _earlier_versions(project: MaskedProject) -> Iterator[tuple[str, str]]:
    """Between versions an id names one item. With no ids of its own, a row is known by its texts."""
    for dataset in filter(project.was_hidden_by_name, project.hidden):
        ids = set(dataset.keys.ids)
        for earlier in ancestors(dataset.name, project.readable, attrgetter("made_of"))[1:]:
            yield from (key for key in _keys(earlier) if key[0] in ids)
            if left := {i: digest for i, digest in _keys(earlier) if i not in ids and project.shown(digest) is None}:
                rows = (each for each in _rows(project, earlier) if each.id in left)
                yield from ((each.id, left[each.id]) for each in rows if project.is_repeated_in(each.body, each.fields))


def _rows(project: MaskedProject, dataset: Dataset) -> Iterable[Item | Record]:
    """Its records, which have the columns that its items left out."""
    link = dataset.made_from and dataset.made_from.capture
    return (
        project.load(Capture, link.name).lines("records", Record)
        if link and project.has(Capture, link.name)
        else dataset
    )


def _same_records(project: MaskedProject) -> Iterator[tuple[str, str]]:
    """A record may have been scrubbed or edited on its way to one dataset, and not to another."""
    for dataset in project.readable.values():
        if not project.hides(dataset.name) and any(
            i in project.ids and project.shown(h) is None for i, h in _keys(dataset)
        ):
            items = dataset.lines("items", Item)
            yield from ((e.id, e.sha256) for e in items if (e.id, e.created_at, e.source) in project.origins)


def _same_rows(project: MaskedProject) -> Iterator[tuple[str, str]]:
    """A file may have been read again with other columns as the body."""
    for dataset in project.readable.values():
        if not project.hides(dataset.name) and any(project.shown(digest) is None for digest in dataset.keys.hashes):
            yield from ((e.id, e.sha256) for e in dataset if project.overlaps.found(e.id, e.body, e.fields))


def _agent_runs(project: MaskedProject) -> Iterator[tuple[str, str]]:
    journal, captures = PublicTraces(project), project.load_all(Capture)
    names = {name for each in captures if each.importer == "journal" for name in made_from_capture(project, each.name)}
    names |= {
        name for name, each in project.readable.items() if "setting" in each.fields and project.unreadable(Capture)
    }
    for dataset in (project.readable[name] for name in names if not project.hides(name)):
        try:
            yield from ((e.id, e.sha256) for e in dataset if project.shown(e.sha256) is None and journal.hides(e))
        except (EvhError, OSError):  # What its runs met cannot be told.
            yield from _keys(dataset)


def _keys(dataset: Dataset) -> Iterator[tuple[str, str]]:
    return zip(dataset.keys.ids, dataset.keys.hashes, strict=True)
