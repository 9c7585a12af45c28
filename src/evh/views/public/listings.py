"""The listings of datasets, labels, runs and picks, less hidden text."""

from evh.captures import Capture
from evh.datasets.dataset import Dataset, suggest_name
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import LabelSet, Reference
from evh.project.errors import listed
from evh.runs import Run, Scoring
from evh.runs.promotions import Promotion
from evh.runs.run import unfinished_runs
from evh.views.damage import find_damage
from evh.views.deployment import deployment
from evh.views.listings import DatasetEntry, PickEntry, list_datasets, list_label_sets, list_picks
from evh.views.public.allowlist import Json
from evh.views.public.masked_project import PLACE, MaskedProject
from evh.views.public.records import PublicCapture
from evh.views.run_listing import list_runs


def captures(project: MaskedProject) -> list[Json]:
    """The project's captures, as they may be shown."""
    return [PublicCapture(project, each).summary() for each in project.load_all(Capture)]


def datasets(project: MaskedProject, *, brief: bool = False) -> list[Json]:
    """The project's datasets, as they may be shown. `brief` leaves out all that is text."""
    return [_dataset(project, entry, brief) for entry in list_datasets(project=project)]


def _dataset(project: MaskedProject, entry: DatasetEntry, brief: bool) -> Json:
    shown: Json = project.public(entry, hidden=brief or project.has_hidden(entry.name))
    if entry.origin and entry.origin.kind != "source":  # That is a path; the others name stored things.
        shown["origin"]["name"] = entry.origin.name
    return shown | {
        "text": "hidden" if project.hides(entry.name) else "open",
        "hidden_items": len(project.dataset(entry.name).masks),
        "next_version": suggest_name(project, entry.name),
    }


def labels(project: MaskedProject) -> Json:
    """The label sets and their agreement, as they may be shown."""
    found = list_label_sets(project=project)
    hidden = {each.name for each in found.sets if project.has_hidden(each.dataset)}
    return {
        "sets": [project.public(each, hidden=each.name in hidden) for each in found.sets],
        "agreement": [
            project.public(each, hidden=bool(hidden & {each.first, each.second})) for each in found.agreement
        ],
    }


def runs(project: MaskedProject) -> list[Json]:
    """A promotion's reason belongs to no one dataset, so it may speak of any. A command speaks of its run's."""
    run_on = {run.dataset.name for run in unfinished_runs(project)}
    found = list_runs(hidden=set(filter(project.has_hidden, run_on)), project=project)
    shown: list[Json] = [project.public(each, hidden=project.hides_anything) for each in found]
    commands = project.net([run.command for run in found], "evh runs")  # The owner's terminal gives the real one.
    return [public | {"command": command} for public, command in zip(shown, commands, strict=True)]


def promoted(project: MaskedProject) -> Json | None:
    """The promoted run and its deploy sheet, as they may be shown."""
    shown: Json | None = project.public(deployment(project), hidden=project.hides_anything)
    return shown


def picks(project: MaskedProject) -> list[Json]:
    """The waiting picks by target, as they may be shown."""
    groups = list_picks(project=project)
    return [{"target": each.target, "picks": [_pick(project, pick) for pick in each.picks]} for each in groups]


def faults(project: MaskedProject) -> list[str]:
    """What is left out because it cannot be read."""
    kinds = (Capture, Dataset, LabelSet, Reference, ScorecardVersion, Run, Scoring, Promotion)
    found = list(map(str, find_damage(project, kinds)))
    return [withholding(project), *found] if project.missing else found


def withholding(project: MaskedProject) -> str:
    """Why all text is withheld."""
    return f"All text is withheld, as hidden text cannot be told from the rest without {listed(project.missing)}."


def _pick(project: MaskedProject, pick: PickEntry) -> Json:
    dataset = project.dataset(pick.dataset) if pick.dataset in project.readable else None
    at = dataset.positions.get(pick.id) if dataset and project.hides_anything else None
    hidden = project.hides(pick.dataset) or bool(dataset and at in dataset.masks)
    shown: Json = project.public(pick, hidden=hidden)
    for number, label in enumerate(pick.labels if project.hides_anything else ()):
        if pick.sha256 in project.hidden_labels(project.load(LabelSet, label.set)):
            shown["labels"][number] = project.public(label, hidden=True)
    if dataset and at is not None:
        return shown | {"id": dataset.public_ids([at])[0], "sha256": None, "hidden": hidden}
    return shown | {"id": f"{PLACE}?" if hidden else pick.id, "hidden": hidden}
