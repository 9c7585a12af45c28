"""The list of traces, and the page of one."""

from collections import Counter

from evh.views.public import Catalog, Json
from evh.views.public.truncation import truncate
from evh.web.pages.page import LONGEST_TEXT, ROWS, Helpers, Page
from evh.web.url_state import Nothing, PageNumber


class TracesState(Nothing, frozen=True, kw_only=True):
    """The filters on the list of traces."""

    tenant: str | None = None
    agent: str | None = None
    status: str | None = None
    page: PageNumber = 1


class TraceState(Nothing, frozen=True, kw_only=True):
    """One trace, and whether its long texts are whole."""

    id: str
    whole: bool = False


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


PAGES = {"traces": Page(TracesState, "traces", traces), "trace": Page(TraceState, "traces", trace)}
HELPERS: Helpers = ()
