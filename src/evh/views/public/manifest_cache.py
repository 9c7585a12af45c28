"""A project as a server reads it: each manifest is loaded once, and a damaged one does not stop the rest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from evh.project import Project, Refused
from evh.project.manifests import Manifest

T = TypeVar("T")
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
        self._snapshot: dict[tuple[object, ...], Any] | None = None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within it, no folder is listed and no manifest looked at twice: work on every dataset would be quadratic."""
        self._snapshot = {}
        try:
            yield
        finally:
            self._snapshot = None

    def _once(self, read: Callable[..., T], *arguments: object) -> T:
        if self._snapshot is None:
            return read(*arguments)
        key = (read.__name__, *arguments)
        if key not in self._snapshot:
            self._snapshot[key] = read(*arguments)
        return cast(T, self._snapshot[key])

    def load(self, kind: type[M], name: str) -> M:
        return cast(M, self._once(self._load, kind, name))

    def _load(self, kind: type[M], name: str) -> M:
        now = stamp([self.folder(kind, name) / kind.FILE])
        if (kept := self._loaded.get((kind, name))) is None or kept[0] != now:
            kept = self._loaded[kind, name] = (now, self._read(kind, name))
        return cast(M, kept[1])

    def _read(self, kind: type[M], name: str) -> M:
        return super().load(kind, name)

    def names(self, kind: type[Manifest], prefix: str = "") -> list[str]:
        return list(self._once(self._readable_names, kind, prefix))

    def _readable_names(self, kind: type[Manifest], prefix: str) -> list[str]:
        return [name for name in super().names(kind, prefix) if self._is_readable(kind, name)]

    def unreadable(self, kind: type[Manifest]) -> list[str]:
        return [name for name in super().names(kind) if not self._is_readable(kind, name)]

    def _is_readable(self, kind: type[Manifest], name: str) -> bool:
        try:
            self.load(kind, name)
        except (Refused, OSError):
            return False
        return True
