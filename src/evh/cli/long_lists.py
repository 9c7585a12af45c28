"""Parsing a command line with thousands of values, such as `--item` with 50,000 ids.

The parser compares each value of a flag with all the earlier ones, which takes minutes at that size. So a list's values
go through it as one word.
"""

from collections.abc import Callable, Collection
from inspect import BoundArguments
from typing import Any

from cyclopts import App

FEW_WORDS = 200
TEXTS = (list[str], list[str] | None)
SEPARATOR = "\0"  # No argument of a process can hold it.


def parse(app: App, words: list[str]) -> tuple[Callable[..., Any], BoundArguments]:
    """The command's function and its arguments, in a time that grows in step with the number of words."""
    parameters = _list_parameters(app) if len(words) > FEW_WORDS else {}
    function, bound, _ = app.parse_args(_joined(words, parameters), print_error=False, exit_on_error=False)
    for name in bound.arguments.keys() & parameters.values():
        bound.arguments[name] = [value for word in bound.arguments[name] for value in word.split(SEPARATOR)]
    return function, bound


def _list_parameters(app: App) -> dict[str, str]:
    """By flag, the name of each parameter that takes any number of texts."""
    return {
        flag: argument.field_info.name
        for argument in app.assemble_argument_collection()
        if argument.parameter.consume_multiple and argument.hint in TEXTS and not argument.keys
        for flag in argument.names
    }


def _joined(words: list[str], flags: Collection[str]) -> list[str]:
    """The same line, with the values that follow one of these flags, or repeats of it, as one word."""
    groups: list[list[str]] = []
    open_flag = None  # the flag whose values the last group holds
    for at, word in enumerate(words):
        if word == "--":
            groups += [[each] for each in words[at:]]
            break
        is_value = not word.startswith("-")
        has_value = at + 1 < len(words) and not words[at + 1].startswith("-")
        if is_value and open_flag:
            groups[-1].append(word)
        elif word in flags and has_value:
            if word != open_flag:
                groups += [[word], []]
            open_flag = word
        else:
            groups.append([word])
            open_flag = None
    return list(map(SEPARATOR.join, groups))
