"""A project's own Python files: finding those that one needs, and running them on a machine that lacks them."""

import ast
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from evh.execution.plugins import describe_failure
from evh.project.errors import Refused


def own_files(path: Path, root: Path) -> set[Path]:
    """A file, and those of the project at `root` that it imports, directly or not."""
    found, waiting = {path}, [path]
    while waiting:
        new = set(_imported_files(waiting.pop(), _import_folders(path, root))) - found
        found |= new
        waiting += new
    return found


@dataclass(frozen=True)
class SourceFiles:
    """Source files to take elsewhere. Nothing else in the project goes with them."""

    files: dict[str, bytes] = field(default_factory=dict)  # by absolute path
    folders: list[str] = field(default_factory=list)  # where imports look
    modules: dict[str, str] = field(default_factory=dict)  # the files that were loaded by path, by module name

    @classmethod
    def of(cls, module: ModuleType, root: Path) -> "SourceFiles":
        """What a module from `load_module` needs."""
        path = Path(os.path.abspath(module.__file__ or ""))
        files = {str(each): each.read_bytes() for each in sorted(own_files(path, root))}
        return cls(files, list(map(str, _import_folders(path, root))), {module.__name__: str(path)})

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Make it importable in this process, and leave no trace of it afterwards."""
        with tempfile.TemporaryDirectory(prefix="evh-code-") as base:
            for name, source in self.files.items():
                Path(base + name).parent.mkdir(parents=True, exist_ok=True)
                Path(base + name).write_bytes(source)
            sys.path[:0] = [base + folder for folder in self.folders]
            try:
                for name, path in self.modules.items():
                    _load(name, Path(path), base + path)
                yield
            finally:
                for name in [name for name, module in list(sys.modules.items()) if _comes_from(module, base)]:
                    del sys.modules[name]
                sys.path[:] = [folder for folder in sys.path if not folder.startswith(base)]


def _load(name: str, path: Path, copy: str) -> None:
    """Under the name and path that it has at home, by which pickles and error messages know it."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = copy
    try:
        exec(compile(Path(copy).read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        hint = (
            "Workers get the project's Python files that it imports. Install its packages there, and its other files."
        )
        raise Refused(f"{path.name} failed to load on a worker: {describe_failure(error, path)}", hint) from None


def _comes_from(module: object, base: str) -> bool:
    known = getattr(module, "__dict__", {})  # A lazy module would import something to answer for an attribute.
    return base in f"{known.get('__file__')} {known.get('__path__')}"


def _import_folders(path: Path, root: Path) -> list[Path]:
    return [path.parent, root, root / "src"]


def _imported_files(path: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The last is how the parser says "too deep".
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package, folders = "", roots
        if isinstance(node, ast.ImportFrom):
            package = node.module or ""
            if node.level:  # a relative import
                folders = list(path.parents[node.level - 1 : node.level])
        for alias in node.names:
            for folder in folders:
                yield from _files_along(folder, f"{package}.{alias.name}".strip("."))


def _files_along(folder: Path, module: str) -> Iterator[Path]:
    """The files that importing `a.b.c` from a folder runs: those of `a`, `a.b` and `a.b.c`."""
    for step in module.split("."):
        folder = folder / step
        yield from filter(Path.is_file, (folder / "__init__.py", folder.with_name(f"{step}.py")))
