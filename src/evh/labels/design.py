"""What a dataset's figures rest on: the weights of its items, and how those with labels were drawn."""

from collections.abc import Hashable, Sequence
from itertools import compress
from operator import not_
from typing import Literal, NamedTuple

import msgspec

from evh.datasets import Dataset
from evh.labels.draws import Draw, whole_population
from evh.labels.sets import Labels, LabelSet, align_labels
from evh.project import Project
from evh.stats import Design

_ITSELF = "itself"  # the stratum of items whose labels speak for no other item


class Basis(msgspec.Struct):
    """What figures speak for, where that is not simply the items that they are shown with.

    Attributes:
        labels: "drawn" if the labelled items are a sample of known design, which is weighted. "unknown" if nothing
            says how they were chosen. None if every item has a label, or none is needed.
        items: How many items there are.
        described: How many of them the figures describe.
        labelled: How many of those have a label.
        blank: How many were drawn and left blank.
        production: About how many of production's records the described items stand for, if they are weighted to it.
    """

    labels: Literal["drawn", "unknown"] | None
    items: int
    described: int
    labelled: int
    blank: int
    production: int | None


class ItemDesign(NamedTuple):
    """The design of all of a dataset's items. One whose stratum is None is not described by any figure."""

    whole: Design
    has_draw: bool  # whether labels were drawn by a known design, and some items have none

    def described(self, positions: Sequence[int]) -> Sequence[int]:
        """Those of the positions that figures may speak for."""
        return [at for at in positions if self.whole.strata[at] is not None]

    def weights_of(self, scored: Sequence[int], *, among: Sequence[int]) -> list[float] | None:
        """How much of `among` each scored item stands for. None if some kind of item has no score at all."""
        described, has_score = self.described(among), set(scored)
        weights = self.whole.take(described).expansion([at in has_score or None for at in described])
        if not weights:
            return None
        by_position = dict(zip(described, weights, strict=True))
        return [by_position.get(at, 0.0) for at in scored]


def item_design(project: Project, dataset: Dataset, labels: Labels | None) -> ItemDesign | None:
    """Find the weights that a figure must use.

    Args:
        project: The project.
        dataset: The items.
        labels: The labels that the figure needs, if it needs any.

    Returns:
        The design, or None in the usual case, in which every scored item counts the same.
    """
    key = ("design", labels.hash if labels else None)
    return dataset.remember(key, lambda: _item_design(project, dataset, labels))


def _item_design(project: Project, dataset: Dataset, labels: Labels | None) -> ItemDesign | None:
    has_draw = labels is not None and any(map(_was_drawn, labels.sets)) and _is_partial(dataset, labels)
    if not has_draw and not dataset.weighted:
        return None
    weights = dataset.item_weights()
    if labels is None or not _is_partial(dataset, labels):
        return ItemDesign(Design.of_weights(weights), has_draw=False)
    # Within the items that share a stratum in every set, each set's rows are a random sample, and so is their union.
    strata, drawn = zip(*(_strata_in(project, dataset, each) for each in labels.sets), strict=True)
    outside = (None,) * len(strata)
    joint = [None if row == outside else row for row in zip(*strata, strict=True)]
    return ItemDesign(Design(joint, list(map(any, zip(*drawn, strict=True))), weights), has_draw)


def _was_drawn(label_set: LabelSet) -> bool:
    return label_set.design is not None or label_set.random_sample  # Format 1 recorded only the latter.


def _is_partial(dataset: Dataset, labels: Labels) -> bool:
    def any_unlabelled() -> bool:
        column = labels.column
        return not all(column) and not all(
            label or picked for label, picked in zip(column, dataset.keys.picked, strict=True)
        )

    return dataset.remember(("partly labelled", labels.hash), any_unlabelled)


def draw_of(label_set: LabelSet, own: Dataset) -> Draw | None:
    """How a set's rows were drawn from its own dataset, if that is known."""
    if not own.answers_to(label_set.dataset.hash):
        return None
    if label_set.design:
        return Draw.read(label_set, label_set.design, own)
    if not label_set.random_sample:
        return None
    population, labels = whole_population(own), align_labels(label_set, own)
    return Draw.of(population, [at for at, stratum in enumerate(population) if stratum == 0 and labels[at]], seed=0)


def _strata_in(project: Project, dataset: Dataset, label_set: LabelSet) -> tuple[list[Hashable | None], list[bool]]:
    """Each item's stratum in one set's draw, and whether it was drawn. An item keeps both in versions and splits."""
    drawn = list(map(bool, align_labels(label_set, dataset)))
    strata: list[Hashable | None] = [_ITSELF if is_labelled else None for is_labelled in drawn]
    name = label_set.dataset.name
    if not _was_drawn(label_set) or not project.has(Dataset, name):
        return strata, drawn
    own = dataset if name == dataset.name else project.load(Dataset, name)
    draw = draw_of(label_set, own)
    if draw is None:
        return strata, drawn
    was_drawn = set(draw.drawn)
    for at, there in enumerate(_positions_in(own, dataset)):
        if there is not None and draw.strata[there] is not None:
            strata[at], drawn[at] = draw.strata[there], there in was_drawn
    return strata, drawn


def _positions_in(own: Dataset, dataset: Dataset) -> Sequence[int | None]:
    """Where each of a dataset's items is in another, with the same id and body."""
    if own is dataset:
        return range(dataset.items)
    keys = zip(dataset.keys.ids, dataset.keys.hashes, strict=True)
    return [own.positions[item_id] if own.hash_of(item_id) == digest else None for item_id, digest in keys]


def basis_of(project: Project, dataset: Dataset, labels: Labels | None, positions: Sequence[int]) -> Basis | None:
    """Say what the figures on some items speak for. None if that is all of them, unweighted, and nothing more."""
    is_partial = labels is not None and _is_partial(dataset, labels)
    if not is_partial and not dataset.weighted:
        return None
    design = item_design(project, dataset, labels)
    column = labels.column if labels else None
    has_label = list(map(bool, map(column.__getitem__, positions))) if column else [True] * len(positions)
    if design is None:
        labelled = has_label.count(True)
        return Basis("unknown", len(positions), labelled, labelled, 0, None) if labelled < len(positions) else None
    described, has_draw = design.described(positions), design.has_draw
    production = None
    if dataset.weighted and (has_draw or all(has_label)):
        production = round(sum(design.whole.weights[at] for at in described))
    if all(has_label):
        return Basis(None, len(positions), len(positions), len(positions), 0, production) if production else None
    unlabelled = compress(positions, map(not_, has_label))
    blank = sum(design.whole.drawn[at] for at in unlabelled)
    return Basis("drawn" if has_draw else "unknown", len(positions), len(described), sum(has_label), blank, production)
