"""The baseline file: what `evh check` runs, and how it came out when someone last accepted it."""

from math import inf
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from evh.project.errors import Refused, command
from evh.project.files import make_folder, pretty_json, write_atomic
from evh.project.text import read_text
from evh.scoring import ScorerSpec

FILE = "evh-baseline.json"
SUITES = ("redteam", "trajectories")
MARGIN = 0.02

Allowance = Annotated[float, msgspec.Meta(ge=0, le=1e100)]


class Settings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    suites: tuple[Literal["redteam", "trajectories"], ...] = ("redteam", "trajectories")
    agents: tuple[str, ...] = ()  # MODULE:NAME
    runs: tuple[str, ...] = ()  # DATASET:CONFIG
    labels: str | None = None
    repeat: Annotated[int, msgspec.Meta(ge=1)] = 1
    margin: Allowance = MARGIN
    tolerances: dict[str, Allowance] = {}  # by metric


class Metric(msgspec.Struct, forbid_unknown_fields=True):
    value: float
    higher_is_better: bool


class Scores(msgspec.Struct, forbid_unknown_fields=True):
    """What the paired test needs of a run. It holds no item's text, and no picked item."""

    scorer: ScorerSpec
    fingerprint: str  # of the scored items and their labels
    metrics: dict[str, Metric]
    items: dict[str, float]
    labels: str | None = None  # the set that scored them, used again while no other is named or promoted


class Baseline(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    format: Literal[1] = 1
    settings: Settings
    cases: dict[str, dict[str, bool]]  # by suite, whether each passed
    runs: dict[str, Scores]


def read_baseline(path: Path) -> Baseline:
    if not path.is_file():
        raise Refused(
            f"There is no baseline at {path}.", f"Write one with `{command('check', '--update')}`, and commit it."
        )
    try:
        return msgspec.json.decode(read_text(path, limit=inf), type=Baseline)
    except (msgspec.DecodeError, RecursionError) as error:
        hint = "Restore it from version control, or delete it and write a new one with --update."
        raise Refused(f"{path} is not a baseline: {error}.", hint) from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    make_folder(path.parent)
    write_atomic(path, pretty_json(baseline))
