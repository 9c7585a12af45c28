"""The listings of datasets, labels, runs and picks, less hidden text."""

from evh.captures import Capture
from evh.datasets.dataset import next_version
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import LabelSet, Reference
from evh.runs import Run, Scoring
from evh.runs.deploying import Promotion
from evh.views.listings import DatasetEntry, PickEntry, list_datasets, list_label_sets, list_picks
from evh.views.public.allowlist import Json, plain
from evh.views.public.hidden_text import PLACE, MaskedProject, is_telling
from evh.views.public.records import PublicCapture
from evh.views.run_listing import list_runs


def captures(veil: MaskedProject) -> list[Json]:
    return [PublicCapture(veil, each).summary() for each in veil.load_all(Capture)]


def datasets(veil: MaskedProject) -> list[Json]:
    return [_dataset(veil, entry) for entry in list_datasets(project=veil)]


def _dataset(veil: MaskedProject, entry: DatasetEntry) -> Json:
    shown: Json = plain(entry, hidden=veil.has_hidden(entry.name))
    if entry.origin and entry.origin.kind != "source":  # That is a path; the others name stored things.
        shown["origin"]["name"] = entry.origin.name
    return shown | {
        "text": "hidden" if veil.hides(entry.name) else "open",
        "hidden_items": len(veil.dataset(entry.name).masks),
        "next_version": next_version(veil, entry.name),
    }


def labels(veil: MaskedProject) -> Json:
    found = list_label_sets(project=veil)
    hidden = {each.name for each in found.sets if veil.has_hidden(each.dataset)}
    return {
        "sets": [plain(each, hidden=each.name in hidden) for each in found.sets],
        "agreement": [plain(each, hidden=bool(hidden & {each.first, each.second})) for each in found.agreement],
    }


def runs(veil: MaskedProject) -> list[Json]:
    """The reason for a promotion belongs to no one dataset, so it may speak of any."""
    return [plain(each, hidden=veil.hides_anything) for each in list_runs(project=veil)]


def picks(veil: MaskedProject) -> list[Json]:
    groups = list_picks(project=veil)
    return [{"target": each.target, "picks": [_pick(veil, pick) for pick in each.picks]} for each in groups]


def faults(veil: MaskedProject) -> list[str]:
    """What is left out because it cannot be read."""
    found = [f"The dataset {name} cannot be read, so it counts as hidden." for name in veil.damaged]
    kinds = (Capture, LabelSet, Reference, ScorecardVersion, Run, Scoring, Promotion)
    found += [f"The {kind.NOUN} {name} cannot be read." for kind in kinds for name in veil.unreadable(kind)]
    return found + ["Which items are hidden cannot be told, so all text is."] * veil.hides_everything


def _pick(veil: MaskedProject, pick: PickEntry) -> Json:
    hidden = veil.hides(pick.dataset) or veil.shown(pick.sha256) is not None
    shown: Json = plain(pick, hidden=hidden)
    shown["labels"] = [plain(e, hidden=hidden or veil.hides(e.set.partition("/")[0])) for e in pick.labels]
    return shown | {"id": _pick_id(veil, pick) if hidden else pick.id, "hidden": hidden}


def _pick_id(veil: MaskedProject, pick: PickEntry) -> str:
    if pick.dataset in veil.readable and (at := veil.dataset(pick.dataset).positions.get(pick.id)) is not None:
        return veil.dataset(pick.dataset).public_id(at)
    return f"{PLACE}?" if is_telling(pick.id, pick.sha256) else pick.id
