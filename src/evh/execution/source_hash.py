"""A hash of a function's source, which is the same on every machine and so can be committed.

It covers the code without its comments and layout, the values that the function is bound to, and the numbers and
functions of its own module that it names. A module's other variables are left out, as a path or a key differs from
machine to machine. `function_hash` sees all of those, and holds only on one.
"""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from evh.execution.function_hash import closure_values, globals_used
from evh.project.hashing import hash_value


def source_hash(function: object) -> str:
    """The hash of a `def`, a lambda, a method, a partial function or a callable object."""
    return hash_value(_describe(function, ()))[:16]


def _describe(value: Any, outer: tuple[int, ...]) -> Any:
    """As plain data. A list or a dict is passed over, as it may be a cache. `outer` has the ids of what holds it."""
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if id(value) in outer:
        return None
    return [_describe(part, (*outer, id(value))) for part in _parts(value)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.items()]
    if isinstance(value, MethodType):
        return [value.__func__, *_attributes(value.__self__)]
    if isinstance(value, FunctionType):
        bound = [value.__defaults__, *(value.__kwdefaults__ or {}).items(), *closure_values(value)]
        return [*_source(value.__code__), *bound, *_own_globals(value)]
    if isinstance(value, type) or not callable(value):
        return []
    if hasattr(value, "__wrapped__"):  # as under functools.cache
        return [value.__wrapped__]
    return [type(value).__call__, *_attributes(value)] if inspect.isfunction(type(value).__call__) else []


def _attributes(instance: object) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in getattr(instance, "__dict__", {}).items() if not name.startswith("_")]


def _own_globals(function: FunctionType) -> Iterator[Any]:
    for _, value in sorted(globals_used(function).items()):
        is_own_function = inspect.isfunction(value) and value.__module__ == function.__module__
        if is_own_function or isinstance(value, int | float):
            yield value


def _source(code: CodeType) -> list[str]:
    """Where there is none, as after `exec`, the bytecode stands in. That holds for one version of Python."""
    with suppress(OSError, SyntaxError):
        module = ast.parse("".join(inspect.findsource(code)[0]))
        if found := [ast.unparse(node) for node in ast.walk(module) if _made(node, code)]:
            return found
    return list(_bytecode(code))


def _made(node: ast.AST, code: CodeType) -> bool:
    """Whether this is the definition of that code. Lambdas may share a line, so their columns tell them apart."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return any(start <= (line or 0, column or 0) < end for line, _, column, _ in code.co_positions())


def _bytecode(code: CodeType) -> Iterator[str]:
    yield code.co_code.hex()
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bytecode(constant)
        else:
            yield repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
