"""Validating against a JSON Schema, with no network and no pattern that can hang."""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evh.project.patterns import BadPattern, UserPattern
from evh.project.values import example

_LONGEST_REASON = 200  # characters; jsonschema's messages quote the whole value
_FORMATS = FormatChecker(())


@_FORMATS.checks("regex", raises=BadPattern)
def _is_pattern(value: object) -> bool:
    """As it will be compiled: Python's own `re` lacks classes such as \\p{L}, which JSON Schema has."""
    return not isinstance(value, str) or bool(UserPattern(value))


class BadSchema(Exception):
    """A value is not a usable JSON Schema. The message follows "the schema" or "the label"."""


class Schema:
    """A JSON Schema, of the draft that it names or else 2020-12. Making it raises BadSchema."""

    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise BadSchema(f"{example(schema)} is not a JSON Schema")
        draft = validators.validator_for(schema, default=Draft202012Validator)
        try:
            draft.check_schema(schema, format_checker=_FORMATS)  # type: ignore[call-arg]
        except SchemaError as error:
            raise BadSchema(f"is not a JSON Schema: at {error.json_path}, {error.message}") from None
        # Anything else would be valid under it, as under a label that is the expected answer itself.
        if schema and not schema.keys() & {*draft.VALIDATORS, "$schema"}:
            raise BadSchema(f"{example(schema)} has no keyword of JSON Schema, such as type")
        self._compiled = cache(UserPattern)
        timed = validators.extend(draft, {"pattern": self._check_pattern})  # type: ignore[no-untyped-call]
        root = deepcopy(schema)
        subschemas = list(_subschemas(root, specification_with(draft.META_SCHEMA["$schema"])))
        for each in subschemas:
            each.pop("$schema", None)  # It would bring back the draft's own `pattern`.
        self._key_patterns = [(each, each["patternProperties"]) for each in subschemas if "patternProperties" in each]
        self._validator = timed(root, registry=Registry())

    def violation(self, value: Any) -> str | None:
        """Why a value is not valid, or None if it is."""
        if self._key_patterns:
            self._match_keys(set(_keys(value)))
        try:
            error = best_match(self._validator.iter_errors(value))
        except Unresolvable as unresolved:
            raise BadSchema(f"refers to {unresolved.ref}, which is not inside it") from None
        except RecursionError:
            raise BadSchema("refers to itself without end") from None
        return None if error is None else f"at {error.json_path}, {error.message}"[:_LONGEST_REASON]

    def _match_keys(self, keys: set[str]) -> None:
        """Three of jsonschema's keywords run `patternProperties` without a time limit, so they get its results."""
        for subschema, patterns in self._key_patterns:
            subschema["patternProperties"] = {
                _MatchedKeys(pattern, sorted(filter(self._compiled(pattern).found_in, keys))): wanted
                for pattern, wanted in patterns.items()
            }

    def _check_pattern(self, _validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self._compiled(pattern).found_in(value):
            yield ValidationError(f"{example(value)} does not match {pattern!r}")


class _MatchedKeys(str):
    """A regular expression for just the keys that a pattern matched. In a message it reads as that pattern."""

    pattern: str

    def __new__(cls, pattern: str, keys: list[str]) -> "_MatchedKeys":
        choices = "|".join(map(re.escape, keys)) if keys else "(?!)"
        # The comment keeps apart two patterns that matched the same keys.
        made = super().__new__(cls, rf"\A(?:{choices})\Z(?#{pattern.encode().hex()})")
        made.pattern = pattern
        return made

    def __repr__(self) -> str:
        return repr(self.pattern)


def _subschemas(schema: Any, draft: Specification[Any]) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for each in draft.subresources_of(schema):
            yield from _subschemas(each, draft)


def _keys(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict):
            yield from part
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part
