"""How the rows of a capture or a label set were drawn, which is what lets a sample speak for the whole."""

from typing import Literal

import msgspec

from evh.project.manifests import Link

DRAWN = "drawn"  # the role of the file of `DrawnRow`s


class Stratum(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the population that was drawn from at one rate. It has no name, which could be hidden text."""

    population: int
    drawn: int
    chance: float  # that each of its rows had of being drawn


class SampleDesign(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The design of a sample. A plain random sample has one stratum, and so has a census, with a chance of 1."""

    method: Literal["fixed_size", "independent"]  # so many rows of each stratum, or each row by its own chance
    strata: tuple[Stratum, ...]
    seed: int = 0
    by: tuple[str, ...] = ()  # the fields or runs that divide the strata
    builds_on: tuple[Link, ...] = ()  # earlier samples, whose rows count as drawn here


class DrawnRow(msgspec.Struct, omit_defaults=True, gc=False):
    """A row that was drawn, whether or not anyone then labelled it."""

    id: str
    stratum: int = 0  # its place in the design's strata
