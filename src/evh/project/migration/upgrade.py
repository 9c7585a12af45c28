"""What a format 1 project gains in format 2, and storing it."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from evh.project.errors import Refused
from evh.project.files import make_folder, pretty_json, write_atomic
from evh.project.hashing import hash_value
from evh.project.migration.format_1 import Capture, Dataset, Format1Project, Json
from evh.project.migration.labels import only_set, reference_labels
from evh.project.migration.scorers import scored_runs, scorer_settings

# The name of a migrated version. It sorts before any stamp, and two branches that migrate write the same file.
FIRST_VERSION = "0"


def upgrade(data: Path, scratch: Path) -> None:
    """Store what format 1 lacks. Each file appears whole, and calling this again finishes what a kill cut short."""
    project = Format1Project(data)
    for path, document in chain(_new_files(project), _scrub_notes(project)):
        target = data / path
        if not target.exists():
            make_folder(target.parent)
            write_atomic(target, pretty_json(document), scratch)


def format_1_scorecard(data: Path, dataset: str) -> Json | None:
    """The scorecard that `upgrade` would store for one dataset, if it has labels or scorers. Nothing is written."""
    project = Format1Project(data)
    return _scorecard(project, project.datasets[dataset]) if dataset in project.datasets else None


def _new_files(project: Format1Project) -> Iterator[tuple[str, Json]]:
    scorecards = {}
    for name, dataset in project.datasets.items():
        if dataset.text == "hidden":
            record = _first_version(dataset, {"dataset": name, "hidden": True, "reason": None})
            yield f"hiding/{name}/{FIRST_VERSION}/hiding.json", record
        try:
            scorecards[name] = _scorecard(project, dataset)
        except (Refused, OSError):
            project.is_damaged = True
    if project.is_damaged:  # What the damage changed must not be stored for good. Readers go on working it out.
        return
    for name, scorecard in scorecards.items():
        if scorecard:
            yield f"scorecards/{name}/{FIRST_VERSION}/scorecard.json", scorecard


def _scrub_notes(project: Format1Project) -> Iterator[tuple[str, Json]]:
    for capture in project.scrubbed_captures():
        keys = {"capture": capture.name, "importer": capture.importer, "before": capture.supersedes}
        yield f"scrubs/{capture.name}/{FIRST_VERSION}/scrub.json", _first_version(capture, keys)


def _scorecard(project: Format1Project, dataset: Dataset) -> Json | None:
    shown, _ = scored_runs(project, dataset)
    last_used = next((each.labels.split(",") for each in shown if each.labels), [])
    promoted = reference_labels(project, dataset)
    labels = promoted or last_used or only_set(project, dataset)
    has_own_labels = bool(promoted) or any(name.startswith(f"{dataset.name}/") for name in labels)
    settings = _settings(project, dataset)
    if not labels and not settings:
        return None
    keys = {
        "dataset": {"name": dataset.name, "hash": dataset.hash},
        "reason": "migrated from format 1",
        "labels": labels,
        "labels_inherited": bool(labels) and not has_own_labels,
        "settings": settings,
    }
    return _first_version(dataset, keys)


def _settings(project: Format1Project, dataset: Dataset) -> Json:
    """A version or split with no run yet inherits its scorers, as one that is made today does."""
    shown, every = scored_runs(project, dataset)
    if shown:
        return scorer_settings(shown, every)
    source = project.datasets.get(dataset.origin("dataset") or dataset.parent or "")
    if source is None or source.created_at >= dataset.created_at:
        return {}
    return {key: value for key, value in _settings(project, source).items() if key != "run_parts"}


def _first_version(owner: Dataset | Capture, keys: Json) -> Json:
    hashed = {"format": 2, "files": {}, "parents": [], **keys}
    name = f"{owner.name}/{FIRST_VERSION}"
    return {"format": 2, "name": name, "created_at": owner.created_at, "hash": hash_value(hashed), **hashed}
