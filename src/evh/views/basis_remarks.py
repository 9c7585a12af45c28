"""Saying what figures speak for: production, a whole dataset by way of a sample, or only the labelled items."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.labels.design import Basis


def basis_remarks(basis: "Basis", *, has_mean: bool) -> Iterator[str]:
    """The sentences that qualify one scorer's figures."""
    described = count(basis.described, "item")
    if basis.labels == "unknown":
        yield (
            f"The figures describe only the {basis.labelled:,} labelled of {count(basis.items, 'item')}. "
            "Nothing records how those were chosen, so they say nothing of the rest."
        )
    if basis.labels == "drawn" and has_mean:
        labels = count(basis.labelled, "label")
        yield f"The figures estimate all {described} from {labels}, each weighted by its chance of being drawn."
    if basis.labels == "drawn" and not has_mean:
        yield (
            f"No mean is shown, as some kinds of item have no label. A difference is for all {described}. "
            "`evh label-sheet --budget N` draws from every kind."
        )
    if basis.labels == "drawn" and basis.described < basis.items:
        yield f"They say nothing of the other {count(basis.items - basis.described, 'item')}, which could not be drawn."
    if basis.blank:
        blank = count(basis.blank, "row")
        yield f"Drawn and left blank: {blank}. A verdict stands only if no labels on those could change it."
    if basis.production:
        records = count(basis.production, "record")
        yield f"The figures estimate production's rate: the {described} are weighted to stand for about {records}."


def basis_note(basis: "Basis") -> str:
    """The same in a few words, for a list of runs."""
    if basis.production:
        return "estimates production"
    return "from a sample of labels" if basis.labels == "drawn" else "labelled items only"
