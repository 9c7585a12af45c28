"""Loading users' code: a file, or an entry point. It runs with the user's full authority."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from evh.project.errors import Refused

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def load_module(path: Path, source: bytes | None = None) -> ModuleType:
    """Run a Python file as a module that can import its neighbours. `source` stands in for what it holds today."""
    if source is None:
        if not path.is_file():
            raise Refused(f"There is no file {path}.")
        source = path.read_bytes()
    path = path.absolute()
    name = f"evh_user_{sha256(bytes(path) + source).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise Refused(f"{path} failed to load: {describe_failure(error, path)}") from error
    return module


def describe_failure(error: BaseException, path: Path | None = None) -> str:
    """An exception from users' code in one line, with the last line of `path` that it passed."""
    from traceback import walk_tb

    lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == str(path)]
    where = f" ({path.name}, line {lines[-1]})" if path and lines else ""
    return f"{type(error).__name__}: {error}{where}"


def entry_points(group: str) -> dict[str, "EntryPoint"]:
    """The installed entry points of a group, by name. None is loaded."""
    from importlib import metadata

    return {point.name: point for point in metadata.entry_points(group=group)}


def find_module(reference: str, root: Path) -> tuple[Path, Callable[[], ModuleType]]:
    """The file of `MODULE:NAME` or `FILE.py:NAME` in the project at `root`, and a function that imports it."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise Refused(f"{reference!r} is not MODULE:NAME or FILE.py:NAME.", "For example: desk:agent")
    folder, source = _locate(place, root)
    import_first(folder, root / "src")
    if source.endswith(".py"):
        return folder / source, lambda: load_module(folder / source)
    with _refusing_errors(source):
        spec = find_spec(source)
    if spec is None or spec.origin is None:
        raise Refused(f"There is no module {source!r} in {folder} or installed.")
    return Path(spec.origin), _refusing_errors(source)(lambda: import_module(source))


def import_first(*folders: Path) -> None:
    """Put folders at the head of `sys.path`, or an older copy that is installed would run in place of their code."""
    first = [str(each) for each in dict.fromkeys(folders) if each.is_dir()]
    sys.path[:] = [*first, *(each for each in sys.path if each not in first)]


def find_file(place: str, root: Path) -> Path:
    """A file from the project's root if it is there, else from the working directory."""
    return root / place if (root / place).exists() else Path(place).absolute()


def _locate(place: str, root: Path) -> tuple[Path, str]:
    """The folder to import from, and the module or file there. A package's file is imported as its module."""
    if place.endswith(".py"):
        file = find_file(place, root).resolve()
        packages = list(takewhile(lambda each: (each / "__init__.py").is_file(), file.parents))
        if not packages or not file.is_file():
            return file.parent, file.name
        top = packages[-1].parent
        return top, ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
    stem = place.partition(".")[0]
    for folder in (root / "src", root, Path.cwd()):
        if (folder / stem).is_dir() or (folder / f"{stem}.py").is_file():
            return folder, place
    return root, place


@contextmanager
def _refusing_errors(module: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise Refused(f"The module {module} failed to load: {describe_failure(error)}") from error
