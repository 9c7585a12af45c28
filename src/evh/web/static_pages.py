"""Which states of the pages are in the static catalog. A key that is not named here needs the live pages."""

from collections import Counter

import msgspec

from evh.views.public import Catalog
from evh.web.pages import CSV
from evh.web.pages.item import ItemState
from evh.web.url_state import Nothing, as_pairs

# How many pages of a list are written.
SHEET_PAGES = 10
RUN_PAGES = 50  # A sheet's pages times its runs come to no more than this.
CHANGE_PAGES = 2  # There are two such lists for each arm and scorer.
CAPTURE_PAGES = 4

MANY_RUNS = 8  # Each arm's lists show every arm, so with more they would grow with the square of their number.

_SUBJECTS = {"dataset", "name", "id"}  # These keys say what a page is about, and filter nothing.
_CHANGES = {"worse", "better"}
_OF_A_COUNT = {"arm", "scorer", "counted"}
_TRACE_FILTERS = {"verdict", "status", "rule"}


class StaticPages:
    """Bounds every list, so that the catalog grows in step with its project."""

    def __init__(self, catalog: Catalog) -> None:
        self._runs = Counter(run["dataset"] for run in catalog.listing("runs") if run["latest"])
        self._earlier_versions = set[str]()
        for dataset in catalog.listing("datasets"):
            parent = dataset["lineage"] and dataset["lineage"]["parent"]["name"]
            # Until something is run on a new version, people still look at the one before.
            if parent and (self._runs[dataset["name"]] or not self._runs[parent]):
                self._earlier_versions.add(parent)

    def has(self, page: str, state: Nothing) -> bool:
        """Whether this state of a page gets a file."""
        values = dict(as_pairs(state))
        number = int(values.get("page", 1))
        filters = [key for key, _ in as_pairs(state) if key not in _SUBJECTS and key != "page"]
        if page in ("sheet", "item"):
            return number <= self._sheet_pages(values.get("dataset", ""), filters)
        if page == "traces":
            return len(filters) <= 1 and _TRACE_FILTERS.issuperset(filters)
        if page == CSV:
            return not filters and number == 1
        return not filters and number <= CAPTURE_PAGES

    def item_state(self, state: ItemState) -> ItemState:
        """An item has a file for each list that it is on, whichever page of that list leads to it."""
        return msgspec.structs.replace(state, page=1)

    def _sheet_pages(self, dataset: str, filters: list[str]) -> int:
        """Of the usual sheet, of one signal, or of the rows on which an arm is worse or better. Else none."""
        most = max(1, min(SHEET_PAGES, RUN_PAGES // (self._runs[dataset] or 1)))
        if dataset in self._earlier_versions:
            most = 1
        if filters in ([], ["signal"]):
            return most
        if "arm" in filters and self._runs[dataset] > MANY_RUNS:
            return 0
        others = [key for key in filters if key not in _OF_A_COUNT]
        is_change = len(others) == 1 and others[0] in _CHANGES
        return min(most, CHANGE_PAGES) if is_change else 0
