"""The sheet's page. Its state is in `url_state`, as other pages link to it."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evh.project import Refused
from evh.views.public import Catalog, Json
from evh.web.cost_plot import cost_plot
from evh.web.pages.page import ROWS, Helpers, Page
from evh.web.plots import difference_axis
from evh.web.sheet_grid import grid_cells, grid_columns
from evh.web.url_state import Rejected, SheetState

# The keys that narrow the rows and leave the figures alone, each with its value when it is off.
NO_ROW_FILTER: dict[str, Any] = {
    name: getattr(SheetState(), name)
    for name in ("signal", "search", "worse", "better", "arm", "outcome", "truth", "answer", "counted", "picked")
}


def sheet(catalog: Catalog, state: SheetState) -> Json:
    """A page of the sheet, and what its form offers. A choice that cannot be applied is left out, with a message."""
    rejected: list[Rejected] = []
    try:
        found = catalog.sheet(state.subject(), state.selection(ROWS))
    except Refused:
        state, rejected = _without_bad_choices(catalog, state)
        found = catalog.sheet(state.subject(), state.selection(ROWS))
    candidates = [run["name"] for run in found["runs"][1:]]
    hidden_arms = [name for name in candidates if name in state.hide and name != state.arm]
    is_about_baseline = any(state.arm in (run["name"], run["run"]) for run in found["runs"][:1])
    return {
        "state": state,
        "sheet": found,
        "rejected": rejected,
        "rejected_values": {each.key: each.value for each in rejected},
        "hidden_arms": hidden_arms,
        "changed": _changed_rows(catalog, state) if candidates and not is_about_baseline else {},
        "measure": next((each for each in found["measures"] if each["name"] == state.scorer), found["measures"][0]),
        "choices": _runs_to_choose(catalog, found),
        "datasets": [each["name"] for each in catalog.dataset_summaries()],
        "faults": catalog.listing("faults"),
    }


def only(sheet: Json, run: Json | None = None, measure: Json | None = None, **filters: object) -> Json:
    """The changes to the address that show just the rows behind one count in the figures."""
    is_primary = measure is None or measure["name"] == sheet["measures"][0]["name"]
    is_only_candidate = len(sheet["runs"]) == 2 and ("worse" in filters or "better" in filters)
    leaves_rows_out = bool(sheet["picked"]) or any(
        score["basis"] for each in sheet["runs"] for score in each["scores"].values()
    )
    return NO_ROW_FILTER | {
        "arm": run["name"] if run and not is_only_candidate else None,
        "scorer": measure["name"] if measure and not is_primary else None,
        "counted": leaves_rows_out,
        "page": 1,
        **filters,
    }


def unfiltered(**filters: object) -> Json:
    """The changes to the address that take off every filter on the rows but these."""
    return NO_ROW_FILTER | {"page": 1, **filters}


def _count(catalog: Catalog, state: SheetState) -> int:
    matched: int = catalog.sheet(state.subject(), state.selection(0))["matched"]
    return matched


def _changed_rows(catalog: Catalog, state: SheetState) -> dict[str, int]:
    """How many rows of the subset are worse than the baseline's, and how many better."""
    plain = replace(state, **unfiltered(arm=state.arm, counted=state.counted, sort=None))
    return {way: _count(catalog, replace(plain, **{way: True})) for way in ("worse", "better")}


def _without_bad_choices(catalog: Catalog, asked: SheetState) -> tuple[SheetState, list[Rejected]]:
    """Add the choices one at a time to the dataset's usual sheet, and keep those that work."""
    kept = SheetState(dataset=asked.dataset, runs=() if asked.dataset else asked.runs)
    rejected = []
    for key, value in _choices(asked):
        so_far = getattr(kept, key)
        wider = replace(kept, **{key: (*so_far, value) if isinstance(so_far, tuple) else value})
        try:
            _count(catalog, wider)
        except Refused as refusal:
            rejected.append(Rejected(key, value, refusal))
        else:
            kept = wider
    return kept, rejected


def _choices(state: SheetState) -> Iterator[tuple[str, Any]]:
    """Each key that is set, with each of its values, but for those that name the dataset."""
    unset = SheetState()
    for key, value in state.of_sheet().items():
        names_dataset = key == "dataset" or (key == "runs" and not state.dataset)
        if value != getattr(unset, key) and not names_dataset:
            values = value if isinstance(value, tuple) else [value]
            yield from ((key, each) for each in values)


def _runs_to_choose(catalog: Catalog, found: Json) -> list[tuple[str, bool]]:
    """The dataset's runs by name, and whether each is compared: those first, then arms' latest, then earlier ones."""
    runs = [each for each in catalog.listing("runs") if each["dataset"] == found["dataset"] and each["finished"]]
    compared = [each["run"] for each in found["runs"]]
    names = {each["run"]: each["arm"] if each["latest"] else each["run"] for each in runs}
    offered = dict.fromkeys([*compared, *(each["run"] for each in runs if each["latest"]), *reversed(names)])
    return [(names[run], run in compared) for run in offered if run in names]


PAGES = {"sheet": Page(SheetState, "datasets", sheet)}
HELPERS: Helpers = (only, unfiltered, cost_plot, difference_axis, grid_columns, grid_cells)
