"""Labels: unchangeable passes over a dataset that say what is right, and who said so.

Start with `sets`, which stores a set and lays it beside a dataset's items. `from_capture` makes one by `rules`,
`references` promotes one, and `agreement` compares two.
"""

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
