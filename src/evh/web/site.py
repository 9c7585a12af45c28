"""The static catalog: the pages as files in one folder. `static_pages` says which states of a page get one."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

from evh.project import ProjectLike, Refused, StrPath
from evh.project.hashing import hash_value
from evh.project.progress import note, progress
from evh.views.public import Catalog, open_catalog
from evh.views.public.output_folder import Published, publishing
from evh.web.pages import CSV
from evh.web.pages.item import ItemState
from evh.web.rendering import STATIC, Renderer
from evh.web.static_pages import StaticPages
from evh.web.url_state import Nothing, SheetState, as_pairs

NEEDS_SERVER = "live.html"  # where every link leads that has no file; the address that it meant follows a #

Address = tuple[str, Nothing]  # a page, and its state


def write_catalog(out: StrPath, *, project: ProjectLike = None) -> Published:
    """Write the pages as files that need no server. A link that does need one leads to a page that says so.

    Args:
        out: A folder that is new, empty or an earlier catalog.
        project: A project or an export, or its folder. Default: the nearest.

    Returns:
        Where they were written, and how much.

    Raises:
        Refused: The folder holds something else.

    Example:
        >>> write_catalog("site")
    """
    catalog = open_catalog(project)
    with publishing(Path(out), "catalog", catalog.root) as (folder, published), catalog.reading() as masked:
        with masked.snapshot():
            _Site(catalog, folder).write()
        for path in STATIC.iterdir():
            shutil.copyfile(path, folder / path.name)
        for fault in catalog.listing("faults"):
            note(fault)
    return published


class _Site:
    """Follows the links from the overview, and writes each page that they reach."""

    def __init__(self, catalog: Catalog, folder: Path) -> None:
        self._catalog, self._folder = catalog, folder
        self._renderer = Renderer(catalog, self._link, live=False)
        self._static_pages = StaticPages(catalog)
        self._files: dict[Address, str] = {}
        self._current_page = "index"
        # A list is written to its end and then come its items, so each item knows which neighbours have a file.
        self._next_pages: list[Address] = []
        self._items: list[Address] = []
        self._others: list[Address] = []
        self._picked_items: list[Address] = []  # linked from elsewhere than a list, and so written after all lists

    def write(self) -> None:
        self._link("index", Nothing())
        with progress("Writing pages") as task:
            while waiting := self._next_pages or self._items or self._others or self._picked_items:
                self._write(*waiting.pop())
                task.done += 1
        (self._folder / NEEDS_SERVER).write_bytes(self._renderer.needs_server())

    def _write(self, page: str, state: Nothing) -> None:
        self._current_page = page
        path = self._folder / self._files[page, state]
        if page == CSV:
            assert isinstance(state, SheetState)
            with path.open("wb") as file:
                file.writelines(self._catalog.csv(state.subject(), state.selection(0)))
            return
        try:
            path.write_bytes(self._renderer.page(page, state))
        except Refused as refusal:
            note(f"{path.name} holds only an error: {refusal.message}")
            path.write_bytes(self._renderer.error(refusal))

    def _link(self, page: str, state: Nothing) -> str:
        """Every link on every page is made here."""
        if isinstance(state, ItemState):
            state = self._static_pages.item_state(state)
        address = (page, state)
        if address in self._files:
            return self._files[address]
        leaves_its_list = page == self._current_page == "item"
        if leaves_its_list or not self._static_pages.has(page, state):
            return f"{NEEDS_SERVER}#{page}?{urlencode(as_pairs(state), safe=':/')}"
        self._files[address] = _file_name(page, state)
        if page == "item":
            (self._items if self._current_page == "sheet" else self._picked_items).append(address)
        elif getattr(state, "page", 1) > 1:
            self._next_pages.append(address)
        else:
            self._others.append(address)
        return self._files[address]


def _file_name(page: str, state: Nothing) -> str:
    """Names from records never reach a path; the hash keeps apart those that differ only in case."""
    pairs = as_pairs(state)
    stem, _, suffix = page.partition(".")
    words = re.sub(r"[^a-z0-9]+", "-", " ".join(value for _, value in pairs).lower())[:60].strip("-")
    name = f"{stem}-{words}-{hash_value(pairs)[:12]}" if pairs else stem
    return f"{name}.{suffix or 'html'}"
