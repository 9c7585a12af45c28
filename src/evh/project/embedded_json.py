"""Structured values inside text: JSON amid a model's prose, and lists and dicts as pandas writes them."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import msgspec

from evh.project.values import MISSING, parse_json

_CODE_BLOCK = re.compile(r"```([\w+-]*)[ \t]*\r?\n(.*?)```", re.DOTALL)
_OPENING = re.compile(r"""\{\s*(?:["'}]|\w+\s*:|//)|\[\s*(?:["{\[\]\d-]|true|false|null)""")
_BRACKET_OR_STRING = re.compile(r'[{}\[\]]|"(?:[^"\\]++|\\.)*+"')
_PYTHON_STRING = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_NUMPY_STRINGS = re.compile(rf"\[(?:{_PYTHON_STRING})(?:\s+(?:{_PYTHON_STRING}))++\]")
_LONGEST_LITERAL = 1_000_000  # characters; Python's parser takes a hundred times as many bytes


def find_json(text: str) -> Any:
    """The JSON that a reply gives, or MISSING.

    That is the whole text, else its last code block of JSON, else the last object or array in its prose.
    A part of broken JSON is never taken for the whole.
    """
    whole = parse_json(text)
    if whole is not MISSING:
        return whole
    for language, code in reversed(_CODE_BLOCK.findall(text)):
        value = parse_json(code)
        if language.lower() == "json" or isinstance(value, dict | list):
            return value
    spans = list(_bracketed_spans(text))
    objects = [span for span in spans if "{" in span or '"' in span]  # A citation such as [1] is not the answer.
    return parse_json((objects or spans)[-1]) if spans else MISSING


def _bracketed_spans(text: str) -> Iterator[str]:
    """Each outermost stretch that opens as JSON does, up to its closing bracket or the end of the text."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _BRACKET_OR_STRING.finditer(text, opening.start()):
            if token[0] in ("{", "["):
                depth += 1
            elif token[0] in ("}", "]"):
                depth -= 1
            if depth == 0:
                end = token.end()
                break
        yield text[opening.start() : end]


def parse_cell(value: Any) -> Any:
    """The JSON in a table's cell, also as Python prints it: `['a', 'b']`, `{'a': None}`. Other values stay."""
    if not isinstance(value, str):
        return value
    found = parse_json(value)
    if found is MISSING:
        found = python_literal(value.strip())
    return value if found is MISSING else found


def python_literal(text: str) -> Any:
    """The JSON value in a list or dict that Python printed, as pandas does into a CSV cell, or MISSING."""
    if not text.startswith(("[", "{")) or len(text) > _LONGEST_LITERAL:
        return MISSING
    from ast import literal_eval

    if _NUMPY_STRINGS.fullmatch(text):  # NumPy prints no commas, and Python would join the strings into one.
        text = f"[{', '.join(re.findall(_PYTHON_STRING, text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            return msgspec.json.decode(msgspec.json.encode(literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
        return MISSING
