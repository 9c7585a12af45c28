"""Loading users' code: a file, or an entry point. It runs with the user's full authority."""

import sys
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from evh.project.errors import Refused, unknown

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


def load_object(reference: str, folder: Path) -> tuple[object, Path]:
    """What `FILE.py:NAME` or `MODULE:NAME` names, looked for from `folder`, and the file that it is in."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise Refused(f"{reference!r} does not name an object.", "Write FILE.py:NAME or MODULE:NAME.")
    if source.endswith(".py"):
        module = load_module(folder / source)
    else:
        if str(folder.absolute()) not in sys.path:
            sys.path.append(str(folder.absolute()))
        try:
            module = import_module(source)
        except (Exception, SystemExit) as error:
            raise Refused(f"The module {source} failed to load: {describe_failure(error)}") from error
    if not hasattr(module, name):
        raise unknown("name", name, [each for each in vars(module) if not each.startswith("_")], source)
    return getattr(module, name), Path(module.__file__ or "")
