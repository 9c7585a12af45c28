"""What ties a row of a label sheet to its item, whatever a spreadsheet does to the id."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from evh.datasets import Dataset
from evh.project.hashing import draw_positions

KEY, ID, LABEL, NOTE = "evh_key", "id", "label", "note"
RUN_DIGITS = 12

# It starts with a letter and holds no separator, so no spreadsheet takes it for a number, a date or a formula.
_KEY = re.compile(r"(k[0-9a-f]{16})(?:_n(\d{1,12})_s(-?\d{1,4000}))?(?:_d([0-9a-f]{12}))?(?:_r([0-9a-f]+))?")


class Origin(NamedTuple):
    """How a sheet was made. Every key ends with it."""

    size: int | None = None  # of a random sample
    seed: int = 0
    run: str | None = None  # the start of the hash of the one run that was shown
    draw: str | None = None  # the id of its stored draw, if it is not a plain sample

    def __str__(self) -> str:
        sample = "" if self.size is None else f"_n{self.size}_s{self.seed}"
        run = f"_r{self.run}" if self.run else ""
        draw = f"_d{self.draw}" if self.draw else ""
        return sample + draw + run


def item_key(item_id: str, digest: str) -> str:
    """The start of an item's key, from its id and its body's hash."""
    return f"k{sha256(f'{digest}{item_id}'.encode()).hexdigest()[:16]}"


def parse_key(text: str) -> tuple[str, Origin] | None:
    """A key's start and its sheet's origin, or None if it is damaged."""
    if not (found := _KEY.fullmatch(text.lower())):
        return None
    return found[1], Origin(int(found[2]) if found[2] else None, int(found[3] or 0), found[5], found[4])


def sample(dataset: Dataset, positions: Iterable[int], size: int, seed: int) -> list[int]:
    """A sheet's random rows. The same size and seed draw them again."""
    return draw_positions(size, positions, dataset.keys.ids, "label", seed)


def unpicked(dataset: Dataset) -> list[int]:
    """The positions of the items that a sample is drawn from."""
    return [at for at, picked in enumerate(dataset.keys.picked) if not picked]
