"""Everything that the pages and MCP can ask of a project, as JSON values."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from pathlib import Path
from traceback import walk_tb
from typing import Any, TypeVar, cast

import msgspec

from evh.captures import Capture
from evh.captures.manifest import ScrubNote
from evh.datasets import Dataset
from evh.datasets.hiding import Hiding
from evh.importers import Record
from evh.project import EvhError, Refused
from evh.project.folder import MARKER
from evh.runs import Run
from evh.views.public import listings
from evh.views.public.allowlist import Json
from evh.views.public.hidden_texts import NetCache
from evh.views.public.manifest_cache import Stamp, stamp
from evh.views.public.masked_project import MaskedProject
from evh.views.public.records import PublicCapture
from evh.views.public.sheets import PREVIEW, PublicInspector
from evh.views.public.trace_listing import TraceListing
from evh.views.public.traces import PublicTraces
from evh.views.public.truncation import truncate
from evh.views.run_table import RunTable, compared_runs
from evh.views.sheet_data import Selection, Subject

T = TypeVar("T")

INSPECTORS_KEPT = 4
RECORDS_AT_ONCE = 10

LISTINGS: dict[str, Callable[[MaskedProject], Any]] = {
    "captures": listings.captures,
    "datasets": listings.datasets,
    "labels": listings.labels,
    "runs": listings.runs,
    "picks": listings.picks,
    "promoted": listings.promoted,
    "faults": listings.faults,
}

# The modules whose own refusals speak only of names, and of what was asked for.
_PLAIN_SPEAKERS = (
    "evh.web.",
    "evh.mcp.",
    "evh.views.public.",
    "evh.views.sheet",
    "evh.views.run_table",
    "evh.views.score_filters",
    "evh.views.score_figures",
    "evh.views.search",
    "evh.views.item_values",
    "evh.datasets.filters",
    "evh.datasets.dataset",
    "evh.labels.sets",
    "evh.runs.run",
    "evh.runs.clusters",
    "evh.project.folder",
    "evh.project.manifests",
    "evh.stats.",
    "evh.agent.journal.trace",
)


class _Vetted(Refused):
    """Its message may be shown."""


class Catalog:
    """Each answer is of the project as it is now. Threads may share one. Every failure is a `Refused`."""

    def __init__(self, root: Path) -> None:
        sys.dont_write_bytecode = True  # An adapter that imports its neighbours would leave __pycache__ beside them.
        self.root, self.name = root, root.resolve().name
        self._lock = threading.RLock()
        self._project: MaskedProject
        self._stamp: Stamp | None = None
        self._nets = NetCache()
        self._held = False
        self._answers: dict[Hashable, Any] = {}  # for as long as one reading lasts
        self._inspectors: OrderedDict[Hashable, PublicInspector] = OrderedDict()

    def listing(self, name: str) -> Any:
        """One of LISTINGS."""
        with self.reading() as project:
            return self._once(name, lambda: LISTINGS[name](project))

    def dataset_summaries(self) -> list[Json]:
        """The listing "datasets" for a page that shows only names and counts, and so need not wait for the net."""
        with self.reading() as project:
            if project.origin is None:
                return cast(list[Json], self.listing("datasets"))
            return self._once("dataset summaries", lambda: listings.datasets(project, brief=True))

    def dataset(self, name: str) -> Json:
        with self.reading() as project:
            entries = {each["name"]: each for each in self.listing("datasets")}
            found: Json = entries[project.dataset(name).name]
            return found

    def capture(self, name: str, *, offset: int = 0, limit: int = 20) -> Json:
        """How a capture was made, and some of its records with long texts cut."""
        with self.reading():
            _check_page(offset, limit)
            details, records = self.capture_details(name), []
            end = min(offset + limit, details["kept"])
            for start in range(offset, end, RECORDS_AT_ONCE):
                records += truncate(self._records(name, range(start, min(start + RECORDS_AT_ONCE, end))), PREVIEW)
            return {**truncate(details, PREVIEW), "offset": offset, "records": records}

    def capture_details(self, name: str) -> Json:
        with self.reading() as project:
            return PublicCapture(project, project.load(Capture, name)).details()

    def sheet(self, subject: Subject, selection: Selection) -> Json:
        """The sheet as `evh inspect --json` gives it, with long texts cut."""
        with self.reading() as project:
            _check_page(selection.offset, selection.limit)
            page = self._last_inspector(project, subject).page(selection)
            self._link_traces(project, page["dataset"], page["rows"])
            return page

    def item(self, subject: Subject, item_id: str) -> Json:
        """One row of the sheet, whole, with its dataset's name."""
        with self.reading() as project:
            inspector = self._last_inspector(project, subject)
            row = {"dataset": inspector.dataset.name, **inspector.item(item_id)}
            self._link_traces(project, row["dataset"], [row])
            return row

    def place(self, subject: Subject, selection: Selection, item_id: str) -> Json:
        """Where an item lies among the rows of a selection, and which are its neighbours."""
        with self.reading() as project:
            return self._last_inspector(project, subject).place(selection, item_id)

    def csv(self, subject: Subject, selection: Selection) -> Iterator[bytes]:
        with self.reading() as project:
            pieces = self._inspector(project, subject).csv(selection)
        return self._guarded(pieces)

    def traces(self, *, offset: int = 0, limit: int = 20, **filters: str | None) -> Json:
        """A page of agents' runs. The filters are those of `evh.agent.traces`."""
        with self.reading() as project:
            _check_page(offset, limit)
            listing = self._once(("traces", *filters.items()), lambda: TraceListing(project, self._traces, filters))
            return listing.page(slice(offset, offset + limit))

    def trace(self, trace_id: str) -> Json:
        with self.reading():
            return self._traces.trace(trace_id)

    @contextmanager
    def reading(self) -> Iterator[MaskedProject]:
        """Within it, every answer hides the same things."""
        with self._lock:
            project, outermost = None, not self._held
            try:
                project = self._current() if outermost else self._project
                self._held = True
                yield project
            except _Vetted:
                raise
            except Exception as error:
                hiding = project is None or project.hides_anything
                raise self._refusal(error, hiding=hiding) from None if hiding else error
            finally:
                if outermost:
                    self._held = False
                    self._answers.clear()

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._answers:
            self._answers[key] = make()
        return cast(T, self._answers[key])

    def _guarded(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        while True:
            with self.reading():
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def _current(self) -> MaskedProject:
        patterns = [f"{Dataset.FOLDER}/*/*", f"{Capture.FOLDER}/*/{Capture.FILE}"]
        patterns += [f"{kind.FOLDER}/*/*/*" for kind in (Hiding, ScrubNote)]
        now = stamp([self.root / MARKER, *(path for each in patterns for path in self.root.glob(f"data/{each}"))])
        if now != self._stamp or self._project.is_stale():
            self._project, self._traces = self._open()
            self._stamp = now
            self._inspectors.clear()
        return self._project

    def _last_inspector(self, project: MaskedProject, subject: Subject) -> PublicInspector:
        """Within one reading, the files are looked at once for each subject in turn. A catalog has any number."""
        last_subject, inspector = self._answers.get("last inspector", (None, None))
        if last_subject != subject:
            inspector = self._inspector(project, subject)
            self._answers["last inspector"] = (subject, inspector)
        return cast(PublicInspector, inspector)

    def _inspector(self, project: MaskedProject, subject: Subject) -> PublicInspector:
        dataset, runs = compared_runs(project, subject)
        subject = msgspec.structs.replace(subject, dataset=dataset.name, runs=tuple(run.name for run in runs))
        manifests = [path for shelf in ("labels", "scorecards") for path in project.data.glob(f"{shelf}/*/*/*.json")]
        manifests += [path for run in runs for path in (run.folder / Run.FILE, *run.folder.glob("*/*.json"))]
        manifests += project.data.glob("promotions/*/*.json")
        key = (subject, stamp(manifests))
        if key not in self._inspectors:
            if subject.cluster_by:
                project.dataset(dataset.name).require_shown(subject.cluster_by)
            # A new context has no listener: the sheet itself says what was chosen.
            self._inspectors[key] = Context().run(self._inspect, project, dataset, runs, subject)
            if len(self._inspectors) > INSPECTORS_KEPT:
                self._inspectors.popitem(last=False)
        self._inspectors.move_to_end(key)
        return self._inspectors[key]

    def _inspect(self, project: MaskedProject, dataset: Dataset, runs: list[Run], subject: Subject) -> PublicInspector:
        return PublicInspector(RunTable(project, dataset, runs, subject))

    def _open(self) -> tuple[MaskedProject, PublicTraces]:
        project = MaskedProject(self.root, self._nets)
        return project, PublicTraces(project)

    def _records(self, name: str, places: range) -> list[Json]:
        capture = self._project.load(Capture, name)
        return PublicCapture(self._project, capture).records(places, capture.take("records", places, Record))

    def _link_traces(self, project: MaskedProject, dataset: str, rows: list[Json]) -> None:
        with suppress(EvhError):  # A journal that is out of reach costs only the links.
            for row in rows:
                row["trace"] = self._trace_of(project, dataset, row["position"])

    def _trace_of(self, project: MaskedProject, dataset: str, position: int) -> str | None:
        item_id = project.dataset(dataset).keys.ids[position]
        return item_id if self._traces.has(item_id) else None

    def _refusal(self, error: Exception, *, hiding: bool) -> Refused:
        """An error from a parser, an adapter or a plugin may quote what it was reading."""
        *_, (frame, _) = walk_tb(error.__traceback__)
        is_first_cause = error.__context__ is None or isinstance(error.__context__, _Vetted)
        own = is_first_cause and frame.f_globals["__name__"].startswith(_PLAIN_SPEAKERS)
        if isinstance(error, EvhError) and (own or not hiding):
            return _Vetted(self._without_root(error.message), error.hint and self._without_root(error.hint))
        if isinstance(error, OSError) and error.errno:
            return _Vetted(f"A file could not be read or written: {os.strerror(error.errno)}.")
        hint = "In the project's folder, `evh validate` and `evh inspect` give the whole message."
        return _Vetted(f"Part of the project could not be read ({type(error).__name__}).", hint)

    def _without_root(self, text: str) -> str:
        return text.replace(str(self.root), self.name)


def _check_page(offset: int, limit: int) -> None:
    if offset < 0 or limit < 0:
        raise Refused("The offset and the limit cannot be negative.")
