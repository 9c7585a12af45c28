"""Each page: the state in its address, and what its template is given."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evh.project import Refused
from evh.views.public import Catalog, Json
from evh.views.public.truncation import truncate
from evh.web.url_state import CaptureState, ItemState, Named, Nothing, SheetState, TracesState, TraceState

ROWS = 50
LONGEST_TEXT = 20_000  # characters, until the whole is asked for
OVERVIEW_DATASETS = 6


@dataclass(frozen=True)
class Page:
    """One page: the shape of its address, its place in the menu, and what gathers its template's data."""

    state: type[Nothing]
    section: str  # the entry of the menu that it lies under
    build: Callable[[Catalog, Any], Json]


def overview(catalog: Catalog, _: Nothing) -> Json:
    """The counts, the latest runs on the datasets last run on, and the newest traces."""
    found = {name: catalog.listing(name) for name in ("captures", "datasets", "runs", "picks", "faults")}
    latest = [run for run in found["runs"] if run["latest"]]
    active = list(dict.fromkeys(run["dataset"] for run in reversed(latest)))
    datasets = {each["name"]: each for each in found["datasets"]}
    boards = [(datasets[name], [r for r in latest if r["dataset"] == name]) for name in active if name in datasets]
    try:
        traces, trouble = catalog.traces(limit=5), None
    except Refused as refusal:
        traces, trouble = {"total": 0}, refusal.message
    return found | {
        "sets": sum(len(each["label_sets"]) for each in found["datasets"]),
        "waiting": len({(pick["dataset"], pick["id"]) for group in found["picks"] for pick in group["picks"]}),
        "traces": traces,
        "journal_fault": trouble,
        "boards": boards[:OVERVIEW_DATASETS],
    }


def captures(catalog: Catalog, _: Nothing) -> Json:
    """The list of captures."""
    return {"captures": catalog.listing("captures")}


def capture(catalog: Catalog, state: CaptureState) -> Json:
    """How one capture was made, and a page of its records."""
    return {"capture": catalog.capture(state.name, offset=(state.page - 1) * ROWS, limit=ROWS)}


def datasets(catalog: Catalog, _: Nothing) -> Json:
    """The list of datasets, with the picks that wait."""
    return {name: catalog.listing(name) for name in ("datasets", "picks", "faults")}


def dataset(catalog: Catalog, state: Named) -> Json:
    """One dataset, with its versions, label sets, runs and picks."""
    this, every = catalog.dataset(state.name), {each["name"]: each for each in catalog.listing("datasets")}
    parents = {name: each["lineage"]["parent"]["name"] for name, each in every.items() if each["lineage"]}
    chain = [state.name]
    while parents.get(chain[0]) in every.keys() - chain:
        chain.insert(0, parents[chain[0]])
    return {
        "dataset": this,
        "datasets": list(every.values()),
        "versions": [every[name] for name in (*chain, *(name for name in parents if parents[name] == state.name))],
        "sets": [each for each in catalog.listing("labels")["sets"] if each["dataset"] == state.name],
        "runs": [each for each in catalog.listing("runs") if each["dataset"] == state.name],
        "picks": [group for group in catalog.listing("picks") if group["target"] == state.name],
    }


def labels(catalog: Catalog, _: Nothing) -> Json:
    """The label sets, and their agreement."""
    listing: Json = catalog.listing("labels")
    return listing


def runs(catalog: Catalog, _: Nothing) -> Json:
    """The list of runs."""
    return {"runs": catalog.listing("runs")}


def sheet(catalog: Catalog, state: SheetState) -> Json:
    """A page of the sheet, and the runs and datasets that its form offers."""
    found = catalog.sheet(state.subject(), state.selection(ROWS))
    runs = [each for each in catalog.listing("runs") if each["dataset"] == found["dataset"] and each["finished"]]
    shown = [each["run"] for each in found["runs"]]
    names = {each["run"]: each["arm"] if each["latest"] else each["run"] for each in runs}
    offered = dict.fromkeys([*shown, *(each["run"] for each in runs if each["latest"]), *reversed(names)])
    return {
        "sheet": found,
        "choices": [(names[run], run in shown) for run in offered if run in names],
        "datasets": [each["name"] for each in catalog.listing("datasets")],
    }


def item(catalog: Catalog, state: ItemState) -> Json:
    """One row of the sheet in full."""
    row = catalog.item(state.subject(), state.id)
    short = row if state.whole else truncate(row, LONGEST_TEXT)
    return {"row": short, "is_cut": short is not row}


def traces(catalog: Catalog, state: TracesState) -> Json:
    """A page of agents' runs."""
    offset = (state.page - 1) * ROWS
    return catalog.traces(tenant=state.tenant, agent=state.agent, status=state.status, offset=offset, limit=ROWS)


def trace(catalog: Catalog, state: TraceState) -> Json:
    """One agent run, step by step."""
    found = catalog.trace(state.id)
    short = found if state.whole else truncate(found, LONGEST_TEXT)
    outcomes = Counter(call["status"] for step in found["steps"] for call in step["calls"])
    return {"trace": short, "is_cut": short is not found, "outcomes": outcomes}


PAGES = {
    "index": Page(Nothing, "index", overview),
    "captures": Page(Nothing, "captures", captures),
    "capture": Page(CaptureState, "captures", capture),
    "datasets": Page(Nothing, "datasets", datasets),
    "dataset": Page(Named, "datasets", dataset),
    "labels": Page(Nothing, "labels", labels),
    "runs": Page(Nothing, "runs", runs),
    "sheet": Page(SheetState, "datasets", sheet),
    "item": Page(ItemState, "datasets", item),
    "traces": Page(TracesState, "traces", traces),
    "trace": Page(TraceState, "traces", trace),
}
CSV = "sheet.csv"  # It has the sheet's state.
