"""What a tool's schemas say of its arguments: pydantic's own, and the JSON Schema that the model is shown."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from evh.agent.journal.secret_arguments import SECRET_TYPE
from evh.project.hashing import canonical


def field_names(schema: dict[str, Any]) -> set[str]:
    """The names of the arguments in a JSON Schema, and of the fields inside them."""
    found = (node.get("properties") for node in nodes(schema) if isinstance(node, dict))
    return {name for properties in found if isinstance(properties, dict) for name in properties}


def default_of(schema: dict[str, Any], argument: str) -> Any:
    """An argument's default in a JSON Schema, or None."""
    described = schema.get("properties", {}).get(argument)
    return described.get("default") if isinstance(described, dict) else None


def nodes(schema: Any) -> Iterator[Any]:
    """Every part of a schema."""
    yield schema
    for each in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, (list, tuple)) else ():
        yield from nodes(each)


def why_opaque(node: Any) -> str | None:
    """What, if anything, makes a value dump as something else than it is."""
    match node:
        case {"serialization_exclude": True} | {"serialization_exclude_if": object(__call__=_)}:
            return "an excluded field"
        case {"type": "generator"}:
            return "an Iterable, which can be read only once"
        case {"serialization": {"function": function}} if function is not str:
            if _is_users(function):
                return "a custom serializer"
            if "secret" in repr(function).lower():
                return SECRET_TYPE
        case {"type": "model-field" | "typed-dict-field" | "dataclass-field"}:
            if node.get("serialization_alias") != node.get("validation_alias"):
                return "a field that is read and written under different aliases"
    return None


def runs_first(node: Any) -> bool:
    """Whether it is a validator of the user's that gets a value before pydantic does."""
    match node:
        case {"type": "function-before" | "function-wrap", "function": {"function": function}}:
            return _is_users(function)
    return False


def _is_users(function: object) -> bool:
    return not str(getattr(function, "__module__", "")).startswith("pydantic")


def comparable(value: Any, schema: Any, definitions: dict[str, Any]) -> Any:
    """A JSON value with its sets in order, and its Decimals without trailing zeros."""
    match value, schema:
        case _, {"$ref": str(name)}:
            return comparable(value, definitions[name.rpartition("/")[2]], definitions)
        case _, {"anyOf": list(options)} | {"oneOf": list(options)}:
            for option in options:
                value = comparable(value, option, definitions)
        case str(), {"format": "decimal"}:
            with suppress(ArithmeticError):
                return str(Decimal(value).normalize())
        case list(), {"type": "array"}:
            shapes = schema.get("prefixItems", []) + [schema.get("items")] * len(value)
            members = [comparable(each, shape, definitions) for each, shape in zip(value, shapes, strict=False)]
            return sorted(members, key=canonical) if schema.get("uniqueItems") else members
        case dict(), {"type": "object"}:
            named, other = schema.get("properties", {}), schema.get("additionalProperties")
            return {key: comparable(each, named.get(key, other), definitions) for key, each in value.items()}
    return value
