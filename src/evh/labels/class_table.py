"""A large set whose labels are a few classes also keeps them as a column, which the sheet reads far faster."""

from collections.abc import Sequence
from typing import Any

from evh.project.columns import CHUNK_ROWS, MOST_CODES, TableWriter, read_chunks
from evh.project.files import Part
from evh.project.folder import Draft
from evh.project.manifests import Manifest

CLASSES = "classes"  # the table's role
_TYPES = {"label": str}


def write_class_table(draft: Draft, column: Sequence[list[Any] | None]) -> dict[str, list[Part]]:
    """The table's file by its role, if every item's label is one of a few texts, and else nothing."""
    if len(column) <= CHUNK_ROWS:
        return {}
    texts = [accepts[0] for accepts in column if accepts and len(accepts) == 1 and type(accepts[0]) is str]
    if len(texts) < len(column) or len(set(texts)) > MOST_CODES:
        return {}
    table = TableWriter(draft.part(CLASSES), _TYPES)
    table.add({"label": texts})
    return {CLASSES: table.finish()}


def read_class_table(label_set: Manifest) -> list[list[Any]]:
    """What the set accepts for each item of its own dataset. Items of one class share a list."""
    accepts_of: dict[str, list[Any]] = {}
    column: list[list[Any]] = []
    for chunk in read_chunks(label_set, CLASSES, _TYPES):
        accepts_of |= {text: [text] for text in set(chunk["label"]).difference(accepts_of)}
        column += map(accepts_of.__getitem__, chunk["label"])
    return column
