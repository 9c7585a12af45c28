"""The baseline file: what `evh check` runs, and how it came out when someone last accepted it."""

from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from evh.project import Project
from evh.project.errors import Refused, command
from evh.project.files import make_folder, pretty_json, write_atomic
from evh.project.text import read_text
from evh.runs.scorecard import Scorecard
from evh.suites.ci.baseline_format_1 import upgraded

FILE = "evh-baseline.json"
SUITES = ("redteam", "trajectories")
MARGIN = 0.02

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e100)]
ItemScores = float | list[float | None]  # one for each try, or the one that they all gave


class Settings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The flags that `--update` stores."""

    suites: tuple[Literal["redteam", "trajectories"], ...] = ("redteam", "trajectories")
    agents: tuple[str, ...] = ()  # MODULE:NAME
    runs: tuple[str, ...] = ()  # DATASET:CONFIG
    labels: str | None = None
    repeat: Annotated[int, msgspec.Meta(ge=1)] = 1
    margin: Amount = MARGIN  # for a scorer that the scorecard gives none
    tolerances: dict[str, Amount] = {}  # by metric
    max_cost: Amount | None = None


class Metric(msgspec.Struct, forbid_unknown_fields=True):
    """An outcome metric's accepted value."""

    value: float
    higher_is_better: bool


class AcceptedRun(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """One arm's accepted scores on one dataset. It holds no item's text, and no picked item."""

    scorecard: Scorecard
    tries: Annotated[int, msgspec.Meta(ge=1)]
    fingerprint: str  # of the scored items and their labels
    metrics: dict[str, Metric]
    scores: dict[str, dict[str, ItemScores]]  # by scorer, then by item

    def __post_init__(self) -> None:
        for items in self.scores.values():
            if any(isinstance(each, list) and len(each) != self.tries for each in items.values()):
                raise ValueError(f"each item must have one score, or {self.tries}")

    @property
    def ids(self) -> set[str]:
        """The items that any scorer scored."""
        return set[str]().union(*self.scores.values())

    def by_try(self, name: str) -> list[list[float | None]]:
        """For each try, one scorer's score of each of its items."""
        rows = [each if isinstance(each, list) else [each] * self.tries for each in self.scores[name].values()]
        return [[row[number] for row in rows] for number in range(self.tries)]


class Baseline(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The whole file."""

    format: Literal[2] = 2
    settings: Settings
    cases: dict[str, dict[str, bool]]  # by suite, whether each passed
    runs: dict[str, AcceptedRun]


def read_baseline(path: Path, project: Project) -> Baseline:
    """The baseline in a file of this format or an earlier one."""
    if not path.is_file():
        hint = f"Write one with `{command('check', '--update')}`, and commit it."
        raise Refused(f"There is no baseline at {path}.", hint)
    try:
        document = msgspec.json.decode(read_text(path, limit=inf), type=dict[str, Any])
        if document.get("format") == 1:
            document = upgraded(document, project)
        return msgspec.convert(document, Baseline)
    except (msgspec.DecodeError, RecursionError) as error:
        hint = "Restore it from version control, or delete it and write a new one with --update."
        raise Refused(f"{path} is not a baseline: {error}.", hint) from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    """Replace the file, whole or not at all."""
    make_folder(path.parent)
    write_atomic(path, pretty_json(baseline))
