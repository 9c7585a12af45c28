"""How values are written on a page. Everything here gives plain text, which the templates escape."""

import re
import shlex
from datetime import UTC, datetime
from typing import Any

import msgspec

from evh.datasets.dataset import short_id
from evh.datasets.newest import newest_version
from evh.labels.design import Basis
from evh.project.errors import command
from evh.project.flag_names import with_flags_as
from evh.project.ids import written_id
from evh.project.values import as_text
from evh.views.basis_remarks import basis_note
from evh.views.formatting import (
    Numbers,
    cell,
    count,
    dollars,
    kinds,
    line,
    p_value,
    score_text,
    shown_measures,
    signal_words,
    verdict,
)
from evh.views.public import Json
from evh.views.remarks import remarks, sheet_remarks, slices_note
from evh.views.sheet_data import Measure, RunFigures

MINUS = "−"

SIGNALS = {
    "wrong": "The primary scorer finds the baseline wrong",
    "disagree": "Only where they disagree: another run decides otherwise than the baseline",
    "split": "The candidates differ among themselves",
    "new": "A field has a value that the other dataset never had",
    "unlabelled": "No set labels the item",
}

# What stands for each of the terminal's flags on the sheet's page.
CONTROLS = {
    "--where": "“Where”",
    "--by": "“Figures by”",
    "--worse": "“worse”",
    "--better": "“better”",
    "--runs": "“Runs”, under “Compare…”",
    "--labels": "“Score against”, under “Compare…”",
    "--wrong-against": "“Wrong against”, under “Compare…”",
    "--new-vs": "“New compared with”, under “Compare…”",
    "--cluster-by": "“Cluster by”",
    "--margin": "“Margin”",
    "--dataset-id": "dataset= in the address",
}

_LINK = re.compile(r"https?://[^\s\x00-\x1f]+")


def number(value: float | None, share: bool = False, sign: str = "") -> str:
    """A figure without its unit; a share is in points."""
    return Numbers(share, MINUS).plain(value, sign)


def mean(value: float | None, share: bool) -> str:
    """A mean; a share is a percentage."""
    return Numbers(share, MINUS).mean(value)


def span(low: float | None, high: float | None, share: bool, sign: str = "") -> str:
    """An interval as LOW to HIGH."""
    return Numbers(share, MINUS).span(low, high, sign)


def worded(sheet: Json) -> Json:
    """What the figures' templates need beyond the runs: the measures to show, how to write each, and the remarks."""
    runs = [run | {"frontier": None} for run in sheet["runs"]]  # The plot says that.
    typed_runs, measures = msgspec.convert(runs, list[RunFigures]), msgspec.convert(sheet["measures"], list[Measure])
    return {
        "measures": msgspec.to_builtins(shown_measures(measures, typed_runs)),
        "numbers": {measure.name: Numbers.of(measure, MINUS) for measure in measures},
        "remarks": remarks(typed_runs, measures, labelled=bool(sheet["labels"]), minus=MINUS),
        "general": sheet_remarks(typed_runs, measures, sheet["dataset"]),
    }


def has_figures(sheet: Json) -> bool:
    """Whether any run has a score, a cost or a latency worth showing, by the primary scorer or not."""
    shown = worded(sheet)["measures"]
    return any(run["scores"][measure["name"]]["scored"] for run in sheet["runs"] for measure in shown)


def when(value: str | None) -> str:
    """A stored time to the minute, in UTC."""
    try:
        time = datetime.fromisoformat(value or "")
    except ValueError:
        return value or ""
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M}"


def whole(value: Any) -> str:
    """All of a value: a text as it is, and anything structured as indented JSON."""
    if isinstance(value, dict | list):
        return msgspec.json.format(msgspec.json.encode(value)).decode()
    return as_text(value)


def sets_of(names: str, dataset: str) -> str:
    """A dataset's own label sets go by their short names."""
    return ", ".join(name.removeprefix(f"{dataset}/") for name in names.split(","))


def flag(name: str, value: str) -> str:
    """One value of a command's flag, safe in a shell. It may start with a hyphen."""
    return f"{name}={shlex.quote(value)}" if value.startswith("-") else f"{name} {shlex.quote(value)}"


def versions_to_extend(target: str | None, datasets: list[Json]) -> list[Json]:
    """The datasets that picks may be added to, the likeliest first. Extending an older version would fork it."""
    if target is None:
        return datasets[::-1]
    parents = {each["name"]: each["lineage"]["parent"]["name"] for each in datasets if each["lineage"]}
    names = (newest_version(target, parents), target)
    return [each for each in reversed(datasets) if each["name"] in names]


def naming_controls(message: str) -> str:
    """A message that names the page's controls where it named flags."""
    return with_flags_as(CONTROLS, message)


def toggled(values: tuple[str, ...], value: str) -> tuple[str, ...]:
    """The values with this one added, or taken out if it was there."""
    return tuple(each for each in values if each != value) if value in values else (*values, value)


FILTERS = {
    each.__name__: each
    for each in (
        number,
        mean,
        dollars,
        count,
        when,
        line,
        whole,
        sets_of,
        kinds,
        short_id,
        p_value,
        verdict,
        signal_words,
    )
} | {
    "basis_note": lambda basis: basis_note(msgspec.convert(basis, Basis)),
    "get": dict.get,
    "naming_controls": naming_controls,
    "score_text": score_text,
    "written_id": written_id,
    "is_link": lambda value: isinstance(value, str) and bool(_LINK.fullmatch(value)),
}
GLOBALS = {each.__name__: each for each in (span, worded, has_figures, cell, flag, slices_note, toggled, command)} | {
    "SIGNALS": SIGNALS,
    "versions_to_extend": versions_to_extend,
}
