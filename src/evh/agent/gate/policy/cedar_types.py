"""Cedar's types, in its JSON form, and the type that a JSON Schema stands for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

CedarType = dict[str, Any]
Path = tuple[str, ...]

# Keys that begin with "x-" are notes of our own, which `for_cedar` takes off.
STRING: CedarType = {"type": "String"}
FREE_TEXT: CedarType = {"type": "String", "x-free-text": True}
LONG: CedarType = {"type": "Long"}
BOOLEAN: CedarType = {"type": "Boolean"}
DECIMAL: CedarType = {"type": "Extension", "name": "decimal"}
FLOAT: CedarType = {**DECIMAL, "x-float": True}
DATETIME: CedarType = {"type": "Extension", "name": "datetime"}

# Cedar has none of these. `specialise` replaces maps and untyped values by what the rules read of them.
UNTYPED: CedarType = {"type": "Untyped"}
UNREADABLE: CedarType = {"type": "Unreadable"}
PRESENCE: CedarType = {"type": "Boolean", "x-presence": True}  # an untyped value that is only tested with `has`

_SCALARS = {"string": STRING, "integer": LONG, "number": FLOAT, "boolean": BOOLEAN}


class Read(NamedTuple):
    """One place where a rule reads the context."""

    path: Path
    expected: CedarType | None = None  # the type that the expression around it calls for
    is_has: bool = False
    is_prefix_test: bool = False  # as in `like "/data/*"`


def record(attributes: Mapping[str, CedarType]) -> CedarType:
    """A record with these attributes."""
    return {"type": "Record", "attributes": dict(attributes)}


def set_of(element: CedarType) -> CedarType:
    """A set of this type."""
    return {"type": "Set", "element": element}


def map_of(values: CedarType) -> CedarType:
    """A map from any key to this type."""
    return {"type": "Map", "values": values}


def fields(shape: CedarType) -> dict[str, CedarType]:
    """The attributes of a record that Cedar can hold."""
    return {name: each for name, each in shape.get("attributes", {}).items() if is_concrete(each)}


def is_concrete(shape: CedarType) -> bool:
    """Whether Cedar has this type."""
    if shape["type"] == "Set":
        return is_concrete(shape["element"])
    return shape["type"] not in ("Map", "Untyped", "Unreadable")


def at_path(shape: CedarType, path: Path) -> CedarType | None:
    """The type at a path, or None if there is no such field."""
    if not path or shape["type"] in ("Untyped", "Unreadable"):
        return shape
    inner = shape["values"] if shape["type"] == "Map" else shape.get("attributes", {}).get(path[0])
    return inner and at_path(inner, path[1:])


def for_cedar(shape: CedarType) -> CedarType:
    """The type as a Cedar schema takes it."""
    plain = {key: value for key, value in shape.items() if not key.startswith("x-")}
    if shape["type"] == "Record":
        plain["attributes"] = {name: for_cedar(each) for name, each in fields(shape).items()}
    if shape["type"] == "Set":
        plain["element"] = for_cedar(shape["element"])
    return plain


def cedar_type_of(schema: Any, definitions: dict[str, Any]) -> CedarType:
    """The type of the values that fit a JSON Schema."""
    match schema:
        case {"x-optional": True}:
            return {**cedar_type_of({**schema, "x-optional": False}, definitions), "required": False}
        case {"$ref": str(reference)}:
            remaining = dict(definitions)  # So that a type which contains itself comes to an end.
            name = reference.rpartition("/")[2]
            return cedar_type_of(remaining.pop(name), remaining) if name in remaining else UNREADABLE
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return _union(options, definitions)
        case {"type": list(names)}:
            return _union([{**schema, "type": name} for name in names], definitions)
        case {"type": "string", "format": "decimal"}:
            return DECIMAL
        case {"type": "string", "format": "date" | "date-time"}:
            return DATETIME
        case {"type": "string"} if schema.keys() & {"x-free-text", "enum", "const"}:
            return FREE_TEXT
        case {"type": "array"}:
            element = cedar_type_of(schema.get("items"), definitions)
            return UNREADABLE if "required" in element or "prefixItems" in schema else set_of(element)
        case {"type": "object", "properties": dict(properties)}:
            return record({name: cedar_type_of(each, definitions) for name, each in properties.items()})
        case {"type": "object"}:
            return map_of(cedar_type_of(schema.get("additionalProperties"), definitions))
        case {"type": str(name)}:
            return _SCALARS.get(name, UNREADABLE)
    return UNTYPED


def _union(options: list[Any], definitions: dict[str, Any]) -> CedarType:
    present = [each for each in options if not (isinstance(each, dict) and each.get("type") == "null")]
    shapes = [cedar_type_of(each, definitions) for each in present]
    if len(shapes) == 1:
        shape = shapes[0]
    elif shapes and all(each in (LONG, FLOAT) for each in shapes):
        shape = FLOAT
    elif all(each["type"] not in ("Record", "Map", "Unreadable") for each in shapes):
        shape = UNTYPED
    else:
        shape = UNREADABLE
    return {**shape, "required": False} if len(present) < len(options) else shape


def specialise(shape: CedarType, reads: list[Read]) -> CedarType:
    """The type as these reads see it. A map becomes a record of the keys that they name."""
    if not reads:
        return shape
    here = [each for each in reads if not each.path]
    below = _by_first_key(reads)
    notes = {"required": False} if "required" in shape else {}
    if shape["type"] == "Record":
        inner = shape["attributes"]
        return {**shape, "attributes": {name: specialise(each, below.get(name, [])) for name, each in inner.items()}}
    if shape["type"] == "Map" or (shape["type"] == "Untyped" and below):
        values = shape.get("values", shape)
        return record({key: _keyed(values, its_reads) for key, its_reads in below.items()}) | notes
    if shape["type"] == "Untyped" or shape.get("element") == UNTYPED:
        shape = _as_expected(shape, here) | notes
    if any(each.is_prefix_test for each in here):
        return {**shape, "x-prefix": True}
    return shape


def _keyed(values: CedarType, reads: list[Read]) -> CedarType:
    """A key that some rule tests with `has` is optional. Without that test, a missing key denies the call."""
    shape = specialise(values, reads)
    is_optional = any(each.is_has and not each.path for each in reads)
    return {**shape, "required": False} if is_optional else shape


def _as_expected(shape: CedarType, reads: list[Read]) -> CedarType:
    if all(each.is_has for each in reads):
        return PRESENCE
    unknown = set_of(STRING) if shape["type"] == "Set" else STRING
    expected = next((each.expected for each in reads if each.expected), unknown)
    expected = {key: value for key, value in expected.items() if key != "required"}
    if shape.get("x-free-text") and expected["type"] in ("String", "Set"):
        is_set_of_text = expected.get("element", {}).get("type") == "String"
        return FREE_TEXT if expected["type"] == "String" else set_of(FREE_TEXT) if is_set_of_text else expected
    return FLOAT if expected == DECIMAL else expected


def narrowed(shape: CedarType, reads: list[Read]) -> CedarType:
    """The part of a type that these reads reach."""
    if shape["type"] != "Record" or any(not each.path and not each.is_has for each in reads):
        return shape
    below = _by_first_key(reads)
    return record({name: narrowed(each, below[name]) for name, each in shape["attributes"].items() if name in below})


def _by_first_key(reads: list[Read]) -> dict[str, list[Read]]:
    grouped: dict[str, list[Read]] = {}
    for each in reads:
        if each.path:
            grouped.setdefault(each.path[0], []).append(each._replace(path=each.path[1:]))
    return grouped
