"""Checking what `@tool` is told about targets and results, since a misspelt name would silently trace nothing."""

from collections.abc import Collection, Mapping
from typing import Any

from evh.agent.gate import schemas
from evh.agent.gate.setting_checks import require
from evh.agent.journal.events import Effect, ResultTrust
from evh.project.errors import Refused, unknown


def read_targets(tool: str, targets: object, effect: Effect, schema: dict[str, Any]) -> tuple[str, ...]:
    """The paths in `targets`, each of which must lead to an argument in the tool's JSON Schema."""
    paths = _names(targets, "targets")
    if paths and effect == "read":
        raise Refused(
            f"The tool {tool} has targets, but a read affects nothing.",
            'If its arguments reach outsiders, give effect="fetch".',
        )
    for path in paths:
        argument, *fields = path.split(".")
        if argument not in schema.get("properties", {}):
            raise unknown("argument", argument, schema.get("properties", {}), f"the tool {tool}, for its targets")
        for field in fields:
            if field not in schemas.field_names(schema):
                raise unknown("field", field, schemas.field_names(schema), f"the tool {tool}, for its targets")
    return paths


def read_trust(trusted: object, lists: object, authors: object) -> ResultTrust | None:
    """What an untrusted result vouches for, or None if it vouches for nothing."""
    require(isinstance(trusted, bool) or _is_names(trusted), "trusted", "True, False or a list of field names")
    require(
        authors is None or isinstance(authors, Mapping), "authors", 'a dict, such as {"sender": ["*@corp.example"]}'
    )
    by_field = authors if isinstance(authors, Mapping) else {}
    trust = ResultTrust(
        fields=() if isinstance(trusted, bool) else _names(trusted, "trusted"),
        lists=_names(lists, "lists"),
        authors={field: _names(patterns, f"authors[{field!r}]") for field, patterns in by_field.items()},
    )
    return None if trust == ResultTrust() else trust


def _names(given: Any, setting: str) -> tuple[str, ...]:
    require(_is_names(given), setting, "a list of names")
    return tuple(sorted(given) if isinstance(given, (set, frozenset)) else given)


def _is_names(given: object) -> bool:
    is_list = isinstance(given, Collection) and not isinstance(given, (str, Mapping))
    return is_list and all(isinstance(each, str) and each for each in given)  # type: ignore[attr-defined]
