"""The overview, and the list of runs."""

from evh.project import Refused
from evh.views.public import Catalog, Json
from evh.web.pages.page import Helpers, Page
from evh.web.url_state import Nothing

OVERVIEW_DATASETS = 6


def overview(catalog: Catalog, _: Nothing) -> Json:
    """The counts, the promoted run, runs that need attention, the latest runs by dataset, and the newest traces."""
    found = {name: catalog.listing(name) for name in ("captures", "runs", "picks", "faults")}
    found["datasets"] = catalog.dataset_summaries()
    latest = [run for run in found["runs"] if run["latest"] or _is_promoted(run)]
    active = list(dict.fromkeys(run["dataset"] for run in reversed(latest)))
    datasets = {each["name"]: each for each in found["datasets"]}
    boards = [(datasets[name], [r for r in latest if r["dataset"] == name]) for name in active if name in datasets]
    # An export from an earlier evh has no deploy sheet, and its runs have no `state`.
    has_deploy_sheet = any(_is_promoted(run) and "state" in run for run in found["runs"])
    try:
        traces, trouble = catalog.traces(limit=5), None
    except Refused as refusal:
        traces, trouble = {"total": 0}, refusal.message
    return found | {
        "sets": sum(len(each["label_sets"]) for each in found["datasets"]),
        "waiting": len({(pick["dataset"], pick["id"]) for group in found["picks"] for pick in group["picks"]}),
        "unfinished": [run for run in found["runs"] if _needs_attention(run)],
        "promoted": catalog.listing("promoted") if has_deploy_sheet else None,
        "traces": traces,
        "journal_fault": trouble,
        "boards": boards[:OVERVIEW_DATASETS],
    }


def _needs_attention(run: Json) -> bool:
    """Whether it is at work, or waits to be carried on."""
    return run.get("state") == "running" or (run.get("state") == "stopped" and bool(run["command"]))


def _is_promoted(run: Json) -> bool:
    return bool(run["finished"] and run["promoted"] and run["promoted"]["current"])


def runs(catalog: Catalog, _: Nothing) -> Json:
    """The list of runs."""
    return {name: catalog.listing(name) for name in ("runs", "faults")}


PAGES = {"index": Page(Nothing, "index", overview), "runs": Page(Nothing, "runs", runs)}
HELPERS: Helpers = ()
