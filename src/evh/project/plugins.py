"""Loading users' code: a file, or an entry point. It runs with the user's full authority."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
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
    from importlib import metadata

    return {point.name: point for point in metadata.entry_points(group=group)}


def find_source(reference: str, folder: Path) -> tuple[Path, str]:
    """The file and the name that `FILE.py:NAME` or `MODULE:NAME` stands for, looked for from `folder`."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise Refused(f"{reference!r} does not name an object.", "Write FILE.py:NAME or MODULE:NAME.")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    if source.endswith(".py"):
        return folder / source, name
    with _blaming(source):
        spec = find_spec(source)
    if spec is None or spec.origin is None:
        raise Refused(f"There is no module {source!r} in {folder} or installed.")
    return Path(spec.origin), name


def load_source(reference: str, folder: Path) -> ModuleType:
    """The module of `FILE.py:NAME` or `MODULE:NAME`."""
    path, source = find_source(reference, folder)[0], reference.rpartition(":")[0]
    if source.endswith(".py"):
        return load_module(path)
    with _blaming(source):
        return import_module(source)


@contextmanager
def _blaming(module: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise Refused(f"The module {module} failed to load: {describe_failure(error)}") from error
