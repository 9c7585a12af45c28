"""From a source to its capture, dataset and labels. Each is reused if an earlier call made it."""

from evh import captures
from evh.captures import Capture
from evh.datasets import Dataset, dataset_from_capture
from evh.importers.record import Record
from evh.importers.record_paths import require_path
from evh.labels import Labels, LabelSet
from evh.labels.from_capture import label_from_capture
from evh.labels.sets import EXPECTED
from evh.project import Project, Refused
from evh.project.errors import command
from evh.project.manifests import numbered_names
from evh.project.progress import note
from evh.runs import read_scorecard
from evh.scoring import ScorerSpec
from evh.workflows.evaluate.source import CaptureRequest, Contents

EVAL_TAG = "eval"  # It ties a dataset's versions to their origin.


def ensure_capture(project: Project, request: CaptureRequest) -> Capture:
    """The capture that a request names."""
    if project.has(Capture, request.name):
        return project.load(Capture, request.name)
    name, stored = request.name, request.stored_query
    return captures.capture(request.importer, request.query, name, stored_query=stored, project=project)


def ensure_dataset(
    project: Project, capture: Capture, contents: Contents, origin: str, chosen: str | None, cluster_by: str | None
) -> Dataset:
    """The version that holds this capture. Versions are named D, D_v2, D_v3; another origin's default name is D_2."""
    tagged = (each for each in project.load_all(Dataset) if each.tags.get(EVAL_TAG) == origin)
    ours = {each.name: each for each in tagged if _capture_name(each)}  # An extension inherits the tag.
    if chosen and project.has(Dataset, chosen) and chosen not in ours:
        raise Refused(f"The dataset {chosen!r} already exists, and not from {origin}.", "Choose another --dataset-id.")
    stems = numbered_names(contents.dataset_name)
    first = chosen or next(stem for stem in stems if stem in ours or not project.has(Dataset, stem))
    parent = None
    for name in numbered_names(first, "_v"):
        if not project.has(Dataset, name):
            break
        if name in ours:
            parent = ours[name]
            is_current = _capture_name(parent) == capture.name and not _was_scrubbed_since(parent, capture)
            if is_current and (contents.fields is not None or _has_all_fields(parent)):
                return parent
    if parent and _was_scrubbed_since(parent, capture):
        note(f"The capture was scrubbed since {parent.name}, so this is a new version, {name}.")
    elif parent and _capture_name(parent) == capture.name:
        note(f"{parent.name} lacks some of the file's columns, so this is a new version with them all, {name}.")
    elif parent:
        note(f"The file or its columns changed since {parent.name}, so this is a new version, {name}.")
    tags = {EVAL_TAG: origin}
    fields = contents.fields
    inherited = _inherited_cluster_field(project, parent, capture) if parent and not cluster_by else []
    if fields is not None:
        fields = list(dict.fromkeys([*fields, *inherited]))
    return dataset_from_capture(capture, name, fields=fields, tags=tags, parent=parent, project=project)


def _was_scrubbed_since(dataset: Dataset, capture: Capture) -> bool:
    link = dataset.made_from.capture if dataset.made_from else None
    return link is not None and link.hash in capture.supersedes


def _has_all_fields(dataset: Dataset) -> bool:
    return dataset.made_from is not None and "fields" not in dataset.made_from.selection


def _inherited_cluster_field(project: Project, parent: Dataset, capture: Capture) -> list[str]:
    """A new version inherits the scorecard, so it must keep the field that the scorecard clusters by."""
    field = read_scorecard(parent, project=project).cluster_by
    if field is None:
        return []
    try:
        require_path(field, lambda: capture.lines("records", Record), "the file")
    except Refused:
        clear = command("scorecard", "--dataset-id", parent.name, "--cluster-by", "")
        problem = f"The scorecard of {parent.name!r} clusters by {field!r}, which the file no longer has."
        raise Refused(problem, f"Give another --cluster-by, or cluster by nothing: {clear}") from None
    return [field]


def _capture_name(dataset: Dataset) -> str | None:
    made_from = dataset.made_from
    return made_from.capture.name if made_from and made_from.capture else None


def ensure_labels(project: Project, dataset: Dataset, capture: Capture, primary: ScorerSpec) -> Labels:
    """To some scorers a list is one answer, and to the others several, so a change between them needs a new set."""
    whole = {"whole": True} if primary.takes_lists_whole else {}
    rules = [{"label_from": f"outcome.{EXPECTED}", **whole}]
    for name in numbered_names(EXPECTED):
        if not project.has(LabelSet, f"{dataset.name}/{name}"):
            return Labels([label_from_capture(dataset, capture, rules, name, project=project)], dataset)
        found = project.load(LabelSet, f"{dataset.name}/{name}")
        if found.how.get("rules") == rules:
            break
    return Labels([found], dataset)
