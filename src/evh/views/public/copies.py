"""Reading an export. Its listings are stored as they are shown, and its sheets are worked out from stored scores."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from evh.datasets import Dataset
from evh.datasets.fields import Field
from evh.project import Project, Refused
from evh.project.errors import unknown
from evh.project.manifests import Manifest
from evh.runs import Run
from evh.views.public.allowlist import Json
from evh.views.public.catalog import Catalog
from evh.views.public.sealed import SealedGrid, SealedInspector
from evh.views.public.traces import Journal, no_trace
from evh.views.public.veil import PLACE, Shown, Veil
from evh.views.shapes import Subject

INNER = "evh-export"  # The copy lies a folder down, where the commands that expect whole files do not find it.
ONLY = "all"


class Listings(Manifest, kw_only=True):
    """Its files are "traces", "summaries" and, for each capture, "records-" and the capture's place."""

    NOUN: ClassVar[str] = "export"
    SHELF: ClassVar[str] = "listings"
    FILE: ClassVar[str] = "listings.json"

    project: str
    hides_anything: bool
    listings: dict[str, Any]
    captures: dict[str, Json]
    trace_links: dict[str, dict[int, str]]  # by dataset and position
    shown: list[dict[str, Field]]  # In place of its hash, a hidden item has `#`, a place in this list, `/`, a number.


def open_catalog(project: Project | str | PathLike[str] | None = None) -> Catalog:
    """The views of a project, or of an export, with hidden text withheld."""
    root = Project.find(project).root
    if not root.is_dir():
        raise Refused(f"There is no folder {root}.", "Give --project a project or an export.")
    return CopyCatalog(root) if (root / INNER).is_dir() else Catalog(root)


class CopyVeil(Veil):
    @cached_property
    def stored(self) -> Listings:
        return self.load(Listings, ONLY)

    def shown(self, digest: str) -> Shown | None:
        return self.stored.shown[int(digest[1:].partition("/")[0])] if digest.startswith(PLACE) else None

    def _gather(self) -> None:
        self.hides_anything = self.stored.hides_anything


class CopyJournal(Journal):
    _veil: CopyVeil

    def page(self, *, tenant: str | None, agent: str | None, status: str | None, offset: int, limit: int) -> Json:
        wanted = {"tenant": tenant, "agent": agent, "status": status}.items()
        found = [each for each in self._summaries if all(value in (None, each[key]) for key, value in wanted)]
        return {"total": len(found), "traces": found[offset : offset + limit], "costs": list(_costs(found))}

    def trace(self, trace_id: str) -> Json:
        if not (lines := [at for at, each in enumerate(self._summaries) if each["trace_id"] == trace_id]):
            raise no_trace(trace_id)
        return self._veil.stored.take("traces", lines[:1], Json)[0]

    @cached_property
    def _summaries(self) -> list[Json]:
        return list(self._veil.stored.lines("summaries", Json))


def _costs(summaries: list[Json]) -> Iterator[Json]:
    groups = defaultdict[tuple[str, str], list[Json]](list)
    for each in summaries:
        groups[each["tenant"], each["agent"]].append(each)
    for (tenant, agent), runs in sorted(groups.items()):
        priced = [Decimal(each["cost"]) for each in runs if each["cost"] is not None]
        yield {
            "tenant": tenant,
            "agent": agent,
            "runs": len(runs),
            **{key: sum(each[key] for each in runs) for key in ("input_tokens", "output_tokens")},
            "cost": str(sum(priced)) if priced else None,
            "unpriced_runs": len(runs) - len(priced),
        }


class CopyCatalog(Catalog):
    _veil: CopyVeil

    def __init__(self, root: Path) -> None:
        super().__init__(root / INNER)
        with self.reading():
            self.name = self._veil.stored.project

    def listing(self, name: str) -> Any:
        with self.reading():
            return self._veil.stored.listings[name]

    def capture_details(self, name: str) -> Json:
        if name not in (captures := self._veil.stored.captures):
            raise unknown("capture", name, captures)
        return captures[name]

    def _records(self, name: str, places: range) -> list[Json]:
        stored = self._veil.stored
        return stored.take(f"records-{list(stored.captures).index(name)}", places, Json)

    def _open(self) -> tuple[Veil, Journal]:
        veil = CopyVeil(self.root)
        return veil, CopyJournal(veil)

    def _inspect(self, veil: Veil, dataset: Dataset, runs: list[Run], subject: Subject) -> SealedInspector:
        return SealedInspector(SealedGrid(veil, dataset, runs, subject))

    def _trace_of(self, veil: Veil, dataset: str, position: int) -> str | None:
        return self._veil.stored.trace_links.get(dataset, {}).get(position)
