"""A hash of a live function: of its code, and of what that code can reach in memory.

In a notebook a prompt is as often a variable as a line of the function, so the code alone would not do. The hash may
change where the behaviour has not, which costs only a resume. What a function reads from files or servers is not seen.
"""

import copyreg
import os
import pickle
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from evh.execution.source_files import own_files
from evh.project.hashing import hash_file

_PROTOCOL = 5
_HOLDERS = {property: "fget", staticmethod: "__func__", classmethod: "__func__"}


def function_hash(function: object) -> str:
    """The hash of any callable. One that cannot be looked into gets a hash that nothing else will ever have."""
    digest = _Digest()
    try:
        _Walker(digest, _PROTOCOL).dump(function)
    except Exception:
        return os.urandom(32).hex()
    return digest.hash.hexdigest()


class _Digest:
    def __init__(self) -> None:
        self.hash = sha256()

    def write(self, data: Any) -> None:
        self.hash.update(data)


def _described(*_: object) -> None:
    """Stands where a pickle names a constructor. These pickles are never loaded."""


class _Walker(pickle.Pickler):
    """Pickle finds an object's state, and copes with cycles. This adds code, and passes over what it would refuse."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset) and all(type(each) is str for each in value):
            return sorted(value)  # Their own order differs from process to process.
        return None

    def reducer_override(self, value: Any) -> Any:
        if value is _described or (isinstance(value, type) and value.__module__ == "builtins" and _is_named(value)):
            return NotImplemented
        if isinstance(value, type):
            return _class_parts(value)
        parts = _code_parts(value)
        if parts is not None:
            return _described, (), parts
        reduce = copyreg.dispatch_table.get(type(value))
        with suppress(Exception):
            return reduce(value) if reduce else value.__reduce_ex__(_PROTOCOL)
        return _described, (), [type(value), getattr(value, "__dict__", None)]  # such as a lock or a connection


def _is_named(kind: type) -> bool:
    return getattr(sys.modules["builtins"], kind.__name__, None) is kind


def _class_parts(kind: type) -> tuple[Any, ...]:
    module = sys.modules.get(kind.__module__)
    members = {}
    if module is None or _is_users(module):
        members = {name: each for name, each in vars(kind).items() if callable(each) or not name.startswith("__")}
    return _described, (), [kind.__qualname__, kind.__bases__, members]


def _code_parts(value: Any) -> list[Any] | None:
    """What stands for a function, or a thing that holds code. None for plain data."""
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, ModuleType):
        variables = {name: each for name, each in vars(value).items() if not name.startswith("__")}
        return [value.__name__, variables if _is_users(value) else None]
    if isinstance(value, MappingProxyType):
        return [dict(value)]
    if type(value) in _HOLDERS:
        return [getattr(value, _HOLDERS[type(value)])]
    wrapped = getattr(value, "__dict__", {}).get("__wrapped__")  # as under functools.cache
    return None if wrapped is None else [wrapped, vars(value)]


def closure_values(function: FunctionType) -> list[Any]:
    """The values of the enclosing functions' variables that a function uses."""
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is not filled yet.
            closure.append(cell.cell_contents)
    return closure


def globals_used(function: FunctionType) -> dict[str, Any]:
    """The variables of its module that a function names."""
    return {name: function.__globals__[name] for name in _names_in(function.__code__) if name in function.__globals__}


def _function_parts(function: FunctionType) -> list[Any]:
    parts = [function.__qualname__, closure_values(function), vars(function)]
    code = function.__code__
    if _is_library(code.co_filename):
        return [*parts, function.__module__]
    used = globals_used(function)
    return [*parts, code, function.__defaults__, function.__kwdefaults__, used, _imported_files(code.co_filename)]


def _names_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return [*code.co_names, *inner]


def _imported_files(file: str) -> list[str]:
    """The hashes of the user's files that a file imports, since a function may import one only when it is called."""
    path = Path(file)
    if not os.path.isfile(path):
        return []
    return sorted(map(hash_file, own_files(path, Path.cwd()) - {path}))


def _is_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    return module.__name__ == "__main__" or (file is not None and not _is_library(file))


def _is_library(file: str) -> bool:
    return file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    return ("<frozen ", sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]) + os.sep, *installed)
