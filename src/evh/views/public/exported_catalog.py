"""Reading an export. Its listings are stored as they are shown, and its sheets are worked out from stored scores."""

from functools import cached_property
from pathlib import Path
from typing import Any

from evh.datasets import Dataset
from evh.project import ProjectLike, Refused
from evh.project.errors import unknown
from evh.project.folder import EXPORT, find_root, is_export
from evh.project.hashing import hash_value
from evh.runs import Run
from evh.views.public.allowlist import Json
from evh.views.public.catalog import Catalog
from evh.views.public.export_format_1 import Format1Export, Format1RunTable, is_format_1
from evh.views.public.exported_project import ExportedProject
from evh.views.public.exported_sheet import ExportedInspector, ExportedRunTable
from evh.views.public.masked_project import MaskedProject
from evh.views.public.traces import Key, PublicTraces
from evh.views.sheet_data import Selection, Subject


def open_catalog(project: ProjectLike = None) -> Catalog:
    """Open the views of a project, or of an export, with hidden text withheld.

    Args:
        project: The folder. By default, the nearest project.

    Returns:
        What the pages and MCP read.

    Raises:
        Refused: There is no such folder.
    """
    root = find_root(project)
    if not root.is_dir():
        raise Refused(f"There is no folder {root}.", "Give --project a project or an export.")
    return ExportedCatalog(root) if is_export(root) else Catalog(root)


class ExportedTraces(PublicTraces):
    """The traces that an export holds in place of a journal."""

    _project: ExportedProject

    def all_keys(self) -> list[Key]:
        return list(self._lines)

    def read(self, key: Key) -> Json:
        return self._project.stored.take("traces", [self._lines[key][0]], Json)[0]

    def summary(self, key: Key) -> Json:
        return self._lines[key][1]

    def _ids_beginning(self, prefix: str) -> list[str]:
        return [trace_id for _, trace_id in self._lines if trace_id.startswith(prefix)]

    def _tenant_of(self, trace_id: str) -> str | None:
        return next((tenant for tenant in self._tenants if (tenant, trace_id) in self._lines), None)

    @cached_property
    def _tenants(self) -> list[str]:
        return sorted({tenant for tenant, _ in self._lines})

    @cached_property
    def _lines(self) -> dict[Key, tuple[int, Json]]:
        summaries = enumerate(self._project.stored.lines("summaries", Json))
        return {(each["tenant"], each["trace_id"]): (line, each) for line, each in summaries}


class ExportedCatalog(Catalog):
    """The views of an export."""

    _project: ExportedProject

    def __init__(self, root: Path) -> None:
        super().__init__(root / EXPORT)
        with self.reading():
            self.name = self._project.stored.project

    def listing(self, name: str) -> Any:
        with self.reading():
            return self._project.listing(name)

    def sheet(self, subject: Subject, selection: Selection) -> Json:
        """Its figures carry the hashes of what they were worked out from, not those of the copies."""
        with self.reading():
            page, hashes = super().sheet(subject, selection), self._project.stored.hashes
            sets = [hashes.get(name) for name in (page["labels"] or "").split(",")]
            labels = sets[0] if len(sets) == 1 else hash_value(sets) if all(sets) else None
            originals = {"dataset_hash": hashes.get(page["dataset"]), "labels_hash": labels}
            return page | {key: page[key] and value for key, value in originals.items()}

    def capture_details(self, name: str) -> Json:
        if name not in (captures := self._project.stored.captures):
            raise unknown("capture", name, captures)
        return captures[name]

    def _records(self, name: str, places: range) -> list[Json]:
        stored = self._project.stored
        return stored.take(f"records-{list(stored.captures).index(name)}", places, Json)

    def _open(self) -> tuple[MaskedProject, PublicTraces]:
        project = Format1Export(self.root) if is_format_1(self.root) else ExportedProject(self.root)
        return project, ExportedTraces(project)

    def _inspect(
        self, project: MaskedProject, dataset: Dataset, runs: list[Run], subject: Subject
    ) -> ExportedInspector:
        table_type = Format1RunTable if isinstance(project, Format1Export) else ExportedRunTable
        return ExportedInspector(table_type(project, dataset, runs, subject))

    def _trace_of(self, project: MaskedProject, dataset: str, position: int) -> str | None:
        return self._project.trace_links(dataset).get(position)
