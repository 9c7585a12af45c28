"""Labels: unchangeable passes over a dataset that say what is right, and who said so."""

from evh.labels.references import Reference, current_reference, promote_reference
from evh.labels.sets import Accepts, Labels, LabelSet, align_labels, answer_sets, find_labels, sets_on

__all__ = [
    "Accepts",
    "LabelSet",
    "Labels",
    "Reference",
    "align_labels",
    "answer_sets",
    "current_reference",
    "find_labels",
    "promote_reference",
    "sets_on",
]
