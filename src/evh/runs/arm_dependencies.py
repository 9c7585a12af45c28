"""The project's files that an arm's own code rests on. When one changes, the arm's old answers lapse."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from evh.execution.plugins import find_module
from evh.execution.source_files import own_files
from evh.project import Project
from evh.project.hashing import hash_file, hash_value

Hashes = dict[str, str]  # by path from the project's root

_OURS = ("captures", "datasets", "labels", "references", "runs", "promotions")

_watchers: list[dict[str, bool]] = []  # for each path that was opened, whether it was ever written
_loaded: dict[Path, Hashes] = {}  # what each module of this process was loaded from


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watchers and isinstance(arguments[0], str | os.PathLike):
            path, writes = os.path.abspath(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            for opened in _watchers:
                opened[path] = writes or opened.get(path, False)

    sys.addaudithook(hear)


@contextmanager
def files_read(project: Project) -> Iterator[Hashes]:
    """Once the block ends, holds the project's data files that it read and did not write, such as a prompt."""
    _listen()
    opened, found = dict[str, bool](), Hashes()
    _watchers.append(opened)
    try:
        yield found
    finally:
        _watchers[:] = [each for each in _watchers if each is not opened]
    found.update(
        _hashes(
            project, [Path(path) for path, written in opened.items() if not written and _is_data(project, Path(path))]
        )
    )


def _is_data(project: Project, path: Path) -> bool:
    if not path.is_relative_to(project.root) or path.suffix in (".py", ".pyc", ".secret"):
        return False
    steps = path.relative_to(project.root).parts
    hidden = any(step.startswith(".") or step == "site-packages" for step in steps)  # such as .venv and .env
    return not hidden and not any(path.is_relative_to(project.data / shelf) for shelf in _OURS)


def _hashes(project: Project, paths: list[Path]) -> Hashes:
    found = {}
    for path in sorted(filter(Path.is_file, paths)):
        with suppress(OSError):
            found[project.relative(path)] = hash_file(path)
    return found


def unchanged(project: Project, files: Mapping[str, str]) -> bool:
    return _hashes(project, [project.root / path for path in files]) == files


@contextmanager
def loading(path: Path, project: Project) -> Iterator[None]:
    """Around the import of a user's module. In a long-lived process, one whose files changed is imported afresh."""
    if not unchanged(project, _loaded.get(path, {})):
        stale = {os.path.abspath(project.root / each) for each in _loaded.pop(path)}
        for name, module in list(sys.modules.items()):
            if os.path.abspath(getattr(module, "__dict__", {}).get("__file__") or "") in stale:
                del sys.modules[name]
        invalidate_caches()
    with files_read(project) as read:
        yield
    code = _hashes(project, list(own_files(path, project.root))) if path.is_file() else {}
    _loaded[path] = _loaded.get(path, {}) | code | read


def load_named(reference: str, project: Project) -> tuple[dict[str, Any], Path]:
    """The names in the module of `MODULE:NAME` or `FILE.py:NAME`, and its file."""
    path, load = find_module(reference, project.root)
    with loading(path, project):
        return vars(load()), path


def code_hash(path: Path) -> str:
    """Of a module that went through `loading`: its source, the local modules that it imports, and what they read."""
    return hash_value(sorted(_loaded[path].values()))
