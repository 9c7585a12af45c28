"""Naming damaged files beside a listing, so that what cannot be read is never taken for nothing."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from evh.cli.options import Options, is_empty
from evh.cli.terminal import warn
from evh.project import Refused
from evh.project.files import REPAIR_HINT
from evh.project.manifests import Manifest
from evh.views.damage import find_damage

T = TypeVar("T")


def show_listing(listing: T, render: Callable[[T], object], kinds: Sequence[type[Manifest]], options: Options) -> None:
    """Show a listing, and warn of the damaged things of these kinds. If they are all that there is, refuse."""
    damaged = "\n".join(map(str, find_damage(options.open(), kinds)))
    if damaged and is_empty(listing):
        raise Refused(damaged, REPAIR_HINT)
    options.show(listing, render)
    if damaged:
        warn(f"{damaged}\n{REPAIR_HINT}")
