"""The listings of datasets, labels, runs and picks, less hidden text."""

from evh.captures import Capture
from evh.datasets.dataset import Dataset, suggest_name
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import LabelSet, Reference
from evh.runs import Run, Scoring
from evh.runs.promotions import Promotion
from evh.views.damage import find_damage
from evh.views.deployment import deployment
from evh.views.listings import DatasetEntry, PickEntry, list_datasets, list_label_sets, list_picks
from evh.views.public.allowlist import Json, plain
from evh.views.public.records import PublicCapture
from evh.views.public.what_is_hidden import PLACE, MaskedProject, is_telling
from evh.views.run_listing import list_runs


def captures(project: MaskedProject) -> list[Json]:
    """The project's captures, as they may be shown."""
    return [PublicCapture(project, each).summary() for each in project.load_all(Capture)]


def datasets(project: MaskedProject) -> list[Json]:
    """The project's datasets, as they may be shown."""
    return [_dataset(project, entry) for entry in list_datasets(project=project)]


def _dataset(project: MaskedProject, entry: DatasetEntry) -> Json:
    shown: Json = plain(entry, hidden=project.has_hidden(entry.name))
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
        "sets": [plain(each, hidden=each.name in hidden) for each in found.sets],
        "agreement": [plain(each, hidden=bool(hidden & {each.first, each.second})) for each in found.agreement],
    }


def runs(project: MaskedProject) -> list[Json]:
    """The reason for a promotion belongs to no one dataset, so it may speak of any."""
    return [plain(each, hidden=project.hides_anything) for each in list_runs(project=project)]


def promoted(project: MaskedProject) -> Json | None:
    """The promoted run and its deploy sheet, as they may be shown."""
    shown: Json | None = plain(deployment(project), hidden=project.hides_anything)
    return shown


def picks(project: MaskedProject) -> list[Json]:
    """The waiting picks by target, as they may be shown."""
    groups = list_picks(project=project)
    return [{"target": each.target, "picks": [_pick(project, pick) for pick in each.picks]} for each in groups]


def faults(project: MaskedProject) -> list[str]:
    """What is left out because it cannot be read."""
    found = [f"The dataset {name} cannot be read, so it counts as hidden." for name in project.damaged]
    kinds = (Capture, Dataset, LabelSet, Reference, ScorecardVersion, Run, Scoring, Promotion)
    found += map(str, find_damage(project, kinds))
    return found + ["Which items are hidden cannot be told, so all text is."] * project.hides_everything


def _pick(project: MaskedProject, pick: PickEntry) -> Json:
    hidden = project.hides(pick.dataset) or project.shown(pick.sha256) is not None
    shown: Json = plain(pick, hidden=hidden)
    shown["labels"] = [plain(e, hidden=hidden or project.hides(e.set.partition("/")[0])) for e in pick.labels]
    return shown | {"id": _pick_id(project, pick) if hidden else pick.id, "hidden": hidden}


def _pick_id(project: MaskedProject, pick: PickEntry) -> str:
    if pick.dataset in project.readable and (at := project.dataset(pick.dataset).positions.get(pick.id)) is not None:
        return project.dataset(pick.dataset).public_id(at)
    return f"{PLACE}?" if is_telling(pick.id, pick.sha256) else pick.id
