"""The page of one item."""

from evh.views.public import Catalog, Json
from evh.views.public.truncation import truncate
from evh.web.diffs import diff
from evh.web.pages.page import LONGEST_TEXT, Helpers, Page
from evh.web.url_state import Compared


class ItemState(Compared, frozen=True, kw_only=True):
    """One item of a comparison."""

    id: str
    diff: bool = False
    whole: bool = False


def item(catalog: Catalog, state: ItemState) -> Json:
    """One row of the sheet in full."""
    row = catalog.item(state.subject(), state.id)
    short = row if state.whole else truncate(row, LONGEST_TEXT)
    return {"row": short, "is_cut": short is not row}


PAGES = {"item": Page(ItemState, "datasets", item)}
HELPERS: Helpers = (diff,)
