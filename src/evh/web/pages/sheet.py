"""The sheet's page. Its state is in `url_state`, as other pages link to it."""

from evh.views.public import Catalog, Json
from evh.web.pages.page import ROWS, Helpers, Page
from evh.web.url_state import SheetState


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


PAGES = {"sheet": Page(SheetState, "datasets", sheet)}
HELPERS: Helpers = ()
