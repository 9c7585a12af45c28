"""Label sets: writing one, finding one by name, and laying it beside a dataset's items."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal

import msgspec

from evh.datasets import Dataset
from evh.datasets.scorecard_versions import latest_scorecard, write_scorecard_version
from evh.labels.agreement import agree
from evh.labels.class_table import CLASSES, read_class_table, write_class_table
from evh.labels.draws import Draw
from evh.project import Project, Refused
from evh.project.errors import listed, unknown
from evh.project.hashing import hash_value
from evh.project.manifests import Link, Manifest, check_name, numbered_names
from evh.project.progress import note
from evh.project.sampling import SampleDesign
from evh.stats import Agreement

Accepts = list[Any]  # the answers that are right for one item
Source = Literal["person", "model", "rule"]

EXPECTED = "expected"  # The set that a file's own column of answers becomes.


class Label(msgspec.Struct, omit_defaults=True, gc=False):
    """A line of the file "labels": the answers that are right for one item."""

    id: str
    sha256: str
    accepts: Accepts  # empty when the item was left unlabelled though another with an equal body was not
    note: str | None = None


class _Accepts(msgspec.Struct, gc=False):
    accepts: Accepts


class LabelSet(Manifest, kw_only=True):
    """One pass that says what is right for a dataset's items. It is named DATASET/SET.

    Attributes:
        dataset: The dataset that it was made on. It also labels equal items of any other.
        source: Whether a person, a model or a rule made it. `by` says which.
        labelled: How many items it labels.
        design: How its rows were drawn, if that is known.
        verdicts_on: The run whose outputs it judges, if it holds verdicts and not answers.
    """

    NOUN: ClassVar[str] = "label set"
    FOLDER: ClassVar[str] = "labels"
    FILE: ClassVar[str] = "labels.json"
    DEPTH: ClassVar[int] = 2
    UNHASHED: ClassVar[tuple[str, ...]] = (*Manifest.UNHASHED, "agreement")
    STORED_APART: ClassVar[tuple[str, ...]] = ("created_at", "agreement")

    dataset: Link
    source: Source
    by: str | None = None
    labelled: int = 0
    counts: dict[str, int] = msgspec.field(default_factory=dict)
    made_from: dict[str, Link] = msgspec.field(default_factory=dict)  # by role; see `links`
    how: dict[str, Any] = msgspec.field(default_factory=dict)  # such as the rules themselves
    design: SampleDesign | None = None  # how the rows in its file "drawn" were chosen; None is unknown
    random_sample: bool = False  # every item had a known chance, and nearly all the rows drawn are labelled
    verdicts_on: str | None = None  # the run whose outputs it judges; then it holds no answers to score against
    judge: str | None = None  # the one scorer that it checks, by name
    agreement: dict[str, Agreement] = msgspec.field(default_factory=dict)  # with each earlier set, by its hash

    @property
    def short_name(self) -> str:
        """Its name without its dataset's."""
        return self.name.partition("/")[2]

    def is_comparable_with(self, other: "LabelSet") -> bool:
        """Answers can be compared with answers, and verdicts with verdicts on the same run for the same judge."""
        return self.verdicts_on == other.verdicts_on and (self.verdicts_on is None or self.judge == other.judge)

    def can_agree_with(self, other: "LabelSet") -> bool:
        """Whether their agreement means anything. It does not where one holds a copy of the other's labels."""
        is_copied = other.link() in self.links("earlier") or self.link() in other.links("earlier")
        return self.is_comparable_with(other) and not is_copied

    def links(self, role: str) -> list[Link]:
        """What it was made from: capture, outcomes, run, rules, file or earlier. A second capture is capture_2."""
        return [link for key, link in self.made_from.items() if key.partition("_")[0] == role]


def set_name(project: Project, dataset: Dataset, name: str) -> str:
    """The full name for a new set, refused if it is unsafe or taken."""
    full = f"{dataset.name}/{check_name(name, LabelSet.NOUN)}"
    project.check_free(LabelSet, full)
    return full


def free_name(project: Project, dataset: str, stem: str) -> str:
    """A name to suggest for a new set: reviewed, then reviewed_2."""
    return next(name for name in numbered_names(stem) if not project.has(LabelSet, f"{dataset}/{name}"))


