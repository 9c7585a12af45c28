"""What a Python or agent arm is known to rest on: its code, and the files and variables that its `deps:` lists."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import glob, has_magic
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, NamedTuple

from evh.execution.plugins import find_module
from evh.execution.source_files import own_files
from evh.project import Project, Refused
from evh.project.hashing import hash_file, hash_value

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_DEPS_HINT = "List files, folders or globs from the config's folder, and variables as $NAME."


def variable_name(dependency: str) -> str | None:
    """The name in an entry of `deps:` that is `$NAME` or `${NAME}`."""
    match = _VARIABLE.fullmatch(dependency)
    return match and (match[1] or match[2])


def deps_hash(project: Project, deps: Iterable[str]) -> str:
    """One hash of what the variables hold today, and of the files' names and contents.

    Raises:
        Refused: For an entry that matches no file, since a slip of the pen would keep stale answers for ever.
    """
    state: dict[str, str | None] = {}
    for dependency in deps:
        if name := variable_name(dependency):
            state[f"${name}"] = os.environb.get(name.encode(), b"").hex() if name in os.environ else None
            continue
        state |= {ascii(project.relative(path)): hash_file(path) for path in _files_of(project, dependency)}
    return hash_value(state)


def _files_of(project: Project, dependency: str) -> Iterator[Path]:
    matches = [dependency] if (project.root / dependency).exists() else []
    if not matches and has_magic(dependency):
        matches = glob(dependency, root_dir=project.root, recursive=True)
    if not matches:
        raise Refused(f"`deps` lists {dependency}, which matches no file.", _DEPS_HINT)
    for match in matches:
        path = project.root / match
        log = Path(f"{path}-wal")  # SQLite keeps a database's newest changes beside it.
        candidates = path.rglob("*") if path.is_dir() else [path, log]
        for each in candidates:
            if each.is_file() and "__pycache__" not in each.parts and (each != log or each.stat().st_size):
                yield each


class _Loaded(NamedTuple):
    """One of the user's modules, as this process imported it."""

    hashes: dict[str, str]  # of its file and the project's files that it imports, by absolute path
    imported: set[str]  # those of the files that were not imported already, as a notebook might have done


_loaded: dict[Path, _Loaded] = {}


@contextmanager
def loading(path: Path, project: Project) -> Iterator[None]:
    """Around the import of a user's module. In a long-lived process, one whose code changed is imported again."""
    files = own_files(path, project.root) if path.is_file() else set()
    hashes = {os.path.abspath(each): hash_file(each) for each in files}
    if path in _loaded and _loaded[path].hashes != hashes:
        _unload(_loaded.pop(path).hashes)
    if path not in _loaded:
        _loaded[path] = _Loaded(hashes, hashes.keys() - _module_files().values())
    yield


def unload_arm_code(project: Project) -> None:
    """Forget the project's modules that evh imported, as a new process would: they may hold what a file used to say."""
    for path in [each for each in _loaded if each.is_relative_to(project.root)]:
        _unload(_loaded[path].imported)


def _unload(files: Iterable[str]) -> None:
    unwanted = set(files)
    for name, file in _module_files().items():
        if file in unwanted:
            del sys.modules[name]
    invalidate_caches()


def _module_files() -> dict[str, str]:
    # A lazy module would import something to answer for an attribute.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {name: os.path.abspath(file) for name, file in files.items() if isinstance(file, str)}


def load_named(reference: str, project: Project) -> tuple[dict[str, Any], Path]:
    """The names in the module of `MODULE:NAME` or `FILE.py:NAME`, and its file."""
    path, load = find_module(reference, project.root)
    with loading(path, project):
        return vars(load()), path


def code_hash(path: Path) -> str:
    """Of a module that went through `loading`: its source, and that of the project's modules that it imports."""
    return hash_value(sorted(_loaded[path].hashes.values()))
