"""The pages of captures, datasets and label sets."""

from evh.views.public import Catalog, Json
from evh.web.pages.page import ROWS, Helpers, Page
from evh.web.url_state import Nothing, PageNumber

EARLIER_VERSIONS = 10  # on a dataset's page; the oldest of them leads further back


class Named(Nothing, frozen=True, kw_only=True):
    """A page about one named thing."""

    name: str


class CaptureState(Named, frozen=True, kw_only=True):
    """A capture, and which page of its records."""

    page: PageNumber = 1


def captures(catalog: Catalog, _: Nothing) -> Json:
    """The list of captures."""
    return {name: catalog.listing(name) for name in ("captures", "faults")}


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
    while parents.get(chain[0]) in every.keys() - chain and len(chain) <= EARLIER_VERSIONS:
        chain.insert(0, parents[chain[0]])
    return {
        "dataset": this,
        "faults": catalog.listing("faults"),
        "datasets": list(every.values()),
        "versions": [every[name] for name in (*chain, *(name for name in parents if parents[name] == state.name))],
        "sets": [each for each in catalog.listing("labels")["sets"] if each["dataset"] == state.name],
        "runs": [each for each in catalog.listing("runs") if each["dataset"] == state.name],
        "picks": [group for group in catalog.listing("picks") if group["target"] == state.name],
    }


def labels(catalog: Catalog, _: Nothing) -> Json:
    """The label sets, and their agreement."""
    listing: Json = catalog.listing("labels")
    return listing | {"faults": catalog.listing("faults")}


PAGES = {
    "captures": Page(Nothing, "captures", captures),
    "capture": Page(CaptureState, "captures", capture),
    "datasets": Page(Nothing, "datasets", datasets),
    "dataset": Page(Named, "datasets", dataset),
    "labels": Page(Nothing, "labels", labels),
}
HELPERS: Helpers = ()