def write_labels(
    project: Project,
    label_set: LabelSet,
    dataset: Dataset,
    column: Sequence[Accepts | None],
    notes: dict[int, str] | None = None,
    draw: Draw | None = None,
) -> LabelSet:
    """Commit a set from one entry for each of the dataset's items. `draw` says how its rows were chosen."""
    ids, hashes = dataset.keys.ids, dataset.keys.hashes
    label_set.labelled = sum(map(bool, column))
    kept: Sequence[int] = range(dataset.items)
    if label_set.labelled < dataset.items:
        labelled = {digest for digest, accepts in zip(hashes, column, strict=True) if accepts}
        kept = [at for at in kept if hashes[at] in labelled]
    label_set.agreement = dict(_agreements(project, label_set, dataset, column))
    note_on = (notes or {}).get
    with project.draft(LabelSet, label_set.name) as draft:
        lines = (Label(ids[at], hashes[at], column[at] or [], note_on(at)) for at in kept)
        label_set.files = {"labels": draft.write("labels", lines), **write_class_table(draft, column)}
        if draw:
            label_set.design = draw.design
            draw.write(draft, label_set, dataset)
        _score_against_first_set(project, label_set, dataset, column)
        draft.commit(label_set)
        dataset.remember(label_set.hash, lambda: column)
    return label_set


def _score_against_first_set(
    project: Project, label_set: LabelSet, dataset: Dataset, column: Sequence[Accepts | None]
) -> None:
    """A dataset's first set of answers goes on its scorecard. Inherited labels stay on for the items that it lacks."""
    is_a_runs_own = label_set.source == "model" and bool(label_set.links("run"))  # That run would score 100%.
    if label_set.verdicts_on or is_a_runs_own or not label_set.labelled:
        return
    scorecard = latest_scorecard(project, dataset)
    built_on = {link.name for link in label_set.design.builds_on} if label_set.design else set()
    if scorecard and built_on.intersection(scorecard.labels):  # The new set holds the earlier one's labels too.
        names = [label_set.name if name in built_on else name for name in scorecard.labels]
        write_scorecard_version(project, dataset, "further labels", labels=names, comes_with=label_set)
        return
    if scorecard and scorecard.labels and not scorecard.labels_inherited:
        return
    names = [label_set.name]
    for name in scorecard.labels if scorecard and label_set.labelled < dataset.items else ():
        inherited = align_labels(project.load(LabelSet, name), dataset)
        if any(theirs and not ours for theirs, ours in zip(inherited, column, strict=True)):
            names.append(name)
    write_scorecard_version(project, dataset, "first label set", labels=names, comes_with=label_set)


def _agreements(
    project: Project, label_set: LabelSet, dataset: Dataset, column: Sequence[Accepts | None]
) -> Iterator[tuple[str, Agreement]]:
    for name in project.names(LabelSet):
        try:
            other = project.load(LabelSet, name)
            if other.can_agree_with(label_set):
                yield other.hash, agree(align_labels(other, dataset), column, other.how, label_set.how)
        except (Refused, OSError):
            note(f"The label set {name} cannot be read, so agreement with it is left out. See: evh validate")


def align_labels(label_set: LabelSet, dataset: Dataset) -> Sequence[Accepts | None]:
    """Lay a set beside any dataset's items. Labels follow the hash; among equal bodies the id decides.

    Args:
        label_set: The set.
        dataset: Its own dataset, or one that shares items with that.

    Returns:
        For each item, the answers that the set accepts, or None.
    """
    return dataset.remember(label_set.hash, lambda: _align(label_set, dataset))


def _align(label_set: LabelSet, dataset: Dataset) -> Sequence[Accepts | None]:
    if label_set.labelled == dataset.items and dataset.answers_to(label_set.dataset.hash):
        if CLASSES in label_set.files:
            return read_class_table(label_set)
        return [label.accepts for batch in label_set.batches("labels", _Accepts) for label in batch]
    return labels_for(label_set, dataset.keys.ids, dataset.keys.hashes)


def labels_for(label_set: LabelSet, ids: Sequence[str], hashes: Sequence[str]) -> Sequence[Accepts | None]:
    """What a set accepts for each of these items."""
    wanted = set(hashes)
    by_hash: dict[str, Label] = {}
    duplicates = defaultdict[str, list[Label]](list)
    for batch in label_set.batches("labels", Label):
        for label in batch:
            if label.sha256 in wanted and by_hash.setdefault(label.sha256, label) is not label:
                duplicates[label.sha256].append(label)
    column = [(label and label.accepts) or None for label in map(by_hash.get, hashes)]
    if duplicates:
        by_id = {
            digest: {each.id: each.accepts for each in (by_hash[digest], *duplicates[digest])} for digest in duplicates
        }
        agreed = {digest: _unanimous(labels.values()) for digest, labels in by_id.items()}
        for at, digest in enumerate(hashes):
            if digest in by_id:
                column[at] = by_id[digest].get(ids[at], agreed[digest]) or None
    return column


