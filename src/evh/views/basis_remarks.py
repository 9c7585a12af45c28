"""Saying what figures speak for: production, a whole dataset by way of a sample, or only the labelled items."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.labels.design import Basis

FEW_LEFT_OUT = 0.05  # So small a share of the items could move a rate by at most five points.


def basis_remarks(basis: "Basis", *, has_mean: bool) -> Iterator[str]:
    """The sentences that qualify one scorer's figures."""
    described = count(basis.described, "item")
    if basis.labels and basis.labelled == basis.described:
        yield _on_the_labelled(basis)
    elif basis.labels == "drawn":
        yield from _on_a_sample(basis, has_mean=has_mean)
    if basis.blank:
        blank = count(basis.blank, "row")
        yield f"Drawn and left blank: {blank}. A verdict stands only if no labels on those could change it."
    if basis.production:
        records = count(basis.production, "record")
        yield f"The figures estimate production's rate: the {described} are weighted to stand for about {records}."


def _on_the_labelled(basis: "Basis") -> str:
    labelled = f"the {basis.labelled:,} labelled of {count(basis.items, 'item')}"
    left_out = basis.items - basis.labelled
    if left_out <= FEW_LEFT_OUT * basis.items:
        return f"The figures describe {labelled}, and leave out the other {left_out:,}."
    why = "Nothing records how those were chosen" if basis.labels == "unknown" else "No other could be drawn"
    return f"The figures describe only {labelled}. {why}, so they say nothing of the rest."


def _on_a_sample(basis: "Basis", *, has_mean: bool) -> Iterator[str]:
    described = count(basis.described, "item")
    if has_mean:
        labels = count(basis.labelled, "label")
        yield f"The figures estimate all {described} from {labels}, each weighted by its chance of being drawn."
    else:
        yield (
            f"No mean is shown, as some kinds of item have no label. A difference is for all {described}. "
            "To draw from every kind, give --budget to `evh label-sheet`."
        )
    if basis.described < basis.items:
        yield f"They say nothing of the other {count(basis.items - basis.described, 'item')}, which could not be drawn."


def basis_note(basis: "Basis") -> str:
    """The same in a few words, for a list of runs."""
    if basis.production:
        return "estimates production"
    return "from a sample of labels" if basis.labelled < basis.described else "labelled items only"
