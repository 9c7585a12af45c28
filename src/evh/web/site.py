"""The static catalog: every page that a link leads to, as files in one folder."""

import re
import shutil
from pathlib import Path

from evh.project import ProjectLike, Refused, StrPath
from evh.project.hashing import hash_value
from evh.project.progress import note, progress
from evh.views.public import Catalog, open_catalog
from evh.views.public.output_folder import Published, publishing
from evh.web.pages import CSV
from evh.web.rendering import STATIC, Renderer
from evh.web.url_state import Nothing, SheetState, as_pairs


def write_catalog(out: StrPath, *, project: ProjectLike = None) -> Published:
    """Write the pages as files that need no server.

    Args:
        out: A folder that is new, empty or an earlier catalog.
        project: A project or an export, or its folder. Default: the nearest.

    Returns:
        Where they were written, and how much.

    Raises:
        Refused: The folder holds something else.
    """
    catalog = open_catalog(project)
    with publishing(Path(out), "catalog", catalog.root) as (folder, published), catalog.reading():
        _Site(catalog, folder).write()
        for path in STATIC.iterdir():
            shutil.copyfile(path, folder / path.name)
        for fault in catalog.listing("faults"):
            note(fault)
    return published


class _Site:
    def __init__(self, catalog: Catalog, folder: Path) -> None:
        self._catalog, self._folder = catalog, folder
        self._renderer = Renderer(catalog, self._file, live=False)
        self._files: dict[tuple[str, Nothing], str] = {}
        # Items come first, while the rows of their sheet are still to hand.
        self._items, self._others = list[tuple[str, Nothing]](), list[tuple[str, Nothing]]()

    def write(self) -> None:
        self._file("index", Nothing())
        with progress("Writing pages") as task:
            while waiting := self._items or self._others:
                page, state = waiting.pop()
                self._write(page, state, self._folder / self._files[page, state])
                task.done += 1

    def _write(self, page: str, state: Nothing, path: Path) -> None:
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

    def _file(self, page: str, state: Nothing) -> str:
        """Names from records never reach a path; the hash keeps apart those that differ only in case."""
        if (page, state) not in self._files:
            pairs, (stem, _, suffix) = as_pairs(state), page.partition(".")
            words = re.sub(r"[^a-z0-9]+", "-", " ".join(value for _, value in pairs).lower())[:60].strip("-")
            name = f"{stem}-{words}-{hash_value(pairs)[:12]}" if pairs else stem
            self._files[page, state] = f"{name}.{suffix or 'html'}"
            (self._items if page == "item" else self._others).append((page, state))
        return self._files[page, state]
