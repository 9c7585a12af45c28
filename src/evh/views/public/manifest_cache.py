"""A project as a server reads it: each manifest is loaded once, and a damaged one does not stop the rest."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from evh.project import Project, Refused
from evh.project.manifests import Manifest

M = TypeVar("M", bound=Manifest)

Stamp = tuple[tuple[str, int, int, int], ...]


def stamp(paths: Iterator[Path] | list[Path]) -> Stamp:
    """Changes whenever one of the files does."""
    found = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            found.append((str(path), status.st_ino, status.st_ctime_ns, status.st_size))
    return tuple(sorted(found))


class ManifestCache(Project):
    """A manifest remembers what was worked out from its files, so keeping it keeps that too."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._loaded: dict[tuple[type[Manifest], str], tuple[Stamp, Any]] = {}

    def load(self, kind: type[M], name: str) -> M:
        now = stamp([self.folder(kind, name) / kind.FILE])
        if (kept := self._loaded.get((kind, name))) is None or kept[0] != now:
            kept = self._loaded[kind, name] = (now, self._read(kind, name))
        return cast(M, kept[1])

    def _read(self, kind: type[M], name: str) -> M:
        return super().load(kind, name)

    def names(self, kind: type[Manifest], prefix: str = "") -> list[str]:
        return [name for name in super().names(kind, prefix) if self._is_readable(kind, name)]

    def unreadable(self, kind: type[Manifest]) -> list[str]:
        return [name for name in super().names(kind) if not self._is_readable(kind, name)]

    def _is_readable(self, kind: type[Manifest], name: str) -> bool:
        try:
            self.load(kind, name)
        except (Refused, OSError):
            return False
        return True
