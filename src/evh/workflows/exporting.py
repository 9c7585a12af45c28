"""`evh export`: the copy of a project that a deployment serves. Each file is built anew from what may be shown."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import msgspec

from evh.captures import Capture
from evh.datasets import Dataset, Item
from evh.datasets.dataset import Addition, Body, ExtendedFrom, MadeFrom
from evh.importers import Record
from evh.labels import LabelSet
from evh.labels.design import draw_of
from evh.labels.sets import Label
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.files import Part
from evh.project.folder import EXPORT, MARKER, Draft
from evh.project.manifests import FORMAT, Link
from evh.project.progress import note
from evh.runs import read_scorecard
from evh.runs.clusters import item_clusters
from evh.views.public import Catalog, open_catalog
from evh.views.public.catalog import LISTINGS
from evh.views.public.exported_catalog import ONLY, ExportedCatalog, Listings
from evh.views.public.output_folder import Published, publishing
from evh.views.public.records import PublicCapture
from evh.views.public.traces import PublicTraces, summary_of
from evh.views.public.what_is_hidden import PLACE, MaskedDataset, MaskedProject, Shown
from evh.workflows.export_runs import RunExporter


def export_project(out: StrPath, *, project: ProjectLike = None) -> Published:
    """Write a copy for `catalog-serve` and `mcp`, with the same figures, no hidden text and none of your code.

    Args:
        out: The folder to write. An earlier export there is replaced.
        project: The project's folder. By default, the nearest one.

    Returns:
        What was written.

    Raises:
        Refused: The project is an export itself, or `out` holds something else.

    Example:
        >>> export_project("deploy")
    """
    catalog = open_catalog(project)
    if isinstance(catalog, ExportedCatalog):
        raise Refused("This is an export already.", "Copy its folder, or export the project that it came from.")
    with publishing(Path(out), "export", catalog.root) as (folder, published), catalog.reading() as masked:
        (folder / MARKER).write_text(f"format = {FORMAT}\n")
        _Exporter(catalog, masked, Project(folder / EXPORT)).write()
        for fault in catalog.listing("faults"):
            note(fault)
    return published


class _Exporter:
    def __init__(self, catalog: Catalog, project: MaskedProject, target: Project) -> None:
        self._catalog, self._project, self._target = catalog, project, target
        self._numbers: dict[Hashable, int] = {}
        self._shown: dict[int, tuple[int, Shown]] = {}

    def write(self) -> None:
        datasets = [self._project.dataset(name) for name in self._project.names(Dataset)]
        for dataset in datasets:
            ids = list(map(self._id, dataset.keys.ids, dataset.keys.hashes))
            runs = RunExporter(self._project, self._target, dataset, ids)
            copied = self._dataset(dataset, ids, runs.differences())
            for name in self._project.names(LabelSet, f"{dataset.name}/"):
                self._labels(self._project.load(LabelSet, name), dataset, copied)
            runs.write(copied)
        self._listings(datasets)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers) + 1)

    def _id(self, item_id: str, digest: str) -> str:
        return f"{PLACE}{self._number(('id', item_id))}" if self._project.id_tells(item_id, digest) else item_id

    def _hash(self, digest: str) -> str:
        """A hash would confirm a guess. A number lets labels follow their items just as well."""
        if (shown := self._project.shown(digest)) is None:
            return digest
        place, _ = self._shown.setdefault(id(shown), (len(self._shown), shown))
        return f"{PLACE}{place}/{self._number(digest)}"

    def _dataset(self, dataset: MaskedDataset, ids: list[str], differences: list[list[tuple[int, int]]]) -> Dataset:
        def item(at: int, real: Item) -> Item:
            source = None if at in dataset.masks else real.source
            fields = dataset.mask(at, real.fields)
            return Item(ids[at], self._hash(real.sha256), None, fields, None, source, real.picked, real.weight)

        lineage, origin, extension = dataset.lineage, dataset.made_from, dataset.extended_from
        givers = [Addition("", name) for name in sorted(dataset.sources - dataset.made_of)]
        with self._target.draft(Dataset, dataset.name) as draft:
            items = (item(at, each) for at, each in enumerate(dataset.lines("items", Item)))
            bodies = enumerate(dataset.lines("bodies", Body))
            files = {
                "items": draft.write("items", items),
                "bodies": draft.write(
                    "bodies", (Body(ids[at], None) if at in dataset.masks else e for at, e in bodies)
                ),
            }
            clusters = item_clusters(dataset, read_scorecard(dataset, project=self._project).cluster_by)
            if clusters:
                files["clusters"] = draft.write("clusters", clusters)
            if differences:
                files["differ"] = draft.write("differ", differences)
            made = Dataset(
                name=dataset.name,
                created_at=dataset.created_at,
                files=files,
                items=dataset.items,
                picked=dataset.picked,
                weighted=dataset.weighted,
                text="hidden" if dataset.hidden else "open",
                fields=dataset.fields,
                lineage=lineage and msgspec.structs.replace(lineage, parent=_named(lineage.parent)),
                made_from=origin
                and MadeFrom(
                    origin.capture and _named(origin.capture), None, origin.dataset and _named(origin.dataset)
                ),
                extended_from=extension and ExtendedFrom(_named(extension.dataset), givers),
            )
            return draft.commit(made)

    def _labels(self, label_set: LabelSet, dataset: MaskedDataset, copied: Dataset) -> None:
        said: dict[str, list[Any]] = {}

        def label(real: Label) -> Label:
            accepts = real.accepts
            if accepts and (dataset.hidden or self._project.shown(real.sha256) is not None):
                # All that matters of it is whether items with equal bodies have equal labels.
                if accepts not in (seen := said.setdefault(real.sha256, [])):
                    seen.append(accepts)
                accepts = [seen.index(accepts)]
            return Label(self._id(real.id, real.sha256), self._hash(real.sha256), accepts)

        with self._target.draft(LabelSet, label_set.name) as draft:
            files = {"labels": draft.write("labels", map(label, label_set.lines("labels", Label)))}
            kept = {key: getattr(label_set, key) for key in ("name", "created_at", "source", "labelled", "verdicts_on")}
            made = LabelSet(**kept, dataset=copied.link(), files=files)
            if draw := draw_of(label_set, dataset):
                made.design = msgspec.structs.replace(draw.design, by=(), builds_on=())
                draw.write(draft, made, copied)
            draft.commit(made)

    def _listings(self, datasets: list[MaskedDataset]) -> None:
        captures = self._project.load_all(Capture)
        hashes = {each.name: each.hash for each in datasets if not each.masks}
        hashes |= {each.name: each.hash for each in self._project.load_all(LabelSet) if each.dataset.name in hashes}
        with self._target.draft(Listings, ONLY) as draft:
            files, traces = self._traces(draft)
            for place, capture in enumerate(captures):
                records = map(
                    PublicCapture(self._project, capture).record, range(capture.kept), capture.lines("records", Record)
                )
                files[f"records-{place}"] = draft.write(f"records-{place}", records)
            listings = Listings(
                name=ONLY,
                files=files,
                hashes=hashes,
                project=self._catalog.name,
                hides_anything=self._project.hides_anything,
                listings={name: self._catalog.listing(name) for name in LISTINGS},
                captures={each.name: self._catalog.capture_details(each.name) for each in captures},
                trace_links={d.name: {at: e for at, e in enumerate(d.keys.ids) if e in traces} for d in datasets},
                shown=[dict(shown) for _, shown in self._shown.values()],
            )
            draft.commit(listings)

    def _traces(self, draft: Draft) -> tuple[dict[str, list[Part]], set[str]]:
        """The journal itself also holds grants, approvals and totals, so it stays behind."""
        whole, summaries, journal = draft.part("traces"), [], PublicTraces(self._project)
        for trace in map(journal.read, journal.find(None, None, None)[0]):
            whole.write([trace])
            summaries.append(summary_of(trace))
        files = {"traces": [whole.finish()], "summaries": draft.write("summaries", summaries)}
        return files, {each["trace_id"] for each in summaries}


def _named(link: Link) -> Link:
    """Without the hash, which is that of the original."""
    return Link(link.name, "")