def _unanimous(labels: Iterable[Accepts]) -> Accepts | None:
    first, *others = filter(None, labels)
    return first if all(each == first for each in others) else None


def sets_on(project: Project, dataset: Dataset, *, repeated: bool = True) -> list[LabelSet]:
    """Find every set that belongs to a dataset or labels any of its items.

    Args:
        project: The project.
        dataset: The dataset.
        repeated: If false, a set of the dataset's own that labels every item stands for other datasets' sets of its
            name and source, as each version of a file has one. People's sets are always given.

    Returns:
        The sets, oldest first.
    """
    every = project.load_all(LabelSet)
    own = [each for each in every if each.dataset.name == dataset.name]
    whole = [each for each in own if each.labelled == dataset.items and each.source != "person"]
    left_out = set() if repeated else {(each.short_name, each.source) for each in whole}

    def is_given(label_set: LabelSet) -> bool:
        if label_set.dataset.name == dataset.name:
            return True
        return (label_set.short_name, label_set.source) not in left_out and any(align_labels(label_set, dataset))

    return list(filter(is_given, every))


def answer_sets(project: Project, dataset: Dataset) -> list[LabelSet]:
    """Find the sets that could be a dataset's truth.

    Args:
        project: The project.
        dataset: The dataset.

    Returns:
        People's sets and then rules', each newest first. A model's only if there is no other.
    """
    sets = [each for each in reversed(sets_on(project, dataset)) if each.labelled and not each.verdicts_on]
    return [each for source in ("person", "rule") for each in sets if each.source == source] or sets


class Labels:
    """One set, or several joined by commas with the earlier winning, as the truth for one dataset.

    Args:
        sets: The sets, in order of precedence.
        dataset: The dataset whose items they label.
    """

    def __init__(self, sets: list[LabelSet], dataset: Dataset) -> None:
        self.sets, self._dataset = sets, dataset
        self.name = ",".join(each.name for each in sets)
        self.hash = sets[0].hash if len(sets) == 1 else hash_value([each.hash for each in sets])

    @property
    def column(self) -> Sequence[Accepts | None]:
        """For each item, the answers that are accepted, or None."""

        def joined() -> Sequence[Accepts | None]:
            columns = [align_labels(each, self._dataset) for each in self.sets]
            return [next(filter(None, row), None) for row in zip([None] * self._dataset.items, *columns, strict=True)]

        return (
            align_labels(self.sets[0], self._dataset)
            if len(self.sets) == 1
            else self._dataset.remember(self.hash, joined)
        )


def find_labels(project: Project, dataset: Dataset, name: str) -> Labels:
    """Find the labels that a name means for a dataset.

    Args:
        project: The project.
        dataset: The dataset to label.
        name: DATASET/SET, or SET for the dataset's own set, else the one of that name that labels its items.
            Join several with commas; the earlier wins.

    Returns:
        The labels.

    Raises:
        Refused: No such set labels the dataset, several do, or the set holds verdicts.
    """
    sets = [_find_set(project, dataset, each.strip()) for each in name.split(",")]
    if verdicts := next((each for each in sets if each.verdicts_on), None):
        raise Refused(
            f"{verdicts.name} holds verdicts on the outputs of {verdicts.verdicts_on}, and not the right answers.",
            "It checks that arm's judge without being named.",
        )
    return Labels(sets, dataset)


def _find_set(project: Project, dataset: Dataset, name: str) -> LabelSet:
    full = name if "/" in name else f"{dataset.name}/{name}"
    if "/" in name or project.has(LabelSet, full):
        found = project.load(LabelSet, full)
        if found.dataset.name != dataset.name and not any(align_labels(found, dataset)):
            raise Refused(f"The label set {name!r} labels no item of the dataset {dataset.name!r}.")
        return found
    named = [project.load(LabelSet, each) for each in project.names(LabelSet) if each.endswith(f"/{name}")]
    labelling = [each for each in named if any(align_labels(each, dataset))]
    if len(labelling) > 1:
        names = [each.name for each in labelling]
        raise Refused(
            f"Several sets named {name!r} label items of {dataset.name!r}: {listed(names)}.",
            f"Name one as DATASET/SET, or join them: {','.join(names)}",
        )
    if not labelling:
        known = sorted({each.short_name for each in sets_on(project, dataset)})
        hint = "There are none yet. If a table has the answers in a column, see: evh label-import --help"
        raise unknown("label set", name, known, f"the dataset {dataset.name!r}", hint)
    return labelling[0]
