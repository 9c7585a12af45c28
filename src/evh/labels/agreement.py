"""How far two label sets agree."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from evh.project.extract import part_reader
from evh.project.values import folded_key
from evh.stats import MOST_CLASSES, Agreement, agreement

Column = Sequence[list[Any] | None]


def agree(first: Column, second: Column, *hows: Mapping[str, Any]) -> Agreement:
    """Over the items that both label. Two labels agree if they accept a common answer, whatever its case.

    A set of a run's decisions says in its `how` which part of an answer they are. Both sides are then read so.
    """
    for how in hows:
        if read := part_reader(how.get("path"), how.get("extract"), or_whole=True):
            first, second = ([each and list(map(read, each)) for each in side] for side in (first, second))
    ours, theirs = [], []
    for a, b in zip(first, second, strict=True):
        if a and b:
            if len(a) + len(b) == 2:
                ours.append(a[0])
                theirs.append(b[0])
            else:
                common = sorted(set(_classes(a)) & set(_classes(b)))
                ours.append(common[0] if common else a[0])
                theirs.append(common[0] if common else b[0])
    rows, columns = _classes(ours), _classes(theirs)
    found = agreement(rows, columns)
    return found if len({*rows, *columns}) <= MOST_CLASSES else msgspec.structs.replace(found, confusion={})


def _classes(answers: list[Any]) -> list[str]:
    known = {text: folded_key(text) for text in {each for each in answers if type(each) is str}}
    return [known[each] if type(each) is str else folded_key(each) for each in answers]
