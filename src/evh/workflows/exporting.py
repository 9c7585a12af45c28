"""`evh export`: the copy of a project that a deployment serves. Each file is built anew from what may be shown."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from evh.captures import Capture
from evh.datasets import Dataset
from evh.importers import Record
from evh.labels import LabelSet
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.files import Part
from evh.project.folder import EXPORT, MARKER, Draft
from evh.project.manifests import FORMAT, Link
from evh.project.progress import note, progress
from evh.runs.clusters import item_clusters
from evh.runs.metrics import installed_metrics
from evh.runs.promotions import Promotion, promotion_in_force
from evh.views.public import Catalog, Json, open_catalog
from evh.views.public.catalog import LISTINGS
from evh.views.public.exported_catalog import ExportedCatalog
from evh.views.public.exported_project import ONLY, Listings, StoredSheet
from evh.views.public.masked_project import MaskedDataset, MaskedProject
from evh.views.public.output_folder import Published, publishing
from evh.views.public.records import PublicCapture
from evh.views.public.traces import PublicTraces, summary_of
from evh.workflows.export_items import ItemExporter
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
        with masked.snapshot():
            _Exporter(catalog, masked, Project(folder / EXPORT)).write()
        for fault in catalog.listing("faults"):
            note(fault)
    return published


class _Exporter:
    def __init__(self, catalog: Catalog, project: MaskedProject, target: Project) -> None:
        self._catalog, self._project, self._target = catalog, project, target
        self._datasets = [project.dataset(name) for name in project.names(Dataset)]
        self._items = ItemExporter(project, target, self._datasets)
        self._has_metrics = bool(installed_metrics())
        self._journal = PublicTraces(project)
        self._traces = self._journal.all_keys()
        self._trace_ids = {trace_id for _, trace_id in self._traces}

    def write(self) -> None:
        with progress("Exporting datasets", 2 * len(self._datasets)) as task:
            exported = []
            for dataset in self._datasets:  # A run may be scored against any set, so all of those come first.
                exported.append(self._items.write(dataset))
                dataset.forget()
                task.done += 1
            for dataset, its_copy in zip(self._datasets, exported, strict=True):
                self._write_sheet(dataset, its_copy)
                dataset.forget()
                task.done += 1
        self._write_promotion()
        self._write_listings()  # Last, as they name any damage that was met on the way.

    def _write_sheet(self, dataset: MaskedDataset, exported: Dataset) -> None:
        runs = RunExporter(self._project, self._target, dataset, self._items, has_metrics=self._has_metrics)
        with self._target.draft(StoredSheet, dataset.name) as draft:
            sheet = StoredSheet(name=dataset.name, runs=runs.write(exported))
            files: dict[str, Sequence[object] | None] = {
                "hidden": [(at, sorted(fields)) for at, fields in sorted(dataset.masks.items())],
                "traces": [(at, each) for at, each in enumerate(dataset.keys.ids) if each in self._trace_ids],
                "clusters": item_clusters(dataset, runs.scorecard.cluster_by),
                "differ": runs.differences(),
            }
            sheet.files = {role: draft.write(role, lines) for role, lines in files.items() if lines}
            draft.commit(sheet)

    def _write_promotion(self) -> None:
        """The sheet keeps the promoted run. The reason is in the listings, as it may be shown."""
        if promotion := promotion_in_force(self._project):
            run, dataset = Link(promotion.run.name, ""), Link(promotion.dataset.name, "")
            with self._target.draft(Promotion, promotion.name) as draft:
                draft.commit(replace(promotion, run=run, dataset=dataset, reason="", parents=[]))

    def _write_listings(self) -> None:
        project, captures = self._project, self._project.load_all(Capture)
        hashes = {each.name: each.hash for each in self._datasets if not each.masks}
        hashes |= {each.name: each.hash for each in project.load_all(LabelSet) if each.dataset.name in hashes}
        with self._target.draft(Listings, ONLY) as draft:
            files = self._write_traces(draft)
            for place, capture in enumerate(captures):
                files[f"records-{place}"] = draft.write(f"records-{place}", self._records(capture))
            listings = Listings(
                name=ONLY,
                files=files,
                hashes=hashes,
                project=self._catalog.name,
                hides_anything=project.hides_anything,
                listings=self._listings(),
                captures={each.name: self._catalog.capture_details(each.name) for each in captures},
            )
            draft.commit(listings)

    def _listings(self) -> Json:
        """An export cannot know whether a run is still going, and nothing can be carried on in it."""
        listings = {name: self._catalog.listing(name) for name in LISTINGS}
        runs = []
        for run in listings["runs"]:
            if run["state"] != "running":
                runs.append(run | {"command": None})
            elif run["finished"]:
                runs.append(run | {"state": "finished", "detail": None})
        return listings | {"runs": runs}

    def _records(self, capture: Capture) -> Iterator[Json]:
        public, start = PublicCapture(self._project, capture), 0
        for batch in capture.batches("records", Record):
            yield from public.records(range(start, start + len(batch)), batch)
            start += len(batch)

    def _write_traces(self, draft: Draft) -> dict[str, list[Part]]:
        """The journal itself also holds grants, approvals and totals, so it stays behind."""
        whole, summaries = draft.part("traces"), []
        for trace in map(self._journal.read, self._traces):
            whole.write([trace])
            summaries.append(summary_of(trace))
        return {"traces": [whole.finish()], "summaries": draft.write("summaries", summaries)}
