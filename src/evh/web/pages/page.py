"""What every page is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evh.views.public import Catalog, Json
from evh.web.url_state import Nothing

ROWS = 50
LONGEST_TEXT = 20_000  # characters, until the whole is asked for

Helpers = tuple[Callable[..., Any], ...]  # Templates call these by name, as functions or as filters.


@dataclass(frozen=True)
class Page:
    """One page: the shape of its address, its place in the menu, and what gathers its template's data."""

    state: type[Nothing]
    section: str  # the entry of the menu that it lies under
    build: Callable[[Catalog, Any], Json]
