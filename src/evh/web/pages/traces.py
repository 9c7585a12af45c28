"""The list of traces, and the page of one."""

import json
from collections import Counter

import msgspec

from evh.project import Refused
from evh.views.formatting import count, dollars
from evh.views.public import Catalog, Json
from evh.views.public.truncation import truncate
from evh.views.trace_words import duration, ruled_words, status_meaning
from evh.web.pages.page import LONGEST_TEXT, ROWS, Helpers, Page
from evh.web.url_state import Nothing, PageNumber

SHORT_ARGUMENTS = 90  # characters, which stay on one line

VERDICT_LABELS = {
    "denied": "Denied",
    "asked": "Asked a person",
    "would-deny": "Would be denied",
    "would-ask": "Would ask",
    "allowed": "Allowed",
}


class TracesState(Nothing, frozen=True, kw_only=True):
    """The filters on the list of traces."""

    verdict: str | None = None
    status: str | None = None
    search: str | None = None
    tool: str | None = None
    rule: str | None = None
    agent: str | None = None
    tenant: str | None = None
    since: str | None = None
    until: str | None = None
    page: PageNumber = 1


class TraceState(Nothing, frozen=True, kw_only=True):
    """One trace, and whether its long texts are whole."""

    id: str
    whole: bool = False


def traces(catalog: Catalog, state: TracesState) -> Json:
    """A page of agents' runs. A filter that cannot be read gives a message beside the filters."""
    filters = {name: value for name, value in msgspec.structs.asdict(state).items() if value and name != "page"}
    problem = None
    try:
        found = catalog.traces(**filters, offset=(state.page - 1) * ROWS, limit=ROWS)
    except Refused as refusal:
        problem = refusal
    if problem:
        found = catalog.traces(limit=0) | {"problem": problem}  # It is refused again if the fault is the journal's.
    offered = {"denied", "asked", state.verdict, *(set(found["names"]["verdicts"]) - {"allowed"})}
    verdicts = [(verdict, label) for verdict, label in VERDICT_LABELS.items() if verdict in offered]
    statuses = list(dict.fromkeys(filter(None, [*found["names"]["statuses"], state.status])))
    return found | {
        "is_filtered": bool(filters),
        "verdicts": verdicts,
        "names": found["names"] | {"statuses": statuses},
    }


def trace(catalog: Catalog, state: TraceState) -> Json:
    """One agent run, step by step."""
    found = catalog.trace(state.id)
    short = found if state.whole else truncate(found, LONGEST_TEXT)
    calls = [call for step in short["steps"] for call in step["calls"]]
    tools = found.get("tools") or ()
    return {
        "trace": short,
        "is_cut": short is not found,
        "outcomes": Counter(call["status"] for call in calls),
        "held_back": [call for call in calls if call.get("ruled") and call["ruled"]["verdict"] != "allowed"],
        "without_targets": [each["name"] for each in tools if isinstance(each, dict) and not each.get("targets")],
        "longest_step": max((step.get("seconds") or 0 for step in found["steps"]), default=0),
    }


def step_figures(step: Json) -> str:
    """A step's tokens, cost and time, as far as they are known."""
    figures = []
    if step["input_tokens"] is not None:
        figures.append(count(step["input_tokens"] + step["output_tokens"], "token"))
    if step["cost"] is not None:
        figures.append(dollars(step["cost"]))
    if step.get("seconds") is not None:
        figures.append(duration(step["seconds"]))
    return " · ".join(figures)


def readable_json(text: str) -> str:
    """A call's arguments as they were written, but on several lines if they are long."""
    if len(text) <= SHORT_ARGUMENTS:
        return text
    try:
        return msgspec.json.format(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return text


def look_alikes_escaped(value: str | None) -> str:
    """A value in ASCII, so that a letter which only looks like another shows."""
    return json.dumps(value or "")[1:-1]


PAGES = {"traces": Page(TracesState, "traces", traces), "trace": Page(TraceState, "traces", trace)}
HELPERS: Helpers = (duration, ruled_words, status_meaning, step_figures, readable_json, look_alikes_escaped)
